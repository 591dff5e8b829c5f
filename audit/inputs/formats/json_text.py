"""JSON and JSON Lines, told apart by content. JSON Lines is streamed."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from audit.errors import BadInputError
from audit.inputs import limits
from audit.inputs.decoding import open_text, raw_lines, read_lines
from audit.inputs.formats.json_shapes import document_rows, item_rows
from audit.inputs.problems import problem, quoted
from audit.inputs.records import Columns
from audit.inputs.rows import BLANK, Row, Skip, Table

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_COMMENT = ("//", "#", "```")  # A chat model fences the JSON that it writes.
_COMMENT_LINE = re.compile(r"\n[ \t]*(?://|#|```).*")
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_AS_LINES = "Save it as JSONL, a row a line."
_BLOCK = 1 << 22


def open_json(path: Path, columns: Columns) -> Table:
    if _is_json_lines(path):
        return Table(str(path), "JSON Lines", _line_rows(path, columns), raw_lines(path))
    return Table(str(path), "JSON", _whole_rows(path, columns))


def _is_json_lines(path: Path) -> bool:
    """Whether the first line is a whole value, and more follow."""
    lines = islice(raw_lines(path), limits.MAX_ROWS)
    first = list(islice((line for line in lines if not line.isspace() and not line.lstrip().startswith(_COMMENT)), 2))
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
    values = _values(path, 1, _whole_text(path))
    first = list(islice(values, 2))
    if len(first) == 1:
        if isinstance(value := first[0][1], list):
            limits.check(path, len(value), limits.MAX_ROWS, "rows", "Give a sample of it.")
        yield from document_rows(str(path), value, columns)
        return
    for line, value in chain(first, values):  # Indented objects one after another, as jq prints them.
        yield from item_rows(f"{path} line {line}", value, columns)


def _whole_text(path: Path) -> str:
    """Without its comments."""
    blocks, size = [], path.stat().st_size
    with open_text(path) as file:
        while size <= limits.MAX_JSON_BYTES and (block := file.read(_BLOCK)):
            blocks.append(block)
            size = max(size, len(blocks[:-1]) * _BLOCK + len(block))  # A gzip file is larger than it looks.
    limits.check(path, size, limits.MAX_JSON_BYTES, "bytes in one piece of JSON", _AS_LINES)
    text = "".join(["\n", *blocks])
    blocks.clear()
    if any(mark in text for mark in _COMMENT):
        text = _COMMENT_LINE.sub("\n", text)
    return text.replace("\n\ufeff", "\n").removesuffix("\x1a")[1:]


def _count_values(text: str) -> int:
    """About how many there are: each is the first in a bracket, or follows a comma. Counting stops at the limit."""
    if (marks := sum(map(text.count, ",[{"))) <= limits.MAX_JSON_VALUES:
        return marks
    bare, strings = _STRING.subn("", text, 2 * limits.MAX_JSON_VALUES)  # A value may have a key.
    return max(sum(map(bare.count, ",[{")), strings // 2)


def _values(path: Path, first_line: int, text: str) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text, with the line that it starts on."""
    if len(text) > limits.MAX_JSON_VALUES:
        limits.check(path, _count_values(text), limits.MAX_JSON_VALUES, "values in one piece of JSON", _AS_LINES)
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
