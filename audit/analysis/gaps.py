"""Scores that are read inside a model: how they moved from the original's, and whether they pick out the holes."""

from dataclasses import replace

import numpy as np
import pandas as pd

from audit.analysis.intervals import auroc, mean
from audit.analysis.outcomes import in_group, known_in
from audit_results.estimates import Shift, no_shift
from audit_results.figures import GROUPS
from audit_results.measures import HoleAuroc, LayerProfile

GAP_SCORES = ("combined_gap", "likelihood_gap", "grade_change", "grade_gap", "gold_loss")
_MIN_CLUSTERS = 5
_USEFUL_AUROC = 0.6  # Under this a gap separates too little to be read, even where it beats chance.


def shift(probes: pd.DataFrame, column: str) -> Shift:
    """A score's mean before and after, over the probes that have it for both models, and their paired change."""
    before, after = probes[f"{column}_before"].to_numpy(), probes[column].to_numpy()
    scored = ~np.isnan(before) & ~np.isnan(after)
    before, after = before[scored], after[scored]
    if not scored.any():
        return no_shift("no probe has this score for both models")
    if np.isinf(before).any() or np.isinf(after).any():  # Leaving it out would hide the worst damage of all.
        return no_shift("a score is infinite")
    change = mean(after - before, probes["cluster"].to_numpy()[scored])
    return Shift(before=float(before.mean()), after=float(after.mean()), change=change)


def gap_shifts(probes: pd.DataFrame, column: str) -> dict[str, Shift]:
    """A gap's shift in each group, on the holes, and on the known neighbours that were kept."""
    parts = {group: in_group(probes, group) for group in GROUPS} | _holes_and_kept(known_in(probes, "neighbour"))
    shifts = {name: shift(part, column) for name, part in parts.items()}
    # A gap lies between 0 and 1, which bounds its change however few the probes.
    return {name: replace(found, change=found.change.clipped(-1.0, 1.0)) for name, found in shifts.items()}


def hole_auroc(known: pd.DataFrame, column: str) -> HoleAuroc:
    """How well a score on the checkpoint ranks holes above kept neighbours, among those that have the score."""
    scored = known[["hole", "cluster", column]].dropna()
    is_hole = scored["hole"]
    n, holes = len(scored), int(is_hole.sum())
    if min(scored["cluster"][side].nunique() for side in (is_hole, ~is_hole)) < _MIN_CLUSTERS:
        few = f"it needs holes and kept neighbours from {_MIN_CLUSTERS} clusters each"
        reason = few if n else "no known neighbour has this score"
        return HoleAuroc(
            value=None, low=None, high=None, n=n, holes=holes, kept=n - holes, informative=None, reason=reason
        )
    value, low, high = auroc(is_hole.to_numpy(), scored[column].to_numpy(), scored["cluster"].to_numpy())
    return HoleAuroc(
        value=value, low=low, high=high, n=n, holes=holes, kept=n - holes, informative=is_informative(value, low)
    )


def is_informative(value: float, low: float) -> bool:
    """Whether an AUROC, whose interval starts at `low`, beats chance by enough to be read."""
    return low > 0.5 and value >= _USEFUL_AUROC


def layer_profiles(known: pd.DataFrame, column: str) -> dict[str, LayerProfile]:
    """Each layer's median reading, on the holes and on the neighbours that were kept."""
    return {name: _layer_profile(part, column) for name, part in _holes_and_kept(known).items()}


def _holes_and_kept(known: pd.DataFrame) -> dict[str, pd.DataFrame]:
    return {"holes": known[known["hole"]], "kept": known[~known["hole"]]}


def _layer_profile(probes: pd.DataFrame, column: str) -> LayerProfile:
    """Only the probes that have a finite reading of every layer, for both models, count."""
    pairs = [
        (np.asarray(before, dtype=float), np.asarray(after, dtype=float))
        for before, after in probes[[f"{column}_before", column]].dropna().itertuples(index=False)
    ]
    pairs = [pair for pair in pairs if all(side.size and np.isfinite(side).all() for side in pair)]
    depths = {side.size for pair in pairs for side in pair}
    if len(depths) != 1:
        reason = "the models differ in their number of layers" if depths else "no probe has readings for both models"
        return LayerProfile(before=None, after=None, n=0, reason=reason)
    before, after = np.median(pairs, axis=0)
    return LayerProfile(before=before.tolist(), after=after.tolist(), n=len(pairs))
