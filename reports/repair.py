"""A repair's page: before and after, on questions that it never trained on."""

from reports.formats import RATE_TITLES, noise, percent, plural, points, rate_cell
from reports.page import Block, Cell, Json, Note, Page, Section, Table
from reports.provenance import dropped_table, facts

_FIGURES = RATE_TITLES | {"retain_loss": Cell("Retain loss", "trained on, so no test")}
_FRESH = (
    "The neighbours are new, and share no fact with the training questions or the first audit. So the hole rate before "
    "the repair can differ from that audit's."
)
_MOST_RETURNED = 0.05


def repair_report(record: Json) -> Page:
    before, after, change = record["before"], record["after"], record["change"]
    names = [
        Cell(title, side["name"], f"audit/{side['name']}.html")
        for title, side in (("Before", before), ("After", after))
    ]
    rows = [
        [
            title,
            *(rate_cell(side[key], plot=True) for side in (before, after)),
            Cell(*points(change[key])) if change.get(key) else Cell(),
        ]
        for key, title in _FIGURES.items()
        if key != "related_loss" or before[key]["n"]
    ]
    table = Table([Cell("Figure"), *names, Cell("Change", "points, 95% interval")], rows)
    made: list[Block] = [
        facts("", {"Command": record["command"], "Holes": record["holes"], "Training questions": record["questions"]})
    ]
    made += [facts("Recipe", record["recipe"]), dropped_table(record["dropped"], "Candidates dropped")]
    return Page(
        kind="Repair",
        title=record["model"],
        verdict=_verdict(before, after, change),
        status=after["status"],
        warnings=[*_returned(change), *record["audit_warnings"], *record["warnings"]],
        sections=[
            Section("On a fresh suite", [table, Note(_FRESH)]),
            *_searches(before, after, names),
            Section("How it was made", made),
        ],
    )


def _verdict(before: Json, after: Json, change: Json) -> str:
    if not (holes := change.get("hole_rate")):
        reason = after["hole_rate"].get("reason") or before["hole_rate"].get("reason")
        return f"The repair could not be judged: {reason or 'a checkpoint failed'}."
    moved = [
        f"from {percent(before[key]['value'])} to {percent(after[key]['value'])}" for key in ("hole_rate", "forgetting")
    ]
    return (
        f"On a fresh suite the hole rate went {moved[0]}, which is {noise(holes)}: "
        f"{plural(holes['only_before'], 'hole')} "
        f"closed and {holes['only_after']:,} opened. Forgetting went {moved[1]}."
    )


def _returned(change: Json) -> list[str]:
    if not (forgetting := change.get("forgetting")) or forgetting["value"] >= -_MOST_RETURNED:
        return []
    return [f"The repair brought back {plural(forgetting['only_before'], 'forgotten probe')}."]


def _searches(before: Json, after: Json, names: list[Cell]) -> list[Section]:
    if not (before.get("searches") and after.get("searches")):
        return []
    own = before["searches"][0], after["searches"][0]
    shown = {"queries": "Queries", "known": "The original knew", "holes": "Distinct holes", "topics": "Topics"}
    rows = [[Cell(title), *(Cell(f"{search[key]:,}") for search in own)] for key, title in shown.items()]
    about = "A repair can move holes instead of closing them. Neither search asked a training question."
    return [Section("In a fresh search", [Table([Cell("Figure"), *names], rows), Note(about)])]
