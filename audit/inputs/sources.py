"""What the user typed -> the tables behind it: a file, a folder's files, a saved dataset or a hub dataset."""

import re
from collections.abc import Iterator
from pathlib import Path

from audit.inputs.formats import KINDS, is_readable_kind, open_file
from audit.inputs.formats.arrow import is_saved_dataset, open_saved_dataset
from audit.inputs.formats.hub import open_hub_dataset
from audit.inputs.problems import problem
from audit.inputs.records import Columns
from audit.inputs.rows import Skip, Table

_HUB_PREFIX = re.compile(r"hf:/+(?:datasets/)?")  # A Path keeps only one of the two slashes.
_HUB_ID = re.compile(r"(\w[\w-]*)/[\w-]+(:[\w.-]+)?(@[\w.-]+)?", re.ASCII)
_ABOUT_THE_FOLDER = ("readme", "license", "licence")


def open_tables(source: str | Path, columns: Columns) -> Iterator[Table]:
    name = str(source)
    if not name.strip():
        raise problem("''", "a file's name is empty. Check the command line.")
    if prefix := _HUB_PREFIX.match(name):
        yield open_hub_dataset(name, name[prefix.end() :])
        return
    if re.match(r"https?:/", name):
        raise problem(name, "is a web address. Download the file first, or write hf://owner/name for a hub dataset.")
    try:
        path = Path(source).expanduser() if name.startswith("~/") else Path(source)
        if path.is_dir():
            yield from _open_folder(path, columns, set())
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


def _open_folder(folder: Path, columns: Columns, visited: set[Path]) -> Iterator[Table]:
    if folder.resolve() in visited:  # A link back to a folder that has been read.
        return
    visited.add(folder.resolve())
    if is_saved_dataset(folder):
        yield open_saved_dataset(folder)
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "~$", "__MACOSX")):  # Hidden, or left behind by Office or an archiver.
            continue
        if path.is_dir():
            yield from _open_folder(path, columns, visited)
        elif path.stem.lower() in _ABOUT_THE_FOLDER:
            yield _left_out(path, "README or licence file")
        elif not path.is_file():
            yield _left_out(path, "broken link or special file")
        elif not is_readable_kind(path):
            yield _left_out(path, f"file of another kind ({path.suffix.lower() or 'no extension'})")
        elif path.stat().st_size == 0:
            yield _left_out(path, "empty file")
        else:
            yield open_file(path, columns)


def _left_out(path: Path, reason: str) -> Table:
    return Table(str(path), "", iter([Skip(reason)]))
