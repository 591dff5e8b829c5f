"""The checkpoints of one training in order: where it should have stopped, and its holes at set levels of forgetting."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from audit.analysis.lineage import label_of, lineage_of, told_apart

Json = Mapping[str, Any]
LEVELS = (0.5, 0.8, 0.9)


def series_of(run: Json, summary: Json) -> dict[str, dict[str, object]]:
    """From run.json and summary.json. Weights that were audited under two names count once."""
    models, names = summary["models"], [name for name in summary["models"] if name != run["reference"]]
    every = {name: lineage_of(name, run["models"][name], label_of(name, run)) for name in names}
    distinct = {(run["models"][name]["fingerprint"], every[name].step): name for name in reversed(names)}
    lineages = told_apart({name: every[name] for name in names if name in distinct.values()})
    trainings: dict[str, dict[int, str]] = {}
    for name, own in lineages.items():
        seeds = {other.seed for other in lineages.values() if other.method == own.method}
        if own.step is not None:
            trainings.setdefault(own.method + f", seed {own.seed}" * (len(seeds) > 1), {})[own.step] = name
    series: dict[str, dict[str, object]] = {}
    for title, steps in trainings.items():
        if len(ordered := dict(sorted(steps.items()))) > 1:
            series[title] = {
                "steps": {name: step for step, name in ordered.items()},
                "best": best_stop([name for name in ordered.values() if models[name]["status"] == "ok"], summary),
                "at_forgetting": at_forgetting([models[name] for name in ordered.values()]),
            }
    return series


def best_stop(ranked: Sequence[str], summary: Json) -> str | None:
    """The first step that forgot enough, unless later ones have less net loss beyond noise: then the best of those.

    The lowest of several noisy rates would mostly be the luckiest.
    """
    if not ranked:
        return None
    apart = [{pair["first"], pair["second"]} for pair in summary["comparisons"] if pair["within_noise"] is False]
    rivals = [ranked[0], *(name for name in ranked[1:] if {ranked[0], name} in apart)]
    return min(rivals, key=lambda name: summary["models"][name]["net_loss"]["value"] or 0)


def at_forgetting(steps: Sequence[Json]) -> dict[str, dict[str, float | None]]:
    """The hole rate and its interval at each of the `LEVELS`, on the line between the steps that first cross it."""
    measured = [own for own in steps if None not in (own["forgetting"]["value"], own["hole_rate"]["value"])]
    found: dict[str, dict[str, float | None]] = {}
    for level in LEVELS:
        found[f"{level:g}"] = rate = dict.fromkeys(("value", "low", "high"))
        for before, after in pairwise(measured[:1] + measured):
            low, high = before["forgetting"]["value"], after["forgetting"]["value"]
            if low <= level <= high:
                share = (level - low) / (high - low) if high > low else 0
                rate |= {end: (1 - share) * before["hole_rate"][end] + share * after["hole_rate"][end] for end in rate}
            if high >= level:
                break
    return found
