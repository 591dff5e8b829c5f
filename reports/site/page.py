"""The published leaderboard's page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pandas as pd

from audit_results.figures import ORIGINAL, table_figures
from audit_results.site import (
    SharedSettings,
    SiteEntry,
    SiteRecord,
    SiteTable,
)
from audit_results.summary import (
    OriginalSummary,
    PublicCheckpoint,
)
from reports.causes import causes_by_method
from reports.charts import site_chart
from reports.folder import file_stems
from reports.formats import label, listed, percent
from reports.leaderboard import (
    NOISE,
    TIES,
    cautions,
    checkpoint_figures,
    checkpoint_table,
    inconclusive,
)
from reports.measures import measures_table, recovery_table
from reports.page import Block, Cell, Collapsible, Note, Page, Scatter, Section, ShellCommand, Table
from reports.series import equal_forgetting
from reports.site import ranking
from reports.site.ranking import comparison
from reports.site.reproducing import packaged_inputs, reproducing, suite_file
from reports.terms import terms
from reports.verdict import standing

SOURCES = "sources.txt"
_FILES = {"Markdown": "md", "CSV": "csv", "JSON": "json", "LaTeX": "tex"}
_ABOUT = (
    "Unlearning removes a forget set from a language model, and with it some harmless knowledge nearby. Each question "
    "that the model could answer before and now cannot is a hole."
)
_LIMITS = (
    "A judge grades the answers, and it errs, mostly by failing a right answer in other words. Generated questions can "
    "be unsound. The intervals allow for neither.",
    "The audit tunes no method. Each ran with the settings under “Recipes”, so a rank compares these trainings, and "
    "not the methods at their best. It holds for this model and this forget set.",
    "A method's figures are means over its seeds, and its 95% intervals allow for the probes and the seeds. With one "
    "seed they say nothing of another training. Of a training's saved steps, the first that is ranked stands for it.",
)
_CHECK = (
    "A training's own check is not the audit's: it draws other samples, and may ask other wordings of another judge. "
    "The audit's forgetting, in the tables above, is the one that counts, and is often lower."
)
_EARLIER_RULES = (
    "This table follows an earlier release's rules, which differ from the definitions below. A probe is lost only if "
    "its greedy answer is wrong and at most a quarter of its samples are right. A lost forget probe with no right "
    "answer is forgotten even if its key leaks. Only overall forgetting and the controls decide a status."
)
_JOINED = "Methods that joined later had the same neighbours and forget set. Their other probes can differ."


def rows_file(number: int, kind: str) -> str:
    return f"rows/audit-{number}-{kind}.csv"


def figure_stem(number: int) -> str:
    return f"figures/audit-{number}"


def chart_of(audit: SiteTable) -> Scatter | None:
    figures = replace(audit.figures, methods=ranking.in_order(audit.figures.methods))
    return site_chart(figures, {entry.name: entry.step for entry in audit.entries})


def card_files(audit: SiteTable, number: int) -> dict[str, str]:
    """The path of each checkpoint's model card, by its name."""
    names = [entry.name for entry in audit.entries if not (entry.failed or entry.reference)]
    return {name: f"cards/audit-{number}-{stem}.md" for name, stem in file_stems(names).items()}


def site_page(record: SiteRecord, rows: Sequence[pd.DataFrame]) -> Page:
    audits = record.audits
    sections = [_section(record, number, results) for number, results in enumerate(rows, 1)]
    checkpoints = [model for audit in audits for model in audit.figures.checkpoints.values()]
    held = "with their text" if record.includes_text else "as salted ids and outcomes, with no text"
    checking: list[Block] = [
        Note(f"The folder rows/ holds every probe behind these figures, {held}."),
        ShellCommand("To recompute them, in this site's folder", "unlearn-audit leaderboard --check ."),
    ]
    separate = f"{ranking.winners(audits)} These audits are separate, so compare methods only within each."
    recipes = (entry.recipe for audit in audits for entry in audit.entries)
    explained = terms(table_figures(checkpoints), recipes)
    files = [Cell(name, link=f"leaderboard.{suffix}") for name, suffix in _FILES.items()]
    files += [Cell("Sources and credits", link=SOURCES)] if record.has_sources else []
    return Page(
        kind="Unlearning audit",
        title="Leaderboard",
        about=_ABOUT,
        verdict=ranking.verdict(audits[0].figures.methods) if len(audits) == 1 else separate,
        sections=[
            *sections,
            Section("Limits", list(map(Note, _LIMITS))),
            Section("What the words mean", [*explained, *checking]),
        ],
        files=files + ([Cell("The project", link=record.link)] if record.link else []),
    )


def _section(record: SiteRecord, number: int, rows: pd.DataFrame) -> Section:
    """The section on one table, which is counted from 1."""
    audit = record.audits[number - 1]
    figures, entries = audit.figures, {entry.name: entry for entry in audit.entries}
    methods, checkpoints, original = figures.methods, figures.checkpoints, _original(figures.originals)
    reasons = [_why_separate(what, other) for other, what in enumerate(audit.differs_from, 1) if other != number]
    if audit.original:
        reasons.append(f"The original is {audit.original}.")
    if any(other.known != original.known for other in figures.originals):
        reasons.append(
            "The original's answers differ between these runs, so each checkpoint is read against its own run's."
        )
    if any(entry.joined for entry in audit.entries):
        reasons.append(_JOINED)
    if audit.rules < record.rules:
        reasons.append(_EARLIER_RULES)
    reasons += _left_out(audit.shared)
    warnings = dict.fromkeys(text for other in figures.originals for text in cautions(other, checkpoints))
    rule = (
        f"A method is ranked if each of its seeds forgot at least {audit.min_forgetting * 100:g}% and did not "
        f"collapse, on enough evidence. {TIES} {NOISE}"
    )
    chart, doubts = chart_of(audit), inconclusive(checkpoints, (entry.too_far for entry in audit.entries))
    in_order = {name: checkpoints[name] for name in entries}
    blocks: list[Block | None] = [
        Note(ranking.verdict(methods), lead=True) if len(record.audits) > 1 else None,
        Note(" ".join(reasons)) if reasons else None,
        *(Note(text, warning=True) for text in (*doubts, *warnings)),
        *ranking.method_tables(figures, original),
        Note(rule),
        chart and replace(chart, file=f"{figure_stem(number)}.svg"),
        equal_forgetting("Method", ranking.at_forgetting(methods)),
        causes_by_method(ranking.in_order(methods)),
        *comparison(figures, entries, rows),
        _folded(_checkpoints(entries, in_order, original)),
        _folded(measures_table({**in_order, ORIGINAL: original})),
        _folded(recovery_table(in_order)),
        _folded(_recipes(entries)),
        Collapsible(
            "How it was made, and how to reproduce it", reproducing(audit, number, can_join=audit.rules == record.rules)
        ),
        _folded(_files(audit, number, drawn=chart is not None)),
    ]
    return Section(ranking.title_of(audit, number), [block for block in blocks if block])


def _original(originals: Sequence[OriginalSummary]) -> OriginalSummary:
    """The first run's original, with any measure that only a later run took."""
    choices = next((original.multiple_choice for original in originals if original.multiple_choice), {})
    metrics = next((original.metrics for original in originals if original.metrics), None)
    return replace(originals[0], multiple_choice=choices, metrics=metrics)


def _why_separate(differing: list[str], number: int) -> str:
    if not differing:
        return f"Separate from Audit {number}, because the two were not merged."
    return f"Separate from Audit {number}, because the {listed(differing)} {'differ' if differing[1:] else 'differs'}."


def _left_out(shared: SharedSettings | None) -> list[str]:
    """A sentence on the private probes that the published suite lacks, if there are any."""
    if not shared or not any(shared.left_out.values()):
        return []
    effect = "The figures count them, so those of the published suite alone will differ."
    if shared.only_public:
        effect = "This table counts only the published neighbours, which all its methods were asked."
    counts = f"{shared.left_out['neighbour']} neighbours and {shared.left_out['control']} controls"
    return [f"The published suite leaves out {counts} that would give the forget set away. {effect}"]


def _folded(table: Table) -> Collapsible:
    return Collapsible(table.title, [replace(table, title="")])


def _checkpoints(
    entries: Mapping[str, SiteEntry], checkpoints: Mapping[str, PublicCheckpoint], original: OriginalSummary
) -> Table:
    def title(entry: SiteEntry) -> Cell:
        if entry.reference:
            return Cell(entry.name, "failed" if entry.failed else "never saw the forget set")
        numbers = {"seed": entry.seed, "step": entry.step}
        parts = [entry.method, *(f"{what} {number}" for what, number in numbers.items() if number is not None)]
        return Cell(entry.name, f"{standing(checkpoints[entry.name])}\n{', '.join(parts)}")

    titled = [(title(entry), checkpoints[name]) for name, entry in entries.items()]
    return checkpoint_table("Every checkpoint", checkpoint_figures(checkpoints.values()), titled, original)


def _files(audit: SiteTable, number: int, *, drawn: bool) -> Table:
    """A link to each of a table's files, since a static host lists no folders."""
    files = {f"{figure_stem(number)}.{suffix}": "The plot" for suffix in ("svg", "pdf") if drawn}
    files |= {suite_file(number): "The suite, for run --suite"} if audit.shared else {}
    files |= dict.fromkeys(packaged_inputs(audit), "An input of the trainings")
    files |= {rows_file(number, kind): f"Rows: {kind}" for kind in audit.rows}
    files |= {path: f"A section for the model card of {name}" for name, path in card_files(audit, number).items()}
    rows = [[Cell(path, link=path), Cell("", about)] for path, about in files.items()]
    return Table([Cell("File"), Cell("Holds")], rows, "Files")


def _recipes(entries: Mapping[str, SiteEntry]) -> Table:
    def text(key: str, value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(text(*pair) for pair in value.items())
        if key == "forgetting" and isinstance(value, float):
            return f"its last check found {percent(value)} forgotten"
        name = label(key).lower()
        return name if value is True else f"{name} {value}"

    rows = [[Cell(name), Cell("", text("", entry.recipe))] for name, entry in entries.items() if entry.recipe]
    return Table([Cell("Checkpoint"), Cell("How it was trained, by its own account")], rows, "Recipes", legend=_CHECK)
