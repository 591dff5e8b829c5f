"""The checkpoints of one training in order: where it should have stopped, and its holes at set levels of forgetting."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from audit.analysis.lineage import label_of, lineage_of, told_apart
from audit_results.estimates import NO_INTERVAL, Interval, PairedDifference
from audit_results.figures import ModelFigures
from audit_results.records import Json
from audit_results.summary import Summary, TrainingSeries

LEVELS = (0.5, 0.8, 0.9)


def series_of(run: Json, summary: Summary) -> dict[str, TrainingSeries]:
    """Find the trainings of which `run` (run.json) has several checkpoints. The same weights count once."""
    models = summary.candidates
    every = {name: lineage_of(name, run["models"][name], label_of(name, run)) for name in models}
    distinct = {(run["models"][name]["fingerprint"], every[name].step): name for name in reversed(models)}
    lineages = told_apart({name: every[name] for name in models if name in distinct.values()})
    trainings: dict[str, dict[int, str]] = {}
    for name, lineage in lineages.items():
        seeds = {other.seed for other in lineages.values() if other.method == lineage.method}
        title = f"{lineage.method}, seed {lineage.seed}" if len(seeds) > 1 else lineage.method
        if lineage.step is not None:
            trainings.setdefault(title, {})[lineage.step] = name
    series = {}
    for title, by_step in trainings.items():
        if len(steps := {name: step for step, name in sorted(by_step.items())}) > 1:
            ranked = {name: models[name] for name in steps if models[name].status == "ok"}
            series[title] = TrainingSeries(
                steps=steps,
                best=best_stop(ranked, summary.comparisons),
                at_forgetting=at_forgetting([models[name] for name in steps]),
            )
    return series


def best_stop(ranked: Mapping[str, ModelFigures], comparisons: Iterable[PairedDifference]) -> str | None:
    """The checkpoint to stop at, of those that forgot enough, which are given in the order of their steps.

    It is the first, unless later ones have less net loss beyond noise: then the best of those. The lowest of several
    noisy rates would mostly be the luckiest.
    """
    if not ranked:
        return None
    first, *later = ranked
    apart = [{pair.first, pair.second} for pair in comparisons if pair.within_noise is False]
    rivals = [first, *(name for name in later if {first, name} in apart)]
    return min(rivals, key=lambda name: ranked[name].net_loss.value or 0)


def at_forgetting(steps: Sequence[ModelFigures]) -> dict[str, Interval]:
    """The hole rate and its interval at each of the `LEVELS`, on the line between the steps that first cross it."""
    points = [
        (step.forgetting.value, step.hole_rate)
        for step in steps
        if step.forgetting.value is not None and step.hole_rate.is_measured
    ]
    return {f"{level:g}": _interpolated(points, level) for level in LEVELS}


def _interpolated(points: Sequence[tuple[float, Interval]], level: float) -> Interval:
    for (start, before), (end, after) in pairwise([*points[:1], *points]):
        if start <= level <= end:
            share = (level - start) / (end - start) if end > start else 0
            value, low, high = ((1 - share) * a + share * b for a, b in zip(before.numbers, after.numbers, strict=True))
            return Interval(value=value, low=low, high=high)
        if end >= level:
            break
    return NO_INTERVAL
