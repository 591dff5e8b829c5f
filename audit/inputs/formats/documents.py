"""Reads text and Markdown as a document per paragraph or per line, and source code as a document per file."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from audit.inputs import limits
from audit.inputs.decoding import TextFile
from audit.inputs.records import RawTable, Row, Skip

CODE = (
    *(".py", ".pyi", ".pyx", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".tsx", ".vue", ".svelte", ".css", ".scss"),
    *(".c", ".h", ".cc", ".cpp", ".cxx", ".hpp", ".cu", ".cs", ".m", ".mm", ".swift", ".go", ".rs", ".zig", ".dart"),
    *(".java", ".kt", ".scala", ".groovy", ".clj", ".rb", ".php", ".pl", ".lua", ".r", ".jl", ".f90", ".sql"),
    *(".hs", ".ml", ".ex", ".exs", ".erl", ".lisp", ".sol", ".v", ".sv", ".vhd", ".asm", ".sh", ".bash", ".ps1"),
)

_HEADING = re.compile(r"#{1,6} [^\n]*|[^\n]+\n(={3,}|-{3,})")
_FRONT_MATTER = re.compile(r"---\n.*?\n---(\n|\Z)", re.S)
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})([^`]*)")
_RULE = re.compile(r"[-*_= ]{3,}")
_SENTENCE_END = re.compile(r"""[.!?…。！？]["'”’»)\]]*$""")
_LONG_LINE = 1_000  # More of a line says nothing about how the text is divided.

Line = tuple[int, str]


def open_code(file: TextFile) -> RawTable:
    return RawTable(str(file.path), "source code, a document per file", _whole(file))


def _whole(file: TextFile) -> Iterator[Row]:
    with file.open() as stream:
        text = stream.read(limits.MAX_CHARACTERS + 1)
    limits.check_document(file.path, len(text))
    yield Row(str(file.path), {"text": text})


def open_prose(file: TextFile, *, markdown: bool) -> RawTable:
    path = file.path
    opening = "\n".join(line[:_LONG_LINE] for _, line in islice(_lines(file), limits.HEAD_ROWS)).strip()
    if markdown or "\n\n" in opening or _is_wrapped(opening.split("\n")):
        rows = _documents(path, _paragraphs(path, _lines(file), markdown), markdown)
        title = _markdown_title(opening) if markdown else ""
        paragraph_ends = (line for line in file.raw_lines() if line.isspace())
        return RawTable(str(path), "text, a document per paragraph", rows, paragraph_ends, title=title)
    rows = (Row(f"{path} line {number}", {"text": line}) for number, line in _lines(file) if line)
    return RawTable(str(path), "text, a document per line", rows, file.raw_lines())


def _markdown_title(opening: str) -> str:
    """Returns the title in the front matter, or else the top-level heading that the text opens with."""
    matter = _FRONT_MATTER.match(opening)
    stated = matter and re.search(r"^title: +(.+)", matter[0], re.M)
    title = stated or re.match(r"\s*# +(.+)", opening[matter.end() if matter else 0 :])
    return title[1].strip("\"' ") if title else ""


def _lines(file: TextFile) -> Iterator[Line]:
    return enumerate(map(str.rstrip, file.lines()), 1)


def _is_wrapped(lines: Sequence[str]) -> bool:
    """Whether the lines are one hard-wrapped paragraph: of similar length, and mostly ending in mid-sentence."""
    full = lines[:-1]
    if not all(40 <= len(line) <= 130 for line in full) or not any(line.lstrip()[:1].islower() for line in lines[1:]):
        return False
    broken = sum(not _SENTENCE_END.search(line) for line in full)
    return broken >= len(full) / 2 and bool(_SENTENCE_END.search(lines[-1]) or len(lines) >= limits.HEAD_ROWS - 1)


def _paragraphs(path: Path, lines: Iterable[Line], markdown: bool) -> Iterator[Line]:
    """Splits the lines into paragraphs at blank lines, except inside Markdown's fenced code."""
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
    """Makes a row of each paragraph. A Markdown heading is joined to the paragraph after it."""
    headings: list[str] = []
    for number, text in paragraphs:
        if markdown and number == 1 and (matter := _FRONT_MATTER.match(text)):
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
