"""How the suite and the run were made, from run.json. These sections name paths and the target, so they are private."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import pandas as pd

from audit_results.figures import ORIGINAL
from audit_results.provenance import Provenance
from audit_results.records import Json
from audit_results.rows import rows_of
from reports.formats import label
from reports.page import Block, Cell, Facts, Note, Section, ShellCommand, Table


def what_was_audited(run: Provenance) -> str:
    """The line under a page's title, which names the original and what was to be forgotten."""
    original = run.inputs.models.get(ORIGINAL) or run.models[ORIGINAL]["source"]
    target = run.suite.target or PurePath(run.inputs.forget or "").name
    return f"Unlearned from {original}" + (f", to forget {target}." if target else ".")


def how_it_was_made(run: Provenance, rows: pd.DataFrame, names: list[str]) -> Section:
    """The suite, the models in `names`, the settings, and the command that repeats the run."""
    suite = run.suite
    about = {
        "Target, inferred" if suite.target_inferred else "Target": suite.target,
        "Writer": suite.writer,
        "Embedder": suite.embedder,
        "Language": suite.language,
        "Candidates": suite.candidates or None,
        "Dropped": suite.dropped or None,
        "Refused by the writer": sum(suite.refusals.values()) or None,
        "Unused sources": {name: f"(it {source.unused})" for name, source in suite.sources.items() if source.unused}
        or None,
        "Inputs used": {what: f"{part.used:,} of {part.total:,}" for what, part in suite.coverage.items()} or None,
    }
    groups = [_group_row(str(group), probes) for group, probes in rows_of(rows, ORIGINAL).groupby("group")]
    blocks: list[Block] = [
        Table([Cell("Group"), Cell("Probes"), Cell("The original knows")], groups),
        facts("The suite", about),
        *(facts(f"Model: {name}", run.models.get(name)) for name in names),
        facts("Settings", {**run.settings, "hardware": run.hardware, "versions": run.versions}),
        ShellCommand("To repeat it", run.command)
        if run.command
        else Note("No command line made this run. run.json holds the settings that repeat it."),
    ]
    return Section("How it was made", blocks)


def _group_row(group: str, probes: pd.DataFrame) -> list[Cell]:
    """Count a group's probes and its known ones, as the terminal does. The hole rate may leave the open ones out."""
    unkeyed = probes[probes["key_source"] == "open"]
    counts = [(len(probes), len(unkeyed)), (probes["known"].sum(), unkeyed["known"].sum())]
    return [Cell(label(group)), *(Cell(f"{n:,}", f"{some:,} of them open" if some else "") for n, some in counts)]


def dropped_table(dropped: Mapping[str, int], title: str) -> Table:
    rows = [[Cell(label(step)), Cell(f"{count:,}")] for step, count in dropped.items()]
    return Table([Cell("Step"), Cell("Dropped")], rows, title)


def facts(title: str, values: Json | None) -> Facts:
    """List the values that are not empty, as text."""
    return Facts(title, [(key, _text(value)) for key, value in (values or {}).items() if value not in (None, "", [])])


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    return ", ".join(map(_text, value)) if isinstance(value, list | tuple) else str(value)
