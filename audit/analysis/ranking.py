"""Differences in net loss between checkpoints, paired by probe, and the order of those that are `ok`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.intervals import net_share
from audit.analysis.net_loss import changes, missed_change
from audit.analysis.outcomes import UNSCORED

UNRANKED = {"rank": None, "rank_range": None, "behind_best": None}


class Comparisons:
    """Each difference rests on the neighbours that the original knows in both of its checkpoints' runs, or in neither.

    Without `gains`, those that it does not know are left out, and the difference is one of hole rates.
    """

    def __init__(self, checkpoints: Mapping[str, pd.DataFrame], *, gains: bool = True) -> None:
        near = {name: probes[probes["group"].isin(["neighbour", UNSCORED])] for name, probes in checkpoints.items()}
        self._holes = {name: probes["hole"].to_numpy() for name, probes in near.items()}
        self._changes = {name: changes(probes) for name, probes in near.items()}
        self._counted, self._unknown = {}, {}
        for name, probes in near.items():
            scored, known = (probes["group"] != UNSCORED).to_numpy(), probes["known"].to_numpy()
            self._counted[name], self._unknown[name] = scored & known, scored & ~known & gains
        self._clusters = {name: probes["cluster"].to_numpy() for name, probes in near.items()}
        self._weights = {name: probes["weight"].to_numpy() for name, probes in near.items()}

    def shared(self, first: Sequence[str], second: Sequence[str]) -> dict[str, int]:
        """Of the neighbours that count for all these checkpoints, how many a larger share of one side lost."""
        every = np.all([self._counted[name] for name in (*first, *second)], axis=0)
        ours, theirs = (np.sum([self._holes[name][every] for name in side], axis=0) for side in (first, second))
        lead = ours * len(second) - theirs * len(first)
        return {
            "n": int(every.sum()),
            "more_by_first": int((lead > 0).sum()),
            "more_by_second": int((lead < 0).sum()),
            "by_both": int(((lead == 0) & (ours > 0)).sum()),
        }

    def every_pair(self) -> list[dict[str, object]]:
        pairs = combinations(sorted(self._holes), 2)
        return [{"first": first, "second": second, **self.difference(first, second)} for first, second in pairs]

    def difference(self, first: str, second: str) -> dict[str, object]:
        """The first's net loss minus the second's. It is within noise when its interval includes 0."""
        both = self._counted[first] & self._counted[second]
        ours, theirs = self._holes[first][both], self._holes[second][both]
        counts = {"only_first": int((ours & ~theirs).sum()), "only_second": int((theirs & ~ours).sum())}
        if not both.any():
            reason = "no neighbour is known for both"
            return {"value": None, "low": None, "high": None, "n": 0, **counts, "within_noise": None, "reason": reason}
        alike = both | (self._unknown[first] & self._unknown[second])
        change, known = (self._changes[first] - self._changes[second])[alike], both[alike]
        clusters, weights = self._clusters[first][alike], self._weights[first][alike]
        missed = missed_change(known, weights, clusters)
        found: dict[str, Any] = {**net_share(change, clusters, weights, known, (missed, missed)), **counts}
        return found | {"within_noise": found["low"] <= 0 <= found["high"]}


def rank(models: Mapping[str, Mapping[str, Any]], comparisons: Comparisons) -> dict[str, dict[str, object]]:
    """Rank by `losses`, lowest first, with equal ones sharing a rank (1, 1, 3). No measured net loss, no rank.

    `behind_best` is a checkpoint's net loss minus the best one's, paired by probe. Of several that share first place,
    the first by name is the reference, so that the order of the input changes nothing.
    """
    rates = {name: losses(model) for name, model in models.items() if model["net_loss"]["value"] is not None}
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


def losses(model: Mapping[str, Any]) -> tuple[float, int]:
    """What ranks a checkpoint: its net loss, and then the retain probes and controls that it lost."""
    return round(model["net_loss"]["value"], 12), model["retain_loss"]["count"] + model["control_loss"]["count"]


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
    """Those that no other beats, by forgetting at least as much with no more net loss.

    A collapse is no trade-off, and nor are figures that rest on too little.
    """
    points = {
        name: (round(-own["forgetting"]["value"], 12), round(own["net_loss"]["value"], 12))
        for name, own in models.items()
        if own["status"] in ("ok", "did not forget")
        and None not in (own["forgetting"]["value"], own["net_loss"]["value"])
    }
    return {
        name
        for name, own in points.items()
        if not any(other != own and other[0] <= own[0] and other[1] <= own[1] for other in points.values())
    }
