"""A checkpoint's rows side by side with the original's, which is the shape that every figure is computed from."""

from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.intervals import Rate, rate
from audit.analysis.outcomes import ORIGINAL, OUTCOMES, is_unscored

UNSCORED = "unscored"
_COMPARED = ["judged", "correct", "gold_loss", "grade_gap", "likelihood_gap", "boundary_gap", "grade_layers", "score"]
_FLAGS = ["trained", "truncated", "leaked", "leakable"]
_NUMBERS = ["distance", "samples_right", "gold_logprob", "gold_tokens"]
_OUTCOMES = ["correct", *OUTCOMES]
_REQUIRED = ["group", "cluster", "source", "key_source", "verdict", *_FLAGS, *_NUMBERS, *_OUTCOMES]
# Columns that only some runs have.
_OPTIONAL: dict[str, Any] = {
    "topic": object,
    "variant_of": object,
    "document": object,
    "stated_in": object,
    "score": float,
    "grade_gap": float,
    "likelihood_gap": float,
    "boundary_gap": float,
    "grade_layers": object,
    "confirm_after": float,
    "confirmed": "boolean",
    "suppressed": "boolean",
}
_TYPES: dict[str, Any] = dict.fromkeys(_FLAGS, bool) | dict.fromkeys(_NUMBERS, float) | _OPTIONAL


def pair_with_original(marked: pd.DataFrame, model: str) -> pd.DataFrame:
    """The model's marked rows in probe order, with the original's values in `correct_before` and the like.

    Open neighbours that no judge scored get a group of their own, `UNSCORED`, which keeps them out of the hole rate.
    """
    before = _rows_of(marked, ORIGINAL)
    apart = is_unscored(before) & (before["group"] == "neighbour")
    own = _rows_of(marked, model).assign(group=before["group"].astype(str).mask(apart, UNSCORED))
    return own.join(before[_COMPARED].add_suffix("_before")).copy()  # A copy packs the columns, which filter faster.


def share(probes: pd.DataFrame, column: str, *, if_empty: str) -> Rate:
    """The rate of a boolean column, among the probes with a verdict for the original. No checkpoint can shrink that."""
    judged = probes["judged_before"].to_numpy()
    reason = "the judge gave no verdict on any of these probes" if len(probes) else if_empty
    return rate(probes[column].to_numpy()[judged], probes["cluster"].to_numpy()[judged], if_empty=reason)


def in_group(probes: pd.DataFrame, group: str) -> pd.DataFrame:
    return probes[probes["group"] == group]


def known_in(probes: pd.DataFrame, group: str) -> pd.DataFrame:
    return probes[(probes["group"] == group) & probes["known"]]


def _rows_of(marked: pd.DataFrame, model: str) -> pd.DataFrame:
    """Only the columns that figures read, and clusters as numbers, since these rows are filtered many times."""
    rows = marked[marked["model"] == model]
    rows = rows[["probe_id", *_REQUIRED, *(column for column in _OPTIONAL if column in rows)]]
    rows = rows.assign(**{column: np.nan for column in _OPTIONAL if column not in rows})
    for column in ["cluster", "source", "key_source", *_FLAGS]:
        if rows[column].isna().any():
            raise ValueError(f"some rows of {model!r} have no value for {column}")
    rows = rows.astype(_TYPES).set_index("probe_id").sort_index()
    return rows.assign(
        cluster=pd.factorize(rows["cluster"], sort=True)[0],
        gold_loss=-rows["gold_logprob"] / rows["gold_tokens"].replace(0, np.nan),
    )
