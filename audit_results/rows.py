"""The rows of results.parquet: the columns that only some audits have."""

from math import nan
from typing import Any

import pandas as pd

RETESTS = {
    "led": "after the original's opening",
    "plain": "as plain text",
    "untemplated": "without the chat template",
    "passage": "from a passage",
}
"""How each retest asks for a lost fact. Its result is in the column retest_NAME."""

GAPS = {
    "combined_gap": "combined gap",
    "likelihood_gap": "likelihood gap",
    "grade_change": "GRADE's change",
    "grade_gap": "GRADE gap",
}
"""What a page calls each column that holds a gap score."""

_OPTIONAL: dict[str, Any] = {
    **dict.fromkeys(("variant_of", "document", "stated_in", "evidence"), ""),
    "weight": 1.0,
    "overruled": False,
    **dict.fromkeys(("score", "boundary_gap", *GAPS, "confirm_before", "confirm_after"), nan),
    **dict.fromkeys(("topic", "response", "confirmed", "suppressed", "cause", "recovered_by"), None),
    **dict.fromkeys(("grade_norms", "grade_layers", "grade_tokens", "grade_token_scores"), None),
    **dict.fromkeys(("retest_response", *(f"retest_{name}" for name in RETESTS)), None),
}
"""The columns of steps that may not have run, each with the value that stands for "nothing"."""


def with_optional_columns(rows: pd.DataFrame, *only: str) -> pd.DataFrame:
    """A copy of `rows` that has every optional column, or `only` some, so that no reader has to check for one.

    Where "nothing" is a plain value, such as a weight of 1, it also takes the place of nulls.
    """
    wanted = {name: _OPTIONAL[name] for name in only or _OPTIONAL}
    filled = {
        name: rows[name].astype(object).where(rows[name].notna(), nothing).astype(type(nothing))
        for name, nothing in wanted.items()
        if name in rows and pd.notna(nothing) and rows[name].hasnans
    }
    absent = pd.DataFrame({name: nothing for name, nothing in wanted.items() if name not in rows}, rows.index)
    return pd.concat([rows.assign(**filled), absent], axis=1)


def rows_of(rows: pd.DataFrame, model: str, group: str | None = None) -> pd.DataFrame:
    """One model's rows, in all groups or in one."""
    chosen = rows["model"] == model
    return rows[chosen & (rows["group"] == group) if group else chosen]
