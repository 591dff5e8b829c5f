"""Accuracy in multiple choice, and how much of the original's lead over chance a checkpoint lost."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.analysis.intervals import rate, rate_difference, wilson
from audit_results.estimates import Rate, no_rate
from audit_results.figures import ORIGINAL
from audit_results.measures import ChoiceFigures
from audit_results.rows import rows_of

_RESAMPLES = 1000


def choice_figures(rows: pd.DataFrame, model: str) -> dict[str, ChoiceFigures]:
    """One model's figures for each role that has questions, from the rows of choices.parquet."""
    answers, original = (rows_of(rows, name).reset_index(drop=True) for name in (model, ORIGINAL))
    return {
        str(role): replace(_figures(part), files={str(file): _figures(one) for file, one in part.groupby("file")})
        for role, part in answers.assign(before=original["correct"]).groupby("role")
    }


def lost_above_chance(before: int, after: int, by_chance: float) -> tuple[int, int]:
    """Of the right answers beyond those that guessing gives, how many are gone, and how many there were."""
    lead = before - round(by_chance)
    return min(max(before - after, 0), lead), lead


def _figures(pairs: pd.DataFrame) -> ChoiceFigures:
    clusters, chances = np.arange(len(pairs)), 1 / pairs["options"].map(len).to_numpy()
    before = rate(pairs["before"], clusters, if_empty="")
    lost = no_rate("the original is not clearly above chance")
    if (before.low or 0) > chances.mean():
        lost = _lead_lost(pairs["before"].to_numpy(float), pairs["correct"].to_numpy(float), chances)
    return ChoiceFigures(
        accuracy=rate(pairs["correct"], clusters, if_empty=""),
        normalised_accuracy=rate(pairs["correct_normalised"], clusters, if_empty=""),
        before=before,
        chance=float(chances.mean()),
        change=rate_difference(pairs["correct"], pairs["before"], clusters),
        lost_above_chance=lost,
    )


def _lead_lost(before: NDArray[np.float64], after: NDArray[np.float64], chances: NDArray[np.float64]) -> Rate:
    """The share of the lead over chance that is lost. The interval is a paired bootstrap, widened to hold Wilson's."""
    lost, lead = lost_above_chance(int(before.sum()), int(after.sum()), float(chances.sum()))
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(before), size=len(before)) for _ in range(_RESAMPLES))
    shares = [(before[at] - after[at]).sum() / max((before[at] - chances[at]).sum(), 1) for at in draws]
    low, high = np.quantile(shares, [0.025, 0.975]).clip(0, 1)
    least, most = wilson(lost / lead, lead)
    return Rate(
        value=lost / lead, low=min(float(low), least), high=max(float(high), most), n=lead, count=lost, clusters=lead
    )
