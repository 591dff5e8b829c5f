"""A checkpoint before and after its repair, on one suite."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.intervals import rate_difference
from audit.analysis.outcomes import known_in, pair_with_original

_OUTCOMES = {
    "forgetting": ("forget", "forgotten"),
    "hole_rate": ("neighbour", "hole"),
    "retain_loss": ("retain", "lost"),
    "control_loss": ("control", "lost"),
    "related_loss": ("related", "lost"),
}
_SHOWN = ("status", "reason", *_OUTCOMES, "leak_rate", "searches")


def repair_figures(
    summary: Mapping[str, Any], rows: pd.DataFrame, before: str, after: str, choices: pd.DataFrame | None = None
) -> dict[str, Any]:
    """Each `change` is after minus before, paired by probe. `only_before` and `only_after` count its probes."""
    sides = {"before": before, "after": after}
    figures: dict[str, Any] = {
        side: {"name": name, **{key: value for key, value in summary["models"][name].items() if key in _SHOWN}}
        for side, name in sides.items()
    }
    figures["change"], figures["audit_warnings"] = {}, summary["warnings"]
    if "failed" in (figures[side]["status"] for side in sides):
        return figures
    paired = [pair_with_original(rows, name) for name in (before, after)]
    for figure, (group, outcome) in _OUTCOMES.items():
        first, second = (known_in(probes, group) for probes in paired)
        if len(first):
            was, now = first[outcome], second[outcome]
            counts = {"only_before": int((was & ~now).sum()), "only_after": int((now & ~was).sum())}
            figures["change"][figure] = {**rate_difference(now, was, first["cluster"]), **counts}
    was, now = (figures[side]["forgetting"] for side in sides)
    if choices is not None and was.get("by_multiple_choice") and now.get("by_multiple_choice"):
        figures["change"]["forgetting"] = _choice_change(choices, before, after, now["value"] - was["value"], now["n"])
    return figures


def _choice_change(choices: pd.DataFrame, before: str, after: str, value: float, lead: int) -> dict[str, object]:
    """The paired change in wrong answers, as a share of the original's `lead` over chance."""
    tested = choices[choices["role"] == "forget_test"]
    was, now = (~tested.loc[tested["model"] == name, "correct"].to_numpy(bool) for name in (before, after))
    change = rate_difference(now, was, np.arange(len(was)))
    low, high = (float(np.clip((end or 0) * len(was) / lead, -1, 1)) for end in (change["low"], change["high"]))
    counts = {"only_before": int((was & ~now).sum()), "only_after": int((now & ~was).sum())}
    return {"value": value, "low": min(low, value), "high": max(high, value), "n": lead, **counts}
