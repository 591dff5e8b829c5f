"""JSON and JSON Lines, told apart by content. JSON Lines is streamed."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from audit.errors import BadInputError
from audit.inputs import limits
from audit.inputs.decoding import read_lines
from audit.inputs.formats.json_shapes import document_rows, item_rows
from audit.inputs.problems import problem, quoted
from audit.inputs.records import Columns
from audit.inputs.rows import BLANK, Row, Skip, Table

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_COMMENT = ("//", "#", "```")  # A chat model fences the JSON that it writes.


def open_json(path: Path, columns: Columns) -> Table:
    if _is_json_lines(path):
        return Table(str(path), "JSON Lines", _line_rows(path, columns))
    return Table(str(path), "JSON", _whole_rows(path, columns))


def _is_json_lines(path: Path) -> bool:
    """Whether the first line is a whole value, and more follow."""
    content = (line for line in read_lines(path) if line.strip() and not line.lstrip().startswith(_COMMENT))
    first = list(islice(content, 2))
    try:
        return len(first) == 2 and bool(list(_values(path, 1, first[0])))
    except BadInputError:
        return False


def _line_rows(path: Path, columns: Columns) -> Iterator[Row | Skip]:
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            yield BLANK
        elif line.lstrip().startswith(_COMMENT):
            yield Skip("comment")
        else:
            for _, value in _values(path, number, line.rstrip()):
                yield from item_rows(f"{path} line {number}", value, columns)


def _whole_rows(path: Path, columns: Columns) -> Iterator[Row | Skip]:
    values = _values(path, 1, "".join(_bounded(path, read_lines(path))))
    first = list(islice(values, 2))
    if len(first) == 1:
        yield from document_rows(str(path), first[0][1], columns)
        return
    for line, value in chain(first, values):  # Indented objects one after another, as jq prints them.
        yield from item_rows(f"{path} line {line}", value, columns)


def _bounded(path: Path, lines: Iterable[str]) -> Iterator[str]:
    size = 0
    for line in lines:
        size += len(line)
        if size > limits.MAX_CHARACTERS:
            raise problem(path, f"is one JSON value of over {limits.MAX_CHARACTERS:,} characters. Save it as JSONL.")
        yield "\n" if line.lstrip().startswith(_COMMENT) else line


def _values(path: Path, first_line: int, text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text, with the line that it starts on."""
    line, previous, end = first_line, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and (start := gap.end()) < len(text):
        line, previous = line + text.count("\n", previous, start), start
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            where = f"{path} line {first_line + error.lineno - 1}"
            raise problem(where, f"is not valid JSON at column {error.colno}. {_diagnosis(error)}") from error
        except RecursionError:
            raise problem(
                f"{path} line {line}", f"is nested over {limits.MAX_DEPTH} levels deep. Flatten it."
            ) from None
        except ValueError as error:
            raise problem(f"{path} line {line}", f"cannot be read ({error}). Correct it.") from error
        yield line, value


def _diagnosis(error: json.JSONDecodeError) -> str:
    found = error.doc[error.pos : error.pos + 1]
    if not found or error.msg.startswith("Unterminated"):
        return "It stops in the middle of a value; the file may have been cut short."
    if "trailing comma" in error.msg or (found in "]}" and error.doc[: error.pos].rstrip().endswith(",")):
        return "Remove the comma before the closing bracket."
    if found in "'“”":
        return "JSON needs plain double quotes; from Python, write it with json.dumps."
    return f"Correct it ({error.msg.removesuffix(' at')})."


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] != value:
                raise ValueError(f"an object gives {quoted(key)} twice, with different values")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object)
