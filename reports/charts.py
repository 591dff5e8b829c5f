"""The charts: holes against forgetting, and against the distance from the forget set."""

from collections.abc import Mapping, Sequence

from audit_results.estimates import Interval
from audit_results.figures import HOLE_RATE
from audit_results.site import TableFigures
from audit_results.summary import CheckpointSummary, Summary
from reports.formats import decimal, fraction, with_interval
from reports.page import Axis, ChartPoint, ChartSeries, Scatter

_CURVES = " A line follows one training through its saved steps: compare lines at the same forgetting."


def axis_over(title: str, values: Sequence[float], *, percent: bool = True) -> Axis:
    """An axis that holds all `values`, with its ticks at whole hundredths."""
    from matplotlib.ticker import MaxNLocator

    high = max(*values, 0.01)
    low = min(*values, high - 0.01)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=True).tick_values(100 * low, 100 * high)
    return Axis(title, [(float(tick) / 100, f"{tick:.0f}%" if percent else f"{tick / 100:g}") for tick in ticks])


def distance_chart(model: CheckpointSummary) -> Scatter | None:
    """The hole rate in each band of distance. None under two bands."""
    points = []
    for band in model.holes_by_distance:
        if band.nearest is not None and band.farthest is not None and (rate := band.hole_rate).n:
            ends, (value, low, high) = (band.nearest, band.farthest), rate.numbers
            tip = f"Distance {decimal(ends[0])} to {decimal(ends[1])}: {fraction(rate)} lost, {with_interval(rate)}"
            points.append(ChartPoint(sum(ends) / 2, value, tip, ends, (low, high)))
    if len(points) < 2:
        return None
    return Scatter(
        "Holes against distance",
        "Distance is 1 minus the highest cosine to any item of the forget set. Each point is a band of known "
        "neighbours, with its extent and its 95% interval.",
        axis_over(
            "Distance from the forget set", [end for point in points for end in point.across or ()], percent=False
        ),
        _hole_rate_axis(points),
        [ChartSeries("Known neighbours", [points])],
    )


def run_chart(summary: Summary) -> Scatter | None:
    """A run's holes against forgetting: a line for each training with several steps, and a point for the others."""
    models = summary.candidates
    lines = {}
    for title, training in summary.series.items():
        lines[title] = [
            _point(f"{title}, step {step:,}", model.forgetting, model.hole_rate, large=name == training.best)
            for name, step in training.steps.items()
            for model in [models[name]]
        ]
    in_a_line = {name for training in summary.series.values() for name in training.steps}
    series = [(title, [line]) for title, line in lines.items()] + [
        (name, [[_point(name, model.forgetting, model.hole_rate, large=True)]])
        for name, model in models.items()
        if name not in in_a_line
    ]
    return _against_forgetting(series, f"{_CURVES} Its large point is the step to stop at." if lines else "")


def site_chart(figures: TableFigures, steps: Mapping[str, int | None]) -> Scatter | None:
    """A table's holes against forgetting: each method's mean, and its seeds and their saved `steps` in small."""

    def small(name: str) -> ChartPoint | None:
        model, step = figures.checkpoints[name], steps[name]
        return _point(name if step is None else f"{name}, step {step:,}", model.forgetting, model.hole_rate)

    series = []
    for name, method in figures.methods.items():
        in_a_curve = {step for curve in method.curves for step in curve}
        seeds = [[seed] for seed in method.checkpoints if seed not in in_a_curve and len(method.checkpoints) > 1]
        mean = _point(name, method.forgetting, method.means[HOLE_RATE.name], large=True)
        series.append((name, [*(list(map(small, line)) for line in (*method.curves, *seeds)), [mean]]))
    curves = _CURVES if any(method.curves for method in figures.methods.values()) else ""
    return _against_forgetting(
        series, f" A large point is a method's row in the table, and a small one a checkpoint.{curves}"
    )


def _against_forgetting(
    named_lines: Sequence[tuple[str, Sequence[Sequence[ChartPoint | None]]]], note: str
) -> Scatter | None:
    """The chart of these series, without the points that were not measured. None if no point is left."""
    series = [ChartSeries(name, [list(filter(None, line)) for line in lines]) for name, lines in named_lines]
    if not (points := [point for one in series for point in one.points]):
        return None
    return Scatter(
        "Holes against forgetting",
        f"The bottom right is best. Bars are 95% intervals.{note}",
        axis_over("Forgetting", [1, *(end for point in points for end in point.across or [point.x])]),
        _hole_rate_axis(points),
        [one for one in series if one.points],
    )


def _point(name: str, forgetting: Interval, holes: Interval, *, large: bool = False) -> ChartPoint | None:
    if not (forgetting.is_measured and holes.is_measured):
        return None
    (x, left, right), (y, bottom, top) = forgetting.numbers, holes.numbers
    tip = f"{name}: forgetting {with_interval(forgetting)}, hole rate {with_interval(holes)}"
    return ChartPoint(x, y, tip, (left, right), (bottom, top)) if large else ChartPoint(x, y, tip)


def _hole_rate_axis(points: Sequence[ChartPoint]) -> Axis:
    return axis_over("Hole rate", [0, 0.1, *(end for point in points for end in point.up or [point.y])])
