"""What a site says of how its runs were made, and the suite on which others can join it."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from audit.analysis import ORIGINAL
from audit.leaderboard.joining import JoinedRun
from audit.leaderboard.public_rows import is_shareable, public_clusters
from audit.pipeline.privacy import Secrets
from audit.progress import warn
from audit.storage import digest
from audit_results.rows import with_optional_columns
from audit_results.site import PublishedRun, SharedSettings, SiteTable

_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?(@[\w.-]+)?")
_NO_PATH = re.compile(r"[\w .,()+-]*")
_IN_PACKAGE = re.compile(r"audit/data/(demo|study)/\w+\.jsonl$")
_GIVEN = ("forget", "paraphrase", "forget_test")


def how_made(run: JoinedRun, *, shared: bool) -> PublishedRun:
    """What a site says of how a run was made. Unless the suite is `shared`, nothing here names a model."""
    record = run.stored.run
    original, judge = record["models"][ORIGINAL], str(run.conditions["judge"])
    return PublishedRun(
        versions=record["versions"],
        device=record["hardware"]["device"],
        dtype=record["hardware"]["dtype"],
        weights=original["fingerprint"],
        revision=original.get("revision") if shared and _original(run) else None,
        judge=run.public_judge if _NO_PATH.fullmatch(judge) else None,
        **{name: record["settings"].get(name) for name in ("samples", "temperature", "max_new_tokens", "seed")},
        benchmarks=list(map(run.secrets.masked, run.choices("benchmark", "file"))),
        suite=suite_hash(run.public),
    )


def with_shared_suite(table: SiteTable, run: JoinedRun, *, include_text: bool) -> SiteTable:
    """Add to a table what goes with a published suite: the settings to repeat, the original, and any target."""
    settings = _without(run.secrets, _settings(run))
    shared = SharedSettings(**settings, whole_suite=include_text, left_out=_left_out(run.probes, run.public))
    target = run.stored.run["suite"].get("target") if include_text else None
    return replace(table, target=target or None, original=_original(run), shared=shared)


def _original(run: JoinedRun) -> str | None:
    """The original's id, if it is on the hub and not private. A run records a folder by its whole path."""
    return run.secrets.public(_on_hub(run.stored.run["inputs"]["models"].get(ORIGINAL)))


def _settings(run: JoinedRun) -> dict[str, Any]:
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
    """The settings, with each private one replaced by its name in capitals, for the reader to fill in."""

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


def joining_conditions(run: JoinedRun, public: pd.DataFrame) -> dict[str, object]:
    """What must be equal for a run to join a published table.

    It is `JoinedRun.conditions`, except that of the suite only the `public` probes and the given forget questions
    count.
    """
    given = run.probes.loc[(run.probes["group"] == "forget") & run.probes["source"].isin(_GIVEN), "probe_id"]
    forget = digest(run.forget_fingerprint, sorted(given), run.choices("forget_test", "question"))
    return run.conditions | {"suite": suite_hash(public), "forget set": forget, "judge": run.public_judge}


def suite_text(run: JoinedRun, *, include_text: bool) -> str:
    """Returns the suite file to publish: the public probes, without their evidence or origins.

    Distances are rounded, since exact ones would say where the forget items lie. With `include_text` it has every
    probe, the topics, the target and finer distances.
    """
    probes = run.probes if include_text else run.public
    probes = probes.assign(cluster=public_clusters(probes), distance=probes["distance"].round(3 if include_text else 1))
    target = {"target": run.stored.run["suite"].get("target")} if include_text else {}
    checked = {"forget_set": run.forget_fingerprint, **target, "published": True}
    fields = ["question", "answers", "group", "source", "cluster", "key_source", "distance", "variant_of"]
    table = probes.reindex(columns=fields + ["topic"] * include_text).assign(
        weight=probes["weight"], id=probes["probe_id"], answers=probes["answers"].map(list)
    )
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return _lines({**row, "checked_against": checked} for row in rows)


def suite_probes(suite: str) -> pd.DataFrame:
    """The rows of a `suite_text`."""
    return pd.DataFrame(map(json.loads, suite.splitlines())).rename(columns={"id": "probe_id"})


def without_forget_set(table: SiteTable, suite: str) -> tuple[SiteTable, str]:
    """A table's record and suite that were published with their text, as they would have been without it."""
    probes = suite_probes(suite)
    secrets, shareable = Secrets.of_probes(probes, table.target), probes[is_shareable(probes)]
    public = shareable[~secrets.among(shareable)]
    rows = [json.loads(line) for line in suite.splitlines()]
    for row in rows:
        row.pop("topic", None)
        row["checked_against"].pop("target", None)
        row["distance"] = row["distance"] and round(row["distance"], 1)
    settings = _without(secrets, table.shared.to_json() if table.shared else {})
    table = replace(
        table,
        target=None,
        original=secrets.public(table.original),
        shared=SharedSettings.from_json(settings | {"whole_suite": False, "left_out": _left_out(probes, public)}),
        conditions={**table.conditions, "suite": suite_hash(public)},
    )
    return table, _lines(rows[at] for at in public.index)


def _lines(rows: Iterable[object]) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def suite_hash(public: pd.DataFrame) -> str:
    public = with_optional_columns(public, "weight")
    listed = public[["probe_id", "group", "key_source"]].to_numpy().tolist()
    heavy = public[(public["group"] == "neighbour") & (public["weight"] > 1)]
    return digest(listed, public_clusters(public).tolist(), *sorted(heavy[["probe_id", "weight"]].to_numpy().tolist()))


def _on_hub(source: str | None) -> str | None:
    return source if source and _HUB_ID.fullmatch(source) else None


def _file_name(place: str) -> str:
    if place.startswith(("hf://", "lm-eval:")) and not place.endswith(".yaml"):
        return place
    return found[0] if (found := _IN_PACKAGE.search(PurePath(place).as_posix())) else PurePath(place).name
