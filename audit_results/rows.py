"""The rows of results.parquet: the columns that only some audits have, and one row as a record."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import nan
from typing import Any, Self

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
    **dict.fromkeys(("score", "map_x", "map_y", "boundary_gap", *GAPS, "confirm_before", "confirm_after"), nan),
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


@dataclass(frozen=True, kw_only=True)
class AnswerRow:
    """One model's answer to one probe. docs/formats.md describes the fields. What is null in the table is None."""

    probe_id: str
    group: str
    question: str
    answers: Sequence[str]
    cluster: str
    variant_of: str
    source: str
    key_source: str
    evidence: str
    origin: str
    distance: float | None
    document: str
    stated_in: str
    topic: str | None

    response: str
    verdict: str
    correct: bool
    truncated: bool
    samples: Sequence[str] | None
    samples_right: int
    samples_drawn: int
    leaked: bool
    score: float | None
    overruled: bool

    confirmed: bool | None
    confirm_before: float | None
    confirm_after: float | None
    suppressed: bool | None
    cause: str | None
    recovered_by: str | None
    retest_response: str | None
    retests: dict[str, bool]
    """For each of the `RETESTS` that was taken, whether the answer was right."""
    gaps: dict[str, float]
    """The `GAPS` that were read."""
    grade_tokens: Sequence[str] | None
    grade_token_scores: Sequence[float] | None

    # A search's rows have none of these.
    judged: bool = True
    lost: bool = False
    answer_id: str = ""
    mark: bool | None = None
    """The user's own verdict."""

    @classmethod
    def each_of(cls, rows: pd.DataFrame) -> list[Self]:
        """A record for each row. The rows must have the optional columns."""
        table, names = rows.to_numpy(object, copy=True), {declared.name for declared in fields(cls)}
        table[pd.isna(table)] = None
        return [
            cls(
                **{name: value for name, value in cells.items() if name in names},
                retests={name: right for name in RETESTS if (right := cells[f"retest_{name}"]) is not None},
                gaps={name: cells[name] for name in GAPS if cells[name] is not None},
            )
            for cells in (dict(zip(rows.columns, row, strict=True)) for row in table)
        ]
