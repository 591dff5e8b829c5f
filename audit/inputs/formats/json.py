"""Reads the rows of JSON and JSON Lines files, which are told apart by content. JSON Lines is streamed."""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any

from audit.errors import BadInputError
from audit.inputs import limits, names
from audit.inputs.decoding import TextFile
from audit.inputs.formats.tables import name_rows
from audit.inputs.names import ANY, plain, roles_among, rows_along
from audit.inputs.problems import listed, problem, quoted
from audit.inputs.records import BLANK, Columns, RawTable, Row, Skip
from audit.inputs.values import is_chat

_BETWEEN_VALUES = re.compile(r"[\s,]*")
_COMMENT = ("//", "#", "```")  # A chat model fences the JSON that it writes.
_COMMENT_LINE = re.compile(r"\n[ \t]*(?://|#|```).*")
_STRING = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"')
_AS_LINES = "Save it as JSONL, a row a line."
_BLOCK = 1 << 22

_SAMPLE = 20


def open_json(file: TextFile, columns: Columns) -> RawTable:
    if _is_json_lines(file):
        return RawTable(str(file.path), "JSON Lines", _line_rows(file, columns), file.raw_lines())
    return RawTable(str(file.path), "JSON", _whole_rows(file, columns))


def _is_json_lines(file: TextFile) -> bool:
    """Whether the first line is a complete JSON value, and more lines follow."""
    lines = islice(file.raw_lines(), limits.MAX_ROWS)
    first = list(islice((line for line in lines if not line.isspace() and not line.lstrip().startswith(_COMMENT)), 2))
    try:
        return len(first) == 2 and bool(list(_values(file.path, 1, first[0])))
    except BadInputError:
        return False


def _line_rows(file: TextFile, columns: Columns) -> Iterator[Row | Skip]:
    for number, line in enumerate(file.lines(), 1):
        if not line.strip():
            yield BLANK
        elif line.lstrip().startswith(_COMMENT):
            yield Skip("comment")
        else:
            where = f"{file.path} line {number}"
            for count, (_, value) in enumerate(_values(file.path, number, line.rstrip()), 1):
                limits.check(where, count, limits.MAX_COLUMNS, "values side by side", _AS_LINES)
                yield from _item_rows(where, value, columns)


def _whole_rows(file: TextFile, columns: Columns) -> Iterator[Row | Skip]:
    path = file.path
    values = _values(path, 1, _whole_text(file))
    first = list(islice(values, 2))
    if len(first) == 1:
        yield from _document_rows(str(path), first[0][1], columns)
        return
    for line, value in chain(first, values):  # Indented objects one after another, as jq prints them.
        yield from _item_rows(f"{path} line {line}", value, columns)


def _whole_text(file: TextFile) -> str:
    """Reads the whole file, without its comment lines."""
    blocks, size = [], file.path.stat().st_size
    with file.open() as stream:
        while size <= limits.MAX_JSON_BYTES and (block := stream.read(_BLOCK)):
            blocks.append(block)
            size = max(size, len(blocks[:-1]) * _BLOCK + len(block))  # A gzip file is larger than it looks.
    limits.check(file.path, size, limits.MAX_JSON_BYTES, "bytes in one piece of JSON", _AS_LINES)
    text = "".join(["\n", *blocks])
    blocks.clear()
    if any(mark in text for mark in _COMMENT):
        text = _COMMENT_LINE.sub("\n", text)
    return text.replace("\n\ufeff", "\n").removesuffix("\x1a")[1:]


def _count_values(text: str) -> int:
    """Estimates how many values the JSON holds from its brackets and commas. Counting stops at the limit."""
    if (marks := sum(map(text.count, ",[{"))) <= limits.MAX_JSON_VALUES:
        return marks
    bare, strings = _STRING.subn("", text, 2 * limits.MAX_JSON_VALUES)  # A value may have a key.
    return max(sum(map(bare.count, ",[{")), strings // 2)


def _values(path: Path, first_line: int, text: str) -> Iterator[tuple[int, Any]]:
    """Yields each JSON value in the text, with the line that it starts on."""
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


def _object(pairs: list[tuple[str, Any]]) -> dict[str, object]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        for key, value in pairs:
            if fields[key] != value:
                raise ValueError(f"an object gives {quoted(key)} twice, with different values")
    return fields


_DECODER = json.JSONDecoder(object_pairs_hook=_object)


def _document_rows(name: str, value: Any, columns: Columns, depth: int = 0) -> Iterator[Row | Skip]:
    """Yields the rows of a file that is one JSON value."""
    limits.check_depth(name, depth)
    if isinstance(value, dict):  # Rows by their ids are no columns.
        limits.check_columns(name, len(_scalars(value)))
    if isinstance(value, list):
        limits.check(name, len(value), limits.MAX_ROWS, "rows", "Give a sample of it.")
        if value and all(_is_list_of(item, str, int, float, type(None)) for item in value):
            yield from name_rows(((f"{name} item {number}", cells) for number, cells in enumerate(value, 1)), columns)
        else:
            for number, item in enumerate(value, 1):
                yield from _item_rows(f"{name} item {number}", item, columns, depth + 1)
    elif not isinstance(value, dict) or _is_question(value, columns):
        yield from _item_rows(name, value, columns, depth + 1)
    elif (inner := _unwrap(name, value, columns)) is not None:
        yield from _document_rows(name, inner, columns, depth + 1)
    else:
        yield from _item_rows(name, value, columns, depth + 1)


def _item_rows(where: str, item: Any, columns: Columns, depth: int = 0) -> Iterator[Row | Skip]:
    """Yields the item as a row, or else the questions nested in it, as SQuAD nests them in paragraphs."""
    limits.check_depth(where, depth)
    if isinstance(item, dict):
        limits.check_columns(where, len(item))
    if item is None or item in ({}, []):
        yield BLANK
    elif isinstance(item, str):
        yield Row(where, {"text": item})
    elif isinstance(item, list) and isinstance(item[0], dict):
        if "role" in item[0]:
            yield Row(where, {"messages": item})
            return
        for number, inner in enumerate(item, 1):
            yield from _item_rows(f"{where}.{number}", inner, columns, depth + 1)
    elif not isinstance(item, dict):
        kind = "a list" if isinstance(item, list) else quoted(item)
        raise problem(where, f'is {kind}, not an object. Write rows as {{"question": ..., "answer": ...}}.')
    elif nested := _nested_questions(item, columns, depth):
        shared = {key: value for key, value in item.items() if plain(key) in names.INHERITED and isinstance(value, str)}
        for number, inner in enumerate(item[_only(where, nested)], 1):
            inner = shared | inner if isinstance(inner, dict) else inner
            yield from _item_rows(f"{where}.{number}", inner, columns, depth + 1)
    else:
        yield Row(where, item)


def _unwrap(name: str, value: dict[str, Any], columns: Columns) -> Any:
    """Returns the rows inside a top-level object such as {"data": [...]}, or None if the object is itself a row."""
    if _is_list_of(value.get("prompt_templates"), str) and _is_list_of(value.get("samples"), dict):
        return [_relation_row(value["prompt_templates"], sample) for sample in value["samples"]]
    if _is_list_of(value.get("columns"), str) and _is_list_of(value.get("data"), list):  # pandas, orient="split".
        return [value["columns"], *value["data"]]
    roles = roles_among(value, columns)
    if _nested_questions(value, columns, 0) and roles_among(_scalars(value), columns):
        return None  # A passage with its questions.
    if roles and (rows := _transposed(name, value, columns)) is not None:
        return rows
    if _is_list_of(value.get("data"), dict) and _holds_rows(value["data"], columns, 0):
        return value["data"]
    if roles_among(_scalars(value), columns) or any(is_chat(value[key]) for key in _familiar(value, columns)):
        return None
    parts = {key: part for key, part in value.items() if part and isinstance(part, list | dict)}
    if len(parts) == len(value) > 0 and all(_is_row(part, columns) for part in parts.values()):  # Rows by their ids.
        return list(parts.values())
    known = [key for key, part in parts.items() if _holds_rows(part, columns, 0)]
    unknown = [key for key, part in parts.items() if _is_list_of(part, dict)]
    if len(value) == 1 and not (known or unknown):  # A bare list of texts, or of nothing.
        return next((part for part in value.values() if isinstance(part, list)), None)
    return parts[_only(name, known or unknown)] if known or unknown else None


def _relation_row(templates: list[str], sample: Mapping[str, Any]) -> dict[str, object]:
    """Makes a row of one fact in the LRE format: a subject, an object, and templates that link them."""
    first, *others = [template.replace("{}", str(sample.get("subject"))) + " ___" for template in templates]
    question = first if sample.get("subject") else None
    return {"question": question, "answer": sample.get("object"), "paraphrases": others, **sample}


def _transposed(name: str, value: dict[str, Any], columns: Columns) -> list[dict[str, object]] | None:
    """Turns {column: [values]}, or pandas' default {column: {index: value}}, into rows. None if it is neither."""
    main = [value[key] for key in _familiar(value, columns)]
    if main and all(isinstance(part, dict) and not _holds_rows(part, columns, 0) for part in main):
        tables = {key: part for key, part in value.items() if isinstance(part, dict)}
        indices = dict.fromkeys(index for part in main for index in part)
        return [{key: part.get(index) for key, part in tables.items()} for index in indices]
    if not main or not all(isinstance(part, list) for part in main) or any(_is_list_of(p, dict) for p in main[:1]):
        return None
    if len(lengths := sorted({len(part) for part in main})) > 1:
        raise problem(name, f"its columns have {lengths[0]} and {lengths[-1]} values. Make them equally long.")
    lists = {key: part for key, part in value.items() if isinstance(part, list) and len(part) == lengths[0]}
    return [dict(zip(lists, cells, strict=True)) for cells in zip(*lists.values(), strict=True)]


def _nested_questions(item: dict[str, object], columns: Columns, depth: int) -> list[str]:
    """Finds the keys under which an item lists questions, at any depth."""
    lists = {key: part for key, part in item.items() if isinstance(part, list) and part and isinstance(part[0], dict)}
    if not lists or depth > limits.MAX_DEPTH or _is_question(item, columns):
        return []
    return [
        key
        for key, part in lists.items()
        if (key == "paragraphs" and "context" in part[0])
        or any(
            isinstance(inner, dict) and (_is_question(inner, columns) or _nested_questions(inner, columns, depth + 1))
            for inner in part[:_SAMPLE]
        )
    ]


def _holds_rows(value: Any, columns: Columns, depth: int) -> bool:
    """Whether a known column name, such as `question`, appears anywhere inside the value."""
    if depth > limits.MAX_DEPTH or not isinstance(value, list | dict):
        return False
    if isinstance(value, dict) and roles_among(value, columns):
        return True
    inside = value if isinstance(value, list) else list(value.values())
    return any(_holds_rows(part, columns, depth + 1) for part in inside[:_SAMPLE])


def _is_question(item: dict[str, object], columns: Columns) -> bool:
    """Whether the item is one question: it has a question field, or the path that the user named leads into it."""
    if rows_along(Row("", item), columns):
        return True
    roles = roles_among(_scalars(item), columns)
    if "answer" in roles:
        roles |= roles_among((key for key, value in item.items() if _is_list_of(value, str)), columns)
    return "question" in roles


def _is_row(value: Any, columns: Columns) -> bool:
    return isinstance(value, dict) and bool(roles_among(_scalars(value), columns))


def _familiar(item: dict[str, object], columns: Columns) -> list[str]:
    return [key for key in item if roles_among([key], columns)]


def _scalars(item: dict[str, object]) -> list[str]:
    return [key for key, value in item.items() if not isinstance(value, list | dict)]


def _is_list_of(value: Any, *kinds: type) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, kinds) for item in value)


def _only(where: str, keys: list[str]) -> str:
    if len(keys) > 1:  # They may be a forget set and a retain set.
        one, every = quoted(f"{keys[0]}.question"), quoted(f"{ANY}.question")
        fix = f"Name one by its path, as in --question-column {one}, or take them all as clusters with {every}."
        raise problem(where, f"holds several sets of rows ({listed(keys)}). {fix}")
    return keys[0]
