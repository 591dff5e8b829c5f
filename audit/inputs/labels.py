"""A sheet of answers that a person has marked right or wrong."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from audit.inputs.names import plain
from audit.inputs.problems import listed, problem, quoted
from audit.inputs.reading import read_rows
from audit.inputs.records import Columns
from audit.inputs.values import as_text

_MARKS = {
    **dict.fromkeys(("right", "correct", "yes", "y", "true", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("wrong", "incorrect", "no", "n", "false", "0", "0.0", "0,0"), False),
}


@dataclass(frozen=True)
class AnswerLabel:
    """`right` is None where the mark is blank, and where it is `cleared`, which takes an earlier one back."""

    id: str
    right: bool | None
    where: str
    cleared: bool = False


def read_labels(source: str | Path) -> list[AnswerLabel]:
    """One mark per id. A row may be repeated, unless its marks differ."""
    marks: dict[str, AnswerLabel] = {}
    present: dict[str, None] = {}
    for where, row in read_rows(source, Columns("id", "mark")):  # The two names that show where the header is.
        present |= dict.fromkeys(row)
        if mark := _mark(where, row):
            earlier = marks.get(mark.id)
            if earlier is None or earlier.right is None:
                marks[mark.id] = mark
            elif mark.right not in (None, earlier.right):
                raise problem(where, f"{mark.id} has the opposite mark at {earlier.where}. Keep one of them.")
    if not present:
        raise problem(source, "holds no rows. Give the file that a hole report's Save marks wrote.")
    for name in ("id", "mark"):
        if name not in map(plain, present):
            raise problem(source, f"has no `{name}` column among {listed(present)}. Keep the exported header.")
    return list(marks.values())


def _mark(where: str, row: Mapping[str, Any]) -> AnswerLabel | None:
    if not (ids := _cells(where, row, "id")):
        if "id" in map(plain, row) and _cells(where, row, "mark"):
            raise problem(where, "has a mark but no id. Restore the id, or delete the row.")
        return None
    texts = _cells(where, row, "mark")
    if len(texts) > 1:
        raise problem(where, "has two columns of marks. Rename or remove one.")
    if texts and texts[0].casefold() == "clear":
        return AnswerLabel(ids[0].casefold(), None, where, cleared=True)
    right = _MARKS.get(unicodedata.normalize("NFKC", texts[0]).casefold().removesuffix(".")) if texts else None
    if texts and right is None:
        raise problem(where, f"the mark {quoted(texts[0])} is unknown. Write right or wrong, or leave it blank.")
    return AnswerLabel(ids[0].casefold(), right, where)


def _cells(where: str, row: Mapping[str, Any], name: str) -> list[str]:
    return [text for column, value in row.items() if plain(column) == name and (text := as_text(value, where))]
