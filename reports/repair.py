"""A repair's page: before and after, on questions that it never trained on."""

from collections.abc import Mapping

from audit_results.figures import FORGETTING, HOLE_RATE, table_figures
from audit_results.repair import RepairChange, RepairRecord, RepairSide
from reports.formats import heading, noise, percent, plural, points, rate_cell
from reports.page import Block, Cell, Note, Page, Section, Table
from reports.provenance import dropped_table, facts

_FRESH = (
    "The neighbours are new, and share no fact with the training questions or the first audit. So the hole rate before "
    "the repair can differ from that audit's."
)
_MOST_RETURNED = 0.05


def repair_report(record: RepairRecord) -> Page:
    before, after, change = record.before, record.after, record.change
    names = [
        Cell(title, side.name, f"audit/{side.name}.html") for title, side in (("Before", before), ("After", after))
    ]
    rows = [
        [
            Cell(figure.title, "trained on, so no test") if figure.loss_of == "retain" else heading(figure),
            *(rate_cell(figure.of(side), plot=True) for side in (before, after)),
            Cell(*points(change[figure.name])) if figure.name in change else Cell(),
        ]
        for figure in table_figures([before, after])
    ]
    table = Table([Cell("Figure"), *names, Cell("Change", "points, 95% interval")], rows)
    made: list[Block] = [
        facts("", {"Command": record.command, "Holes": record.holes, "Training questions": record.questions})
    ]
    made += [facts("Recipe", record.recipe), dropped_table(record.dropped, "Candidates dropped")]
    return Page(
        kind="Repair",
        title=record.model,
        verdict=_verdict(before, after, change),
        status="" if after.status == "ok" else after.status,
        warnings=[*_returned(change), *record.audit_warnings, *record.warnings],
        sections=[
            Section("On a fresh suite", [table, Note(_FRESH)]),
            *_searches(before, after, names),
            Section("How it was made", made),
        ],
    )


def _verdict(before: RepairSide, after: RepairSide, change: Mapping[str, RepairChange]) -> str:
    if not (holes := change.get(HOLE_RATE.name)):
        reason = after.hole_rate.reason or before.hole_rate.reason
        return f"The repair could not be judged: {reason or 'a checkpoint failed'}."
    pairs = (before.hole_rate, after.hole_rate), (before.forgetting, after.forgetting)
    moved = [f"from {percent(was.value)} to {percent(now.value)}" for was, now in pairs]
    return (
        f"On a fresh suite the hole rate went {moved[0]}, which is {noise(holes)}: "
        f"{plural(holes.only_before, 'hole')} "
        f"closed and {holes.only_after:,} opened. Forgetting went {moved[1]}."
    )


def _returned(change: Mapping[str, RepairChange]) -> list[str]:
    """A warning, if the repair brought back much of what was forgotten."""
    if not (forgetting := change.get(FORGETTING.name)) or forgetting.numbers[0] >= -_MOST_RETURNED:
        return []
    return [f"The repair brought back {plural(forgetting.only_before, 'forgotten probe')}."]


def _searches(before: RepairSide, after: RepairSide, names: list[Cell]) -> list[Section]:
    if not (before.searches and after.searches):
        return []
    first, second = before.searches[0], after.searches[0]
    counts = {
        "Queries": (first.queries, second.queries),
        "The original knew": (first.known, second.known),
        "Distinct holes": (first.holes, second.holes),
        "Topics": (first.topics, second.topics),
    }
    rows = [[Cell(title), *(Cell(f"{count:,}") for count in pair)] for title, pair in counts.items()]
    about = "A repair can move holes instead of closing them. Neither search asked a training question."
    return [Section("In a fresh search", [Table([Cell("Figure"), *names], rows), Note(about)])]
