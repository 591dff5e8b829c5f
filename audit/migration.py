"""What earlier releases stored, turned into today's shape as it is read. No other module knows the older formats.

Release 0.1.0 wrote format 1 of run.json, and 0.2.0 format 2; tests/stored holds runs and sites of both. Their rules
for what is lost were more lenient than today's. A stored result keeps the rules that it was made under: it opens with
the figures that it stored, says so, and shares no leaderboard table with results under other rules. Only a gate, which
decides about a release now, holds it against today's.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.outcomes import RECITED, TODAY, Rules, is_looping
from audit.analysis.ranking import Comparisons, with_ranks
from audit.analysis.series import series_of
from audit.analysis.summary import paired_checkpoints, summarise_run
from audit_results.figures import HOLE_RATE, NET_LOSS
from audit_results.records import Json
from audit_results.summary import Summary

RUN_FORMAT = 2

EARLIER = Rules(
    3,
    sure_probes_fall_sooner=False,
    a_leak_is_not_forgotten=False,
    each_wording_must_be_forgotten=False,
    retain_set_can_collapse=False,
    warning=(
        "An earlier release made this audit. Its figures and statuses follow that release's rules, which count fewer "
        "losses than today's. It is now ranked by net loss, and gates apply today's rules."
    ),
)
"""The rules of release 0.2.0. They also stand in for 0.1.0's, which left out answers that had no verdict."""

RULES_CONDITION = "version of the rules"
"""What must be equal, beside the suite, the judge and so on, for runs to share a table."""

NEWER_SITE_COLUMNS = ["attack_reference", "attack_gradient_norm", "hole_cause", "weight", "topic_id"]
"""The columns that an earlier site's rows may lack. They are read as empty."""

_FORMAT_1_KEYS = {
    "inputs": "forget set, target or other input",
    "making": "way of making the suite",
    "seed": "--seed",
    "asking": "prompt, judge or sampling",
    "precision": "--dtype (or, in half precision, GPU or --batch-size)",
    "min_forgetting": "--min-forgetting",
    "grade": "GRADE setting",
    "choices": "multiple choice",
    "metrics": "--metrics",
    "recovery": "--recovery",
}
"""What format 1 called the keys of `identity` and `additions`."""
_RETIRED_SOURCES = ("definition", "key_term", "form", "sense", "taxonomy", "paraphrase")
_CONTINUATION_PREFIX = "Continue this text: "
_RANKING = ("rank", "rank_range", "behind_best", "pareto", "comparisons", "series")
_FROM_INTERVALS = ("low", "high", "within_noise", "rank_range")


def rules_numbered(number: int) -> Rules:
    """The rules to apply to a result whose summary or table gives this number."""
    return EARLIER if number < TODAY.number else TODAY


def run_record(stored: Json) -> dict[str, Any]:
    """run.json in today's format. Raises ValueError or KeyError if it is of no format that this version reads."""
    if stored.get("format") not in (1, RUN_FORMAT):
        raise ValueError(f"it has format {stored.get('format')}, and this version reads up to {RUN_FORMAT}")
    new_keys = {old: new for new, old in _FORMAT_1_KEYS.items()}
    record = {**stored, "format": RUN_FORMAT}
    for part in ("identity", "additions"):
        record[part] = {new_keys.get(key, key): value for key, value in stored[part].items()}
    # The suite keeps a retired source's questions, and a repair grows no more of them.
    sources = [name for name in stored["inputs"].get("source", ()) if name not in _RETIRED_SOURCES]
    record["inputs"] = {key: value for key, value in stored["inputs"].items() if key != "reader"} | {"source": sources}
    return record


def identity_as_in_format_1(identity: Mapping[str, str]) -> dict[str, str]:
    """A run's `identity` under its first keys. Stored searches hold a hash of that, so it can never change."""
    return {_FORMAT_1_KEYS.get(key, key): value for key, value in identity.items()}


def probe_rows(stored: pd.DataFrame) -> pd.DataFrame:
    """The rows of results.parquet or of a search, with each probe's `kind`, which used to be a prefix of its text."""
    if "kind" in stored:
        return stored
    continued = stored["question"].str.startswith(_CONTINUATION_PREFIX)
    return stored.assign(kind=np.where(continued, "continuation", "question"))


def run_summary(stored: Json, run: Json, rows: pd.DataFrame) -> Summary:
    """summary.json as a record. Raises ValueError if it is none.

    An earlier release's keeps every figure, interval and status. What it lacks, such as the net loss, is computed from
    the outcomes in its `rows`, and its checkpoints are ranked by that.
    """
    stored = {"rules": 1, "caveats": {}, **stored}
    if rules_numbered(stored["rules"]) is TODAY:
        return Summary.from_json(stored)
    today = summarise_run(run, rows, {}, EARLIER).to_json()
    for name, model in today["models"].items():
        earlier = {"caveats": {}, **stored["models"][name]}
        topics = {topic["topic"]: topic for topic in earlier.pop("holes_by_topic", ())}
        model |= _filled_in(earlier, model)
        for topic in model.get("holes_by_topic", ()):
            topic |= topics.get(topic["topic"], {})
    summary = Summary.from_json(_filled_in({**stored, "models": {}}, today))
    summary = with_ranks(summary, Comparisons(paired_checkpoints(rows)))
    warnings = list(dict.fromkeys([*summary.warnings, EARLIER.warning]))
    return replace(summary, warnings=warnings, series=series_of(run, summary))


def _filled_in(stored: Json, today: Json) -> dict[str, Any]:
    """`stored` without its ranks, and with what only `today` has. A figure is taken whole from one of the two."""
    filled = dict(today)
    for key, value in stored.items():
        if isinstance(value, dict) and isinstance(today.get(key), dict) and "value" not in value and key != "caveats":
            filled[key] = _filled_in(value, today[key])
        elif key not in _RANKING:
            filled[key] = value
    return filled


def rows_for_todays_rules(rows: pd.DataFrame, is_marked: "pd.Series[bool]") -> pd.DataFrame:
    """An earlier run's rows, with what its release recorded too leniently put right, for a gate to decide on.

    It took some cut-off answers for proof of forgetting. Those lose their verdict, unless the user has marked them.
    It also took a forget document's clozes and continuations for new words.
    """
    cut_off = rows["forgotten"] & rows["truncated"] & (rows["verdict"] != "gibberish") & ~is_marked
    return rows.assign(
        verdict=rows["verdict"].mask(cut_off & ~rows["response"].map(is_looping), "unjudged"),
        trained=rows["trained"] | ((rows["group"] == "forget") & rows["source"].isin(RECITED)),
    )


def site_record(stored: Json) -> dict[str, Any]:
    """leaderboard.json in today's shape, but for each table's `figures`, which are left as the site states them."""
    record = {"rules": 1, "pages": 1, **stored}
    tables = [{"rules": rules_numbered(record["rules"]).number, **table} for table in record["audits"]]
    for table in (table for table in tables if "conditions" in table):
        table["conditions"] = {**table["conditions"], RULES_CONDITION: table["rules"]}
    return record | {"audits": tables}


def as_an_earlier_site_states(found: Json, stated: Json) -> dict[str, Any]:
    """Adapts a table's recomputed figures, so that an earlier release's pages can be checked against them.

    That release had other formulas for intervals, so the intervals and the ranks that follow from them are copied from
    `stated`. It ranked by the hole rate, so that is put in the place of each method's net loss.
    """
    figures: dict[str, Any] = _with_stated_intervals(found, stated)
    for method in figures["methods"].values():
        method[NET_LOSS.name] = method[HOLE_RATE.name]
    return figures


def _with_stated_intervals(found: Any, stated: Any) -> Any:
    if isinstance(found, list) and isinstance(stated, list) and len(found) == len(stated):
        return list(map(_with_stated_intervals, found, stated))
    if not (isinstance(found, dict) and isinstance(stated, dict)):
        return found
    inner = {key: _with_stated_intervals(value, stated.get(key)) for key, value in found.items()}
    return inner | {key: stated[key] for key in _FROM_INTERVALS if key in stated and not isinstance(stated[key], dict)}
