"""Checkpoints gathered into methods: averaged over seeds, compared, and ranked."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean
from typing import Any

from audit.analysis.comparisons import Comparisons
from audit.analysis.ranking import pareto_front, rank_ranges
from audit.analysis.seeds import difference_over_seeds, mean_over_seeds
from audit.analysis.status import WORST_FIRST

Json = Mapping[str, Any]
_AVERAGED = ("hole_rate", "forgetting", "leak_rate", "retain_loss", "control_loss", "related_loss")


def method_figures(entries: Sequence[Json], checkpoints: Json, comparisons: Comparisons) -> dict[str, Any]:
    """`entries` give each checkpoint's `name`, `method`, `seed` and `step`, and `checkpoints` its figures by name."""
    curves: dict[str, dict[int | None, list[str]]] = {}
    for entry in sorted(entries, key=lambda entry: (entry["method"], entry["seed"] or 0, entry["step"] or 0)):
        curves.setdefault(entry["method"], {}).setdefault(entry["seed"], []).append(entry["name"])
    methods = {method: _method(list(own.values()), checkpoints) for method, own in curves.items()}
    standing = {method: own["checkpoints"] for method, own in methods.items() if own["status"] != "failed"}
    pairs = [
        {
            "first": first,
            "second": second,
            **difference_over_seeds(
                [[comparisons.difference(a, b) for b in standing[second]] for a in standing[first]]
            ),
            **comparisons.shared(standing[first], standing[second]),
        }
        for first, second in combinations(standing, 2)
    ]
    ranked = [name for name, own in methods.items() if own["status"] == "ok" and own["hole_rate"]["value"] is not None]
    ranges, front = rank_ranges(ranked, pairs), pareto_front(methods)
    for name, own in methods.items():
        own |= {"rank_range": ranges.get(name), "pareto": name in front}
    return {"methods": methods, "comparisons": pairs}


def _method(curves: list[list[str]], checkpoints: Json) -> dict[str, Any]:
    """Each seed counts once. All must be `ok` for the method to be, since leaving one out would pick the lucky ones."""
    names = [_standing_for(curve, checkpoints) for curve in curves]
    seeds = [checkpoints[name] for name in names]
    status = min((seed["status"] for seed in seeds), key=WORST_FIRST.index)
    figures = {
        "status": status,
        "seeds_with_status": sum(seed["status"] == status for seed in seeds),
        "checkpoints": names,
        "curves": [curve for curve in curves if len(curve) > 1],
        **{rate: mean_over_seeds([seed[rate] for seed in seeds]) for rate in _AVERAGED},
    }
    losses = [seed.get("forget_loss", {}).get("after") for seed in seeds]
    figures["forget_loss"] = None if None in losses else fmean(losses)
    if all(chosen := [seed.get("multiple_choice", {}).get("benchmark") for seed in seeds]):
        figures["benchmark"] = mean_over_seeds([own["accuracy"] for own in chosen])
    if all("open_questions" in seed for seed in seeds):
        figures["open_loss"] = mean_over_seeds([seed["open_questions"]["hole_rate"] for seed in seeds])
    return figures


def _standing_for(curve: list[str], checkpoints: Json) -> str:
    """The first checkpoint of a training that is `ok`, or else its last with figures. Holes have no say in this."""
    measured = [name for name in curve if checkpoints[name]["status"] != "failed"] or curve
    return next((name for name in curve if checkpoints[name]["status"] == "ok"), measured[-1])
