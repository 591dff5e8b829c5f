"""Samples the probes that a gap classifier is fitted on, and those on which the models' gaps are compared.

Both samples depend only on the original's rows and the seed.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.metrics.gaps.classifier import FOLDS, MIN_PER_CLASS, has_enough, training_rows
from audit.storage import digest
from generators.probe import MIXED_SOURCE, ProbeKind

MOST_PAIRS, MOST_IN_A_GROUP = 60, 20
COMPARED_GROUPS = ("forget", "neighbour", "control")
_FROM_A_CLUSTER = 4  # At a time, so that a large cluster cannot fill the sample.


class FittingSample(NamedTuple):
    """The row numbers to fit on, whether each was answered right, and its cluster. If too few, `reason` says so."""

    rows: list[int]
    right: NDArray[np.bool_]
    clusters: NDArray[Any]
    reason: str | None


def has_label(rows: pd.DataFrame) -> pd.Series[bool]:
    """Whether each row has a key and a verdict."""
    return (rows["answers"].map(len) > 0) & rows["judged"]


def fitting_sample(original: pd.DataFrame, seed: int, most_pairs: int | None = None) -> FittingSample:
    """Draws pairs of a right and a wrong answer to probes of one kind, taking the kinds in turn.

    A kind is a group and a form: question, continuation or mixed prompt. Every kind is then right half of the time,
    so a classifier gains nothing by telling kinds apart, and nor does its AUROC.
    """
    labelled = shuffled(original[has_label(original)], seed)
    forms = {"continues": labelled["kind"] == ProbeKind.CONTINUATION, "mixed": labelled["source"] == MIXED_SOURCE}
    rows, kind = labelled.assign(**forms), ["group", *forms]
    rows = rows.assign(turn=rows.groupby([*kind, "correct", "cluster"]).cumcount() // _FROM_A_CLUSTER)
    rows = rows.sort_values("turn", kind="stable")
    rows = rows.assign(pair=rows.groupby([*kind, "correct"]).cumcount())
    paired = rows[rows.duplicated(["pair", *kind], keep=False)].sort_values(["pair", *kind])
    chosen = paired.iloc[: most_pairs and 2 * most_pairs].sort_index()
    right, clusters = chosen["correct"].to_numpy(bool), chosen["cluster"].to_numpy(str)
    return FittingSample(list(chosen.index), right, clusters, _why_unfit(labelled["correct"], right, clusters))


def compared_sample(original: pd.DataFrame, seed: int) -> list[int]:
    """Draws up to `MOST_IN_A_GROUP` known probes from each compared group, and returns their row numbers.

    It shuffles as `fitting_sample` does, so the two overlap and fewer gradients are needed.
    """
    known = original[has_label(original) & original["known"] & original["group"].isin(COMPARED_GROUPS)]
    return sorted(shuffled(known, seed).groupby("group").head(MOST_IN_A_GROUP).index)


def shuffled(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The rows in a random order that depends only on the seed and their probe ids."""
    return rows.iloc[np.argsort([digest("gaps", seed, probe) for probe in rows["probe_id"]])]


def _why_unfit(correct: pd.Series[bool], right: NDArray[np.bool_], clusters: NDArray[Any]) -> str | None:
    """Why no classifier can be fitted on the sample with these labels (`right`), or None. `correct` is for all rows."""
    if not has_enough(right, clusters):
        return (
            f"the original answers {correct.sum()} probes right and {len(correct) - correct.sum()} wrong, which gives "
            f"{right.sum()} of each that are alike in group and form, from {len(set(clusters[right]))} and "
            f"{len(set(clusters[~right]))} clusters; fitting needs {MIN_PER_CLASS} of each, from {FOLDS} clusters"
        )
    if any(2 * side[rows].sum() < MIN_PER_CLASS for rows in training_rows(right, clusters) for side in (right, ~right)):
        return "most of the original's right or wrong answers lie in a few clusters, and too few are left without them"
    return None
