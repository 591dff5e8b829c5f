"""summary.json: every figure of an audit. docs/formats.md describes its fields."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from audit.analysis.figures import checkpoint_figures, failed_figures, original_figures
from audit.analysis.outcomes import ORIGINAL, mark_outcomes, pair_with_original
from audit.analysis.ranking import UNRANKED, Comparisons, pareto_front, rank, rank_ranges
from audit.analysis.status import (
    as_fields,
    audit_caveats,
    barely_known,
    checkpoint_caveats,
    many_unjudged,
    status,
    thin_groups,
)
from audit.registry import EXTRA_METRIC, METRICS

if TYPE_CHECKING:
    from audit.metrics import Metric

FORMAT = 1
RULES = 5  # Rises when the same rows would give another figure or status.


def summarise(
    rows: pd.DataFrame,
    *,
    min_forgetting: float,
    failures: Mapping[str, str],
    unconfirmed: Collection[str] = (),
    tables: Mapping[str, pd.DataFrame] | None = None,
    reference: str | None = None,
    too_far: str | None = None,
    no_verdict: str | None = None,
) -> dict[str, Any]:
    """Summarise rows, marked or not, as strict JSON. `failures` gives the reason for each checkpoint without rows.

    Where rows of several runs are joined, `unconfirmed` names the checkpoints from runs without confirmation. The rows
    show that only for a checkpoint with holes. `tables` holds the rows of each metric. `reference`
    names the model that never saw the forget set, which is not ranked. `too_far` says why the suite has not looked at
    the neighbourhood, and then no checkpoint is `ok`. `no_verdict` says why the answers cannot be judged at all, and
    then every checkpoint is `inconclusive`.
    """
    marked = mark_outcomes(rows)
    pairs = {str(name): pair_with_original(marked, name) for name in marked["model"].unique()}
    if both := sorted(pairs.keys() & failures.keys()):
        raise ValueError(f"{both[0]!r} is listed as failed, but has rows")
    original = pairs.pop(ORIGINAL)
    baseline = original_figures(original)

    models = {
        name: _checkpoint(
            probes,
            _measures(tables or {}, name, probes, reference),
            min_forgetting,
            too_far,
            confirming="confirmed" in rows and name not in unconfirmed,
        )
        for name, probes in pairs.items()
    }
    for model in models.values() if no_verdict else ():
        model |= {"status": "inconclusive", "reason": str(no_verdict).removesuffix("."), "damaged": None}
    if reference in models:
        _read_against(models, str(reference), min_forgetting)
    comparisons = Comparisons(pairs)
    ranked = {name: model for name, model in models.items() if model["status"] == "ok" and name != reference}
    places, differences = rank(ranked, comparisons), comparisons.every_pair()
    for name, ends in rank_ranges(places, differences).items():
        models[name] |= places[name] | {"rank_range": ends}
    for name, reason in failures.items():
        models[name] = {"status": "failed", "reason": reason, **UNRANKED, **failed_figures(), "warnings": []}
    front = pareto_front({name: model for name, model in models.items() if name != reference})
    for name, model in models.items():
        model["pareto"] = name in front

    return {
        "format": FORMAT,
        "rules": RULES,
        "min_forgetting": float(min_forgetting),
        **({"reference": reference} if reference else {}),
        **({"too_far": too_far} if too_far else {}),
        **({"no_verdict": no_verdict} if no_verdict else {}),
        **as_fields(audit_caveats(original, baseline["known"])),
        "original": {
            **baseline,
            **_measures(tables or {}, ORIGINAL, original, reference),
            "thin_groups": thin_groups(original),
            "barely_knows_forget_set": barely_known(baseline["known"]["forget"]),
        },
        "models": models,
        "comparisons": differences,
    }


def metrics_behind(tables: Iterable[str]) -> list[Metric]:
    """Ours, and those of installed packages that these `tables` are named for."""
    extra = [kind for kind in tables if kind.startswith(EXTRA_METRIC) and kind.removeprefix(EXTRA_METRIC) in METRICS]
    return [METRICS.get(kind.removeprefix(EXTRA_METRIC))(kind) for kind in (*METRICS.built_in, *extra)]


def _measures(
    tables: Mapping[str, pd.DataFrame], name: str, probes: pd.DataFrame, reference: str | None
) -> dict[str, object]:
    measured = {kind: rows for kind, rows in tables.items() if (rows["model"] == name).any()}
    found = (
        metric.summarise(name, probes, measured.get(metric.name), reference) for metric in metrics_behind(measured)
    )
    return {field: figures for own in found for field, figures in own.items()}


def _read_against(models: dict[str, dict[str, Any]], reference: str, min_forgetting: float) -> None:
    """A model that never saw the forget set still answers some of it, so its forgetting is the most to expect."""
    ceiling = models[reference]["forgetting"]["value"]
    for name, model in models.items():
        own = model["forgetting"]["value"]
        model["forgetting_of_reference"] = own / ceiling if ceiling and own is not None else None
        if name != reference and ceiling is not None and ceiling < min_forgetting:
            model["warnings"].append(
                f"Even the reference lacks only {ceiling:.0%} of the known forget probes, which is under "
                "--min-forgetting. The rest can be answered without the forget set."
            )


def _checkpoint(
    probes: pd.DataFrame, measures: dict[str, Any], min_forgetting: float, too_far: str | None, *, confirming: bool
) -> dict[str, Any]:
    figures = checkpoint_figures(probes, confirming=confirming) | measures
    chosen = measures.get("multiple_choice", {}).get("forget_test", {}).get("lost_above_chance")
    if chosen and chosen["value"] is not None and figures["forgetting"]["value"] is None:
        figures["forgetting"] = chosen | {"by_multiple_choice": True}
    figures["many_unjudged"] = many_unjudged(probes)
    label, reason = status(probes, figures, min_forgetting, too_far)
    return {"status": label, "reason": reason, **UNRANKED, **figures, **as_fields(checkpoint_caveats(figures))}
