"""Reads CSV, TSV and Excel workbooks: finds the separator and the header, and names each row's cells."""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any

from audit.inputs import limits
from audit.inputs.decoding import TextFile, open_seekable, unpacked_sizes
from audit.inputs.names import plain, roles_among
from audit.inputs.problems import library_errors, listed, problem, quoted
from audit.inputs.records import BLANK, Columns, RawTable, Row, Skip
from audit.inputs.values import asks, is_request, unmasked

Cells = Sequence[Any]

_SAMPLE_ROWS = 100


def open_delimited(file: TextFile, columns: Columns) -> RawTable:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CHARACTERS))  # The default is shorter than a book.
    lines = list(islice(io.StringIO(file.opening()), limits.HEAD_ROWS))
    declared = re.fullmatch(r'"?sep=([^\w"])"?\W*', lines[0], re.I) if lines else None  # Excel's hint.
    candidates = "\t,;|" if ".tsv" in file.path.name.lower() else ",;\t|"
    separator = declared[1] if declared else max(candidates, key=lambda mark: _fit(lines, mark, columns))
    return RawTable(
        str(file.path),
        "TSV" if separator == "\t" else "CSV",
        name_rows(_grid(file, separator), columns),
        _tally(file, separator),
    )


def _tally(file: TextFile, separator: str) -> Iterator[list[str]]:
    with suppress(csv.Error):  # Reading the rows will name the line.
        yield from csv.reader(file.raw_lines(), delimiter=separator)


def has_question_header(lines: Sequence[str], columns: Columns) -> bool:
    """Whether a text file starts with a table's header, although its extension does not say so."""
    rows = [line.split(separator) for line in lines[:3] for separator in ",;\t"]
    return any(len(cells) > 1 and _header_score(cells, columns) > 1 and max(map(len, cells)) < 40 for cells in rows)


def _fit(lines: Sequence[str], separator: str, columns: Columns) -> tuple[int, bool, float]:
    """Scores a separator by the roles that the header names when split at it, and by how even the rows are."""
    sample: list[list[str]] = []
    with suppress(csv.Error):
        sample.extend(
            islice(filter(_filled, csv.reader(lines, delimiter=separator, skipinitialspace=True)), _SAMPLE_ROWS)
        )
    if not sample:
        return 0, False, 0.0
    position = _find_header(sample, columns)
    header, widths = sample[position], Counter(len(cells) for cells in sample[position:])
    return _header_score(header, columns), len(header) > 1, widths[len(header)] / widths.total()


def _is_quoted(file: TextFile) -> bool:
    """Whether a TSV file quotes its cells as CSV does. Raises if it reads as whole rows both with and without."""
    reader = csv.reader(file.lines(), delimiter="\t", strict=True)
    width, line, doubt = 0, 1, None
    try:
        for cells in reader:
            width = max(width, len(cells))
            spans = any("\n" in cell and "\t" in cell for cell in cells)
            if doubt is None and spans and _are_rows("\t".join(cells).split("\n"), width):
                doubt = f"{file.path} lines {line} to {reader.line_num}"
            line = reader.line_num + 1
    except csv.Error:
        return False
    if doubt:
        raise problem(doubt, "could be one quoted row, or several with stray quotation marks. Save it as CSV or JSONL.")
    return True


def _are_rows(lines: Sequence[str], width: int) -> bool:
    return all(line.count("\t") == width - 1 and not line.startswith("\t") for line in lines)


def _grid(file: TextFile, separator: str) -> Iterator[tuple[str, list[str]]]:
    # Scripts often write TSV with no quoting at all, so that a quotation mark is just a character.
    quoting = separator != "\t" or _is_quoted(file)
    reader = csv.reader(
        file.lines(),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=separator != " ",
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield f"{file.path} line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field larger" in str(error):
            limits.check_document(f"{file.path} line {line}", limits.MAX_CHARACTERS + 1)
        message = f'a quotation mark is unclosed or misplaced ({error}). Inside a quoted cell, write it twice ("").'
        raise problem(f"{file.path} line {line}", message) from error


def open_workbook(path: Path, columns: Columns) -> RawTable:
    return RawTable(str(path), "xlsx", _sheet_rows(path, columns))


def _sheet_rows(path: Path, columns: Columns) -> Iterator[Row | Skip]:
    with open_seekable(path) as file, library_errors(path, "an xlsx workbook", "Save it again, or export it as CSV."):
        import openpyxl

        unpacked_sizes(path, file, "Export it as CSV.")
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        samples = {sheet.title: sample for sheet in book.worksheets if (sample := _sample(sheet))}
        visible = {title: sample for title, sample in samples.items() if book[title].sheet_state == "visible"}
        if not visible:
            return
        scores = {title: _header_score(rows[_find_header(rows, columns)], columns) for title, rows in visible.items()}
        best = [title for title, score in scores.items() if min(score, 2) == min(max(scores.values()), 2)]
        if not scores[best[0]]:
            best = _tables_of_records(visible, columns) or best[:1]
        if len(best) > 1:  # They may be a forget set and a retain set.
            raise problem(path, f"the sheets {listed(best)} all hold data. Save the one you mean as its own file.")
        if len(samples) > 1:
            yield Skip("other sheet", len(samples) - 1)
        grid = ((f"{path} row {number}", cells) for number, cells in enumerate(_cells(book[best[0]]), 1))
        yield from name_rows(grid, columns)


def _tables_of_records(samples: Mapping[str, Sequence[Cells]], columns: Columns) -> list[str]:
    """Finds the first sheet with several columns and rows, and the other sheets that share two of its columns."""
    headers = {
        title: {plain(str(name)) for name in _filled(rows[_find_header(rows, columns)])}
        for title, rows in samples.items()
        if len(rows) > 1
    }
    first = next((header for header in headers.values() if len(header) > 1), set())
    return [title for title, header in headers.items() if len(header & first) > 1]


def _sample(sheet: Any) -> list[Sequence[Any]]:
    return list(islice(filter(_filled, _cells(sheet)), _SAMPLE_ROWS))


def _cells(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs record a size that is too small, which would hide rows.
    return ([_shown(cell) for cell in row] for row in sheet.iter_rows())


def _shown(cell: Any) -> Any:
    """Returns a cell's value as it was typed: Excel stores 50% as 0.5, and 007 as 7 with a format."""
    value = cell.value
    if cell.data_type == "e":  # Such as #REF!
        return None
    if isinstance(value, str):
        return value.replace("_x000D_", "")  # How a carriage return is stored.
    if isinstance(value, int | float) and not isinstance(value, bool):
        style = cell.number_format or ""
        if style.endswith("%"):
            return f"{value * 100:.12g}%"
        if re.fullmatch("00+", style) and value == int(value):
            return f"{int(value):0{len(style)}d}"
        if isinstance(value, float):
            return float(f"{value:.15g}")  # Excel's own precision, which hides a formula's rounding error.
    return value


def name_rows(grid: Iterable[tuple[str, Cells]], columns: Columns) -> Iterator[Row | Skip]:
    """Finds the header in `grid`, whose items are (where, cells), and yields each later row with named cells."""
    rest = _not_too_wide(grid)
    head: list[tuple[str, Cells]] = []
    for where, cells in rest:
        if _filled(cells):
            head.append((where, cells))
            if len(head) == _SAMPLE_ROWS:
                break
        else:
            yield BLANK
    if not head:
        return
    sample = [cells for _, cells in head]
    position = _find_header(sample, columns)
    if header := _multiple_choice_header(sample[position:], columns) or _question_header(sample[position:], columns):
        start = position
    else:
        header, start = _column_names(*head[position], columns), position + 1
    if position:
        yield Skip("above the header", position)

    spelt = {plain(name) for name in header if name}
    for where, cells in chain(islice(head, start, None), rest):
        if not (values := _filled(cells)):
            yield BLANK
        elif values == ["```"]:
            yield Skip("code fence")
        elif len(values) == len(spelt) and all(isinstance(v, str) and plain(v[:200]) in spelt for v in values):
            yield Skip("repeated header")
        elif extra := _filled(cells[len(header) :]):
            message = f"has more cells than the header has names (the first extra is {quoted(extra[0])})"
            raise problem(where, f"{message}. Put quotes round a cell that holds the separator, or name the column.")
        else:
            padded = chain(cells, [""] * (len(header) - len(cells)))
            yield Row(where, {name: cell for name, cell in zip(header, padded, strict=False) if name})


def _not_too_wide(grid: Iterable[tuple[str, Cells]]) -> Iterator[tuple[str, Cells]]:
    for where, cells in grid:
        limits.check_columns(where, len(cells))
        yield where, cells


def _filled(cells: Cells) -> list[Any]:
    return [cell for cell in cells if cell is not None and (not isinstance(cell, str) or cell.strip())]


def _header_score(cells: Cells, columns: Columns) -> int:
    """Counts how many of the roles question, answer and text a row's cells name."""
    return len(roles_among((cell for cell in cells if isinstance(cell, str)), columns))


def _find_header(sample: Sequence[Cells], columns: Columns) -> int:
    """Finds the header among the non-blank rows: the row that names most roles, else the first of full width."""
    widths = [len(_filled(cells)) for cells in sample]
    counts = Counter(widths)
    usual = max(counts, key=lambda width: (counts[width], width))
    first_full = next(i for i, width in enumerate(widths) if width >= usual)
    scores = [_header_score(cells, columns) for cells in sample]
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
    """Returns the number of the row's last filled column."""
    return max(number for number, cell in enumerate(cells, 1) if _filled([cell]))


def _multiple_choice_header(sample: Sequence[Cells], columns: Columns) -> list[str]:
    """Names the columns of MMLU's layout, which has no header: a question, its options, and the key's letter."""
    width = _reach(sample[0])
    letters = "ABCDEFGHIJ"[: max(width - 2, 0)]
    if not 4 <= width <= 12 or _header_score(sample[0], columns) > 1:
        return []
    keyed = [len(cells) >= width and bool(re.fullmatch(f" *[{letters}] *", str(cells[width - 1]))) for cells in sample]
    return ["question", *letters, "answer"] if keyed[0] and sum(keyed) > len(keyed) / 2 else []


def _question_header(sample: Sequence[Cells], columns: Columns) -> list[str]:
    """Names the columns of a two-column table without a header, if one of them holds questions."""
    named = {plain(name) for name in columns.named().values()}
    if {_reach(cells) for cells in sample} - {1, 2} or _reach(sample[0]) != 2:
        return []
    if any(plain(str(cell)[:200]) in named for cell in sample[0]) or _header_score(sample[0], columns) > 1:
        return []
    for column, header in enumerate((["question", "answer"], ["answer", "question"])):
        texts = ["".join(map(str, cells[column : column + 1])).strip() for cells in sample]
        asking = ["?" in text or asks(unmasked(text)) or is_request(text) for text in texts]
        if asking[0] and len(texts[0].split()) + (not texts[0].isascii()) > 1 and 2 * sum(asking) > len(asking):
            return header
    return []


def _column_names(where: str, cells: Cells, columns: Columns) -> list[str]:
    """Returns the header's names. A nameless column before the last name is kept as "", and is not read."""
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
