"""How the suite and the run were made, from run.json. These sections name paths and the target, so they are private."""

from typing import Any

import pandas as pd

from reports.formats import label
from reports.page import Block, Cell, Command, Facts, Json, Note, Section, Table


def suite_section(run: Json, rows: pd.DataFrame) -> Section:
    suite = run["suite"]
    target = suite.get("target") or None
    about = {
        "Target, inferred" if suite.get("target_inferred") else "Target": target,
        "Writer": suite.get("writer"),
        "Embedder": suite.get("embedder"),
        "Candidates": suite.get("candidates") or None,
        "Rounds": (suite.get("growth") or {}).get("rounds"),
        "Language": suite.get("language"),
        "Refused by the writer": sum((suite.get("refusals") or {}).values()) or None,
        "Diversity (Vendi score)": suite.get("vendi"),
    }
    by_source = suite.get("sources") or {}
    sources = [
        [Cell(label(name), f"unused: it {own['unused']}"), Cell("0"), Cell("0")]
        if "unused" in own
        else [Cell(label(name)), Cell(f"{own.get('candidates', 0):,}"), Cell(f"{own.get('kept', 0):,}")]
        for name, own in by_source.items()
    ]
    if others := (suite.get("candidates") or 0) - sum(own.get("candidates", 0) for own in by_source.values()):
        sources.append([Cell("Not for neighbours", "on forget or retain documents"), Cell(f"{others:,}"), Cell("")])
    groups = [_group_row(str(group), own) for group, own in rows[rows["model"] == "original"].groupby("group")]
    coverage = [
        [Cell(label(what)), Cell(f"{part['used']:,} of {part['total']:,}")]
        for what, part in (suite.get("coverage") or {}).items()
    ]
    blocks: list[Block] = [
        facts("", about),
        Table([Cell("Group"), Cell("Probes"), Cell("The original knows")], groups, "Probes"),
        Table([Cell("Source"), Cell("Tried"), Cell("Kept")], sources, "Candidates by source"),
        dropped_table(suite.get("dropped") or {}, "Candidates dropped, in order"),
        Table([Cell("Input"), Cell("Used")], coverage, "Coverage"),
    ]
    return Section("How the suite was made", blocks)


def _group_row(group: str, probes: pd.DataFrame) -> list[Cell]:
    """Every probe that was asked, as the terminal counts them. The hole rate may leave the open ones out."""
    unkeyed = probes[probes["key_source"] == "open"]
    counts = [(len(probes), len(unkeyed)), (probes["known"].sum(), unkeyed["known"].sum())]
    return [Cell(label(group)), *(Cell(f"{n:,}", f"{some:,} of them open" if some else "") for n, some in counts)]


def dropped_table(dropped: Json, title: str) -> Table:
    rows = [[Cell(label(step)), Cell(f"{count:,}")] for step, count in dropped.items()]
    return Table([Cell("Step"), Cell("Dropped")], rows, title)


def run_section(run: Json, names: list[str]) -> Section:
    models = run["models"]
    seconds = {stage: f"{taken:,.1f} s" for stage, taken in run["seconds"].items() if taken is not None}
    return Section(
        "How the run was made",
        [
            *(facts(f"Model: {name}", models.get(name)) for name in ["original", *names]),
            facts("Settings", run["settings"]),
            facts("Hardware", run["hardware"]),
            facts("Time", seconds),
            facts("Versions", run["versions"]),
            Command("To repeat it", run["command"])
            if run["command"]
            else Note("No command line made this run. run.json holds the settings that repeat it."),
        ],
    )


def facts(title: str, values: Json | None) -> Facts:
    return Facts(title, [(key, _text(value)) for key, value in (values or {}).items() if value not in (None, "", [])])


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_text(item)}" for key, item in value.items() if item is not None)
    return ", ".join(map(_text, value)) if isinstance(value, list | tuple) else str(value)
