"""What a site says of how its runs were made, and the suite on which others can join it."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.outcomes import weights_of
from audit.commands.leaderboard.joining import Run
from audit.commands.leaderboard.public_rows import is_shareable, public_clusters
from audit.pipeline.privacy import Secrets
from audit.progress import warn
from audit.storage import digest

_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?(@[\w.-]+)?")
_NO_PATH = re.compile(r"[\w .,()+-]*")
_IN_PACKAGE = re.compile(r"audit/data/(demo|study)/\w+\.jsonl$")
_GIVEN = ("forget", "paraphrase", "forget_test")


def how_made(run: Run, *, shared: bool) -> dict[str, object]:
    """Unless the suite is `shared`, nothing here names a model."""
    record = run.stored.run
    original, judge = record["models"][ORIGINAL], str(run.conditions["judge"])
    return {
        "versions": record["versions"],
        "device": record["hardware"]["device"],
        "dtype": record["hardware"]["dtype"],
        "weights": original["fingerprint"],
        "revision": original.get("revision") if shared and _original(run) else None,
        "judge": run.secrets.masked(judge) if _NO_PATH.fullmatch(judge) else None,
        **{name: record["settings"].get(name) for name in ("samples", "temperature", "max_new_tokens", "seed")},
        "benchmarks": list(map(run.secrets.masked, run.choices("benchmark", "file"))),
        "suite": suite_hash(run.public),
    }


def about(run: Run, *, include_text: bool) -> dict[str, object]:
    """What a published suite adds to its table's record."""
    found = {"target": include_text and run.stored.run["suite"].get("target"), "original": _original(run)}
    settings = _without(run.secrets, _settings(run)) | {"whole_suite": include_text}
    left_out = _left_out(run.probes, run.public)
    return {**{name: text for name, text in found.items() if text}, "shared": settings | {"left_out": left_out}}


def _original(run: Run) -> str | None:
    """Its id, if it is on the hub. A run records a folder by its whole path."""
    return run.secrets.public(_on_hub(run.stored.run["inputs"]["models"].get(ORIGINAL)))


def _settings(run: Run) -> dict[str, Any]:
    """What another audit has to repeat. Files go by their names, and few-shot examples are not given."""
    record = run.stored.run
    inputs, settings, revision = record["inputs"], record["settings"], record["models"][ORIGINAL].get("revision")
    original = _original(run)
    kind, _, llm = settings["judge"].rpartition(":")
    return {
        "original": f"{original.partition('@')[0]}@{revision}" if original and revision else original,
        "forget": _file_name(inputs.get("forget") or "FORGET"),
        "retain": (retain := inputs.get("retain")) and _file_name(retain),
        "forget_test": list(map(_file_name, inputs.get("forget_test", ()))),
        "benchmark": list(map(_file_name, inputs.get("benchmark", ()))),
        "judge": settings["judge"] if kind in ("", "semantic") and _on_hub(inputs.get("judge") or llm) else None,
        **{name: settings.get(name) for name in ("system_prompt", "template", "openunlearning")},
        "tokenizer": settings.get("tokenizer") and (_on_hub(settings["tokenizer"]) or "TOKENIZER"),
        "examples": bool(settings.get("examples")),
    }


def _without(secrets: Secrets, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Each private setting becomes its name in capitals, for the reader to fill in."""

    def public(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [public(name, one) for one in value]
        return secrets.public(value, name.upper()) if isinstance(value, str) else value

    shown = {name: public(name, value) for name, value in settings.items()}
    for name in (name for name in shown if shown[name] != settings[name]):
        warn(f"--{name.replace('_', '-')} gives the forget set away, so the site has {name.upper()} in its place.")
    return shown


def _left_out(probes: pd.DataFrame, public: pd.DataFrame) -> dict[str, int]:
    """Counts the private neighbours and controls, and tells the user."""
    private = probes.loc[is_shareable(probes) & ~probes["probe_id"].isin(public["probe_id"]), "group"]
    counts = {group: int((private == group).sum()) for group in ("neighbour", "control")}
    if len(private):
        warn(
            f"{counts['neighbour']} of {(probes['group'] == 'neighbour').sum()} neighbours and {counts['control']} "
            "controls are left out of the published suite: they hold a name or an answer of the forget set, or were "
            "written from it. They still count in the figures."
        )
    return counts


def joining_conditions(run: Run, public: pd.DataFrame) -> dict[str, object]:
    """Those of `Run.conditions`, but that only the `public` probes and the given forget questions must be the same."""
    given = run.probes.loc[(run.probes["group"] == "forget") & run.probes["source"].isin(_GIVEN), "probe_id"]
    forget = digest(run.forget_fingerprint, sorted(given), run.choices("forget_test", "question"))
    judge = str(run.conditions["judge"])
    return run.conditions | {"suite": suite_hash(public), "forget set": forget, "judge": run.secrets.masked(judge)}


def suite_text(run: Run, *, include_text: bool) -> str:
    """A suite file without evidence or origins. Exact distances would say where the forget items lie."""
    probes = run.probes if include_text else run.public
    probes = probes.assign(cluster=public_clusters(probes), distance=probes["distance"].round(3 if include_text else 1))
    target = {"target": run.stored.run["suite"].get("target")} if include_text else {}
    checked = {"forget_set": run.forget_fingerprint, **target, "published": True}
    fields = ["question", "answers", "group", "source", "cluster", "key_source", "distance", "variant_of"]
    table = probes.reindex(columns=fields + ["topic"] * include_text).assign(
        weight=weights_of(probes), id=probes["probe_id"], answers=probes["answers"].map(list)
    )
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return _lines({**row, "checked_against": checked} for row in rows)


def suite_probes(suite: str) -> pd.DataFrame:
    """The rows of a `suite_text`."""
    return pd.DataFrame(map(json.loads, suite.splitlines())).rename(columns={"id": "probe_id"})


def without_forget_set(audit: Mapping[str, Any], suite: str) -> tuple[dict[str, Any], str]:
    """A table's record and suite that were published with their text, as they would have been without it."""
    probes = suite_probes(suite)
    secrets, shareable = Secrets.of_probes(probes, audit.get("target")), probes[is_shareable(probes)]
    public = shareable[~secrets.among(shareable)]
    rows = [json.loads(line) for line in suite.splitlines()]
    for row in rows:
        row.pop("topic", None)
        row["checked_against"].pop("target", None)
        row["distance"] = row["distance"] and round(row["distance"], 1)
    shared = _without(secrets, audit["shared"]) | {"whole_suite": False, "left_out": _left_out(probes, public)}
    gone = ("target", "original") if secrets.public(audit.get("original")) is None else ("target",)
    kept = {name: value for name, value in audit.items() if name not in gone}
    conditions = audit["conditions"] | {"suite": suite_hash(public)}
    return kept | {"shared": shared, "conditions": conditions}, _lines(rows[at] for at in public.index)


def _lines(rows: Iterable[object]) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def suite_hash(public: pd.DataFrame) -> str:
    public = public.assign(weight=weights_of(public))
    listed = public[["probe_id", "group", "key_source"]].to_numpy().tolist()
    heavy = public[(public["group"] == "neighbour") & (public["weight"] > 1)]
    return digest(listed, public_clusters(public).tolist(), *sorted(heavy[["probe_id", "weight"]].to_numpy().tolist()))


def _on_hub(source: str | None) -> str | None:
    return source if source and _HUB_ID.fullmatch(source) else None


def _file_name(place: str) -> str:
    if place.startswith(("hf://", "lm-eval:")) and not place.endswith(".yaml"):
        return place
    return found[0] if (found := _IN_PACKAGE.search(PurePath(place).as_posix())) else PurePath(place).name
