"""Every figure of one leaderboard table, from its published rows alone: methods averaged over seeds, and ranked."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import combinations
from statistics import fmean, variance

import numpy as np
import pandas as pd

from audit import migration
from audit.analysis.intervals import Z, student
from audit.analysis.outcomes import OUTCOMES, Rules, mark_outcomes
from audit.analysis.ranking import Comparisons, pareto_front, rank_ranges
from audit.analysis.series import at_forgetting
from audit.analysis.status import worst
from audit.analysis.summary import paired_checkpoints, summarise_outcomes
from audit.leaderboard.public_rows import restored
from audit_results.estimates import NO_INTERVAL, Interval
from audit_results.figures import FIGURES, NET_LOSS, OpenQuestions
from audit_results.rows import with_optional_columns
from audit_results.site import MethodDifference, MethodSummary, SiteEntry, SiteTable, TableFigures
from audit_results.summary import CheckpointSummary, PublicCheckpoint
from reports.causes import CAUSES

Checkpoints = Mapping[str, PublicCheckpoint]


def table_figures(table: SiteTable, rows: Mapping[str, pd.DataFrame], *, count_gains: bool = True) -> TableFigures:
    """Compute a table's figures from its rows of each kind. Raises ValueError if they contradict it or themselves.

    Each checkpoint is read against the original's answers in its own run, as another machine can flip a few. Without
    `count_gains` the hole rate stands for the net loss, as in the sites of earlier releases.
    """
    originals, checkpoints, pairs = [], dict[str, PublicCheckpoint](), dict[str, pd.DataFrame]()
    rules = migration.rules_numbered(table.rules)
    for run in sorted({entry.run for entry in table.entries}):
        entries = [entry for entry in table.entries if entry.run == run]
        results, measures = restored({kind: part[part["run"] == run] for kind, part in rows.items()})
        marked = mark_outcomes(results, rules)
        summary = summarise_outcomes(
            marked,
            min_forgetting=table.min_forgetting,
            failures={entry.name: "it could not be audited" for entry in entries if entry.failed},
            unconfirmed=[entry.name for entry in entries if not entry.confirmed],
            tables=measures,
            reference=next((entry.name for entry in table.entries if entry.reference), None),
            too_far=entries[0].too_far,
            no_verdict=entries[0].no_verdict,
            rules=rules,
        )
        if stray := sorted(summary.models.keys() ^ {entry.name for entry in entries}):
            raise ValueError(f"the rows and the list of checkpoints disagree about {stray[0]!r}")
        _check_outcomes(results, marked)
        causes = _hole_causes(results)
        originals.append(summary.original.without_unpublished())
        checkpoints |= {name: _public_part(model, causes.get(name)) for name, model in summary.models.items()}
        pairs |= paired_checkpoints(marked if count_gains else marked.assign(reverse_hole=False))
    results, joined = rows["results"], [entry.run for entry in table.entries if entry.joined]
    _check_one_suite(results[~results["run"].isin(joined)])
    _check_one_suite(results[results["group"] == "neighbour"])
    if not count_gains:
        checkpoints = {name: _without_gains(model) for name, model in checkpoints.items()}
    audited = [entry for entry in table.entries if not entry.reference]
    methods, comparisons = _ranked_methods(audited, checkpoints, Comparisons(pairs))
    return TableFigures(originals=originals, checkpoints=checkpoints, methods=methods, comparisons=comparisons)


def with_outcomes_again(results: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    """A table's published rows, with their outcomes decided again from the answers."""
    runs = [mark_outcomes(restored({"results": run})[0], rules) for _, run in results.groupby("run")]
    return results.assign(**{outcome: pd.concat([run[outcome] for run in runs]) for outcome in OUTCOMES})


def mean_over_seeds(rates: Sequence[Interval], least: float = 0.0) -> Interval:
    """The mean of a figure that has one value for each seed. If any was not measured, neither is the mean."""
    if not all(rate.is_measured for rate in rates):
        return NO_INTERVAL
    return _combined(rates, [[rate.numbers[0] for rate in rates]], least)


def difference_over_seeds(pairs: Sequence[Sequence[Interval]]) -> Interval:
    """The difference between two methods. `pairs[i][j]` is that between the first's seed i and the second's seed j."""
    every = [pair for row in pairs for pair in row]
    if not all(pair.is_measured for pair in every):
        return NO_INTERVAL
    sides = [[fmean(pair.numbers[0] for pair in line) for line in lines] for lines in (pairs, zip(*pairs, strict=True))]
    return _combined(every, sides, least=-1.0)


def _combined(figures: Sequence[Interval], seeds: Sequence[Sequence[float]], least: float) -> Interval:
    """The mean, with the errors of the probes and of the seeds added. One figure keeps its interval.

    On each side, the probes' error e is the figures' mean margin over z. That is exact if all seeds lose the same
    probes, and too large otherwise. Each list of k > 1 `seeds` adds the variance of its mean, v. The margin is
    t sqrt(e^2 + sum v), at Satterthwaite's (e^2 + sum v)^2 / sum(v^2 / (k - 1)) degrees of freedom.
    """
    values, lows, highs = zip(*(figure.numbers for figure in figures), strict=True)
    spreads = [(variance(side) / len(side), len(side) - 1) for side in seeds if len(side) > 1]
    doubt = sum(spread**2 / freedom for spread, freedom in spreads)

    def margin(ends: Sequence[float]) -> float:
        probes_error = fmean(abs(end - value) for end, value in zip(ends, values, strict=True)) / Z
        total = probes_error**2 + sum(spread for spread, _ in spreads)
        return math.sqrt(total) * (student(total**2 / doubt) if doubt else Z)

    mean = fmean(values)
    return Interval(
        value=mean, low=max(min(least, mean), mean - margin(lows)), high=min(max(1.0, mean), mean + margin(highs))
    )


def _public_part(model: CheckpointSummary, causes: dict[str, int] | None) -> PublicCheckpoint:
    public = PublicCheckpoint(**{field.name: getattr(model, field.name) for field in fields(PublicCheckpoint)})
    asked = model.open_questions
    open_questions = OpenQuestions(n=asked.n, hole_rate=asked.hole_rate) if asked and asked.n else None
    return replace(public.without_unpublished(), open_questions=open_questions, hole_causes=causes)


def _without_gains(model: PublicCheckpoint) -> PublicCheckpoint:
    holes = model.hole_rate
    return replace(model, net_loss=replace(model.net_loss, value=holes.value, low=holes.low, high=holes.high))


def _ranked_methods(
    entries: Sequence[SiteEntry], checkpoints: Checkpoints, comparisons: Comparisons
) -> tuple[dict[str, MethodSummary], list[MethodDifference]]:
    """Each method's figures with its range of ranks, and the difference between each pair."""
    curves: dict[str, dict[int | None, list[str]]] = {}
    for entry in sorted(entries, key=lambda entry: (entry.method, entry.seed or 0, entry.step or 0)):
        curves.setdefault(entry.method, {}).setdefault(entry.seed, []).append(entry.name)
    methods = {name: _method(list(by_seed.values()), checkpoints) for name, by_seed in curves.items()}
    seeds = {name: method.checkpoints for name, method in methods.items() if method.status != "failed"}
    pairs = []
    for first, second in combinations(seeds, 2):
        found = difference_over_seeds([[comparisons.difference(a, b) for b in seeds[second]] for a in seeds[first]])
        pairs.append(
            MethodDifference(
                **vars(found),
                **comparisons.shared(seeds[first], seeds[second])._asdict(),
                first=first,
                second=second,
                within_noise=found.includes_zero if found.is_measured else None,
            )
        )
    ranked = [name for name, method in methods.items() if method.status == "ok" and method.net_loss.is_measured]
    ranges, front = rank_ranges(ranked, pairs), pareto_front(methods)
    return {
        name: replace(method, rank_range=ranges.get(name), pareto=name in front) for name, method in methods.items()
    }, pairs


def _method(curves: list[list[str]], checkpoints: Checkpoints) -> MethodSummary:
    """Average one method over its seeds, each given as its training's checkpoints in order.

    Every seed must be `ok` for the method to be, since leaving one out would pick the lucky ones.
    """
    names = [_standing_for(curve, checkpoints) for curve in curves]
    seeds = [checkpoints[name] for name in names]
    status = worst(seed.status for seed in seeds)
    means = {}
    for name, figure in FIGURES.items():
        estimates = [estimate for seed in seeds if (estimate := figure.of(seed))]
        if figure.shown == "everywhere" and len(estimates) == len(seeds):
            means[name] = mean_over_seeds(estimates, least=-1.0 if figure is NET_LOSS else 0.0)
    with_steps = [curve for curve in curves if len(curve) > 1]
    along = [at_forgetting([checkpoints[name] for name in curve]) for curve in with_steps]
    levels = along[0] if along else {}
    losses = [seed.forget_loss.after for seed in seeds if seed.forget_loss.after is not None]
    causes = sum((Counter(seed.hole_causes) for seed in seeds), Counter[str]())
    return MethodSummary(
        status=status,
        seeds_with_status=sum(seed.status == status for seed in seeds),
        checkpoints=names,
        curves=with_steps,
        means=means,
        seeds_damaged=sum(bool(seed.damaged) for seed in seeds),
        forget_loss=fmean(losses) if len(losses) == len(seeds) else None,
        at_forgetting={level: mean_over_seeds([rates[level] for rates in along]) for level in levels},
        hole_causes=dict(causes) if causes.total() == sum(seed.hole_rate.count for seed in seeds) else {},
        rank_range=None,
        pareto=False,
    )


def _standing_for(curve: list[str], checkpoints: Checkpoints) -> str:
    """The first checkpoint of a training that is `ok`, or else its last with figures. Holes have no say in this."""
    measured = [name for name in curve if not checkpoints[name].failed] or curve
    return next((name for name in curve if checkpoints[name].status == "ok"), measured[-1])


def _hole_causes(rows: pd.DataFrame) -> dict[str, dict[str, int]]:
    """Count the causes of the holes, for each checkpoint whose holes were retested."""
    given = rows[rows["hole_cause"] != ""]
    retested = rows[rows["model"].isin(given["model"])]
    fitting = retested["hole_cause"].isin(list(CAUSES)).where(retested["hole"], retested["hole_cause"] == "")
    if len(odd := retested[~fitting]):
        raise ValueError(
            f"probe {odd['probe_id'].iloc[0]} of {odd['model'].iloc[0]!r} has a `hole_cause` that cannot be"
        )
    return {str(name): dict(Counter(sorted(holes["hole_cause"]))) for name, holes in given.groupby("model")}


def _check_one_suite(rows: pd.DataFrame) -> None:
    asked = with_optional_columns(rows, "weight").groupby(["probe_id", "group", "cluster", "weight"]).size()
    if len(odd := asked[asked != rows.groupby(["run", "model"]).ngroups]):
        raise ValueError(
            f"probe {odd.index[0][0]} was not put to every model, in one group and cluster and with one weight"
        )


def _check_outcomes(stated: pd.DataFrame, decided: pd.DataFrame) -> None:
    for outcome in OUTCOMES:
        if len(wrong := np.flatnonzero(decided[outcome] != stated[outcome])):
            row = stated.iloc[wrong[0]]
            raise ValueError(
                f"`{outcome}` of probe {row['probe_id']} of {row['model']!r} does not follow from its answers"
            )
