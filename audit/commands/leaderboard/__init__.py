"""`leaderboard`: runs joined into a site that is fit to publish, and the check of one."""

import json
import re
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import isclose
from pathlib import Path
from typing import Any

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.outcomes import AS_PUBLISHED, OUTCOMES, mark_outcomes
from audit.analysis.summary import RULES
from audit.commands.leaderboard.figures import count_no_gains, leaderboard_figures
from audit.commands.leaderboard.folder import FORMAT, RECORD, Site
from audit.commands.leaderboard.joining import Run, Table, differences, joined
from audit.commands.leaderboard.public_rows import COLUMNS, columns_of, is_shareable, published, restored
from audit.commands.leaderboard.sharing import (
    about,
    how_made,
    joining_conditions,
    suite_probes,
    suite_text,
    without_forget_set,
)
from audit.config import CheckpointLabel
from audit.errors import require
from audit.progress import warn
from reports import as_csv, site_drawings, site_pages
from reports.site.page import rows_file
from reports.site.reproducing import suite_file

PAGES = 4  # Rises when the same figures give other pages.
_NET_LOSS_RULES = 4  # Sites under earlier rules are ranked by hole rate, and are checked so.

Json = Mapping[str, Any]
Rows = dict[str, pd.DataFrame]
_LINK = re.compile(r"https?://[^\s@]+|[\w.][\w./#-]*")
_CODE = re.compile(r'<(style|script)>.*?</\1>|data-label="[^"]*"|\\dimexpr[\d.]+', re.DOTALL)
_BY_INTERVAL = ("low", "high", "within_noise", "rank_range", "damaged", "damaged_topics", "seeds_damaged")
_FIGURE = re.compile(r"\d+(?:\.\d+)?%|\d+\.\d+|\d+ of \d+")
_PLOT = re.compile(r'<div class="field">.*?</div>', re.DOTALL)
_TIP = re.compile("<title>.*?</title>", re.DOTALL)


@dataclass(frozen=True)
class Check:
    """`figures` and `files` count what was compared. Each of the `faults` is a sentence.

    An `earlier` version stated fewer figures and worded its pages otherwise, so of those only the figures are compared.
    The first release's intervals are held against its pages, and not against its rows.
    """

    figures: int
    files: int
    faults: Sequence[str]
    earlier: bool = False


def publish_leaderboard(
    runs: Sequence[Path],
    out: Path,
    *,
    labels: Sequence[str] = (),
    include_text: bool = False,
    include_suite: bool = False,
    link: str | None = None,
) -> Path:
    """Comparable runs share a table. Ids are salted with a secret that is thrown away. Returns the page's path.

    One of the `runs` may be a site that published its suite, and then the others join its tables.
    """
    sites = [path for path in runs if Site(path).exists()]
    require(len(runs) > len(sites), "give at least one run directory")
    require(len(sites) < 2, "runs can join one site, and two sites cannot be merged")
    site, salt, shared = Site(out), secrets.token_bytes(32), include_text or include_suite or bool(sites)
    site.check_ours()
    folders = [path for path in runs if path not in sites]
    tables = joined(folders, [CheckpointLabel.of(label) for label in labels], include_text=include_text)
    for run in (run for table in tables for run in table.runs):
        require(run.secrets.public(link) == link, f"--link {link} gives the forget set away; leave it out")
    record = {"format": FORMAT, "includes_text": include_text, **({"link": link} if link else {})}
    if sites:
        with (earlier := Site(sites[0])).reading():
            return _store(site, *_extended(earlier, record, tables, salt))
    opened = [shared and _has_public_neighbours(table.runs[0]) for table in tables]
    rows = [
        _rows(table, 1, salt, include_text=include_text, public=set(table.runs[0].public["probe_id"]) if own else ())
        for table, own in zip(tables, opened, strict=True)
    ]
    audits = [
        {
            **(_shared(table.runs, include_text=include_text) if is_open else {}),
            "differs_from": [differences(table.conditions, other.conditions) for other in tables],
            "min_forgetting": table.runs[0].stored.summary["min_forgetting"],
            "rows": list(own),
            "entries": table.entries,
            "runs": [how_made(run, shared=is_open) for run in table.runs],
        }
        for table, own, is_open in zip(tables, rows, opened, strict=True)
    ]
    suites = [
        suite_text(table.runs[0], include_text=include_text) if is_open else None
        for table, is_open in zip(tables, opened, strict=True)
    ]
    return _store(site, record | {"audits": audits}, rows, suites)


def _has_public_neighbours(run: Run) -> bool:
    if (count := (run.probes["group"] == "neighbour").sum()) and "neighbour" not in set(run.public["group"]):
        warn(
            f"The suite of {run.path} is not published: all its {count} neighbours hold a name or an answer of the "
            "forget set, or were written from it."
        )
        return False
    return True


def _shared(runs: Sequence[Run], *, include_text: bool) -> Json:
    return {
        **about(runs[0], include_text=include_text),
        "conditions": _conditions(runs, set(runs[0].public["probe_id"])),
    }


def _conditions(runs: Sequence[Run], public: Collection[str]) -> Json:
    each = (joining_conditions(run, run.probes[run.probes["probe_id"].isin(public)]) for run in runs)
    return {name: value for conditions in each for name, value in conditions.items()}


def _extended(site: Site, new: Json, tables: Sequence[Table], salt: bytes) -> tuple[Json, list[Rows], list[str | None]]:
    """The site's record, rows and suites, with each of the `tables` in the one whose conditions it shares."""
    record, text = dict[str, Any](site.record()), new["includes_text"]
    require(record["includes_text"] or not text, f"{site.path} holds no text, so leave --include-text out")
    audits, suites = record["audits"], _stored_suites(site, record)
    rows = [
        {kind: table[list(columns_of(kind, include_text=text))] for kind, table in own.items()}
        for own in _stored_rows(site, record)
    ]
    require(any(suites), f"{site.path} was published without --include-suite, so no run can join it")
    for at, suite in enumerate(suites):
        if suite and record["includes_text"] and not text:
            audits[at], suites[at] = without_forget_set(audits[at], suite)
    for table in tables:
        listed = {at: suite_probes(suite) for at, suite in enumerate(suites) if suite}
        public = {at: set(probes.loc[is_shareable(probes), "probe_id"]) for at, probes in listed.items()}
        conditions = {at: _conditions(table.runs, ids) for at, ids in public.items()}
        apart = {at: differences(audits[at]["conditions"], conditions[at]) for at in public}
        require(bool(apart), f"all neighbours of {site.path} give its forget set away; add --include-text")
        at = min(apart, key=lambda own: len(apart[own]))
        problem = f"differs from Audit {at + 1} of {site.path} in its {', '.join(apart[at])}"
        require(not apart[at], f"{table.runs[0].path} {problem}; audit it with the command on that site's page")
        table.follow(audits[at]["entries"], len(audits[at]["runs"]))
        if not table.entries:
            continue
        ids, equal = public[at], conditions[at]
        if len(_on_public(rows[at]["results"], ids)) < len(rows[at]["results"]):
            at = _copy_table(at, audits, rows, suites)
        audit = audits[at]
        for kind, own in _rows(table, len(audit["runs"]) + 1, salt, include_text=text, public=ids).items():
            rows[at][kind] = pd.concat([rows[at].get(kind), own], ignore_index=True)
        rows[at]["results"] = _on_public(rows[at]["results"], ids)
        audit["runs"] += [how_made(run, shared=True) for run in table.runs]
        audit |= {"entries": audit["entries"] + table.entries, "rows": list(rows[at])}
        audit["conditions"] = {**equal, **audit["conditions"]}
    return {**record, **new}, rows, suites


def _on_public(results: pd.DataFrame, public: Collection[str]) -> pd.DataFrame:
    """Published rows without the neighbours that others cannot ask."""
    listed = results["probe_id"].isin([f"p{probe}" for probe in public])
    return results[listed | (results["group"] != "neighbour")].reset_index(drop=True)


def _copy_table(at: int, audits: list[dict[str, Any]], rows: list[Rows], suites: list[str | None]) -> int:
    """Adds a copy of a table with private neighbours, which takes over its suite, and returns the copy's index.

    A run that was never asked those neighbours cannot be ranked beside one that was. Nor may their holes vanish.
    """
    copy = deepcopy(audits[at])
    copy["shared"]["only_public"] = True
    audits[at] = {name: value for name, value in audits[at].items() if name not in ("shared", "conditions")}
    copy["differs_from"][at] = ["suite"]
    for audit, differs in zip(audits, copy["differs_from"], strict=True):
        audit["differs_from"] = [*audit["differs_from"], differs]
    copy["differs_from"].append([])
    audits.append(copy)
    rows.append(dict(rows[at]))
    suites.append(suites[at])
    suites[at] = None
    return len(audits) - 1


def rebuild_leaderboard(folder: Path) -> Path:
    """Every figure and page again, from the published rows."""
    record = (site := Site(folder)).record()
    with site.reading():
        return _store(site, record, _stored_rows(site, record), _stored_suites(site, record))


def check_leaderboard(folder: Path) -> Check:
    """Holds leaderboard.json against the rows, and every page and table against leaderboard.json."""
    record = (site := Site(folder)).record()
    earlier = record.get("pages") != PAGES
    with site.reading():
        rows = _stored_rows(site, record)
        gains = record.get("rules") not in (None, *range(_NET_LOSS_RULES))
        try:
            fresh = _with_figures(record, rows, gains=gains)
        except ValueError as error:
            return Check(0, 0, [f"The rows contradict themselves: {error}."])
        if record.get("rules") != RULES:
            fresh = _with_stated_intervals(fresh, record)
        for audit in () if gains else fresh["audits"]:
            count_no_gains(audit["figures"]["methods"])
        figures = list(_compared(record["audits"], fresh["audits"], "audits", earlier))
        if faults := [fault for fault in figures if fault]:
            earlier_rules = [f"Earlier rules made this site. `unlearn-audit report {folder}` applies today's."]
            return Check(len(figures), 0, faults + earlier_rules * (record.get("rules") != RULES))
        pages = site_pages(fresh if earlier else record, [own["results"] for own in rows])
    faults = [
        f"{name} {'is missing' if stored is None else 'is not what this version makes of these figures'}."
        for name, text in pages.items()
        if (stored := site.text(name)) is None or not _agrees(_without_layout(stored), _without_layout(text), earlier)
    ]
    faults += [f"{name} belongs to no checkpoint." for name in site.others(pages) if name.startswith("cards/")]
    return Check(len(figures), len(pages), faults, earlier)


def _with_stated_intervals(found: Any, stated: Any) -> Any:
    """Earlier rules had other formulas for them."""
    if isinstance(found, list) and isinstance(stated, list) and len(found) == len(stated):
        return list(map(_with_stated_intervals, found, stated))
    if not (isinstance(found, dict) and isinstance(stated, dict)):
        return found
    inner = {key: _with_stated_intervals(own, stated.get(key)) for key, own in found.items()}
    return inner | {key: stated[key] for key in _BY_INTERVAL if key in stated and not isinstance(stated[key], dict)}


def _without_layout(page: str) -> str:
    """Where a plot's ticks and names go depends on the libraries' versions. Its marks' tips state its figures."""
    return _PLOT.sub(lambda plot: "".join(_TIP.findall(plot[0])), page)


def _agrees(stored: str, made: str, earlier: bool) -> bool:
    """An earlier version's page agrees if its figures stand, in their order, among those of today's."""
    if not earlier:
        return stored.splitlines() == made.splitlines()
    figures = iter(_FIGURE.findall(made))
    return all(figure in figures for figure in _FIGURE.findall(_CODE.sub("", stored)))


def _rows(table: Table, first: int, salt: bytes, *, include_text: bool, public: Collection[str]) -> Rows:
    """Its runs are numbered from `first`."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for at, (run, names) in enumerate(zip(table.runs, table.names, strict=True)):
        if not names:
            continue
        stored, shown = run.stored, {ORIGINAL: ORIGINAL, **names}
        # Forget quality is measured against this run's reference, also where another run's copy of it is listed.
        beside = {stored.run["reference"]: stored.run["reference"]} if stored.run["reference"] else {}
        measures = {kind: _renamed(own, beside | shown) for kind, own in stored.tables.items() if kind in COLUMNS}
        rows, reference = _renamed(stored.rows, shown), (beside | shown).get(stored.run["reference"] or "")
        made = published(first + at, rows, measures, salt, reference, include_text=include_text, public=public)
        for kind, own in made.items():
            parts.setdefault(kind, []).append(own)
    return {kind: pd.concat(own, ignore_index=True) for kind, own in parts.items()}


def _renamed(rows: pd.DataFrame, names: Mapping[str, str]) -> pd.DataFrame:
    kept = rows[rows["model"].isin(list(names))]
    return kept.assign(model=kept["model"].map(names))


def _with_figures(record: Json, rows: Sequence[Rows], *, gains: bool = True) -> dict[str, Any]:
    audits = [
        {**audit, "figures": leaderboard_figures(audit["entries"], own, audit["min_forgetting"], gains=gains)}
        for audit, own in zip(record["audits"], rows, strict=True)
    ]
    return dict(json.loads(json.dumps({**record, "rules": RULES, "pages": PAGES, "audits": audits}, allow_nan=False)))


def _store(site: Site, record: Json, rows: Sequence[Rows], suites: Sequence[str | None]) -> Path:
    require(bool(_LINK.fullmatch(record.get("link", "."))), "--link takes an http(s) address, or a path from the site")
    record = _with_figures(record, rows)
    texts = {RECORD: json.dumps(record, indent=1) + "\n", ".nojekyll": ""}
    texts |= {rows_file(at + 1, kind): as_csv(table) for at, own in enumerate(rows) for kind, table in own.items()}
    texts |= {suite_file(number): text for number, text in enumerate(suites, 1) if text}
    texts |= site_pages(record, [own["results"] for own in rows])
    site.store({name: text.encode() for name, text in texts.items()} | site_drawings(record))
    return site.path / "index.html"


def _stored_rows(site: Site, record: Json) -> list[Rows]:
    text = record["includes_text"]
    rows = [
        {kind: site.rows(rows_file(at + 1, kind), columns_of(kind, include_text=text)) for kind in audit["rows"]}
        for at, audit in enumerate(record["audits"])
    ]
    return rows if record.get("rules") == RULES else [own | {"results": _marked_again(own["results"])} for own in rows]


def _stored_suites(site: Site, record: Json) -> list[str | None]:
    return [site.text(suite_file(at)) if "shared" in own else None for at, own in enumerate(record["audits"], 1)]


def _marked_again(rows: pd.DataFrame) -> pd.DataFrame:
    """An earlier site's rows, with the outcomes that release 0.2.0 gave them."""
    runs = [
        mark_outcomes(restored({"results": run})[0].assign(**{AS_PUBLISHED: True})) for _, run in rows.groupby("run")
    ]
    return rows.assign(**{outcome: pd.concat([run[outcome] for run in runs]) for outcome in OUTCOMES})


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
