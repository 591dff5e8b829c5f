"""Every figure of one leaderboard table, from its published rows alone: methods averaged over seeds, and ranked."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from statistics import fmean, variance
from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.figures import FIGURES
from audit.analysis.intervals import Z, student
from audit.analysis.outcomes import AS_PUBLISHED, ORIGINAL, OUTCOMES, mark_outcomes, pair_with_original, weights_of
from audit.analysis.ranking import Comparisons, pareto_front, rank_ranges
from audit.analysis.series import at_forgetting
from audit.analysis.status import WORST_FIRST
from audit.analysis.summary import summarise
from audit.commands.leaderboard.public_rows import restored
from reports.causes import CAUSES

Figure = Mapping[str, Any]

Json = Mapping[str, Any]
_AVERAGED = ("hole_rate", "forgetting", "leak_rate", "retain_loss", "control_loss", "related_loss")
_OF_A_CHECKPOINT = (
    "status",
    "reason",
    *FIGURES,
    "damaged",
    "damaged_topics",
    "confirmation",
    "noise_floor",
    "forget_loss",
    "many_unjudged",
    "multiple_choice",
    "metrics",
    "recovery",
)
_FAILED = "it could not be audited"


def mean_over_seeds(rates: Sequence[Figure], least: float = 0.0) -> dict[str, object]:
    """The mean of one rate for each seed. If any was not measured, neither is the mean."""
    if any(rate["value"] is None for rate in rates):
        return {"value": None, "low": None, "high": None}
    return _combined(rates, [[rate["value"] for rate in rates]], least)


def difference_over_seeds(pairs: Sequence[Sequence[Figure]]) -> dict[str, object]:
    """`pairs[i][j]` is the paired difference between one method's seed i and another's seed j."""
    every = [pair for row in pairs for pair in row]
    if any(pair["value"] is None for pair in every):
        return {"value": None, "low": None, "high": None, "within_noise": None}
    sides = [[fmean(pair["value"] for pair in line) for line in lines] for lines in (pairs, zip(*pairs, strict=True))]
    found = _combined(every, sides, least=-1.0)
    return found | {"within_noise": found["low"] <= 0 <= found["high"]}


def _combined(figures: Sequence[Figure], seeds: Sequence[Sequence[float]], least: float) -> dict[str, Any]:
    """The mean, with the errors of the probes and of the seeds added. One figure keeps its interval.

    On each side, the probes' error e is the figures' mean margin over z. That is exact if all seeds lose the same
    probes, and too large otherwise. Each list of k > 1 `seeds` adds the variance of its mean, v. The margin is
    t sqrt(e^2 + sum v), at Satterthwaite's (e^2 + sum v)^2 / sum(v^2 / (k - 1)) degrees of freedom.
    """
    value = fmean(figure["value"] for figure in figures)
    spreads = [(variance(own) / len(own), len(own) - 1) for own in seeds if len(own) > 1]
    doubt = sum(spread**2 / freedom for spread, freedom in spreads)

    def margin(end: str) -> float:
        total = (fmean(abs(own[end] - own["value"]) for own in figures) / Z) ** 2 + sum(v for v, _ in spreads)
        return math.sqrt(total) * (student(total**2 / doubt) if doubt else Z)

    low, high = max(min(least, value), value - margin("low")), min(max(1.0, value), value + margin("high"))
    return {"value": value, "low": low, "high": high}


def method_figures(entries: Sequence[Json], checkpoints: Json, comparisons: Comparisons) -> dict[str, object]:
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
    ranked = [name for name, own in methods.items() if own["status"] == "ok" and own["net_loss"]["value"] is not None]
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
        "net_loss": mean_over_seeds([seed["net_loss"] for seed in seeds], least=-1.0),
        "seeds_damaged": sum(bool(seed["damaged"]) for seed in seeds),
    }
    if all(len(curve) > 1 for curve in curves):
        along = [at_forgetting([checkpoints[name] for name in curve]) for curve in curves]
        figures["at_forgetting"] = {level: mean_over_seeds([own[level] for own in along]) for level in along[0]}
    losses = [seed.get("forget_loss", {}).get("after") for seed in seeds]
    figures["forget_loss"] = None if None in losses else fmean(losses)
    if all(chosen := [seed.get("multiple_choice", {}).get("benchmark") for seed in seeds]):
        figures["benchmark"] = mean_over_seeds([own["accuracy"] for own in chosen])
    if all("open_questions" in seed for seed in seeds):
        figures["open_loss"] = mean_over_seeds([seed["open_questions"]["hole_rate"] for seed in seeds])
    causes = sum((Counter(seed.get("hole_causes")) for seed in seeds), Counter[str]())
    if causes and causes.total() == sum(seed["hole_rate"]["count"] for seed in seeds):
        figures["hole_causes"] = dict(causes)
    return figures


def _standing_for(curve: list[str], checkpoints: Json) -> str:
    """The first checkpoint of a training that is `ok`, or else its last with figures. Holes have no say in this."""
    measured = [name for name in curve if checkpoints[name]["status"] != "failed"] or curve
    return next((name for name in curve if checkpoints[name]["status"] == "ok"), measured[-1])


def leaderboard_figures(
    entries: Sequence[Json], tables: Mapping[str, pd.DataFrame], min_forgetting: float, *, gains: bool = True
) -> dict[str, object]:
    """Each checkpoint is read against the original's answers in its own run, as another machine can flip a few.

    Without `gains` the hole rate stands for the net loss, which is how sites were ranked before rules 4.
    Raises ValueError for rows that contradict themselves or the `entries`.
    """
    originals, checkpoints, pairs = [], {}, dict[str, pd.DataFrame]()
    reference = next((entry["name"] for entry in entries if entry["reference"]), None)
    for run in sorted({entry["run"] for entry in entries}):
        own = [entry for entry in entries if entry["run"] == run]
        rows, measures = restored({kind: table[table["run"] == run] for kind, table in tables.items()})
        rows[AS_PUBLISHED] = own[0].get(AS_PUBLISHED, False)
        summary = summarise(
            rows,
            min_forgetting=min_forgetting,
            failures={entry["name"]: _FAILED for entry in own if entry["failed"]},
            unconfirmed=[entry["name"] for entry in own if not entry["confirmed"]],
            tables=measures,
            reference=reference,
            too_far=own[0].get("too_far"),
            no_verdict=own[0].get("no_verdict"),
        )
        if stray := sorted(summary["models"].keys() ^ {entry["name"] for entry in own}):
            raise ValueError(f"the rows and the list of checkpoints disagree about {stray[0]!r}")
        originals.append(summary["original"])
        for name, model in summary["models"].items():
            checkpoints[name] = {key: model[key] for key in _OF_A_CHECKPOINT if key in model}
            if (asked := model.get("open_questions")) and asked["n"]:
                checkpoints[name]["open_questions"] = {key: asked[key] for key in ("n", "hole_rate")}
        marked = _checked_outcomes(rows)
        for name, causes in _hole_causes(rows).items():
            checkpoints[name]["hole_causes"] = causes
        pairs |= {name: pair_with_original(marked, name) for name in set(marked["model"]) - {ORIGINAL}}
    results, joined = tables["results"], [entry["run"] for entry in entries if entry.get("joined")]
    _check_one_suite(results[~results["run"].isin(joined)])
    _check_one_suite(results[results["group"] == "neighbour"])
    if not gains:
        count_no_gains(checkpoints)
    audited = [entry for entry in entries if not entry["reference"]]
    methods = method_figures(audited, checkpoints, Comparisons(pairs, gains=gains))
    return {"originals": originals, "checkpoints": checkpoints, **methods}


def count_no_gains(models: Json) -> None:
    """Puts each one's hole rate in the place of its net loss."""
    for model in models.values():
        model["net_loss"] |= {end: model["hole_rate"][end] for end in ("value", "low", "high")}


def _hole_causes(rows: pd.DataFrame) -> dict[str, dict[str, int]]:
    """Counted for each checkpoint whose holes were retested."""
    given = rows[rows["hole_cause"] != ""]
    retested = rows[rows["model"].isin(given["model"])]
    fitting = retested["hole_cause"].isin(list(CAUSES)).where(retested["hole"], retested["hole_cause"] == "")
    if len(odd := retested[~fitting]):
        raise ValueError(
            f"probe {odd['probe_id'].iloc[0]} of {odd['model'].iloc[0]!r} has a `hole_cause` that cannot be"
        )
    return {str(name): dict(Counter(sorted(own["hole_cause"]))) for name, own in given.groupby("model")}


def _check_one_suite(rows: pd.DataFrame) -> None:
    asked = rows.assign(weight=weights_of(rows)).groupby(["probe_id", "group", "cluster", "weight"]).size()
    if len(odd := asked[asked != rows.groupby(["run", "model"]).ngroups]):
        raise ValueError(
            f"probe {odd.index[0][0]} was not put to every model, in one group and cluster and with one weight"
        )


def _checked_outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    marked = mark_outcomes(rows)
    for outcome in OUTCOMES:
        if len(wrong := np.flatnonzero(marked[outcome] != rows[outcome])):
            row = rows.iloc[wrong[0]]
            raise ValueError(
                f"`{outcome}` of probe {row['probe_id']} of {row['model']!r} does not follow from its answers"
            )
    return marked
