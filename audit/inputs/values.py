"""A cell's value -> text. Nothing is guessed to be missing or numeric: "NA", "None" and "007" stay as they are."""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from audit.inputs import limits
from audit.inputs.names import plain
from audit.inputs.problems import listed, problem

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_LIST_OF_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING})\s*+,?\s*+)*+\]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TERMINAL_LITTER = re.compile(r"\x1b\[[0-9;]*m|\x00")
_INVISIBLE = "\ufeff\u200b"
# Where SQuAD, TriviaQA and chat formats keep the text of a nested value.
_TEXT_KEYS = ("text", "value", "content", "answer", "str", "stem", "parts", "aliases")
_NAME_A_FIELD = "Name the field that has it, as COLUMN.FIELD, with --question-column, --answer-column or --text-column."
_INDENT = re.compile(r"(?:[ \t]*\r?\n)*+( {2,}|\t[ \t]*)?")


def clean(text: str) -> str:
    """Removes differences that nobody can see, but that change a text's tokens and keep an answer from matching."""
    if "\x1b" in text or "\0" in text:
        text = _TERMINAL_LITTER.sub("", text)
    if not text.isascii():
        text = text.replace("\xa0", " ").replace("\u202f", " ")
        # Half of an emoji, left by a careless cut, could be neither tokenised nor written out again.
        text = unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text)).strip().strip(_INVISIBLE)
    return text.replace("\r\n", "\n").strip()


def as_text(value: Any, where: str) -> str:
    """One value as text; empty where it is missing."""
    if isinstance(value, str):
        return clean(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):  # A year becomes 1969.0 in a column that has a gap.
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, int | Decimal | datetime.date | datetime.time | datetime.timedelta):
        return str(value)
    if isinstance(value, bytes):
        try:
            return clean(value.decode())
        except UnicodeDecodeError:
            raise problem(where, "holds binary data where text should be. Name a column of text.") from None
    raise problem(where, f"holds a {type(value).__name__} where text should be. Store it as text.")


def as_texts(value: Any, where: str, depth: int = 0) -> list[str]:
    """Every text in a value that may be a list, or an object such as SQuAD's {"text": [...]}."""
    limits.check_depth(where, depth)
    if isinstance(value, Mapping):
        inner = {plain(str(key)): item for key, item in value.items()}
        parts = [inner[key] for key in _TEXT_KEYS if key in inner]
        if value and not parts:
            raise problem(where, f"holds an object ({listed(value)}) where text should be. {_NAME_A_FIELD}")
        value = parts
    if isinstance(value, list | tuple):
        return [text for item in value for text in as_texts(item, where, depth + 1)]
    text = as_text(value, where)
    return [text] if text else []


def as_document(value: Any, where: str) -> str:
    """A list of sentences or paragraphs is one text. Where lines are indented, as in code, so is the first."""
    if not isinstance(value, str):
        return "\n".join(as_texts(value, where))
    text, indent = clean(value), _INDENT.match(value)
    return indent[1] + text if indent and indent[1] and ("\n  " in text or "\n\t" in text) else text


def unpacked(value: Any) -> Any:
    """The list or object that a cell spells out, as JSON, Python or NumPy print them; otherwise the value itself.

    A list of bare numbers stays text, since "[0, 1]" is a fine answer.
    """
    if not isinstance(value, str):
        return value
    text = value.strip()
    if _LIST_OF_STRINGS.fullmatch(text):
        # One string at a time, because Python would join NumPy's ['a' 'b'] into 'ab'.
        items = [_literal(item) for item in re.findall(_STRING, text)]
        return value if None in items else items
    if re.match(r"""\[?\s*\{\s*["'](text|label|value|role|content|from|answer_start|aliases|A)["']""", text):
        return _literal(re.sub(r"array\((\[.*?\])(?:,\s*dtype=\w+)?\)", r"\1", text, flags=re.S)) or value
    return value


def _literal(text: str) -> Any:
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):  # Python warns of unknown escapes.
                return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None
