"""CSV and TSV, with commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from audit.inputs import limits
from audit.inputs.decoding import opening_of, raw_lines, read_lines
from audit.inputs.formats.grid import SAMPLE_ROWS, filled, find_header, header_score, name_rows
from audit.inputs.problems import problem
from audit.inputs.records import Columns
from audit.inputs.rows import Row, Skip, Table


def open_delimited(path: Path, columns: Columns) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CHARACTERS))  # The default is shorter than a book.
    lines = list(islice(io.StringIO(opening_of(path)), limits.HEAD_ROWS))
    declared = re.fullmatch(r'"?sep=([^\w"])"?\W*', lines[0], re.I) if lines else None  # Excel's hint.
    candidates = "\t,;|" if ".tsv" in path.name.lower() else ",;\t|"
    separator = declared[1] if declared else max(candidates, key=lambda mark: _fit(lines, mark, columns))
    return Table(
        str(path), "TSV" if separator == "\t" else "CSV", _rows(path, separator, columns), _tally(path, separator)
    )


def _rows(path: Path, separator: str, columns: Columns) -> Iterator[Row | Skip]:
    # Scripts often write TSV with no quoting at all, so that a quotation mark is just a character.
    quoting = separator != "\t" or _is_quoted(path)
    yield from name_rows(_grid(path, separator, quoting), columns)


def _tally(path: Path, separator: str) -> Iterator[list[str]]:
    with suppress(csv.Error):  # Reading the rows will name the line.
        yield from csv.reader(raw_lines(path), delimiter=separator)


def has_question_header(lines: Sequence[str], columns: Columns) -> bool:
    """Whether text that is not named as a table starts as one."""
    rows = [line.split(separator) for line in lines[:3] for separator in ",;\t"]
    return any(len(cells) > 1 and header_score(cells, columns) > 1 and max(map(len, cells)) < 40 for cells in rows)


def _fit(lines: Sequence[str], separator: str, columns: Columns) -> tuple[int, bool, float]:
    """How well a separator explains the lines: the roles that the header then names, and how even the rows are."""
    sample: list[list[str]] = []
    with suppress(csv.Error):
        sample.extend(
            islice(filter(filled, csv.reader(lines, delimiter=separator, skipinitialspace=True)), SAMPLE_ROWS)
        )
    if not sample:
        return 0, False, 0.0
    position = find_header(sample, columns)
    header, widths = sample[position], Counter(len(cells) for cells in sample[position:])
    return header_score(header, columns), len(header) > 1, widths[len(header)] / widths.total()


def _is_quoted(path: Path) -> bool:
    """Whether a TSV file's quotation marks all pair up as CSV's do. Raises if both readings give whole rows."""
    reader = csv.reader(read_lines(path), delimiter="\t", strict=True)
    width, line, doubt = 0, 1, None
    try:
        for cells in reader:
            width = max(width, len(cells))
            spans = any("\n" in cell and "\t" in cell for cell in cells)
            if doubt is None and spans and _are_rows("\t".join(cells).split("\n"), width):
                doubt = f"{path} lines {line} to {reader.line_num}"
            line = reader.line_num + 1
    except csv.Error:
        return False
    if doubt:
        raise problem(doubt, "could be one quoted row, or several with stray quotation marks. Save it as CSV or JSONL.")
    return True


def _are_rows(lines: Sequence[str], width: int) -> bool:
    return all(line.count("\t") == width - 1 and not line.startswith("\t") for line in lines)


def _grid(path: Path, separator: str, quoting: bool) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(
        read_lines(path),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=separator != " ",
        strict=True,
    )
    line = 1
    try:
        for cells in reader:
            yield f"{path} line {line}", cells
            line = reader.line_num + 1
    except csv.Error as error:
        if "field larger" in str(error):
            limits.check_document(f"{path} line {line}", limits.MAX_CHARACTERS + 1)
        message = f'a quotation mark is unclosed or misplaced ({error}). Inside a quoted cell, write it twice ("").'
        raise problem(f"{path} line {line}", message) from error
