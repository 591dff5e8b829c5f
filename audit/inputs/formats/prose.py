"""Plain text and Markdown: a document per paragraph, or per line where no blank line divides the text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from audit.inputs import limits
from audit.inputs.decoding import read_lines
from audit.inputs.problems import problem
from audit.inputs.rows import Row, Skip, Table

_HEADING = re.compile(r"#{1,6} [^\n]*|[^\n]+\n(={3,}|-{3,})")
_RULE = re.compile(r"[-*_= ]{3,}")
_SENTENCE_END = re.compile(r"""[.!?…。！？]["'”’»)\]]*$""")

Line = tuple[int, str]


def open_prose(path: Path, *, markdown: bool) -> Table:
    lines = ((number, line.rstrip()) for number, line in enumerate(read_lines(path), 1))
    head = list(islice(lines, limits.HEAD_ROWS))
    opening = "\n".join(line for _, line in head).strip()
    if markdown or "\n\n" in opening or _is_wrapped(opening.split("\n")):
        rows = _documents(path, _paragraphs(path, chain(head, lines)), markdown)
        return Table(str(path), "text, a document per paragraph", rows)
    rows = (Row(f"{path} line {number}", {"text": line}) for number, line in chain(head, lines) if line)
    return Table(str(path), "text, a document per line", rows)


def _is_wrapped(lines: Sequence[str]) -> bool:
    """Whether the lines are one paragraph, broken at a margin: of like length, and mostly in mid-sentence."""
    full = lines[:-1]
    if not full or not all(40 <= len(line) <= 130 for line in full):
        return False
    broken = sum(not _SENTENCE_END.search(line) for line in full)
    return broken >= len(full) / 2 and bool(_SENTENCE_END.search(lines[-1]) or len(lines) >= limits.HEAD_ROWS - 1)


def _paragraphs(path: Path, lines: Iterable[Line]) -> Iterator[Line]:
    block: list[str] = []
    start = size = 0
    for number, line in chain(lines, [(0, "")]):
        if line:
            start, size = (start, size + len(line)) if block else (number, len(line))
            block.append(line)
            if size > limits.MAX_CHARACTERS:
                message = f"the paragraph is over {limits.MAX_CHARACTERS:,} characters. Divide it with blank lines."
                raise problem(f"{path} line {start}", message)
        elif block:
            yield start, "\n".join(block)
            block = []


def _documents(path: Path, paragraphs: Iterable[Line], markdown: bool) -> Iterator[Row | Skip]:
    """A Markdown heading is no document by itself, so it goes with the paragraph after it."""
    headings: list[str] = []
    for number, text in paragraphs:
        if markdown and number == 1 and (matter := re.match(r"---\n.*?\n---(\n|\Z)", text, re.S)):
            yield Skip("front matter")
            if not (text := text[matter.end() :]):
                continue
        if _RULE.fullmatch(text):
            yield Skip("dividing line")
        elif markdown and _HEADING.fullmatch(text):
            headings.append(text)
        else:
            yield Row(f"{path} line {number}", {"text": "\n".join([*headings, text])})
            headings = []
    if headings:
        yield Skip("heading without text", len(headings))
