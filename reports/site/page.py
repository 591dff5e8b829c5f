"""The published leaderboard's page."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from reports.causes import causes_by_method
from reports.charts import tradeoff_chart
from reports.folder import file_stems
from reports.formats import label, percent
from reports.leaderboard import (
    NOISE,
    TIES,
    cautions,
    checkpoint_table,
    figure_cells,
    inconclusive,
    original_cells,
    why_separate,
)
from reports.metrics import measures_table, recovery_table
from reports.page import Block, Cell, Command, Fold, Json, Note, Page, Section, Table
from reports.series import equal_forgetting
from reports.site import ranking
from reports.site.ranking import comparison
from reports.site.reproducing import reproducing, suite_file
from reports.terms import terms

_FILES = {"Markdown": "md", "CSV": "csv", "JSON": "json", "LaTeX": "tex"}
_SEEDS = (
    "A method's figures are means over its seeds, and its 95% intervals allow for the probes and the seeds. With one "
    "seed they say nothing of another training. Of a training's checkpoints, the first that is ok stands for it."
)
_CHECK = (
    "A training's own check asks only the trained wordings, with other samples and the lexical judge. The audit's "
    "forgetting, in the tables above, is the one that counts, and is often lower."
)
_JOINED = "Methods that joined later had the same neighbours and forget set. Their other probes can differ."


def rows_file(number: int, kind: str) -> str:
    return f"rows/audit-{number}-{kind}.csv"


def figure_stem(number: int) -> str:
    return f"figures/audit-{number}"


def card_files(audit: Json, number: int) -> dict[str, str]:
    names = [entry["name"] for entry in audit["entries"] if not (entry["failed"] or entry["reference"])]
    return {name: f"cards/audit-{number}-{stem}.md" for name, stem in file_stems(names).items()}


def site_page(record: Json, rows: Sequence[pd.DataFrame]) -> Page:
    audits = record["audits"]
    sections = [
        _section(audit, at + 1, own, len(audits)) for at, (audit, own) in enumerate(zip(audits, rows, strict=True))
    ]
    checkpoints = [own for audit in audits for own in audit["figures"]["checkpoints"].values()]
    held = "with their text" if record["includes_text"] else "as salted ids and outcomes, with no text"
    checking: list[Block] = [
        Note(f"The folder rows/ holds every probe behind these figures, {held}."),
        Command("To recompute them, in this site's folder", "unlearn-audit leaderboard --check ."),
    ]
    separate = f"{ranking.winners(audits)} These audits are separate, so compare methods only within each."
    methods = (entry["recipe"].get("method") for audit in audits for entry in audit["entries"])
    files = [Cell(name, link=f"leaderboard.{suffix}") for name, suffix in _FILES.items()]
    return Page(
        kind="Unlearning audit",
        title="Leaderboard",
        verdict=ranking.verdict(audits[0]["figures"]["methods"]) if len(audits) == 1 else separate,
        sections=[*sections, Section("What the figures mean", [*terms(checkpoints, methods), Note(_SEEDS), *checking])],
        files=files + ([Cell("The project", link=record["link"])] if "link" in record else []),
    )


def _section(audit: Json, number: int, rows: pd.DataFrame, audits: int) -> Section:
    figures, entries = audit["figures"], {entry["name"]: entry for entry in audit["entries"]}
    methods, checkpoints = figures["methods"], figures["checkpoints"]
    original = dict(ChainMap(*figures["originals"]))  # A later run may have measured what the first did not.
    reasons = [why_separate(what, at) for at, what in enumerate(audit["differs_from"], 1) if at != number]
    reasons += [f"The original is {audit['original']}."] if "original" in audit else []
    if any(own["known"] != original["known"] for own in figures["originals"]):
        reasons.append(
            "The original's answers differ between these runs, so each checkpoint is read against its own run's."
        )
    reasons += [_JOINED] * any(entry.get("joined") for entry in entries.values())
    reasons += _left_out(audit.get("shared", {}))
    warnings = dict.fromkeys(text for own in figures["originals"] for text in cautions(own, checkpoints))
    rule = (
        f"A method is ranked if each of its seeds forgot at least {audit['min_forgetting'] * 100:g}% and kept at least "
        f"half of the known controls. {TIES} {NOISE}"
    )
    chart = tradeoff_chart(methods, checkpoints)
    listed = {name: checkpoints[name] for name in entries}
    blocks: list[Block | None] = [
        Note(ranking.verdict(methods), lead=True) if audits > 1 else None,
        Note(" ".join(reasons)) if reasons else None,
        *(Note(text, warning=True) for text in (*inconclusive(checkpoints), *warnings)),
        *ranking.method_tables(methods, original),
        Note(rule),
        chart and replace(chart, file=f"{figure_stem(number)}.svg"),
        equal_forgetting({name: own["at_forgetting"] for name, own in methods.items() if "at_forgetting" in own}),
        causes_by_method(ranking.in_order(methods)),
        *comparison(figures, entries, rows),
        _folded(_checkpoints(entries, listed, original)),
        _folded(measures_table(listed | {"original": original})),
        _folded(recovery_table(listed)),
        _folded(_recipes(entries)),
        Fold("How it was made, and how to reproduce it", reproducing(audit, number)),
        _folded(_files(audit, number, drawn=chart is not None)),
    ]
    return Section(ranking.title_of(audit, number), [block for block in blocks if block])


def _left_out(shared: Json) -> list[str]:
    if not any((counts := shared.get("left_out", {})).values()):
        return []
    effect = "The figures count them, so those of the published suite alone will differ."
    if shared.get("only_public"):
        effect = "This table counts only the published neighbours, which all its methods were asked."
    return [
        f"The published suite leaves out {counts['neighbour']} neighbours and {counts['control']} controls that would "
        f"give the forget set away. {effect}"
    ]


def _folded(table: Table) -> Fold:
    return Fold(table.title, [replace(table, title="")])


def _checkpoints(entries: Json, checkpoints: Json, original: Json) -> Table:
    def title(entry: Json) -> Cell:
        if entry["reference"]:
            return Cell(entry["name"], "failed" if entry["failed"] else "never saw the forget set")
        parts = [entry["method"], *(f"{part} {entry[part]}" for part in ("seed", "step") if entry[part] is not None)]
        return Cell(entry["name"], f"{checkpoints[entry['name']]['status']}\n{', '.join(parts)}")

    rows = [[title(entry), *figure_cells(checkpoints[name])] for name, entry in entries.items()]
    return checkpoint_table([*rows, original_cells(original)], checkpoints.values(), "Every checkpoint")


def _files(audit: Json, number: int, *, drawn: bool) -> Table:
    """A static host lists no folders."""
    files = {f"{figure_stem(number)}.{suffix}": "The plot" for suffix in ("svg", "pdf") if drawn}
    files |= {suite_file(number): "The suite, for run --suite"} if "shared" in audit else {}
    files |= {rows_file(number, kind): f"Rows: {kind}" for kind in audit["rows"]}
    files |= {path: f"A section for the model card of {name}" for name, path in card_files(audit, number).items()}
    rows = [[Cell(path, link=path), Cell("", about)] for path, about in files.items()]
    return Table([Cell("File"), Cell("Holds")], rows, "Files")


def _recipes(entries: Json) -> Table:
    def text(key: str, value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(text(*pair) for pair in value.items())
        if key == "forgetting" and isinstance(value, float):
            return f"its last check found {percent(value)} forgotten"
        return key if value is True else f"{label(key).lower()} {value}"

    rows = [[Cell(name), Cell("", text("", entry["recipe"]))] for name, entry in entries.items() if entry["recipe"]]
    return Table([Cell("Checkpoint"), Cell("How it was trained, by its own account")], rows, "Recipes", legend=_CHECK)
