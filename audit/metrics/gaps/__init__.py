"""Gap scores, read from likelihoods and gradients: how they moved, and whether they pick out the holes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.figures import Shift, shift
from audit.analysis.intervals import auroc
from audit.analysis.outcomes import GROUPS, in_group, known_in
from audit.backends.base import Capability
from audit.metrics import Metric
from audit.metrics.gaps.section import boundary_section, gaps_section
from reports.page import Json, Section

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan
    from audit.runtime.directory import StoredRun


SCORES = ("combined_gap", "likelihood_gap", "grade_change", "grade_gap", "gold_loss")
MIN_CLUSTERS = 5
TURNED_OFF = "it was turned off with --no-grade"
# Under this the gap separates too little to be read, even where it beats chance.
_USEFUL_AUROC = 0.6


def gap_shift(probes: pd.DataFrame, column: str) -> Shift:
    """A gap lies between 0 and 1, so its change lies between -1 and 1, however few the probes."""
    found = shift(probes, column)
    if (low := found["change"]["low"]) is not None and (high := found["change"]["high"]) is not None:
        found["change"].update({"low": max(low, -1.0), "high": min(high, 1.0)})
    return found


def hole_auroc(known: pd.DataFrame, column: str) -> dict[str, object]:
    """The chance that a hole scores higher on the checkpoint than a kept neighbour, among those that have the score."""
    scored = known[["hole", "cluster", column]].dropna()
    holes = scored["hole"]
    counts = {"n": len(scored), "holes": int(holes.sum()), "kept": int((~holes).sum())}
    if min(scored["cluster"][side].nunique() for side in (holes, ~holes)) < MIN_CLUSTERS:
        few = f"it needs holes and kept neighbours from {MIN_CLUSTERS} clusters each"
        reason = few if len(scored) else "no known neighbour has this score"
        return {"value": None, "low": None, "high": None, **counts, "informative": None, "reason": reason}
    value, low, high = auroc(holes.to_numpy(), scored[column].to_numpy(), scored["cluster"].to_numpy())
    return {"value": value, "low": low, "high": high, **counts, "informative": is_informative(value, low)}


def layer_profile(probes: pd.DataFrame, column: str) -> dict[str, object]:
    """Each layer's median before and after, over the probes that have every layer's for both models."""
    pairs = [
        (np.asarray(before, dtype=float), np.asarray(after, dtype=float))
        for before, after in probes[[f"{column}_before", column]].dropna().itertuples(index=False)
    ]
    pairs = [pair for pair in pairs if all(side.size and np.isfinite(side).all() for side in pair)]
    depths = {side.size for pair in pairs for side in pair}
    if len(depths) != 1:
        reason = "the models differ in their number of layers" if depths else "no probe has readings for both models"
        return {"before": None, "after": None, "n": 0, "reason": reason}
    before, after = np.median(pairs, axis=0)
    return {"before": before.tolist(), "after": after.tolist(), "n": len(pairs)}


def is_informative(value: float, low: float) -> bool:
    """Whether an AUROC, whose interval starts at `low`, beats chance by enough to be read."""
    return low > 0.5 and value >= _USEFUL_AUROC


class Gaps(Metric):
    """They are columns of results.parquet. Where any model gives no gradients, the boundary gap stands in."""

    def prepare(self, plan: Plan) -> Metric:
        from audit.metrics.gaps.boundary import BoundaryGaps
        from audit.metrics.gaps.measure import GradeGaps

        return GradeGaps(plan) if plan.all_can(Capability.gradients) else BoundaryGaps(plan)

    def summarise(self, model: str, probes: pd.DataFrame, table: pd.DataFrame | None, reference: str | None) -> Json:
        if model == ORIGINAL:
            return {}
        known = known_in(probes, "neighbour")
        sides = {"holes": known[known["hole"]], "kept": known[~known["hole"]]}
        parts = {group: in_group(probes, group) for group in GROUPS} | sides
        black_box = ["boundary_gap"] * bool(probes["boundary_gap"].notna().any())
        gaps = ["combined_gap", "likelihood_gap", "grade_gap", *black_box]
        return {
            **{gap: {name: gap_shift(own, gap) for name, own in parts.items()} for gap in gaps},
            "hole_auroc": {score: hole_auroc(known, score) for score in (*SCORES, *black_box)},
            **{
                column: {name: layer_profile(own, column) for name, own in sides.items()}
                for column in ("grade_norms", "grade_layers")
            },
        }

    def section(self, model: str, stored: StoredRun) -> Section:
        figures, run = stored.summary["models"][model], stored.run
        return boundary_section(figures, run["boundary"]) if "boundary" in run else gaps_section(figures, run["grade"])
