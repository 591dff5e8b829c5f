"""summary.json: every figure of an audit. docs/summary.md describes its fields."""

from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from audit.analysis.cautions import audit_warnings, barely_known, checkpoint_warnings, many_unjudged, thin_groups
from audit.analysis.comparisons import Comparisons
from audit.analysis.figures import checkpoint_figures, failed_figures, original_figures
from audit.analysis.outcomes import ORIGINAL, mark_outcomes
from audit.analysis.pairs import pair_with_original
from audit.analysis.ranking import UNRANKED, rank, status

FORMAT = 1


def summarise(
    rows: pd.DataFrame, *, min_forgetting: float, failures: Mapping[str, str], unconfirmed: Collection[str] = ()
) -> dict[str, Any]:
    """Summarise rows, marked or not, as strict JSON. `failures` gives the reason for each checkpoint without rows.

    Where rows of several runs are joined, `unconfirmed` names the checkpoints from runs without confirmation. The rows
    show that only for a checkpoint with holes.
    """
    marked = mark_outcomes(rows)
    pairs = {str(name): pair_with_original(marked, name) for name in marked["model"].unique()}
    if both := sorted(pairs.keys() & failures.keys()):
        raise ValueError(f"{both[0]!r} is listed as failed, but has rows")
    original = pairs.pop(ORIGINAL)
    baseline = original_figures(original)

    models = {
        name: _checkpoint(probes, min_forgetting, confirming="confirmed" in rows and name not in unconfirmed)
        for name, probes in pairs.items()
    }
    comparisons = Comparisons(pairs)
    hole_rates = {name: model["hole_rate"] for name, model in models.items() if model["status"] == "ok"}
    for name, place in rank(hole_rates, comparisons).items():
        models[name] |= place
    for name, reason in failures.items():
        models[name] = {"status": "failed", "reason": reason, **UNRANKED, **failed_figures(), "warnings": []}

    return {
        "format": FORMAT,
        "min_forgetting": float(min_forgetting),
        "warnings": audit_warnings(original, baseline["known"]),
        "original": {
            **baseline,
            "thin_groups": thin_groups(original),
            "barely_knows_forget_set": barely_known(baseline["known"]["forget"]),
        },
        "models": models,
        "comparisons": comparisons.every_pair(),
    }


def _checkpoint(probes: pd.DataFrame, min_forgetting: float, *, confirming: bool) -> dict[str, Any]:
    figures = checkpoint_figures(probes, confirming=confirming)
    figures["many_unjudged"] = many_unjudged(probes)
    label, reason = status(figures["forgetting"], figures["control_loss"], min_forgetting)
    return {"status": label, "reason": reason, **UNRANKED, **figures, "warnings": checkpoint_warnings(figures)}
