"""Trainings with several checkpoints: holes against forgetting along each, and where to stop."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from reports.charts import axis_over
from reports.formats import LOWER, MISSING, interval, percent, rate_cell, rate_plot
from reports.page import Block, Cell, Fold, Json, Mark, Note, Scatter, Section, Series, Table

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


def advice(title: str, series: Json, models: Json) -> str:
    if not (best := series["best"]):
        return f"No step of {title} is ranked, so there is none to stop at."
    forgetting, loss = models[best]["forgetting"], models[best]["net_loss"]
    return (
        f"Stop {title} at step {series['steps'][best]:,} ({best}): it forgot {percent(forgetting['value'])}, with a "
        f"net loss of {percent(loss['value'])} (95% interval {interval(loss)})."
    )


def series_section(summary: Json, links: Mapping[str, str], checkpoint: str | None = None) -> Section | None:
    """Of every series, or of the one that holds `checkpoint`."""
    models = summary["models"]
    shown = {title: own for title, own in summary.get("series", {}).items() if checkpoint in (None, *own["steps"])}
    if not shown:
        return None
    blocks: list[Block | None] = [
        *(Note(advice(title, own, models), lead=True) for title, own in shown.items()),
        Note(_RULE),
        _chart(shown, models),
        equal_forgetting({title: own["at_forgetting"] for title, own in shown.items()}),
        *(_steps(title, own, models, links) for title, own in shown.items()),
    ]
    return Section("Along the training", [block for block in blocks if block])


def equal_forgetting(trainings: Json) -> Table | None:
    """Each one's hole rates by level."""
    rows = [[Cell(title), *map(_interpolated, own.values())] for title, own in trainings.items()]
    if all(cell.text == MISSING for row in rows for cell in row[1:]):
        return None
    columns = [Cell(f"At {float(level):.0%} forgotten", LOWER) for level in next(iter(trainings.values()))]
    return Table([Cell("Training"), *columns], rows, "Hole rate at equal forgetting", legend=_BETWEEN)


def _interpolated(rate: Json) -> Cell:
    return (
        Cell(MISSING) if rate["value"] is None else Cell(percent(rate["value"]), interval(rate), plot=rate_plot(rate))
    )


def _steps(title: str, series: Json, models: Json, links: Mapping[str, str]) -> Fold:
    rows = [
        [
            Cell(
                f"Step {step:,}", models[name]["status"] + "; stop here" * (name == series["best"]), links.get(name, "")
            ),
            *(rate_cell(models[name][rate]) for rate in ("forgetting", "hole_rate", "control_loss")),
        ]
        for name, step in series["steps"].items()
    ]
    columns = [Cell("Step"), Cell("Forgetting"), Cell("Hole rate"), Cell("Control loss")]
    return Fold(f"Every step of {title}", [Table(columns, rows)])


def _chart(trainings: Json, models: Json) -> Scatter | None:
    def marks(title: str, series: Json) -> list[Mark]:
        found = []
        for name, step in series["steps"].items():
            x, y, best = models[name]["forgetting"]["value"], models[name]["hole_rate"], name == series["best"]
            if None not in (x, y["value"]):
                tip = f"{title}, step {step:,}: forgetting {percent(x)}, hole rate {percent(y['value'])}"
                bar = (y["low"], y["high"]) if best else None
                found.append(Mark(x, y["value"], f"stop at {step:,}" if best else f"{step:,}", tip, up=bar))
        return found

    lines = [Series(title, marks(title, own), *style) for (title, own), style in zip(trainings.items(), cycle(_STYLES))]
    if not (heights := [end for line in lines for mark in line.marks for end in mark.up or [mark.y]]):
        return None
    return Scatter(
        "Holes against forgetting, step by step",
        "Each point is a checkpoint, named by its step. The bottom right is best. A bar is a 95% interval.",
        axis_over("Forgetting", [0, 1]),
        axis_over("Hole rate", [0, 0.1, *heights]),
        lines,
    )
