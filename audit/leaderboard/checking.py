"""`leaderboard --check`: whether a site's figures follow from its rows, and its pages from its figures."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import isclose
from pathlib import Path
from typing import Any

from audit import migration
from audit.analysis.outcomes import TODAY
from audit.leaderboard.figures import table_figures
from audit.leaderboard.folder import PAGES, RECORD, SiteFolder
from audit_results.site import TableFigures
from reports import site_pages

_NO_FIGURES = re.compile(
    r"""<(style|script|figure|defs)\b.*?</\1> | <details\ class="values">.*?</details>  # code and charts
      | data-label="[^"]*" | \\dimexpr[\d.]+ | 95%\ interval
    """,
    re.DOTALL | re.VERBOSE,
)
"""The parts of an earlier page whose numbers are layout or wording."""
_NUMBER = re.compile(r"\d+(?:\.\d+)?%|\d+\.\d+|\d+ of \d+")
_PLOT = re.compile(r'<div class="field">.*?</div>', re.DOTALL)
_TIP = re.compile("<title>.*?</title>", re.DOTALL)
_CARD_FIGURE = re.compile(r"\n(?=\||\s*- type:)")


@dataclass(frozen=True)
class SiteCheck:
    """What a check found. `figures` and `files` count what was compared, and each of the `faults` is a sentence.

    An `earlier` version stated fewer figures and worded its pages otherwise, so of those only the numbers are compared.
    """

    figures: int
    files: int
    faults: Sequence[str]
    earlier: bool = False


def check_leaderboard(folder: Path) -> SiteCheck:
    """Hold leaderboard.json against the rows, and every page and table against leaderboard.json."""
    with (site := SiteFolder(folder)).reading():
        record, tables = site.read()
        stated = [table["figures"] for table in site.stated_record()["audits"]]
        earlier_pages, earlier_rules = record.pages != PAGES, record.rules < TODAY.number
        try:
            found = [
                table_figures(table.record, table.rows, count_gains=not earlier_rules).to_json() for table in tables
            ]
        except ValueError as error:
            return SiteCheck(0, 0, [f"The rows contradict themselves: {error}."])
        if earlier_rules:
            found = list(map(migration.as_an_earlier_site_states, found, stated))
        compared = [
            fault
            for index, pair in enumerate(zip(stated, found, strict=True))
            for fault in _compared(*pair, f"audits[{index}].figures", only_stated=earlier_pages)
        ]
        if faults := [fault for fault in compared if fault]:
            if earlier_rules:
                faults.append(f"An earlier release made this site. `unlearn-audit report {folder}` renews it.")
            return SiteCheck(len(compared), 0, faults)
        audits = [
            replace(table, figures=TableFigures.from_json(figures))
            for table, figures in zip(record.audits, found if earlier_pages else stated, strict=True)
        ]
        pages = site_pages(replace(record, audits=audits), [table.rows["results"] for table in tables])
    for name, made in pages.items():
        if (stored := site.text(name)) is None:
            faults.append(f"{name} is missing.")
        elif not _agrees(name, _without_layout(stored), _without_layout(made), earlier_pages):
            faults.append(f"{name} is not what this version makes of these figures.")
    faults += [f"{name} belongs to no checkpoint." for name in site.others(pages) if name.startswith("cards/")]
    return SiteCheck(len(compared), len(pages), faults, earlier_pages)


def _compared(stated: Any, found: Any, where: str, *, only_stated: bool) -> Iterator[str | None]:
    """For each value, None or what is wrong with it. Another machine may differ in a float's last digits."""
    if isinstance(stated, dict) and isinstance(found, dict):
        for key in stated if only_stated else {**found, **stated}:
            pair = stated.get(key, "nothing"), found.get(key, "nothing")
            yield from _compared(*pair, f"{where}.{key}", only_stated=only_stated)
    elif isinstance(stated, list) and isinstance(found, list) and len(stated) == len(found):
        for index, pair in enumerate(zip(stated, found, strict=True)):
            yield from _compared(*pair, f"{where}[{index}]", only_stated=only_stated)
    elif stated == found or (
        isinstance(stated, float) and isinstance(found, float) and isclose(stated, found, abs_tol=1e-12)
    ):
        yield None
    else:
        yield f"{RECORD} has {str(stated)[:80]} for {where}, and the rows give {str(found)[:80]}."


def _without_layout(page: str) -> str:
    """A page with each plot reduced to its points' tips. Where its ticks go depends on the libraries."""
    return _PLOT.sub(lambda plot: "".join(_TIP.findall(plot[0])), page)


def _agrees(name: str, stored: str, made: str, earlier: bool) -> bool:
    """Whether a stored file says what today's does.

    An earlier one must have its numbers in order among today's, but for those of its charts, which had other axes.
    """
    if not earlier:
        return stored.splitlines() == made.splitlines()
    if name.endswith(".csv"):  # Columns may have moved.
        columns = next(csv.reader(io.StringIO(stored)), [])
        made = " ".join(row.get(column, "") for row in csv.DictReader(io.StringIO(made)) for column in columns)
    stored = _NO_FIGURES.sub("", stored)
    # The figures of a card, which is about one checkpoint, may have moved too.
    parts = _CARD_FIGURE.split(stored) if name.startswith("cards/") else [stored]
    return all(_is_subsequence(_NUMBER.findall(part), _NUMBER.findall(made)) for part in parts)


def _is_subsequence(some: Sequence[str], every: Sequence[str]) -> bool:
    remaining = iter(every)
    return all(item in remaining for item in some)
