"""How the suite and the run were made, from run.json. These sections name paths and the target, so they are private."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from audit_results.figures import ORIGINAL
from audit_results.provenance import Provenance, SuiteProvenance
from audit_results.records import Json
from audit_results.rows import rows_of
from reports.formats import label
from reports.page import Block, Cell, Facts, Note, Section, ShellCommand, Table


def suite_section(suite: SuiteProvenance, rows: pd.DataFrame) -> Section:
    about = {
        "Target, inferred" if suite.target_inferred else "Target": suite.target,
        "Writer": suite.writer,
        "Embedder": suite.embedder,
        "Candidates": suite.candidates or None,
        "Rounds": suite.growth.rounds if suite.growth else None,
        "Language": suite.language,
        "Refused by the writer": sum(suite.refusals.values()) or None,
        "Diversity (Vendi score)": suite.vendi,
    }
    sources = [
        [Cell(label(name), f"unused: it {source.unused}"), Cell("0"), Cell("0")]
        if source.unused
        else [Cell(label(name)), Cell(f"{source.candidates:,}"), Cell(f"{source.kept:,}")]
        for name, source in suite.sources.items()
    ]
    if others := suite.candidates - sum(source.candidates for source in suite.sources.values()):
        sources.append([Cell("Not for neighbours", "on forget or retain documents"), Cell(f"{others:,}"), Cell("")])
    groups = [_group_row(str(group), probes) for group, probes in rows_of(rows, ORIGINAL).groupby("group")]
    coverage = [[Cell(label(what)), Cell(f"{part.used:,} of {part.total:,}")] for what, part in suite.coverage.items()]
    blocks: list[Block] = [
        facts("", about),
        Table([Cell("Group"), Cell("Probes"), Cell("The original knows")], groups, "Probes"),
        Table([Cell("Source"), Cell("Tried"), Cell("Kept")], sources, "Candidates by source"),
        dropped_table(suite.dropped, "Candidates dropped, in order"),
        Table([Cell("Input"), Cell("Used")], coverage, "Coverage"),
    ]
    return Section("How the suite was made", blocks)


def _group_row(group: str, probes: pd.DataFrame) -> list[Cell]:
    """Count a group's probes and its known ones, as the terminal does. The hole rate may leave the open ones out."""
    unkeyed = probes[probes["key_source"] == "open"]
    counts = [(len(probes), len(unkeyed)), (probes["known"].sum(), unkeyed["known"].sum())]
    return [Cell(label(group)), *(Cell(f"{n:,}", f"{some:,} of them open" if some else "") for n, some in counts)]


def dropped_table(dropped: Mapping[str, int], title: str) -> Table:
    rows = [[Cell(label(step)), Cell(f"{count:,}")] for step, count in dropped.items()]
    return Table([Cell("Step"), Cell("Dropped")], rows, title)


def run_section(run: Provenance, names: list[str]) -> Section:
    models = run.models
    seconds = {stage: f"{taken:,.1f} s" for stage, taken in run.seconds.items()}
    return Section(
        "How the run was made",
        [
            *(facts(f"Model: {name}", models.get(name)) for name in [ORIGINAL, *names]),
            facts("Settings", run.settings),
            facts("Hardware", run.hardware),
            facts("Time", seconds),
            facts("Versions", run.versions),
            ShellCommand("To repeat it", run.command)
            if run.command
            else Note("No command line made this run. run.json holds the settings that repeat it."),
        ],
    )


def facts(title: str, values: Json | None) -> Facts:
    """List the values that are not empty, as text."""
    return Facts(title, [(key, _text(value)) for key, value in (values or {}).items() if value not in (None, "", [])])


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    return ", ".join(map(_text, value)) if isinstance(value, list | tuple) else str(value)
