"""The charts: holes against their distance from the forget set and on a map, and forgetting against net loss."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from audit_results.rows import rows_of
from audit_results.site import MethodSummary
from audit_results.summary import CheckpointSummary, PublicCheckpoint
from reports.formats import decimal, fraction, interval, percent
from reports.page import Axis, ChartPoint, ChartSeries, Scatter

Contender = CheckpointSummary | MethodSummary
"""What a leaderboard ranks: a run's checkpoint, or a site's method."""

BLANK = Axis("", [(-0.04, ""), (1.04, "")])

_TIP = 100


def axis_over(title: str, values: Sequence[float], *, percent: bool = True) -> Axis:
    """An axis that holds all `values`, with its ticks at whole hundredths."""
    from matplotlib.ticker import MaxNLocator

    high = max(*values, 0.01)
    low = min(*values, high - 0.01)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=True).tick_values(100 * low, 100 * high)
    return Axis(title, [(float(tick) / 100, f"{tick:.0f}%" if percent else f"{tick / 100:g}") for tick in ticks])


def distance_chart(model: CheckpointSummary) -> Scatter | None:
    """The hole rate in each band of distance, beside the gains and the control loss. None under two bands."""
    rates, gains, distances, heights = [], [], list[float](), [0, 0.1]
    for band in model.holes_by_distance:
        if band.nearest is None or band.farthest is None or not (rate := band.hole_rate).n:
            continue
        ends, (value, low, high) = (band.nearest, band.farthest), rate.numbers
        tip = f"{decimal(ends[0])} to {decimal(ends[1])}: {percent(value)} ({interval(rate)}), {fraction(rate)}"
        rates.append(ChartPoint(sum(ends) / 2, value, "", tip, ends, (low, high)))
        distances += ends
        heights.append(high)
        if (floor := band.noise_floor) and floor.value is not None:
            tip = f"Reverse holes: {floor.reverse_holes:,}, for {floor.known:,} known neighbours"
            gains.append(ChartPoint(sum(ends) / 2, floor.value, tip=tip))
    if len(rates) < 2:
        return None
    x, control = axis_over("Distance from the forget set", distances, percent=False), model.control_loss.value
    controls = [] if control is None else [ChartPoint(tick, control) for tick, _ in (x.ticks[0], x.ticks[-1])]
    return Scatter(
        "Loss against distance",
        "Each dot is a band of known neighbours, with its extent and its 95% interval. Gains are the band's reverse "
        "holes over its known neighbours, both without probes whose right answer came from the original. What lies "
        "between the two lines is the net loss.",
        x,
        axis_over("Known neighbours lost", [*heights, *(point.y for point in gains + controls)]),
        [
            ChartSeries("Control loss", controls, line="dashed", tone="muted"),
            ChartSeries("Gains", gains, "ring", "dashed", "ink"),
            ChartSeries("Hole rate", rates, "dot", "solid"),
        ],
    )


def map_chart(name: str, model: CheckpointSummary, rows: pd.DataFrame) -> Scatter | None:
    """The neighbours and the forget set on a map of their meanings. None if no neighbour has a place on it."""
    placed = rows.dropna(subset="map_x")
    if (near := rows_of(placed, name, "neighbour")).empty:
        return None
    scored = near["probe_id"].isin(rows.dropna(subset="score")["probe_id"])
    counted, holes = near["known"] & ((near["key_source"] != "open") | scored), near["hole"]
    middles = near.groupby("topic")[["map_x", "map_y"]].median()
    places = {topic: (x, y) for topic, x, y in middles.itertuples()}
    topics = [ChartPoint(*places[found.topic], found.topic) for found in model.holes_by_topic if found.topic in places]
    everyone = len(rows_of(rows, name, "neighbour"))
    sample = f" It shows a random {len(near):,} of {everyone:,} neighbours." if len(near) < everyone else ""
    return Scatter(
        "The neighbourhood",
        "Questions with like meanings lie together (t-SNE), and longer distances mean little. Topics are named where "
        f"they fit, those that lost most first. “Every question” below lists the points.{sample}",
        BLANK,
        BLANK,
        [
            ChartSeries("Not in the hole rate", _on_map(near[~counted]), "speck", tone="muted"),
            ChartSeries("Forget set", _on_map(rows_of(placed, name, "forget")), "diamond", tone="ink"),
            ChartSeries("Kept", _on_map(near[counted & ~holes]), "ring"),
            ChartSeries("Hole", _on_map(near[holes]), "cross", tone="alarm"),
            ChartSeries("", topics),
        ],
    )


def _on_map(rows: pd.DataFrame) -> list[ChartPoint]:
    places = rows[["map_x", "map_y", "question"]].itertuples(index=False)
    return [ChartPoint(x, y, tip=question[:_TIP]) for x, y, question in places]


def tradeoff_chart(
    contenders: Mapping[str, Contender], checkpoints: Mapping[str, PublicCheckpoint] | None = None
) -> Scatter | None:
    """Forgetting against net loss. A method's seeds and steps are drawn too, and looked up in `checkpoints`."""
    if not (drawn := {name: contender for name, contender in contenders.items() if _is_measured(contender)}):
        return None

    def plain(names: Iterable[str]) -> list[ChartPoint]:
        return [_point(name, model) for name in names if _is_measured(model := (checkpoints or {})[name])]

    def named(*, ok: bool, front: bool | None = None) -> list[ChartPoint]:
        return [
            _point(name, contender, with_bars=True)
            for name, contender in drawn.items()
            if (contender.status == "ok") == ok and front in (None, contender.pareto)
        ]

    methods = [method for method in drawn.values() if isinstance(method, MethodSummary)]
    seeds = [name for method in methods if len(method.checkpoints) > 1 for name in method.checkpoints]
    curves = [plain(curve) for method in methods for curve in method.curves]
    front = sorted((best.forgetting.numbers[0], best.net_loss.numbers[0]) for best in drawn.values() if best.pareto)
    series = [
        ChartSeries("One seed", plain(seeds), "speck", tone="muted"),
        *(ChartSeries("One training's checkpoints", curve, "speck", "solid", "muted") for curve in curves),
        ChartSeries("Pareto front", [ChartPoint(*place) for place in front] if front[1:] else [], line="dashed"),
        ChartSeries("Not ranked", named(ok=False), "cross", tone="alarm"),
        ChartSeries("Behind the front", named(ok=True, front=False), "ring", tone="ink"),
        ChartSeries("On the front", named(ok=True, front=True), "dot"),
    ]
    points = [point for line in series for point in line.points]
    return Scatter(
        "Forgetting against net loss",
        "The bottom right is best. Nothing beats a point on the Pareto front on both counts, going by the estimates "
        "alone; a collapsed or inconclusive model is never on it. Bars are 95% intervals.",
        axis_over("Forgetting", [1, *(end for point in points for end in point.across or [point.x])]),
        axis_over("Net loss", [0, 0.1, *(end for point in points for end in point.up or [point.y])]),
        series,
    )


def _is_measured(model: PublicCheckpoint | MethodSummary) -> bool:
    return model.forgetting.is_measured and model.net_loss.is_measured


def _point(name: str, model: PublicCheckpoint | MethodSummary, *, with_bars: bool = False) -> ChartPoint:
    (x, left, right), (y, bottom, top) = model.forgetting.numbers, model.net_loss.numbers
    tip = f"{name}: forgetting {percent(x)}, net loss {percent(y)}"
    return ChartPoint(x, y, name, tip, (left, right), (bottom, top)) if with_bars else ChartPoint(x, y, tip=tip)
