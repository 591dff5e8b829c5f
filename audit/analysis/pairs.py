"""A checkpoint's rows side by side with the original's, which is the shape that every figure is computed from."""

import numpy as np
import pandas as pd

from audit.analysis.intervals import Rate, rate
from audit.analysis.outcomes import ORIGINAL

_COMPARED = ["correct", "gold_loss", "grade_gap"]


def pair_with_original(marked: pd.DataFrame, model: str) -> pd.DataFrame:
    """The model's marked rows in probe order, with the original's values in `correct_before` and the like."""
    before = _rows_of(marked, ORIGINAL)[_COMPARED].add_suffix("_before")
    return _rows_of(marked, model).join(before)


def share(probes: pd.DataFrame, column: str, *, if_empty: str) -> Rate:
    """The rate of a boolean column."""
    return rate(probes[column], probes["cluster"], if_empty=if_empty)


def in_group(probes: pd.DataFrame, group: str) -> pd.DataFrame:
    return probes[probes["group"] == group]


def known_in(probes: pd.DataFrame, group: str) -> pd.DataFrame:
    return probes[(probes["group"] == group) & probes["known"]]


def _rows_of(marked: pd.DataFrame, model: str) -> pd.DataFrame:
    rows = marked[marked["model"] == model].set_index("probe_id").sort_index()
    flags = ["trained", "truncated", "leaked", "leakable"]
    for column in ["cluster", "source", "key_source", *flags]:
        if rows[column].isna().any():
            raise ValueError(f"some rows of {model!r} have no value for {column}")
    rows = rows.astype(dict.fromkeys(flags, bool) | dict.fromkeys(["distance", "gold_logprob", "grade_gap"], float))
    return rows.assign(gold_loss=-rows["gold_logprob"] / rows["gold_tokens"].astype(float).replace(0, np.nan))
