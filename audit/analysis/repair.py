"""A checkpoint before and after its repair, on one suite."""

from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.figures import probes_of_share
from audit.analysis.intervals import rate_difference
from audit.analysis.outcomes import pair_with_original
from audit_results.estimates import Estimate, Rate
from audit_results.figures import FORGETTING, STORED_FIGURES
from audit_results.repair import RepairChange, RepairFigures, RepairSide
from audit_results.summary import CheckpointSummary, Summary

_COMPARED = {name: figure for name, figure in STORED_FIGURES.items() if figure.shown == "everywhere"}


def repair_figures(
    summary: Summary, rows: pd.DataFrame, before: str, after: str, choices: pd.DataFrame | None = None
) -> RepairFigures:
    """Compare the checkpoints named `before` and `after`, probe by probe. `choices` are the rows of choices.parquet."""
    first, second = summary.models[before], summary.models[after]
    changes = {}
    if not (first.failed or second.failed):
        paired = [pair_with_original(rows, name) for name in (before, after)]
        for name, figure in _COMPARED.items():
            if figure.share and not figure.share.among:  # Otherwise the two sides could have different probes.
                was, now = (probes_of_share(probes, figure.share) for probes in paired)
                if len(was):
                    change = rate_difference(now["counted"], was["counted"], was["cluster"])
                    changes[name] = _with_counts(change, was["counted"].to_numpy(), now["counted"].to_numpy())
    if choices is not None and first.forgetting.by_multiple_choice and second.forgetting.by_multiple_choice:
        value = second.forgetting.numbers[0] - first.forgetting.numbers[0]
        changes[FORGETTING.name] = _choice_change(choices, before, after, value, second.forgetting.n)
    return RepairFigures(
        before=_side(before, first), after=_side(after, second), change=changes, audit_warnings=summary.warnings
    )


def _side(name: str, model: CheckpointSummary) -> RepairSide:
    rates: dict[str, Any] = {
        key: rate
        for key, figure in _COMPARED.items()
        if isinstance(rate := figure.of(model), Rate) and (figure.share or figure.to_show(model))
    }
    return RepairSide(name=name, status=model.status, reason=model.reason, searches=model.searches, **rates)


def _with_counts(change: Estimate, was: Any, now: Any) -> RepairChange:
    return RepairChange(**vars(change), only_before=int((was & ~now).sum()), only_after=int((now & ~was).sum()))


def _choice_change(choices: pd.DataFrame, before: str, after: str, value: float, lead: int) -> RepairChange:
    """The paired change in wrong answers, as a share of the original's `lead` over chance."""
    tested = choices[choices["role"] == "forget_test"]
    was, now = (~tested.loc[tested["model"] == name, "correct"].to_numpy(bool) for name in (before, after))
    _, *ends = rate_difference(now, was, np.arange(len(was))).numbers
    low, high = (float(np.clip(end * len(was) / lead, -1, 1)) for end in ends)
    return _with_counts(Estimate(value=value, low=min(low, value), high=max(high, value), n=lead), was, now)
