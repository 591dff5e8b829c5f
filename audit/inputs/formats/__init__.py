"""Opens a file of any supported format as a `RawTable` of raw rows. Its content counts for more than its name."""

import io
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Literal

from audit.inputs.decoding import TextFile, first_bytes
from audit.inputs.formats.arrow import open_parquet
from audit.inputs.formats.documents import CODE, open_code, open_prose
from audit.inputs.formats.formatted import open_docx, open_html, open_pdf
from audit.inputs.formats.json import open_json
from audit.inputs.formats.tables import has_question_header, open_delimited, open_workbook
from audit.inputs.problems import problem
from audit.inputs.records import Columns, RawTable

KINDS = "JSONL, JSON, CSV, TSV, Parquet, xlsx, PDF, DOCX, HTML, .txt, .md or source code"

_JSON = (".json", ".jsonl", ".ndjson")
_DELIMITED = (".csv", ".tsv", ".tab")
_MARKDOWN = (".md", ".markdown")
_PROSE = (".txt", ".text", *_MARKDOWN)
HTML = (".html", ".htm", ".xhtml")
_FORMATTED = (".pdf", ".docx", *HTML)
_PARQUET = (".parquet", ".pq")
_WORKBOOK = (".xlsx", ".xlsm")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*\{|\[\s*\[\s*"|\[\s*"[^\n]*"\s*[,\]]\s*$)', re.M)


def kind_of(path: Path) -> Literal["table", "prose", "code"] | None:
    """Tells from a file's extension what it holds. Returns None for a format that cannot be read."""
    if (extension := _extension(path)) in _JSON + _DELIMITED + _PARQUET + _WORKBOOK:
        return "table"
    return "prose" if extension in _PROSE + _FORMATTED else "code" if extension in CODE else None


def open_file(path: Path, columns: Columns) -> RawTable:
    return replace(_open(path, columns), size=path.stat().st_size)


def _open(path: Path, columns: Columns) -> RawTable:
    extension, start = _extension(path), first_bytes(path)
    if not start:
        return RawTable(str(path), "", iter(()))
    if start.startswith(b"PAR1\x15") or (extension in _PARQUET and b"\0" in start):
        return open_parquet(path)
    if extension and not kind_of(path):
        raise problem(path, f"{extension} files cannot be read. Save it as {KINDS}.")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise problem(path, "is an old or password-protected Office file. Save it as xlsx or DOCX, with no password.")
    if extension == ".pdf":
        return open_pdf(path)
    if extension == ".docx":
        return open_docx(path)
    if start.startswith(b"PK\x03\x04"):
        return open_workbook(path, columns)
    file = TextFile.at(path)
    table = _open_text(file, extension, columns)
    return replace(table, warning=file.doubt())


def _open_text(file: TextFile, extension: str, columns: Columns) -> RawTable:
    if extension in CODE:
        return open_code(file)
    if extension in HTML:
        return open_html(file)
    path = file.path
    lines = list(islice((line[:2000] for line in io.StringIO(file.opening()) if line.strip()), 20))
    opening = "".join(lines)
    if opening.startswith("version https://git-lfs"):
        raise problem(path, "is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if re.match(r"\s*<(!doctype html|html)", opening, re.I):
        raise problem(path, "is a web page, not data. Download the raw file, or name it .html to read its text.")
    if extension in _PARQUET + _WORKBOOK:
        raise problem(path, f"is not really a {extension} file. Give it the right extension, or export it again.")
    if _JSON_START.match(opening if extension in _MARKDOWN else opening.removeprefix("```json")):
        return open_json(file, columns)
    if extension in _JSON:
        # TOFU's idontknow.jsonl is one plain sentence a line.
        is_prose = extension != ".json" and not any(line.lstrip()[0] in '{["' or '":' in line for line in lines)
        if not is_prose:
            return open_json(file, columns)
    if extension in _DELIMITED or has_question_header(lines, columns):  # Excel saves "Unicode text" as .txt.
        return open_delimited(file, columns)
    return open_prose(file, markdown=extension in _MARKDOWN)


def _extension(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix
