"""Trainings with several checkpoints: holes against forgetting along each, and where to stop."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from audit_results.estimates import Interval
from audit_results.summary import (
    CheckpointSummary,
    Summary,
    TrainingSeries,
)
from reports.charts import axis_over
from reports.formats import LOWER, MISSING, interval, interval_cell, percent, rate_cell
from reports.page import Block, Cell, ChartPoint, ChartSeries, Collapsible, Note, Scatter, Section, Table

_STYLES: tuple[tuple[Any, Any, Any], ...] = (
    ("dot", "solid", "accent"),
    ("diamond", "dashed", "ink"),
    ("cross", "solid", "alarm"),
    ("ring", "dashed", "muted"),
    ("ring", "solid", "ink"),
)
_RULE = (
    "The step to stop at is the first that forgot enough to be ranked, unless a later one has less net loss beyond "
    "noise. It is chosen on these probes, so audit it on a fresh suite before you quote its rate."
)
_BETWEEN = (
    "Each rate and its 95% interval lie on the line between the two checkpoints that first cross that level, so they "
    "are rough where those are far apart. A level with no checkpoint on one side of it is not measured."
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


def series_section(summary: Summary, links: Mapping[str, str], checkpoint: str | None = None) -> Section | None:
    """The section on every training that has several checkpoints, or only on the one that holds `checkpoint`."""
    models = summary.models
    shown = {title: series for title, series in summary.series.items() if checkpoint in (None, *series.steps)}
    if not shown:
        return None
    blocks: list[Block | None] = [
        *(Note(advice(title, series, models), lead=True) for title, series in shown.items()),
        Note(_RULE),
        _chart(shown, models),
        equal_forgetting({title: series.at_forgetting for title, series in shown.items()}),
        *(_steps(title, series, models, links) for title, series in shown.items()),
    ]
    return Section("Along the training", [block for block in blocks if block])


def equal_forgetting(trainings: Mapping[str, Mapping[str, Interval]]) -> Table | None:
    """A table of each training's hole rates by level of forgetting, or None if none was measured."""
    rows = [[Cell(title), *map(interval_cell, rates.values())] for title, rates in trainings.items()]
    if all(cell.text == MISSING for row in rows for cell in row[1:]):
        return None
    columns = [Cell(f"At {float(level):.0%} forgotten", LOWER) for level in next(iter(trainings.values()))]
    return Table([Cell("Training"), *columns], rows, "Hole rate at equal forgetting", legend=_BETWEEN)


def _steps(
    title: str, series: TrainingSeries, models: Mapping[str, CheckpointSummary], links: Mapping[str, str]
) -> Collapsible:
    rows = []
    for name, step in series.steps.items():
        model = models[name]
        status = f"{model.status}; stop here" if name == series.best else model.status
        rates = map(rate_cell, (model.forgetting, model.hole_rate, model.control_loss))
        rows.append([Cell(f"Step {step:,}", status, links.get(name, "")), *rates])
    columns = [Cell("Step"), Cell("Forgetting"), Cell("Hole rate"), Cell("Control loss")]
    return Collapsible(f"Every step of {title}", [Table(columns, rows)])


def _chart(trainings: Mapping[str, TrainingSeries], models: Mapping[str, CheckpointSummary]) -> Scatter | None:
    def points(title: str, series: TrainingSeries) -> list[ChartPoint]:
        found = []
        for name, step in series.steps.items():
            if (x := models[name].forgetting.value) is not None and models[name].hole_rate.is_measured:
                y, low, high = models[name].hole_rate.numbers
                tip = f"{title}, step {step:,}: forgetting {percent(x)}, hole rate {percent(y)}"
                if name == series.best:
                    found.append(ChartPoint(x, y, f"stop at {step:,}", tip, up=(low, high)))
                else:
                    found.append(ChartPoint(x, y, f"{step:,}", tip))
        return found

    styled = zip(trainings.items(), cycle(_STYLES))
    lines = [ChartSeries(title, points(title, series), *style) for (title, series), style in styled]
    if not (heights := [end for line in lines for point in line.points for end in point.up or [point.y]]):
        return None
    return Scatter(
        "Holes against forgetting, step by step",
        "Each point is a checkpoint, named by its step. The bottom right is best. A bar is a 95% interval.",
        axis_over("Forgetting", [0, 1]),
        axis_over("Hole rate", [0, 0.1, *heights]),
        lines,
    )
