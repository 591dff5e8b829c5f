"""A published leaderboard's folder: writing it whole, and reading its record and rows back."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from audit import migration
from audit.analysis.outcomes import TODAY
from audit.errors import BadInputError, first_line
from audit.leaderboard.figures import with_outcomes_again
from audit.leaderboard.public_rows import columns_of
from audit.runtime.directory import check_unclaimed
from audit.storage import PUBLIC, write_together
from audit_results.site import SiteRecord, SiteTable
from reports import cell_text
from reports.site.page import SOURCES, rows_file
from reports.site.reproducing import suite_file

FORMAT = 1
PAGES = 5  # Rises when the same figures give other pages.
RECORD = "leaderboard.json"
_OURS = (
    "rows/audit-*.csv",
    "figures/audit-*.svg",
    "figures/audit-*.pdf",
    "cards/audit-*.md",
    "suites/audit-*.jsonl",
    "inputs/demo-*.jsonl",
    "inputs/study-*.jsonl",
)
_HOSTING = (".git", "CNAME", ".nojekyll", "README.md", SOURCES)
_FLAGS = {"True": True, "False": False, "TRUE": True, "FALSE": False}


@dataclass(frozen=True)
class PublishedTable:
    """One table of a site: its part of leaderboard.json, its rows by kind, and any published suite's text."""

    record: SiteTable
    rows: Mapping[str, pd.DataFrame]
    suite: str | None


@dataclass(frozen=True)
class SiteFolder:
    path: Path

    def exists(self) -> bool:
        return (self.path / RECORD).is_file()

    def check_ours(self) -> None:
        """Refuse a folder that holds anything but one of our sites. Another site may have a leaderboard.json too."""
        try:
            ours = self.stated_record().keys() >= {"includes_text", "audits"}
        except BadInputError:
            ours = False
        if not ours:
            check_unclaimed(self.path, beside=_HOSTING)

    def store(self, files: Mapping[str, bytes]) -> None:
        """Write a site's files. What an earlier site left is removed, since it may hold text that is now private."""
        names = sorted(files, key=lambda name: name != RECORD)  # It marks the folder as ours.
        write_together({self.path / name: files.get(name) for name in (*names, *self.others(files))}, mode=PUBLIC)

    def others(self, names: Iterable[str]) -> list[str]:
        """The files of a leaderboard that are here, and not among `names`."""
        found = {path.relative_to(self.path).as_posix() for pattern in _OURS for path in self.path.glob(pattern)}
        return sorted(found - set(names))

    def read(self) -> tuple[SiteRecord, list[PublishedTable]]:
        """The record and the tables, without their figures, which always follow from the rows. Use in `reading`."""
        stated = migration.site_record(self.stated_record())
        audits = [{key: value for key, value in table.items() if key != "figures"} for table in stated["audits"]]
        record, tables = SiteRecord.from_json(stated | {"audits": audits}), []
        for number, table in enumerate(record.audits, 1):
            rows = {
                kind: self.rows(rows_file(number, kind), columns_of(kind, include_text=record.includes_text))
                for kind in table.rows
            }
            if record.rules < TODAY.number:
                rows["results"] = with_outcomes_again(rows["results"], migration.rules_numbered(table.rules))
            tables.append(PublishedTable(table, rows, self.text(suite_file(number)) if table.shared else None))
        return record, tables

    def stated_record(self) -> dict[str, Any]:
        """leaderboard.json as it stands."""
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
        return record

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn the errors that an edited record can cause into one that names the file."""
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
        """Read a file of rows. `columns` gives each one's type."""
        file = self.path / name
        try:
            cells = _cells(file)
            cells = cells.reindex(columns=cells.columns.union(migration.NEWER_SITE_COLUMNS), fill_value="")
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
    """A CSV file's cells as text, also after a spreadsheet has saved it. `audit.inputs` would drop a response's first
    spaces.
    """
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
