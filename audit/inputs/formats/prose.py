"""Plain text and Markdown: a document per paragraph, or per line where no blank line divides the text."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from audit.inputs import limits
from audit.inputs.decoding import raw_lines, read_lines
from audit.inputs.rows import Row, Skip, Table

_HEADING = re.compile(r"#{1,6} [^\n]*|[^\n]+\n(={3,}|-{3,})")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})([^`]*)")
_RULE = re.compile(r"[-*_= ]{3,}")
_SENTENCE_END = re.compile(r"""[.!?…。！？]["'”’»)\]]*$""")

Line = tuple[int, str]


def open_prose(path: Path, *, markdown: bool) -> Table:
    opening = "\n".join(line for _, line in islice(_lines(path), limits.HEAD_ROWS)).strip()
    if markdown or "\n\n" in opening or _is_wrapped(opening.split("\n")):
        rows = _documents(path, _paragraphs(path, _lines(path), markdown), markdown)
        return Table(str(path), "text, a document per paragraph", rows, _paragraph_tally(path))
    rows = (Row(f"{path} line {number}", {"text": line}) for number, line in _lines(path) if line)
    return Table(str(path), "text, a document per line", rows, raw_lines(path))


def _lines(path: Path) -> Iterator[Line]:
    return enumerate(map(str.rstrip, read_lines(path)), 1)


def _paragraph_tally(path: Path) -> Iterator[str]:
    """A blank line ends each."""
    yield from filter(str.isspace, raw_lines(path))


def _is_wrapped(lines: Sequence[str]) -> bool:
    """Whether the lines are one paragraph, broken at a margin: of like length, and mostly in mid-sentence."""
    full = lines[:-1]
    if not full or not all(40 <= len(line) <= 130 for line in full):
        return False
    broken = sum(not _SENTENCE_END.search(line) for line in full)
    return broken >= len(full) / 2 and bool(_SENTENCE_END.search(lines[-1]) or len(lines) >= limits.HEAD_ROWS - 1)


def _paragraphs(path: Path, lines: Iterable[Line], markdown: bool) -> Iterator[Line]:
    """A blank line in Markdown's fenced code divides nothing."""
    block, start, fence = io.StringIO(), 0, None
    for number, line in lines:
        if markdown and (mark := _FENCE.fullmatch(line)):
            fence = mark[1] if fence is None else None if line.strip().startswith(fence) and not mark[2] else fence
        if line or fence:
            start = start or number
            block.write(f"{line}\n")
            if block.tell() > limits.MAX_CHARACTERS:
                limits.check_document(f"{path} line {start}", block.tell())
        elif start:
            yield start, block.getvalue().rstrip()
            block, start = io.StringIO(), 0
    if start:
        yield start, block.getvalue().rstrip()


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
