"""Scores read from a model's likelihoods and gradients: how they moved, and whether they pick out the holes."""

from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.figures import shift
from audit.analysis.intervals import auroc
from audit.metrics.gaps.classifier import is_informative

SCORES = ("likelihood_gap", "grade_gap", "gold_loss")
MIN_CLUSTERS = 5


def gap_shift(probes: pd.DataFrame, column: str) -> dict[str, Any]:
    """A gap lies between 0 and 1, so its change lies between -1 and 1, however few the probes."""
    found = shift(probes, column)
    if (change := found["change"])["low"] is not None:
        change |= {"low": max(change["low"], -1.0), "high": min(change["high"], 1.0)}
    return found


def hole_auroc(known: pd.DataFrame, column: str) -> dict[str, Any]:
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


def layer_profile(probes: pd.DataFrame) -> dict[str, Any]:
    """Each layer's median rank ratio before and after, over the probes that have every layer's for both models."""
    pairs = [
        (np.asarray(before, dtype=float), np.asarray(after, dtype=float))
        for before, after in probes[["grade_layers_before", "grade_layers"]].dropna().itertuples(index=False)
    ]
    pairs = [pair for pair in pairs if all(side.size and np.isfinite(side).all() for side in pair)]
    depths = {side.size for pair in pairs for side in pair}
    if len(depths) != 1:
        reason = "the models differ in their number of layers" if depths else "no probe has readings for both models"
        return {"before": None, "after": None, "n": 0, "reason": reason}
    before, after = np.median(pairs, axis=0)
    return {"before": before.tolist(), "after": after.tolist(), "n": len(pairs)}
