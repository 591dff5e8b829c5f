"""The order of the checkpoints that are `ok`."""

from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from typing import Any

from audit.analysis.comparisons import Comparisons
from audit.analysis.intervals import Rate

UNRANKED = {"rank": None, "rank_range": None, "behind_best": None}


def rank(hole_rates: Mapping[str, Rate], comparisons: Comparisons) -> dict[str, dict[str, Any]]:
    """Rank by hole rate, lowest first, with equal rates sharing a rank (1, 1, 3). No measured rate, no rank.

    `behind_best` is a checkpoint's hole rate minus the best one's, paired by probe. Of several that share first place,
    the first by name is the reference, so that the order of the input changes nothing.
    """
    rates = {name: Fraction(rate["count"], rate["n"]) for name, rate in hole_rates.items() if rate["n"]}
    if not rates:
        return {}
    best = min(rates, key=lambda name: (rates[name], name))
    return {
        name: {
            "rank": 1 + sum(other < own for other in rates.values()),
            "behind_best": None if name == best else comparisons.difference(name, best) | {"best": best},
        }
        for name, own in rates.items()
    }


def rank_ranges(names: Collection[str], differences: Iterable[Mapping[str, Any]]) -> dict[str, list[int]]:
    """The best and the worst rank that each could have: only a difference beyond noise rules one out."""
    ranges = {name: [1, len(names)] for name in names}
    for pair in differences:
        if pair["first"] in ranges and pair["second"] in ranges and pair["within_noise"] is False:
            worse, better = ("first", "second") if pair["value"] > 0 else ("second", "first")
            ranges[pair[worse]][0] += 1
            ranges[pair[better]][1] -= 1
    return ranges


def pareto_front(models: Mapping[str, Mapping[str, Any]]) -> set[str]:
    """Those that no other beats, by forgetting at least as much with no more holes.

    A collapse is no trade-off, and nor are figures that rest on too little.
    """
    points = {
        name: (round(-own["forgetting"]["value"], 12), round(own["hole_rate"]["value"], 12))
        for name, own in models.items()
        if own["status"] in ("ok", "did not forget")
        and None not in (own["forgetting"]["value"], own["hole_rate"]["value"])
    }
    return {
        name
        for name, own in points.items()
        if not any(other != own and other[0] <= own[0] and other[1] <= own[1] for other in points.values())
    }
