"""What a cell's own words show: that it asks, that it lists options, or that it is the start of a text."""

import re
from itertools import pairwise
from string import ascii_uppercase

BLANK = "___"

_QUESTION_LABEL = re.compile(r"(?:Question|Q):\s+")
_ANSWER_LABEL = re.compile(r"\n[ \t]*(?:Answer|A):")
_ASKS = re.compile(r"""(?:[?？؟]["'”’»)]*|\n[ \t]*(?:Answer|A):)\Z|(?<!\w)_{3,}(?!\w)""")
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


def unwrapped(question: str) -> str:
    """Takes off "Question: ... Answer:". A prompt with worked examples is left whole."""
    label = _QUESTION_LABEL.match(question)
    if label is None:
        return question
    asked, *answered = _ANSWER_LABEL.split(question[label.end() :])
    return asked.strip() if answered in ([], [""]) else question


def asks(text: str) -> bool:
    """Whether it is a question, or a sentence with a blank."""
    if len(text) > _LONGEST_QUESTION:
        return bool(_QUESTION_LABEL.match(text)) and text.endswith(("Answer:", "A:"))
    return bool(_ASKS.search(text))


def breaks_off(text: str) -> bool:
    """Whether it stops in the middle of a sentence."""
    return text[-1:].isalnum() or text.endswith((",", ";"))


def may_open_a_text(start: str, rest: str) -> bool:
    """Whether the two could be the halves of a passage: both are long, and the first is no request."""
    long = len(start.split(maxsplit=10)) > 10 and len(rest.split(maxsplit=3)) > 3
    return long and not (_ASKS.search(start) or start.endswith(":") or _OPENS_A_REQUEST.match(start))


def runs_on(start: str, rest: str) -> bool:
    """Whether one sentence runs from the first into the second."""
    return breaks_off(start) and (rest[:1].islower() or rest.startswith((",", ".", ";")))


def with_blank(statement: str) -> str:
    return statement if asks(statement) or statement.endswith(".") else f"{statement} {BLANK}"


def listed_options(question: str) -> tuple[str, dict[str, str]] | None:
    """The question without the options that it lists, and each one by its mark. None if it lists none."""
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
