"""Forgetting against hole rate, with the Pareto front."""

from collections.abc import Mapping

from reports.axes import axis_over
from reports.formats import percent
from reports.page import Json, Mark, Scatter, Series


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
        (own["forgetting"]["value"], own["hole_rate"]["value"]) for own in drawn.values() if own.get("pareto")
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
        "Forgetting against hole rate",
        "The bottom right is best. Nothing beats a point on the Pareto front on both counts, going by the estimates "
        "alone; a collapsed or inconclusive model is never on it. Bars are 95% intervals.",
        axis_over("Forgetting", [1, *(end for mark in marks for end in mark.across or [mark.x])]),
        axis_over("Hole rate", [0, 0.1, *(end for mark in marks for end in mark.up or [mark.y])]),
        series,
    )


def _is_measured(model: Json) -> bool:
    return None not in (model["forgetting"]["value"], model["hole_rate"]["value"])


def _mark(name: str, model: Json, *, with_bars: bool = False) -> Mark:
    x, y = model["forgetting"], model["hole_rate"]
    tip = f"{name}: forgetting {percent(x['value'])}, hole rate {percent(y['value'])}"
    if not with_bars:
        return Mark(x["value"], y["value"], tip=tip)
    return Mark(x["value"], y["value"], name, tip, (x["low"], x["high"]), (y["low"], y["high"]))
