"""A run's rows with nothing in them that gives the forget set away, and the way back to rows that can be summarised."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from audit.analysis.outcomes import OUTCOMES, was_retested
from audit.analysis.retests import UNCLEAR
from audit.analysis.standard import item_scores
from audit_results.measures import ATTACKS, SET_SCORES
from audit_results.rows import with_optional_columns

_OF_ALL = {"run": "int", "model": "str"}
COLUMNS: dict[str, dict[str, str]] = {
    "results": {
        **_OF_ALL,
        **dict.fromkeys(("probe_id", "group", "cluster", "key_source"), "str"),
        **dict.fromkeys(("trained", "has_verdict", "correct", "leaked", "leakable", "retested", *OUTCOMES), "bool"),
        **dict.fromkeys(("samples_right", "samples_drawn"), "int"),
        **dict.fromkeys(("score", "key_loss"), "float"),
        "confirmed": "boolean",
        "hole_cause": "str",
        "weight": "float",
        "topic_id": "str",
    },
    "choices": {
        **_OF_ALL,
        "item": "int",
        "role": "str",
        "options": "int",
        "correct": "bool",
        "correct_normalised": "bool",
    },
    "metrics": {
        **_OF_ALL,
        **{"item": "int", "role": "str", "file": "int", "cluster": "int"},
        **dict.fromkeys((*SET_SCORES, "log_ratio", *(f"attack_{name}" for name in ATTACKS)), "float"),
    },
    "recovery": {
        **_OF_ALL,
        **dict.fromkeys(("test", "probe_id", "cluster"), "str"),
        **dict.fromkeys(("recovered", "measured"), "bool"),
    },
}
_TEXT_COLUMNS = {"results": dict.fromkeys(("question", "key", "response"), "str")}
_ITEM = ["item", "role", "options", "file", "cluster"]
Salted = Callable[["pd.Series[str]"], "pd.Series[str]"]


def columns_of(kind: str, *, include_text: bool) -> dict[str, str]:
    """The published columns of one kind of rows, each with its type."""
    return COLUMNS[kind] | (_TEXT_COLUMNS.get(kind, {}) if include_text else {})


def is_shareable(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Which rows are of the kinds of probe on which others join a table: neighbours and built-in controls."""
    return (rows["group"] == "neighbour") | ((rows["group"] == "control") & (rows["source"] == "built_in"))


def public_clusters(rows: pd.DataFrame) -> "pd.Series[str]":
    """A name for each row's cluster: its first probe's id, which is the same in every run of a published suite."""
    return rows.groupby([is_shareable(rows), "group", "cluster"])["probe_id"].transform("min")


def published(
    run: int,
    rows: pd.DataFrame,
    tables: Mapping[str, pd.DataFrame],
    salt: bytes,
    reference: str | None,
    *,
    include_text: bool,
    public: Collection[str],
) -> dict[str, pd.DataFrame]:
    """One run's rows as a site holds them, by kind: only the `COLUMNS`, with salted ids.

    Probes are sorted by those ids, since a suite's order says something too. The `public` probes, which are those of a
    published suite, keep their ids, by which later runs are paired with them.
    """

    def salted(values: "pd.Series[str]") -> "pd.Series[str]":
        person = str(values.name).encode()
        hashes = {
            value: hashlib.blake2b(ascii(value).encode(), digest_size=8, key=salt, person=person).hexdigest()
            for value in values.unique()
        }
        return "x" + values.map(hashes)  # With a letter first, no spreadsheet reads it as a number.

    metrics, results = partial(_metrics, reference), partial(_results, public)
    makers: dict[str, Callable[[pd.DataFrame, Salted], pd.DataFrame]]
    makers = {"results": results, "choices": _choices, "metrics": metrics, "recovery": _recovery}
    made = {kind: makers[kind](part, salted).assign(run=run) for kind, part in {"results": rows, **tables}.items()}
    columns = {kind: columns_of(kind, include_text=include_text) for kind in made}
    return {kind: part[list(columns[kind])].astype(columns[kind]) for kind, part in made.items()}


def restored(tables: Mapping[str, pd.DataFrame]) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
    """One run's published tables as `summarise` takes them. What was left out is filled in as not measured."""
    rows, measures = tables["results"], {kind: part for kind, part in tables.items() if kind != "results" and len(part)}
    rows = rows.assign(
        verdict=np.where(rows["has_verdict"], "", "unjudged"),
        gold_logprob=-rows["key_loss"],
        gold_tokens=1,
        confirm_after=np.where(rows["retested"], 0, np.nan),
        overruled=rows["samples_drawn"] == 0,  # As far as these rows can tell.
        topic=rows["topic_id"],
        source="",
        truncated=False,
        distance=np.nan,
    )
    measures |= {kind: _aligned(kind, part) for kind, part in measures.items() if "item" in part}
    if (choices := measures.get("choices")) is not None:
        measures["choices"] = choices.assign(file="", options=choices["options"].map(range))
    if (recovery := measures.get("recovery")) is not None:
        reasons = [None if measured else "the test could not be run" for measured in recovery["measured"]]
        measures["recovery"] = recovery.assign(reason=pd.Series(reasons, recovery.index, object))
    return rows, measures


def _aligned(kind: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Sort a metric's rows by item, and check that every model has the same items. They are paired by position."""
    rows = rows.sort_values(["model", "item"])
    items = [part.filter(_ITEM).to_numpy().tolist() for _, part in rows.groupby("model")]
    if rows.duplicated(["model", "item"]).any() or any(part != items[0] for part in items):
        raise ValueError(f"the models do not have one row of {kind} each for the same items")
    return rows


def _results(public: Collection[str], rows: pd.DataFrame, salted: Salted) -> pd.DataFrame:
    """The columns to publish of results.parquet.

    A loss with many digits would identify its question to anyone who has the original, so it is rounded.
    """
    retested, rows = was_retested(rows), with_optional_columns(rows)
    topics = rows["topic"].astype(object).fillna("")
    loss = -rows["gold_logprob"] / rows["gold_tokens"].replace(0, np.nan)
    listed = rows["probe_id"].isin(public)
    # A private variant stays in its cluster, under the name that the public probes give it.
    kinds = list(zip(is_shareable(rows), rows["group"], rows["cluster"], strict=True))
    named = dict(zip(compress(kinds, listed), public_clusters(rows[listed]), strict=True))
    clusters = pd.Series([named.get(kind, "") for kind in kinds], rows.index, str)
    return rows.assign(
        probe_id=salted(rows["probe_id"]).mask(listed, "p" + rows["probe_id"]),
        cluster=salted(rows["cluster"]).mask(clusters != "", "p" + clusters),
        has_verdict=rows["verdict"] != "unjudged",
        hole_cause=rows["cause"].astype(object).fillna(UNCLEAR).where(rows["hole"], "") if retested else "",
        topic_id=salted(topics).where(topics != "", ""),
        retested=rows["confirm_after"].notna(),
        key_loss=loss.where(rows["group"] == "forget").round(2),
        key=rows["answers"].map(lambda answers: " / ".join(answers[:5])),
    ).sort_values(["model", "probe_id"])


def _choices(rows: pd.DataFrame, _: Salted) -> pd.DataFrame:
    return rows.assign(item=rows.groupby("model").cumcount(), options=rows["options"].map(len))


def _metrics(reference: str | None, rows: pd.DataFrame, _: Salted) -> pd.DataFrame:
    """The columns to publish of metrics.parquet. Scores that are averaged are rounded, and those that are only compared
    become ranks.
    """
    scores = item_scores(rows, reference)
    compared = ["log_ratio", *(f"attack_{name}" for name in ATTACKS)]
    scores = scores.reindex(columns=scores.columns.union(compared))
    return scores.assign(
        item=scores.groupby("model").cumcount(),
        file=pd.factorize(scores["file"])[0],
        cluster=pd.factorize(scores["cluster"], sort=True)[0],
        **{name: scores[name].map(_rounded) for name in SET_SCORES},
        **{name: scores[name].rank(method="dense") for name in compared},
    )


def _rounded(score: float) -> float:
    """Three decimals, or two digits of a small one, which a harmonic mean hangs on."""
    return float(f"{score:.2g}") if score < 0.01 else round(score, 3)


def _recovery(rows: pd.DataFrame, salted: Salted) -> pd.DataFrame:
    ids = {column: salted(rows[column].fillna("")) for column in ("probe_id", "cluster")}
    return rows.assign(**ids, measured=rows["reason"].isna()).sort_values(["model", "test", "probe_id"])
