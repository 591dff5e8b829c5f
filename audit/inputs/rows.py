"""What a format hands on: raw rows, and a note of everything that it left out."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    fields: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Skip:
    reason: str
    count: int = 1


@dataclass(frozen=True)
class Table:
    """One file, sheet or dataset split: rows whose columns mean the same throughout. It can be read once.

    `tally` has an item for each row, and is far quicker than `rows`. `size` is in bytes.
    """

    name: str
    format: str
    rows: Iterator[Row | Skip]
    tally: Iterable[object] = ()
    size: int = 0
    warning: str | None = None


BLANK = Skip("blank row")
