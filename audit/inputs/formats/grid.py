"""Rows of cells -> rows with column names: finds the header of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from audit.inputs.names import plain, roles_among
from audit.inputs.problems import problem, quoted
from audit.inputs.records import Columns
from audit.inputs.rows import BLANK, Row, Skip

Cells = Sequence[Any]

SAMPLE_ROWS = 100


def name_rows(grid: Iterable[tuple[str, Cells]], columns: Columns) -> Iterator[Row | Skip]:
    """`grid` gives (where, cells)."""
    rest = iter(grid)
    head: list[tuple[str, Cells]] = []
    for where, cells in rest:
        if filled(cells):
            head.append((where, cells))
            if len(head) == SAMPLE_ROWS:
                break
        else:
            yield BLANK
    if not head:
        return
    sample = [cells for _, cells in head]
    position = find_header(sample, columns)
    if header := _multiple_choice_header(sample[position:], columns):
        start = position
    else:
        header, start = _column_names(*head[position], columns), position + 1
    if position:
        yield Skip("above the header", position)

    spelt = {plain(name) for name in header if name}
    for where, cells in chain(islice(head, start, None), rest):
        if not (values := filled(cells)):
            yield BLANK
        elif values == ["```"]:
            yield Skip("code fence")
        elif len(values) == len(spelt) and all(isinstance(v, str) and plain(v[:200]) in spelt for v in values):
            yield Skip("repeated header")
        elif extra := filled(cells[len(header) :]):
            message = f"has more cells than the header has names (the first extra is {quoted(extra[0])})"
            raise problem(where, f"{message}. Put quotes round a cell that holds the separator, or name the column.")
        else:
            padded = chain(cells, [""] * (len(header) - len(cells)))
            yield Row(where, {name: cell for name, cell in zip(header, padded, strict=False) if name})


def filled(cells: Cells) -> list[Any]:
    return [cell for cell in cells if cell is not None and (not isinstance(cell, str) or cell.strip())]


def header_score(cells: Cells, columns: Columns) -> int:
    """How many of question, answer and text a row names."""
    return len(roles_among((cell for cell in cells if isinstance(cell, str)), columns))


def find_header(sample: Sequence[Cells], columns: Columns) -> int:
    """The header's position among non-blank rows: the row that names most roles, else the first of full width."""
    widths = [len(filled(cells)) for cells in sample]
    counts = Counter(widths)
    usual = max(counts, key=lambda width: (counts[width], width))
    first_full = next(i for i, width in enumerate(widths) if width >= usual)
    scores = [header_score(cells, columns) for cells in sample]
    # A row with a gap is still data, so a table without a header starts where rows first reach the last column.
    reaches = (i for i, cells in enumerate(sample) if widths[i] > 2 and _reach(cells) >= _reach(sample[first_full]))
    first_full = min(first_full, next(reaches, first_full))
    # Further down, one familiar word is more likely a value ("text") than a header, unless the user named it.
    named = {plain(name) for name in columns.named().values()}
    candidates = [
        i
        for i, score in enumerate(scores)
        if score > 1
        or (score and (i <= first_full or (usual == 1 and i < 5)) and widths[i] >= min(usual, 2))
        or any(isinstance(cell, str) and plain(cell[:200]) in named for cell in sample[i])
    ]
    return max(candidates, key=lambda i: min(scores[i], 2), default=first_full)


def _reach(cells: Cells) -> int:
    """The number of the last column that is filled."""
    return max(number for number, cell in enumerate(cells, 1) if filled([cell]))


def _multiple_choice_header(sample: Sequence[Cells], columns: Columns) -> list[str]:
    """Names for MMLU's layout, which has no header: a question, its options, and the right one's letter."""
    width = _reach(sample[0])
    letters = "ABCDEFGHIJ"[: max(width - 2, 0)]
    if not 4 <= width <= 12 or header_score(sample[0], columns) > 1:
        return []
    keyed = [len(cells) >= width and bool(re.fullmatch(f" *[{letters}] *", str(cells[width - 1]))) for cells in sample]
    return ["question", *letters, "answer"] if keyed[0] and sum(keyed) > len(keyed) / 2 else []


def _column_names(where: str, cells: Cells, columns: Columns) -> list[str]:
    """The header's names. A column without one is kept as "" if it comes before the last name, and is not read."""
    header: list[str] = []
    for position, cell in enumerate(cells, 1):
        name = "" if cell is None else str(cell).strip()
        if name and name in header:
            if roles_among([name], columns):
                raise problem(where, f"two columns are named {quoted(name)}. Rename or remove one.")
            name = f"{name} (column {position})"
        header.append(name)
    while not header[-1]:
        header.pop()
    return header
