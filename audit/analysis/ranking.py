"""Differences in net loss between checkpoints, paired by probe, and the order of those that are `ok`."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from audit.analysis.intervals import net_share
from audit.analysis.net_loss import changes, missed_change
from audit.analysis.outcomes import UNSCORED
from audit_results.estimates import PairedDifference, no_estimate
from audit_results.site import MethodSummary
from audit_results.summary import CheckpointDifference, CheckpointSummary, Summary


class SharedCounts(NamedTuple):
    """Of the `n` neighbours that count for two methods, how many a larger share of either one's seeds lost."""

    n: int
    more_by_first: int
    more_by_second: int
    by_both: int


class Comparisons:
    """Compares checkpoints probe by probe, given each one's rows paired with its run's original.

    A difference rests on the neighbours that the original knows in both checkpoints' runs, or in neither.
    """

    def __init__(self, checkpoints: Mapping[str, pd.DataFrame]) -> None:
        near = {name: probes[probes["group"].isin(["neighbour", UNSCORED])] for name, probes in checkpoints.items()}
        self._holes = {name: probes["hole"].to_numpy() for name, probes in near.items()}
        self._changes = {name: changes(probes) for name, probes in near.items()}
        self._counted, self._unknown = {}, {}
        for name, probes in near.items():
            scored, known = (probes["group"] != UNSCORED).to_numpy(), probes["known"].to_numpy()
            self._counted[name], self._unknown[name] = scored & known, scored & ~known
        self._clusters = {name: probes["cluster"].to_numpy() for name, probes in near.items()}
        self._weights = {name: probes["weight"].to_numpy() for name, probes in near.items()}

    def shared(self, first: Sequence[str], second: Sequence[str]) -> SharedCounts:
        """Compare two methods, each given as its seeds' checkpoints, neighbour by neighbour."""
        every = np.all([self._counted[name] for name in (*first, *second)], axis=0)
        ours, theirs = (np.sum([self._holes[name][every] for name in side], axis=0) for side in (first, second))
        lead = ours * len(second) - theirs * len(first)
        by_both = (lead == 0) & (ours > 0)
        return SharedCounts(int(every.sum()), int((lead > 0).sum()), int((lead < 0).sum()), int(by_both.sum()))

    def every_pair(self) -> list[CheckpointDifference]:
        pairs = combinations(sorted(self._holes), 2)
        return [replace(self.difference(first, second), first=first, second=second) for first, second in pairs]

    def difference(self, first: str, second: str) -> CheckpointDifference:
        """The first's net loss minus the second's."""
        both = self._counted[first] & self._counted[second]
        found = no_estimate("no neighbour is known for both")
        if both.any():
            alike = both | (self._unknown[first] & self._unknown[second])
            change, known = (self._changes[first] - self._changes[second])[alike], both[alike]
            clusters, weights = self._clusters[first][alike], self._weights[first][alike]
            missed = missed_change(known, weights, clusters)
            found = net_share(change, clusters, weights, known, (missed, missed))
        ours, theirs = self._holes[first][both], self._holes[second][both]
        return CheckpointDifference(
            **vars(found),
            only_first=int((ours & ~theirs).sum()),
            only_second=int((theirs & ~ours).sum()),
            within_noise=found.includes_zero if found.is_measured else None,
        )


def with_ranks(summary: Summary, comparisons: Comparisons) -> Summary:
    """Add every pair's difference, the Pareto front, and the ranks of the checkpoints that are `ok`.

    The lowest net loss ranks first, and equal ones share a rank (1, 1, 3). Of several in first place, the others are
    compared with the first by name, so that the order of the input changes nothing.
    """
    losses = {
        name: _losses(model)
        for name, model in summary.candidates.items()
        if model.status == "ok" and model.net_loss.is_measured
    }
    best = min(losses, key=lambda name: (losses[name], name), default="")
    differences = comparisons.every_pair()
    ranges, front = rank_ranges(losses, differences), pareto_front(summary.candidates)

    def ranked(name: str, model: CheckpointSummary) -> CheckpointSummary:
        is_behind = name in losses and name != best
        return replace(
            model,
            rank=1 + sum(other < losses[name] for other in losses.values()) if name in losses else None,
            rank_range=ranges.get(name),
            behind_best=replace(comparisons.difference(name, best), best=best) if is_behind else None,
            pareto=name in front,
        )

    models = {name: ranked(name, model) for name, model in summary.models.items()}
    return replace(summary, models=models, comparisons=differences)


def _losses(model: CheckpointSummary) -> tuple[float, int]:
    """What ranks a checkpoint: its net loss, and then the retain probes and controls that it lost."""
    return round(model.net_loss.numbers[0], 12), model.retain_loss.count + model.control_loss.count


def with_plug_in_ranks(summary: Summary) -> Summary:
    """Rank the `ok` checkpoints by each plug-in's figure that declares a direction. Equal values share a rank."""
    rivals = [model for model in summary.candidates.values() if model.status == "ok"]

    def ranks(model: CheckpointSummary, metric: str) -> dict[str, int]:
        found = {}
        for name, better in model.plug_ins[metric].better.items():
            if (value := _plug_in_value(model, metric, name)) is not None:
                others = [other for rival in rivals if (other := _plug_in_value(rival, metric, name)) is not None]
                found[name] = 1 + sum(other < value if better == "lower" else other > value for other in others)
        return found

    models = dict(summary.models)
    for name, model in summary.candidates.items():
        plug_ins = {
            metric: replace(measured, ranks=ranks(model, metric) if model.status == "ok" else {})
            for metric, measured in model.plug_ins.items()
        }
        models[name] = replace(model, plug_ins=plug_ins)
    return replace(summary, models=models)


def _plug_in_value(model: CheckpointSummary, metric: str, name: str) -> float | None:
    estimate = model.exported().get(f"{metric}.{name}")
    return estimate.value if estimate else None


def rank_ranges(names: Collection[str], differences: Iterable[PairedDifference]) -> dict[str, list[int]]:
    """The best and the worst rank that each could have: only a difference beyond noise rules one out."""
    ranges = {name: [1, len(names)] for name in names}
    for pair in differences:
        if pair.first in ranges and pair.second in ranges and pair.within_noise is False:
            worse, better = (pair.first, pair.second) if pair.is_above_zero else (pair.second, pair.first)
            ranges[worse][0] += 1
            ranges[better][1] -= 1
    return ranges


def pareto_front(models: Mapping[str, CheckpointSummary] | Mapping[str, MethodSummary]) -> set[str]:
    """The names of those that no other beats, by forgetting at least as much with no more net loss.

    A collapse is no trade-off, and nor are figures that rest on too little, so those models are left out.
    """
    points = {
        name: (round(-model.forgetting.value, 12), round(model.net_loss.value, 12))
        for name, model in models.items()
        if model.status in ("ok", "did not forget")
        and model.forgetting.value is not None
        and model.net_loss.value is not None
    }
    return {
        name
        for name, point in points.items()
        if not any(other != point and other[0] <= point[0] and other[1] <= point[1] for other in points.values())
    }
