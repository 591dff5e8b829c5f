"""Trainings with several checkpoints: where to stop, and their holes at equal forgetting."""

from collections.abc import Mapping

from audit_results.estimates import Interval
from audit_results.summary import CheckpointSummary, Summary, TrainingSeries
from reports.formats import LOWER, MISSING, interval, interval_cell, percent
from reports.page import Block, Cell, Note, Table

_RULE = (
    "The step to stop at is the first that forgot enough to be ranked, unless a later one has less net loss beyond "
    "noise. It is chosen on these probes, so audit it on a fresh suite before you quote its rate."
)
BETWEEN_STEPS = (
    "Each rate and its 95% interval lie on the line between the two saved steps that first cross that level, so they "
    "are rough where those are far apart. A level with no step on one side of it is not measured. "
    "Only seeds with saved steps count here."
)


def advice(title: str, series: TrainingSeries, models: Mapping[str, CheckpointSummary]) -> str:
    """The sentence that says where a training should have stopped."""
    if not (best := series.best):
        return f"No step of {title} is ranked, so there is none to stop at."
    forgetting, loss = models[best].forgetting, models[best].net_loss
    return (
        f"Stop {title} at step {series.steps[best]:,} ({best}): it forgot {percent(forgetting.value)}, with a "
        f"net loss of {percent(loss.value)} (95% interval {interval(loss)})."
    )


def where_to_stop(summary: Summary) -> list[Block]:
    leads = [Note(advice(title, series, summary.models), lead=True) for title, series in summary.series.items()]
    return [*leads, Note(_RULE)] if leads else []


def equal_forgetting(heading: str, trainings: Mapping[str, Mapping[str, Interval]]) -> Table | None:
    """A table of each training's hole rates by level of forgetting, or None if none was measured."""
    rows = [[Cell(title), *map(interval_cell, rates.values())] for title, rates in trainings.items()]
    if all(cell.text == MISSING for row in rows for cell in row[1:]):
        return None
    columns = [Cell(f"At {float(level):.0%} forgotten", LOWER) for level in next(iter(trainings.values()))]
    return Table([Cell(heading), *columns], rows, "Hole rate at equal forgetting", legend=BETWEEN_STEPS)
