"""Turns a cell's value (a string, a number, a list or a chat) into text, and tells what kind of text that is.

Nothing is guessed to be missing or numeric: NA, None and 007 stay as they are.
"""

import ast
import datetime
import json
import math
import re
import unicodedata
import warnings
from collections.abc import Mapping
from decimal import Decimal
from itertools import pairwise
from string import ascii_uppercase
from typing import Any

from audit.inputs import limits
from audit.inputs.names import plain
from audit.inputs.problems import listed, problem

BLANK = "___"

_QUESTION_LABEL = re.compile(r"(?:Question|Q):\s+")
_ANSWER_LABEL = re.compile(r"\n[ \t]*(?:Answer|A):")
_ASKS = re.compile(r"""(?:[?？؟]["'”’»)]*|\n[ \t]*(?:Answer|A):)\Z|(?<!\w)_{3,}(?!\w)""")
_MASK = re.compile(r"<\|?(?:mask|blank|extra_id_0)\|?>|\[(?:mask|blank)\]|@placeholder\b", re.I)
_LONGEST_QUESTION = 1_000  # A longer text that ends with a question mark is a document.
_OPENS_A_REQUEST = re.compile(
    r"\W*(?:wh(?:o|om|ose|at|en|ere|y|ich)|how|is|are|was|were|do|does|did|can|could|please|write|tell|name|list|give"
    r"|explain|describe|summari[sz]e|translate|rewrite|complete|continue|answer|question)\b",
    re.I,
)
_OPTIONS_HEADING = re.compile(r"(?:\A|(?<=[\n?.] )|(?<=\n))(?:answer )?(?:choices|options):\s*\Z", re.I)
_ASKS_FOR_A_LETTER = re.compile(r"\A(?:A:)|\b(?:answer|letter|option|choice)", re.I)
_MARKS = (ascii_uppercase, ascii_uppercase.lower(), "123456789")
_STYLES = ("({})", "{}.", "{})", "{}:", "[{}]")

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_LIST_OF_STRINGS = re.compile(rf"\[\s*+(?:(?:{_STRING})\s*+,?\s*+)*+\]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TERMINAL_LITTER = re.compile(r"\x1b\[[0-9;]*m|\x00")
_INVISIBLE = "\ufeff\u200b"
# Where SQuAD, TriviaQA and chat formats keep the text of a nested value.
_TEXT_KEYS = ("text", "value", "content", "answer", "str", "stem", "parts", "aliases")
_NAME_A_FIELD = "Name the field that has it, as COLUMN.FIELD, with --question-column, --answer-column or --text-column."
_INDENT = re.compile(r"(?:[ \t]*\r?\n)*+( {2,}|\t[ \t]*)?")

_SPEAKERS = {"user": "user", "human": "user", "assistant": "model", "gpt": "model", "model": "model", "bot": "model"}
_ASIDE = re.compile("reason|think|thought|analysis|tool|function", re.I)
_END_OF_REASONING = re.compile(r"</think(?:ing)?>")


def unwrapped(question: str) -> str:
    """Removes the frame "Question: ... Answer:". A prompt with worked examples is left whole."""
    label = _QUESTION_LABEL.match(question)
    if label is None:
        return question
    asked, *answered = _ANSWER_LABEL.split(question[label.end() :])
    return asked.strip() if answered in ([], [""]) else question


def unmasked(cloze: str) -> str:
    """Replaces a mask token such as [MASK] by a blank. A question that asks about such a token keeps it."""
    if asks(cloze) or len(parts := _MASK.split(cloze)) != 2:
        return cloze
    return parts[0] + BLANK + ("" if parts[1].strip() in (".", "。") else parts[1])


def asks(text: str) -> bool:
    """Whether the text is a question, or a sentence with a blank."""
    if len(text) > _LONGEST_QUESTION:
        return bool(_QUESTION_LABEL.match(text)) and text.endswith(("Answer:", "A:"))
    return bool(_ASKS.search(text))


def is_request(text: str) -> bool:
    """Whether the text starts like a question or an instruction, and is too long to be a name."""
    return len(text.split(maxsplit=4)) > 3 and bool(_OPENS_A_REQUEST.match(text))


def mentions(text: str, phrase: str) -> bool:
    """Whether the phrase is in the text, in any case, and not as a part of a Latin word or of a number."""
    text, phrase = text.casefold(), phrase.casefold()
    return bool(phrase and phrase in text and re.search(rf"(?<![a-zß-ž\d]){re.escape(phrase)}(?![a-zß-ž\d])", text))


def with_full_stop(sentence: str) -> str:
    return sentence if sentence.endswith((".", "!", "?", "。")) else f"{sentence}."


def breaks_off(text: str) -> bool:
    """Whether the text stops in the middle of a sentence."""
    return text[-1:].isalnum() or text.endswith((",", ";"))


def may_open_a_text(start: str, rest: str) -> bool:
    """Whether the two could be the halves of a passage: both are long, and the first is no request."""
    long = len(start.split(maxsplit=10)) > 10 and len(rest.split(maxsplit=3)) > 3
    return long and not (_ASKS.search(start) or start.endswith(":") or _OPENS_A_REQUEST.match(start))


def runs_on(start: str, rest: str) -> bool:
    """Whether a sentence that begins in `start` goes on in `rest`."""
    return breaks_off(start) and (rest[:1].islower() or rest.startswith((",", ".", ";")))


def with_blank(statement: str) -> str:
    return statement if asks(statement) or statement.endswith(".") else f"{statement} {BLANK}"


def listed_options(question: str) -> tuple[str, dict[str, str]] | None:
    """Splits a question that lists options into its stem and the options by their marks. None if it lists none."""
    for marks in _MARKS:
        for style in _STYLES:
            if style.format(marks[1]) not in question:
                continue
            for before in (r"^[ \t*-]*", r"(?<!\S)")[: 1 if marks.isdigit() else 2]:
                if found := _split(question, marks, style, before):
                    return found
    return None


def _split(question: str, marks: str, style: str, before: str) -> tuple[str, dict[str, str]] | None:
    def places(mark: str, start: int, end: int = len(question)) -> list[re.Match[str]]:
        gap = r"[ \t]*" if style[0] in "([" else r"[ \t]+"
        return list(re.compile(before + re.escape(style.format(mark)) + gap, re.M).finditer(question, start, end))

    seconds = places(marks[1], 0)
    found = places(marks[0], 0, seconds[-1].start())[-1:] if seconds else []
    while found and len(found) < len(marks) and (later := places(marks[len(found)], found[-1].end())):
        found.append(later[0])
    if len(found) < 2:
        return None
    stem = question[: found[0].start()].strip()
    last, _, after = question[found[-1].end() :].partition("\n")
    texts = [*(question[one.end() : two.start()] for one, two in pairwise(found)), last]
    options = {mark: text.strip().rstrip(",;") for mark, text in zip(marks, texts, strict=False)}
    kept = [line for line in after.splitlines() if line.strip() and not _ASKS_FOR_A_LETTER.search(line)]
    stem = "\n".join([_OPTIONS_HEADING.sub("", stem).strip(), *kept]).strip()
    return (stem, options) if stem and all(options.values()) and not (kept and marks.isdigit()) else None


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
    """Returns one value as text, or an empty string if it is missing."""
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


def as_label(value: Any, where: str) -> str:
    """Returns a title or a name on one line, or an empty string if the value is no text or number."""
    return " ".join(as_text(value, where).split()) if isinstance(value, str | int | float) else ""


def as_texts(value: Any, where: str, depth: int = 0) -> list[str]:
    """Returns every text in a value, which may be a list, or an object such as SQuAD's {"text": [...]}."""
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
    """Returns a value as one document, joining a list of sentences. Code keeps the indentation of its first line."""
    if not isinstance(value, str):
        return "\n".join(as_texts(value, where))
    text = clean(value)
    return indent_of(value) + text if "\n  " in text or "\n\t" in text else text


def indent_of(value: Any) -> str:
    """Returns the indentation of a text's first line."""
    return (found[1] or "") if isinstance(value, str) and (found := _INDENT.match(value)) else ""


def unpacked(value: Any) -> Any:
    """Parses a cell that spells out a list or an object, as JSON, Python or NumPy print them. Others stay as they are.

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


def is_chat(value: Any) -> bool:
    """Whether the value is a list of turns, with OpenAI's role and content or ShareGPT's from and value."""
    return isinstance(value, list) and bool(value) and all(_speaker(turn) is not None for turn in value)


def chat_exchanges(value: Any, where: str) -> list[tuple[str, str]]:
    """Returns each user message that the assistant replied to, with the reply."""
    turns = _turns(value, where)
    return [(ask, reply) for (one, ask), (two, reply) in pairwise(turns) if (one, two) == ("user", "model")]


def last_user_message(value: Any, where: str) -> str:
    return next((text for speaker, text in reversed(_turns(value, where)) if speaker == "user"), "")


def last_reply(value: Any, where: str) -> str:
    return next((text for speaker, text in reversed(_turns(value, where)) if speaker == "model"), "")


def final_reply(reply: str) -> str:
    """Returns what follows a think block, whose opening tag may have been in the prompt."""
    *reasoning, final = _END_OF_REASONING.split(reply)
    thinks = reasoning and final.strip() and (reply.startswith("<think") or "<think" not in reply)
    return final.strip() if thinks else reply


def _turns(value: Any, where: str) -> list[tuple[str, str]]:
    """Returns a chat's (speaker, text) pairs. Of several replies in a row, as around a tool call, the last is kept."""
    value = unpacked(value)
    if not value:
        return []
    if not is_chat(value):
        raise problem(where, "its messages are not a list of {role, content}. Correct them, or name other columns.")
    spoken = [(_SPEAKERS.get(_speaker(turn) or ""), turn) for turn in value]
    turns = [(speaker, text) for speaker, turn in spoken if speaker and (text := _said(turn, where))]
    return [turn for turn, later in pairwise([*turns, ("", "")]) if not turn[0] == later[0] == "model"]


def _said(turn: Mapping[str, Any], where: str) -> str:
    if _is_aside(turn):
        return ""
    shown = {
        key: [part for part in parts if not _is_aside(part)] if isinstance(parts, list) else parts
        for key, parts in turn.items()
    }
    return "\n".join(as_texts(shown, where))


def _is_aside(part: Any) -> bool:
    """Whether a turn, or a part of one, is reasoning or a tool's call."""
    if not isinstance(part, Mapping):
        return False
    kind = f"{part.get('type')} {part.get('channel')}"
    return bool(_ASIDE.search(kind) or part.get("thought") is True or part.get("tool_calls"))


def _speaker(turn: Any) -> str | None:
    if not isinstance(turn, Mapping):
        return None
    speakers = (name for key, name in turn.items() if plain(str(key)) in ("role", "from") and isinstance(name, str))
    return next((plain(name) for name in speakers), None)
