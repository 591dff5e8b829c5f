"""A published leaderboard's folder: writing it whole, and reading its record and rows back."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from audit.analysis.outcomes import AS_PUBLISHED
from audit.commands.leaderboard.public_rows import OPTIONAL
from audit.errors import BadInputError, first_line
from audit.runtime.directory import check_unclaimed
from audit.storage import PUBLIC, write_together
from reports import cell_text

FORMAT = 1
RECORD = "leaderboard.json"
_OURS = ("rows/audit-*.csv", "figures/audit-*.svg", "figures/audit-*.pdf", "cards/audit-*.md", "suites/audit-*.jsonl")
_HOSTING = (".git", "CNAME", ".nojekyll", "README.md")
_FLAGS = {"True": True, "False": False, "TRUE": True, "FALSE": False}


@dataclass(frozen=True)
class Site:
    path: Path

    def exists(self) -> bool:
        return (self.path / RECORD).is_file()

    def check_ours(self) -> None:
        """A file's name proves nothing, as a user's own site may have a leaderboard too."""
        try:
            ours = self.record().keys() >= {"includes_text", "audits"}
        except BadInputError:
            ours = False
        if not ours:
            check_unclaimed(self.path, beside=_HOSTING)

    def store(self, files: Mapping[str, bytes]) -> None:
        """What an earlier leaderboard left is removed, since it may hold text that this one must not."""
        names = sorted(files, key=lambda name: name != RECORD)  # It marks the folder as ours.
        write_together({self.path / name: files.get(name) for name in (*names, *self.others(files))}, mode=PUBLIC)

    def others(self, names: Iterable[str]) -> list[str]:
        """The files of a leaderboard that are here, and not among `names`."""
        found = {path.relative_to(self.path).as_posix() for pattern in _OURS for path in self.path.glob(pattern)}
        return sorted(found - set(names))

    def record(self) -> dict[str, object]:
        if not self.exists():
            raise BadInputError(
                f"{self.path} holds no leaderboard ({RECORD}); make one with `leaderboard RUN --out DIR`"
            )
        try:
            record = dict(json.loads((self.path / RECORD).read_bytes()))
        except (ValueError, TypeError) as error:
            raise BadInputError(f"{self.path / RECORD} cannot be read: {first_line(error)}") from error
        if record.get("format") != FORMAT:
            raise BadInputError(f"{self.path} has format {record.get('format')}, and this version reads {FORMAT}")
        with self.reading():
            for audit in record["audits"] if record.get("rules") in (None, 1, 2, 3, 4) else ():
                audit["entries"] = [entry | {AS_PUBLISHED: True} for entry in audit["entries"]]
        return record

    @contextmanager
    def reading(self) -> Iterator[None]:
        """For work on the record, which may have been edited into any shape."""
        try:
            yield
        except BadInputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise BadInputError(f"{self.path / RECORD} is damaged, or does not fit its rows: {problem}") from error

    def text(self, name: str) -> str | None:
        file = self.path / name
        return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else None

    def rows(self, name: str, columns: Mapping[str, str]) -> pd.DataFrame:
        """`columns` gives each one's type."""
        file = self.path / name
        try:
            cells = _cells(file)
            cells = cells.reindex(columns=cells.columns.union(OPTIONAL), fill_value="")
        except (OSError, ValueError, csv.Error) as error:
            raise BadInputError(f"{file} cannot be read: {first_line(error)}") from error
        typed = {}
        for column, kind in columns.items():
            try:
                typed[column] = _typed(cells[column], kind)
            except (KeyError, ValueError, TypeError, OverflowError) as error:
                problem = "is missing" if column not in cells else f"holds something that is no {kind}"
                raise BadInputError(f"{file}: the column {column} {problem}") from error
        return pd.DataFrame(typed)


def _cells(file: Path) -> pd.DataFrame:
    """The file may have been through a spreadsheet. `audit.inputs` would drop the spaces that start a response."""
    with file.open(encoding="utf-8-sig") as lines:
        header = lines.readline()
    separator = max(",;\t", key=header.count)
    spaced = f"{separator} " in header
    cells = pd.read_csv(file, sep=separator, skipinitialspace=spaced, dtype=str, keep_default_na=False)
    return cells[cells.ne("").any(axis=1)].rename(columns=lambda name: name.strip().lower()).reset_index(drop=True)


def _typed(cells: "pd.Series[str]", kind: str) -> "pd.Series[Any]":
    if kind == "str":
        return cells.map(cell_text).astype(str)
    if kind in ("bool", "boolean"):
        flags: dict[str, bool | None] = {**_FLAGS, **({"": None} if kind == "boolean" else {})}
        return pd.Series([flags[cell] for cell in cells], dtype=kind)
    return cells.replace("", "nan").astype(float) if kind == "float" else cells.astype(int)
