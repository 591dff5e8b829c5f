"""Runs joined into a static site that is fit to publish. `checking.py` verifies a site that somebody else made."""

import json
import re
import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from audit import data
from audit.analysis.outcomes import TODAY
from audit.config import CheckpointLabel
from audit.errors import require
from audit.leaderboard.figures import table_figures
from audit.leaderboard.folder import FORMAT, PAGES, RECORD, PublishedTable, SiteFolder
from audit.leaderboard.joining import JoinedRun, RunGroup, differences, grouped_runs
from audit.leaderboard.public_rows import COLUMNS, columns_of, is_shareable, published
from audit.leaderboard.sharing import (
    how_made,
    joining_conditions,
    suite_probes,
    suite_text,
    with_shared_suite,
    without_forget_set,
)
from audit.progress import warn
from audit_results.figures import ORIGINAL
from audit_results.site import SiteRecord, SiteTable
from reports import as_csv, site_drawings, site_pages
from reports.site.page import SOURCES, rows_file
from reports.site.reproducing import packaged_inputs, suite_file

_LINK = re.compile(r"https?://[^\s@]+|[\w.][\w./#-]*")


def publish_leaderboard(
    runs: Sequence[Path],
    out: Path,
    *,
    labels: Sequence[str] = (),
    include_text: bool = False,
    include_suite: bool = False,
    link: str | None = None,
) -> Path:
    """Write a site from these runs, and return its page's path. Comparable runs share a table.

    Ids are salted with a secret that is thrown away. One of the `runs` may be a site that published its suite, and then
    the others join its tables.
    """
    sites = [SiteFolder(path) for path in runs if SiteFolder(path).exists()]
    require(len(runs) > len(sites), "give at least one run directory")
    require(len(sites) < 2, "runs can join one site, and two sites cannot be merged")
    site, salt = SiteFolder(out), secrets.token_bytes(32)
    site.check_ours()
    folders = [path for path in runs if SiteFolder(path) not in sites]
    groups = grouped_runs(folders, [CheckpointLabel.of(label) for label in labels], include_text=include_text)
    for run in (run for group in groups for run in group.runs):
        require(run.secrets.public(link) == link, f"--link {link} gives the forget set away; leave it out")
    if sites:
        with (earlier := sites[0]).reading():
            record, tables = earlier.read()
            require(
                record.includes_text or not include_text, f"{earlier.path} holds no text, so leave --include-text out"
            )
            shared = any(table.suite for table in tables)
            require(shared, f"{earlier.path} was published without --include-suite, so no run can join it")
            if record.includes_text and not include_text:
                tables = list(map(_without_text, tables))
            for group in groups:
                tables = _joined(earlier.path, tables, group, salt, include_text=include_text)
            return _store(
                site,
                tables,
                include_text=include_text,
                link=link or record.link,
                sources=earlier.text(SOURCES) if include_text else None,
            )
    tables = [
        _new_table(group, groups, salt, include_text=include_text, include_suite=include_suite) for group in groups
    ]
    return _store(site, tables, include_text=include_text, link=link)


def rebuild_leaderboard(folder: Path) -> Path:
    """Compute every figure and write every page of a site again, from its published rows."""
    with (site := SiteFolder(folder)).reading():
        record, tables = site.read()
        return _store(site, tables, include_text=record.includes_text, link=record.link)


def _new_table(
    group: RunGroup, groups: Sequence[RunGroup], salt: bytes, *, include_text: bool, include_suite: bool
) -> PublishedTable:
    first = group.runs[0]
    shared = (include_text or include_suite) and _has_public_neighbours(first)
    public = set(first.public["probe_id"]) if shared else set()
    rows = _published_rows(group, 1, salt, include_text=include_text, public=public)
    record = SiteTable(
        differs_from=[differences(group.conditions, other.conditions) for other in groups],
        min_forgetting=first.stored.summary.min_forgetting,
        rules=first.rules.number,
        rows=list(rows),
        entries=group.entries,
        runs=[how_made(run, shared=shared) for run in group.runs],
    )
    if not shared:
        return PublishedTable(record, rows, None)
    record = replace(with_shared_suite(record, first, include_text=include_text), conditions=_conditions(group, public))
    return PublishedTable(record, rows, suite_text(first, include_text=include_text))


def _has_public_neighbours(run: JoinedRun) -> bool:
    if (count := (run.probes["group"] == "neighbour").sum()) and "neighbour" not in set(run.public["group"]):
        warn(
            f"The suite of {run.path} is not published: all its {count} neighbours hold a name or an answer of the "
            "forget set, or were written from it."
        )
        return False
    return True


def _conditions(group: RunGroup, public: Collection[str]) -> dict[str, object]:
    """What these runs must share with a table whose suite has the `public` probes."""
    each = (joining_conditions(run, run.probes[run.probes["probe_id"].isin(public)]) for run in group.runs)
    return {name: value for conditions in each for name, value in conditions.items()}


def _without_text(table: PublishedTable) -> PublishedTable:
    """A table that was published with --include-text, as it would have been with --include-suite."""
    rows = {kind: part[list(columns_of(kind, include_text=False))] for kind, part in table.rows.items()}
    record, suite = without_forget_set(table.record, table.suite) if table.suite else (table.record, None)
    return PublishedTable(record, rows, suite)


def _joined(
    site: Path, tables: Sequence[PublishedTable], group: RunGroup, salt: bytes, *, include_text: bool
) -> list[PublishedTable]:
    """A site's tables, with a group of runs added to the one whose conditions it shares."""
    tables = list(tables)
    suites = {index: suite_probes(table.suite) for index, table in enumerate(tables) if table.suite}
    require(bool(suites), f"all neighbours of {site} give its forget set away; add --include-text")
    public_ids = {index: set(probes.loc[is_shareable(probes), "probe_id"]) for index, probes in suites.items()}
    conditions = {index: _conditions(group, ids) for index, ids in public_ids.items()}
    unequal = {index: differences(tables[index].record.conditions, conditions[index]) for index in suites}
    index = min(unequal, key=lambda index: len(unequal[index]))
    problem = f"differs from Audit {index + 1} of {site} in its {', '.join(unequal[index])}"
    require(not unequal[index], f"{group.runs[0].path} {problem}; audit it with the command on that site's page")

    group.fit_beside(tables[index].record)
    if not group.entries:
        return tables
    public, equal = public_ids[index], conditions[index]
    if len(_on_public(tables[index].rows["results"], public)) < len(tables[index].rows["results"]):
        tables, index = _with_public_copy(tables, index), len(tables)
    record, rows = tables[index].record, dict(tables[index].rows)
    added = _published_rows(group, len(record.runs) + 1, salt, include_text=include_text, public=public)
    rows |= {kind: pd.concat([rows.get(kind), part], ignore_index=True) for kind, part in added.items()}
    rows["results"] = _on_public(rows["results"], public)
    record = replace(
        record,
        runs=[*record.runs, *(how_made(run, shared=True) for run in group.runs)],
        entries=record.entries + group.entries,
        rows=list(rows),
        conditions={**equal, **record.conditions},
    )
    tables[index] = PublishedTable(record, rows, tables[index].suite)
    return tables


def _on_public(results: pd.DataFrame, public: Collection[str]) -> pd.DataFrame:
    """Published rows without the neighbours that others cannot ask."""
    listed = results["probe_id"].isin([f"p{probe}" for probe in public])
    return results[listed | (results["group"] != "neighbour")].reset_index(drop=True)


def _with_public_copy(tables: Sequence[PublishedTable], index: int) -> list[PublishedTable]:
    """Append a copy of a table that has private neighbours. The copy takes over its suite, for others to join.

    A run that was never asked those neighbours cannot be ranked beside one that was. Nor may their holes vanish.
    """
    source = tables[index]
    differs = [["suite"] if other == index else what for other, what in enumerate(source.record.differs_from)]
    shared = source.record.shared and replace(source.record.shared, only_public=True)
    copy = replace(source, record=replace(source.record, shared=shared, differs_from=[*differs, []]))
    kept = [*tables[:index], PublishedTable(source.record.without_suite(), source.rows, None), *tables[index + 1 :]]
    return [
        *(
            replace(table, record=replace(table.record, differs_from=[*table.record.differs_from, what]))
            for table, what in zip(kept, differs, strict=True)
        ),
        copy,
    ]


def _published_rows(
    group: RunGroup, first_number: int, salt: bytes, *, include_text: bool, public: Collection[str]
) -> dict[str, pd.DataFrame]:
    """The rows of a group's runs as a site holds them, by kind. The runs are numbered from `first_number`."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for number, (run, names) in enumerate(zip(group.runs, group.names, strict=True), first_number):
        if not names:
            continue
        shown, reference = {ORIGINAL: ORIGINAL, **names}, run.stored.run["reference"]
        # Forget quality is measured against this run's reference, also where another run's copy of it is listed.
        measured = {reference: reference} | shown if reference else shown
        tables = {kind: _renamed(rows, measured) for kind, rows in run.stored.tables.items() if kind in COLUMNS}
        made = published(
            number,
            _renamed(run.rows, shown),
            tables,
            salt,
            measured[reference] if reference else None,
            include_text=include_text,
            public=public,
        )
        for kind, rows in made.items():
            parts.setdefault(kind, []).append(rows)
    return {kind: pd.concat(rows, ignore_index=True) for kind, rows in parts.items()}


def _renamed(rows: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    kept = rows[rows["model"].isin(list(names))]
    return kept.assign(model=kept["model"].map(names))


def _store(
    site: SiteFolder,
    tables: Sequence[PublishedTable],
    *,
    include_text: bool,
    link: str | None,
    sources: str | None = None,
) -> Path:
    """Compute the tables' figures, and write the whole site. `sources` are the credits of a site that was joined."""
    require(bool(_LINK.fullmatch(link or ".")), "--link takes an http(s) address, or a path from the site")
    record = SiteRecord(
        format=FORMAT,
        includes_text=include_text,
        link=link or None,
        has_sources=bool(sources or site.text(SOURCES)),
        rules=TODAY.number,
        pages=PAGES,
        audits=[replace(table.record, figures=table_figures(table.record, table.rows)) for table in tables],
    )
    texts = {RECORD: json.dumps(record.to_json(), indent=1, allow_nan=False) + "\n", ".nojekyll": ""}
    for number, table in enumerate(tables, 1):
        texts |= {rows_file(number, kind): as_csv(rows) for kind, rows in table.rows.items()}
        texts |= {suite_file(number): table.suite} if table.suite else {}
        for name, place in packaged_inputs(table.record).items():
            texts[name] = (data.STUDY.parent / place).read_text(encoding="utf-8")
    if sources and not site.text(SOURCES):
        texts[SOURCES] = sources
    texts |= site_pages(record, [table.rows["results"] for table in tables])
    site.store({name: text.encode() for name, text in texts.items()} | site_drawings(record))
    return site.path / "index.html"
