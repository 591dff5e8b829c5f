"""Excel workbooks."""

import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import IO, Any

from audit.inputs import limits
from audit.inputs.decoding import open_seekable
from audit.inputs.formats.grid import SAMPLE_ROWS, filled, find_header, header_score, name_rows
from audit.inputs.problems import library_errors, listed, problem
from audit.inputs.records import Columns
from audit.inputs.rows import Row, Skip, Table


def open_workbook(path: Path, columns: Columns) -> Table:
    return Table(str(path), "xlsx", _rows(path, columns))


def _rows(path: Path, columns: Columns) -> Iterator[Row | Skip]:
    with open_seekable(path) as file, library_errors(path, "an xlsx workbook", "Save it again, or export it as CSV."):
        import openpyxl

        _check_size(path, file)
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are not read.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        samples = {sheet.title: sample for sheet in book.worksheets if (sample := _sample(sheet))}
        visible = {title: sample for title, sample in samples.items() if book[title].sheet_state == "visible"}
        if not visible:
            return
        scores = {title: header_score(rows[find_header(rows, columns)], columns) for title, rows in visible.items()}
        best = [title for title, score in scores.items() if min(score, 2) == min(max(scores.values()), 2)]
        if len(best) > 1 and scores[best[0]]:  # They may be a forget set and a retain set.
            raise problem(path, f"the sheets {listed(best)} all hold data. Save the one you mean as its own file.")
        if len(samples) > 1:
            yield Skip("other sheet", len(samples) - 1)
        grid = ((f"{path} row {number}", cells) for number, cells in enumerate(_cells(book[best[0]]), 1))
        yield from name_rows(grid, columns)


def _check_size(path: Path, file: IO[bytes]) -> None:
    with zipfile.ZipFile(file) as archive:
        if any(limits.expands_too_far(part.compress_size, part.file_size) for part in archive.infolist()):
            raise problem(path, f"unpacks to over {limits.MAX_EXPANSION} times its size. Export it as CSV.")


def _sample(sheet: Any) -> list[Sequence[Any]]:
    return list(islice(filter(filled, _cells(sheet)), SAMPLE_ROWS))


def _cells(sheet: Any) -> Iterator[Sequence[Any]]:
    sheet.reset_dimensions()  # Some programs record a size that is too small, which would hide rows.
    return ([_shown(cell) for cell in row] for row in sheet.iter_rows())


def _shown(cell: Any) -> Any:
    """The value as it was typed: Excel stores 50% as 0.5, and 007 as 7 with a format."""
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
