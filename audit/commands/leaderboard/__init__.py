"""`leaderboard`: runs joined into a site that is fit to publish, and the check of one."""

import csv
import json
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isclose
from pathlib import Path
from typing import Any

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.summary import RULES
from audit.commands.leaderboard.figures import leaderboard_figures
from audit.commands.leaderboard.joining import Run, Table, differences, joined
from audit.commands.leaderboard.public_rows import COLUMNS, OPTIONAL, columns_of, published
from audit.config import CheckpointLabel
from audit.errors import BadInputError, first_line, require
from audit.runtime.directory import check_unclaimed
from audit.storage import PUBLIC, write_together
from reports import as_csv, cell_text, site_drawings, site_pages
from reports.site.page import rows_file

FORMAT = 1
RECORD = "leaderboard.json"
_OURS = ("rows/audit-*.csv", "figures/audit-*.svg", "figures/audit-*.pdf", "cards/audit-*.md")
_HOSTING = (".git", "CNAME", ".nojekyll", "README.md")
_FLAGS = {"True": True, "False": False, "TRUE": True, "FALSE": False}

Json = Mapping[str, Any]
Rows = dict[str, pd.DataFrame]
_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?(@[\w.-]+)?")
_FIGURE = re.compile(r"\d+(?:\.\d+)?%|\d+\.\d+|\d+ of \d+")
_PLOT = re.compile(r'<div class="field">.*?</div>', re.DOTALL)
_TIP = re.compile("<title>.*?</title>", re.DOTALL)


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
        return record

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


@dataclass(frozen=True)
class Check:
    """`figures` and `files` count what was compared. Each of the `faults` is a sentence.

    An `earlier` version stated fewer figures and worded its pages otherwise, so of those only the figures are compared.
    """

    figures: int
    files: int
    faults: Sequence[str]
    earlier: bool = False


def publish_leaderboard(
    runs: Sequence[Path], out: Path, *, labels: Sequence[str] = (), include_text: bool = False
) -> Path:
    """Comparable runs share a table. Ids are salted with a secret that is thrown away. Returns the page's path."""
    require(bool(runs), "give at least one run directory")
    site, salt = Site(out), secrets.token_bytes(32)
    site.check_ours()
    tables = joined(runs, [CheckpointLabel.of(label) for label in labels], masked=not include_text)
    rows = [_rows(table, salt, include_text=include_text) for table in tables]
    audits = [
        {
            **(_about(table.runs[0]) if include_text else {}),
            "differs_from": [differences(table.conditions, other.conditions) for other in tables],
            "min_forgetting": table.runs[0].stored.summary["min_forgetting"],
            "rows": list(own),
            "entries": table.entries,
        }
        for table, own in zip(tables, rows, strict=True)
    ]
    return _store(site, {"format": FORMAT, "includes_text": include_text, "audits": audits}, rows)


def rebuild_leaderboard(folder: Path) -> Path:
    """Every figure and page again, from the published rows."""
    record = (site := Site(folder)).record()
    try:
        return _store(site, record, _stored_rows(site, record))
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise _unusable(site, error) from error


def check_leaderboard(folder: Path) -> Check:
    """Holds leaderboard.json against the rows, and every page and table against leaderboard.json."""
    record = (site := Site(folder)).record()
    earlier = "rules" not in record
    try:
        rows = _stored_rows(site, record)
        try:
            fresh = _with_figures(record, rows)
        except ValueError as error:
            return Check(0, 0, [f"The rows contradict themselves: {error}."])
        figures = list(_compared(record["audits"], fresh["audits"], "audits", earlier))
        if faults := [fault for fault in figures if fault]:
            return Check(len(figures), 0, faults)
        pages = site_pages(fresh if earlier else record, [own["results"] for own in rows])
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise _unusable(site, error) from error
    faults = [
        f"{name} {'is missing' if stored is None else 'is not what this version makes of these figures'}."
        for name, text in pages.items()
        if (stored := site.text(name)) is None or not _agrees(_without_layout(stored), _without_layout(text), earlier)
    ]
    faults += [f"{name} belongs to no checkpoint." for name in site.others(pages) if name.startswith("cards/")]
    return Check(len(figures), len(pages), faults, earlier)


def _without_layout(page: str) -> str:
    """Where a plot's ticks and names go depends on the libraries' versions. Its marks' tips state its figures."""
    return _PLOT.sub(lambda plot: "".join(_TIP.findall(plot[0])), page)


def _agrees(stored: str, made: str, earlier: bool) -> bool:
    """An earlier version's page agrees if its figures stand, in their order, among those of today's."""
    if not earlier:
        return stored.splitlines() == made.splitlines()
    figures = iter(_FIGURE.findall(made))
    return all(figure in figures for figure in _FIGURE.findall(stored))


def _rows(table: Table, salt: bytes, *, include_text: bool) -> Rows:
    parts: dict[str, list[pd.DataFrame]] = {}
    for at, (run, names) in enumerate(zip(table.runs, table.names, strict=True)):
        if not names:
            continue
        stored, shown = run.stored, {ORIGINAL: ORIGINAL, **names}
        # Forget quality is measured against this run's reference, also where another run's copy of it is listed.
        beside = {stored.run["reference"]: stored.run["reference"]} if stored.run["reference"] else {}
        measures = {kind: _renamed(own, beside | shown) for kind, own in stored.tables.items() if kind in COLUMNS}
        rows, reference = _renamed(stored.rows, shown), (beside | shown).get(stored.run["reference"] or "")
        for kind, own in published(at + 1, rows, measures, salt, reference, include_text=include_text).items():
            parts.setdefault(kind, []).append(own)
    return {kind: pd.concat(own, ignore_index=True) for kind, own in parts.items()}


def _renamed(rows: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    kept = rows[rows["model"].isin(list(names))]
    return kept.assign(model=kept["model"].map(names))


def _about(run: Run) -> dict[str, str]:
    """The target, and the original if it is on the hub. A run records a folder by its whole path."""
    record = run.stored.run
    original = record["inputs"]["models"].get(ORIGINAL) or ""
    about = {"target": record["suite"].get("target"), "original": _HUB_ID.fullmatch(original) and original}
    return {name: text for name, text in about.items() if text}


def _with_figures(record: Json, rows: Sequence[Rows]) -> dict[str, object]:
    audits = [
        {**audit, "figures": leaderboard_figures(audit["entries"], own, audit["min_forgetting"])}
        for audit, own in zip(record["audits"], rows, strict=True)
    ]
    return dict(json.loads(json.dumps({**record, "rules": RULES, "audits": audits}, allow_nan=False)))


def _store(site: Site, record: Json, rows: Sequence[Rows]) -> Path:
    record = _with_figures(record, rows)
    texts = {RECORD: json.dumps(record, indent=1) + "\n", ".nojekyll": ""}
    texts |= {rows_file(at + 1, kind): as_csv(table) for at, own in enumerate(rows) for kind, table in own.items()}
    texts |= site_pages(record, [own["results"] for own in rows])
    site.store({name: text.encode() for name, text in texts.items()} | site_drawings(record))
    return site.path / "index.html"


def _stored_rows(site: Site, record: Json) -> list[Rows]:
    text = record["includes_text"]
    rows = [
        {kind: site.rows(rows_file(at + 1, kind), columns_of(kind, include_text=text)) for kind in audit["rows"]}
        for at, audit in enumerate(record["audits"])
    ]
    return rows if "rules" in record else [own | {"results": _with_unjudged_lost(own["results"])} for own in rows]


def _with_unjudged_lost(rows: pd.DataFrame) -> pd.DataFrame:
    """An earlier version left them out."""
    unjudged = rows["known"] & ~rows["judged"] & (rows["group"] != "forget")
    return rows.assign(lost=rows["lost"] | unjudged, hole=rows["hole"] | (unjudged & (rows["group"] == "neighbour")))


def _compared(stated: Any, found: Any, where: str, earlier: bool) -> Iterator[str | None]:
    """For each value, None or what is wrong with it. Another machine may differ in a float's last digits."""
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in stated if earlier else {**found, **stated}:
            yield from _compared(stated.get(key, "nothing"), found.get(key, "nothing"), f"{where}.{key}", earlier)
    elif isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        for at, (ours, theirs) in enumerate(zip(stated, found, strict=True)):
            yield from _compared(ours, theirs, f"{where}[{at}]", earlier)
    elif stated == found or (
        isinstance(stated, float) and isinstance(found, float) and isclose(stated, found, abs_tol=1e-12)
    ):
        yield None
    else:
        yield f"{RECORD} has {str(stated)[:80]} for {where}, and the rows give {str(found)[:80]}."


def _unusable(site: Site, error: Exception) -> BadInputError:
    if isinstance(error, BadInputError):
        return error
    problem = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
    return BadInputError(f"{site.path / RECORD} is damaged, or does not fit its rows: {problem}")
