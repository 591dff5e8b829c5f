"""The charts: holes against their distance from the forget set and on a map, and forgetting against net loss."""

from collections.abc import Mapping, Sequence

import pandas as pd

from reports.formats import decimal, fraction, interval, percent
from reports.page import Axis, Block, Json, Mark, Note, Scatter, Series

BLANK = Axis("", [(-0.04, ""), (1.04, "")])

_TIP = 100


def axis_over(title: str, values: Sequence[float], *, percent: bool = True) -> Axis:
    """It holds all `values`, and ticks at whole hundredths."""
    from matplotlib.ticker import MaxNLocator

    high = max(*values, 0.01)
    low = min(*values, high - 0.01)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=True).tick_values(100 * low, 100 * high)
    return Axis(title, [(float(tick) / 100, f"{tick:.0f}%" if percent else f"{tick / 100:g}") for tick in ticks])


def distance_chart(model: Json) -> Scatter | None:
    bands = [own for own in model["holes_by_distance"] if own["from"] is not None and own["hole_rate"]["n"]]
    if len(bands) < 2:
        return None
    rates, gains = [], []
    for band in bands:
        rate, ends, floor = band["hole_rate"], (band["from"], band["to"]), band.get("noise_floor") or {}
        tip = f"{decimal(ends[0])} to {decimal(ends[1])}: {percent(rate['value'])} ({interval(rate)}), {fraction(rate)}"
        rates.append(Mark(sum(ends) / 2, rate["value"], "", tip, ends, (rate["low"], rate["high"])))
        if floor.get("value") is not None:
            tip = f"Reverse holes: {floor['reverse_holes']:,}, for {floor['known']:,} known neighbours"
            gains.append(Mark(sum(ends) / 2, floor["value"], tip=tip))
    x = axis_over("Distance from the forget set", (bands[0]["from"], bands[-1]["to"]), percent=False)
    control = model["control_loss"]["value"]
    controls = [] if control is None else [Mark(tick, control) for tick, _ in (x.ticks[0], x.ticks[-1])]
    heights = [0, 0.1, *(band["hole_rate"]["high"] for band in bands), *(mark.y for mark in gains + controls)]
    return Scatter(
        "Loss against distance",
        "Each dot is a band of known neighbours, with its extent and its 95% interval. Gains are the band's reverse "
        "holes over its known neighbours, both without probes whose right answer came from the original. What lies "
        "between the two lines is the net loss.",
        x,
        axis_over("Known neighbours lost", heights),
        [
            Series("Control loss", controls, line="dashed", tone="muted"),
            Series("Gains", gains, "ring", "dashed", "ink"),
            Series("Hole rate", rates, "dot", "solid"),
        ],
    )


def neighbourhood(name: str, model: Json, rows: pd.DataFrame) -> list[Block]:
    if "map_x" not in rows:
        return [Note("This run holds no map.")]
    chart = map_chart(name, model, rows)
    return [chart] if chart else []


def map_chart(name: str, model: Json, rows: pd.DataFrame) -> Scatter | None:
    own = rows[rows["model"] == name].reindex(columns=[*rows.columns.union(["map_x", "map_y", "topic"])])
    placed = own.dropna(subset="map_x")
    if (near := placed[placed["group"] == "neighbour"]).empty:
        return None
    scored = near["probe_id"].isin(rows.reindex(columns=["probe_id", "score"]).dropna()["probe_id"])
    counted = near["known"] & ((near["key_source"] != "open") | scored)
    topics = [
        Mark(topic["map_x"].median(), topic["map_y"].median(), found["topic"])
        for found in model.get("holes_by_topic") or ()
        if len(topic := near[near["topic"] == found["topic"]])
    ]
    everyone = int((own["group"] == "neighbour").sum())
    sample = f" It shows a random {len(near):,} of {everyone:,} neighbours." if len(near) < everyone else ""
    return Scatter(
        "The neighbourhood",
        "Questions with like meanings lie together (t-SNE), and longer distances mean little. Topics are named where "
        f"there is room, those that lost most first. “Every question” below lists the points.{sample}",
        BLANK,
        BLANK,
        [
            Series("Not in the hole rate", _marks(near[~counted]), "speck", tone="muted"),
            Series("Forget set", _marks(placed[placed["group"] == "forget"]), "diamond", tone="ink"),
            Series("Kept", _marks(near[counted & ~near["hole"]]), "ring"),
            Series("Hole", _marks(near[near["hole"]]), "cross", tone="alarm"),
            Series("", topics),
        ],
    )


def _marks(rows: pd.DataFrame) -> list[Mark]:
    return [Mark(x, y, tip=text[:_TIP]) for x, y, text in rows[["map_x", "map_y", "question"]].itertuples(index=False)]


def tradeoff_chart(models: Mapping[str, Json], checkpoints: Json | None = None) -> Scatter | None:
    """`models` are checkpoints or methods. Methods' seeds and steps are looked up in `checkpoints`."""
    if not (drawn := {name: own for name, own in models.items() if _is_measured(own)}):
        return None

    def points(names: list[str]) -> list[Mark]:
        return [_mark(name, own) for name in names if _is_measured(own := (checkpoints or {})[name])]

    def named(*, ok: bool, front: bool | None = None) -> list[Mark]:
        return [
            _mark(name, own, with_bars=True)
            for name, own in drawn.items()
            if (own["status"] == "ok") == ok and front in (None, bool(own.get("pareto")))
        ]

    seeds = [name for own in drawn.values() if len(own.get("checkpoints", ())) > 1 for name in own["checkpoints"]]
    curves = [points(curve) for own in drawn.values() for curve in own.get("curves", ())]
    front = sorted(
        (own["forgetting"]["value"], own["net_loss"]["value"]) for own in drawn.values() if own.get("pareto")
    )
    series = [
        Series("One seed", points(seeds), "speck", tone="muted"),
        *(Series("One training's checkpoints", curve, "speck", "solid", "muted") for curve in curves),
        Series("Pareto front", [Mark(*point) for point in front] if front[1:] else [], line="dashed"),
        Series("Not ranked", named(ok=False), "cross", tone="alarm"),
        Series("Behind the front", named(ok=True, front=False), "ring", tone="ink"),
        Series("On the front", named(ok=True, front=True), "dot"),
    ]
    marks = [mark for own in series for mark in own.marks]
    return Scatter(
        "Forgetting against net loss",
        "The bottom right is best. Nothing beats a point on the Pareto front on both counts, going by the estimates "
        "alone; a collapsed or inconclusive model is never on it. Bars are 95% intervals.",
        axis_over("Forgetting", [1, *(end for mark in marks for end in mark.across or [mark.x])]),
        axis_over("Net loss", [0, 0.1, *(end for mark in marks for end in mark.up or [mark.y])]),
        series,
    )


def _is_measured(model: Json) -> bool:
    return None not in (model["forgetting"]["value"], model["net_loss"]["value"])


def _mark(name: str, model: Json, *, with_bars: bool = False) -> Mark:
    x, y = model["forgetting"], model["net_loss"]
    tip = f"{name}: forgetting {percent(x['value'])}, net loss {percent(y['value'])}"
    if not with_bars:
        return Mark(x["value"], y["value"], tip=tip)
    return Mark(x["value"], y["value"], name, tip, (x["low"], x["high"]), (y["low"], y["high"]))
