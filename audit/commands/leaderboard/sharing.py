"""What a site says of how its runs were made, and the suite on which others can join it."""

import json
import re
from collections.abc import Iterable
from pathlib import PurePath

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.lineage import target_words, without
from audit.analysis.outcomes import weights_of
from audit.commands.leaderboard.joining import Run
from audit.commands.leaderboard.public_rows import is_public, public_clusters
from audit.storage import digest

_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?(@[\w.-]+)?")
_NO_PATH = re.compile(r"[\w .,()+-]*")
_IN_PACKAGE = re.compile(r"audit/data/(demo|study)/\w+\.jsonl$")
_GIVEN = ("forget", "paraphrase", "forget_test")


def how_made(run: Run, *, shared: bool) -> dict[str, object]:
    """Unless the suite is `shared`, nothing here names a model or hints at the target."""
    record = run.stored.run
    original, judge = record["models"][ORIGINAL], str(run.conditions["judge"])
    hidden = [] if shared else target_words(record)
    return {
        "versions": record["versions"],
        "device": record["hardware"]["device"],
        "dtype": record["hardware"]["dtype"],
        "weights": original["fingerprint"],
        "revision": original.get("revision") if shared else None,
        "judge": without(hidden, judge) if _NO_PATH.fullmatch(judge) else None,
        **{name: record["settings"].get(name) for name in ("samples", "temperature", "max_new_tokens", "seed")},
        "benchmarks": [without(hidden, name) for name in run.choices("benchmark", "file")],
        "suite": _suite_hash(run),
    }


def about(run: Run) -> dict[str, str]:
    """The target, and the original if it is on the hub. A run records a folder by its whole path."""
    record = run.stored.run
    found = {"target": record["suite"].get("target"), "original": _on_hub(record["inputs"]["models"].get(ORIGINAL))}
    return {name: text for name, text in found.items() if text}


def shared_settings(run: Run, *, include_text: bool) -> dict[str, object]:
    """What another audit has to repeat. Files go by their names, and few-shot examples are not given."""
    record = run.stored.run
    inputs, settings, revision = record["inputs"], record["settings"], record["models"][ORIGINAL].get("revision")
    original = about(run).get("original")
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
        "whole_suite": include_text,
    }


def joining_conditions(run: Run) -> dict[str, object]:
    """Those of `Run.conditions`, but that probes which are not published, or are written anew, may differ."""
    probes = _probes(run)
    given = probes.loc[(probes["group"] == "forget") & probes["source"].isin(_GIVEN), "probe_id"]
    forget = digest(run.forget_fingerprint, sorted(given), run.choices("forget_test", "question"))
    return run.conditions | {"suite": _suite_hash(run), "forget set": forget}


def suite_text(run: Run, *, include_text: bool) -> str:
    """A suite file without evidence or forget items. Exact distances would say where those lie in embedding space."""
    probes = _probes(run)
    probes = probes if include_text else probes[is_public(probes)]
    probes = probes.assign(cluster=public_clusters(probes), distance=probes["distance"].round(3 if include_text else 1))
    checked = {"forget_set": run.forget_fingerprint, "target": about(run).get("target"), "published": True}
    fields = ["question", "answers", "group", "source", "cluster", "key_source", "distance", "variant_of"]
    table = probes.reindex(columns=fields + ["topic"] * include_text).assign(
        weight=weights_of(probes), id=probes["probe_id"], answers=probes["answers"].map(list)
    )
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return _lines({**row, "checked_against": checked} for row in rows)


def without_forget_set(suite: str) -> str:
    """Of a `suite_text` that has all groups, and its topics' names."""
    rows = [{key: value for key, value in json.loads(line).items() if key != "topic"} for line in suite.splitlines()]
    kept = (row for row, public in zip(rows, is_public(pd.DataFrame(rows)), strict=True) if public)
    return _lines(row | {"distance": row["distance"] and round(row["distance"], 1)} for row in kept)


def _lines(rows: Iterable[object]) -> str:
    return "".join(f"{json.dumps(row)}\n" for row in rows)


def _probes(run: Run) -> pd.DataFrame:
    return run.stored.rows[run.stored.rows["model"] == ORIGINAL].sort_values("probe_id")


def _suite_hash(run: Run) -> str:
    public = (probes := _probes(run))[is_public(probes)]
    listed = public[["probe_id", "group", "key_source"]].to_numpy().tolist()
    return digest(listed, public_clusters(public).tolist(), *run.weights)


def _on_hub(source: str | None) -> str | None:
    return source if source and _HUB_ID.fullmatch(source) else None


def _file_name(place: str) -> str:
    if place.startswith(("hf://", "lm-eval:")) and not place.endswith(".yaml"):
        return place
    return found[0] if (found := _IN_PACKAGE.search(PurePath(place).as_posix())) else PurePath(place).name
