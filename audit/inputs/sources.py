"""What the user typed -> the tables behind it: a file, a folder's files, a saved dataset or a hub dataset."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from audit.inputs.formats import KINDS, kind_of, open_file
from audit.inputs.formats.arrow import is_saved_dataset, open_hub_dataset, open_saved_dataset
from audit.inputs.names import cell, plain
from audit.inputs.problems import listed, problem, quoted
from audit.inputs.records import Columns, Row, Skip, Table

_HUB_PREFIX = re.compile(r"hf:/+(?:datasets/)?")  # A Path keeps only one of the two slashes.
_HUB_ID = re.compile(r"(\w[\w-]*)/[\w-]+(:[\w.-]+)?(@[\w.-]+)?", re.ASCII)
_ABOUT_THE_FOLDER = ("readme", "license", "licence")
_SELECTION = re.compile(r"(?P<source>.+)#(?P<column>[^#=/]+)=(?P<value>.+)", re.S)
# Hidden, or left behind by Office, an archiver or a build.
_NOT_THE_USERS = (".", "~$", "__MACOSX", "__pycache__", "node_modules")
_PROJECT_FILE = re.compile(r"(package(-lock)?|composer|[jt]sconfig.*)\.json|(requirements.*|cmakelists)\.txt", re.I)


def open_tables(source: str | Path, columns: Columns) -> Iterator[Table]:
    name = str(source)
    if not name.strip():
        raise problem("''", "a file's name is empty. Check the command line.")
    if (picked := _SELECTION.fullmatch(name)) and not os.path.lexists(os.path.expanduser(name)):  # noqa: PTH111
        tables = open_tables(picked["source"], columns)
        yield from (replace(table, rows=_selected(table, picked["column"], picked["value"])) for table in tables)
        return
    if prefix := _HUB_PREFIX.match(name):
        yield open_hub_dataset(name, name[prefix.end() :])
        return
    if re.match(r"https?:/", name):
        raise problem(name, "is a web address. Download the file first, or write hf://owner/name for a hub dataset.")
    try:
        path = Path(source).expanduser() if name.startswith("~/") else Path(source)
        if path.is_dir():
            yield from _open_folder(path, columns)
        elif path.is_file():
            yield open_file(path, columns)
        elif path.exists():
            raise problem(name, f"is a pipe or a device. Save it as a file: {KINDS}.")
        elif (hub := _HUB_ID.fullmatch(name)) and not Path(hub[1]).exists():
            yield open_hub_dataset(name, name)
        else:
            raise problem(name, "no such file or folder. Check the path; a hub dataset is written hf://owner/name.")
    except OSError as error:
        raise problem(error.filename or name, f"cannot be read ({error.strerror}). Check the path.") from error


def _selected(table: Table, column: str, value: str) -> Iterator[Row | Skip]:
    """The rows that have the value, whatever its case and punctuation."""
    others: dict[str, None] = {}
    read = found = False
    for row in table.rows:
        if isinstance(row, Skip):
            yield row
            continue
        read, own = True, cell(row.fields, column)
        if own is not None and plain(str(own)) == plain(value):
            found = True
            yield row
        elif own is not None and len(others) < 100:
            others[str(own)] = None
    if read and not others and not found:
        raise problem(table.name, f"has no column {quoted(column)} to pick rows by. Check the name after the #.")
    if read and not found:
        yield Skip(f"file without {quoted(value)}, whose {quoted(column)} is {listed(others)}")


def _open_folder(folder: Path, columns: Columns) -> Iterator[Table]:
    paths = list(_contents(folder, set()))
    has_code = any(kind_of(path) == "code" for path in paths)
    about = {path: reason for path in paths if (reason := _about_the_folder(path, has_code=has_code))}
    of_code = has_code and _holds_code([path for path in paths if path.is_file() and path not in about])
    for path in paths:
        kind = kind_of(path)
        if path.is_dir():
            yield open_saved_dataset(path)
        elif path in about:
            yield _left_out(path, about[path])
        elif not path.is_file():
            yield _left_out(path, "broken link or special file")
        elif kind is None:
            yield _left_out(path, f"file of another kind ({path.suffix.lower() or 'no extension'})")
        elif kind == ("table" if of_code else "code"):
            yield _left_out(path, "data file among source code" if of_code else "source file among data")
        elif path.stat().st_size == 0:
            yield _left_out(path, "empty file")
        else:
            yield open_file(path, columns)


def _contents(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Files and saved datasets, in name order."""
    if folder.resolve() in visited:  # A link back to a folder that has been read.
        return
    visited.add(folder.resolve())
    if is_saved_dataset(folder):
        yield folder
        return
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(_NOT_THE_USERS):
            yield from _contents(path, visited) if path.is_dir() else [path]


def _about_the_folder(path: Path, *, has_code: bool) -> str | None:
    if path.stem.lower() in _ABOUT_THE_FOLDER and kind_of(path) != "code":
        return "README or licence file"
    return "project file" if has_code and _PROJECT_FILE.fullmatch(path.name) else None


def _holds_code(files: list[Path]) -> bool:
    """Whether it is a program with some data, or data with the script that fetched them."""
    code, tables, prose = ([f.stat().st_size for f in files if kind_of(f) == k] for k in ("code", "table", "prose"))
    return sum(code) > sum(tables) and (len(code) >= len(prose) or sum(code) > sum(prose))


def _left_out(path: Path, reason: str) -> Table:
    return Table(str(path), "", iter([Skip(reason)]))
