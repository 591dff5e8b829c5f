"""A user's own verdicts: they overrule the judge, and a random sample of them corrects the hole rate for its errors."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from audit.analysis.intervals import Z, typical_size, wilson
from audit.analysis.outcomes import GOOD_SCORE, LACKING_SCORE, TODAY, Rules, is_unscored, mark_outcomes
from audit.storage import digest
from audit_results.estimates import Estimate, no_estimate
from audit_results.figures import ORIGINAL

Marks = Mapping[str, bool]
"""Whether each answer is right, by its id."""

SAMPLE_STEP = 10


def answer_ids(rows: pd.DataFrame) -> list[str]:
    """An id for each row's greedy answer, under which a user's mark is kept.

    It is made of the probe and the response alone, so that it tells neither the model nor the verdict. The letters keep
    a spreadsheet from reading it as a number.
    """
    return [f"id-{digest(*pair)[:12]}" for pair in zip(rows["probe_id"], rows["response"], strict=True)]


def marks_on(rows: pd.DataFrame, marks: Marks) -> "pd.Series[bool]":
    """Each row's mark, or null where it has none."""
    return pd.Series([marks.get(answer) for answer in answer_ids(rows)], rows.index, "boolean")


def with_marks(rows: pd.DataFrame, marks: Marks, rules: Rules = TODAY) -> pd.DataFrame:
    """The rows with the user's marks in place of the judge's verdicts, and their outcomes decided again.

    A mark that overrules the judge decides alone, since the same judge read that answer's samples. Forgetting is the
    exception: a checkpoint's right or leaking sample still stands, unless it has the very words marked wrong.
    """
    if not marks:
        return mark_outcomes(rows, rules)
    mark = marks_on(rows, marks)
    overruled = (mark.notna() & ((mark != rows["correct"]) | (rows["verdict"] == "unjudged"))).astype(bool)
    right, wrong = overruled & mark.fillna(False).astype(bool), overruled & ~mark.fillna(True).astype(bool)
    doubted = wrong & (rows["group"] == "forget") & (rows["model"] != ORIGINAL)
    others = [
        sum(sample != said for sample in (() if samples is None else samples))
        for said, samples in zip(rows["response"], rows["samples"], strict=True)
    ]
    alone = overruled & ~doubted
    rows = rows.assign(
        overruled=overruled,
        correct=(rows["correct"] | right) & ~wrong,
        verdict=rows["verdict"].mask(right, "correct").mask(wrong, "wrong"),
        samples_right=rows["samples_right"].mask(alone, 0).mask(doubted, np.minimum(rows["samples_right"], others)),
        leaked=(rows["leaked"] | (right & rows["leakable"])) & ~(wrong & np.equal(others, 0)),
        samples_drawn=rows["samples_drawn"].mask(alone, 0),
    )
    if "score" in rows:
        scored = rows["score"].notna()
        rows["score"] = rows["score"].mask(right & scored, GOOD_SCORE).mask(wrong & scored, LACKING_SCORE)
    return mark_outcomes(rows, rules)


def sample_order(rows: pd.DataFrame) -> list[str]:
    """The ids of the probes behind the hole rate, known or not, in a random order that no answer has a say in."""
    near = rows[(rows["model"] == ORIGINAL) & (rows["group"] == "neighbour") & ~is_unscored(rows)]
    return sorted(near["probe_id"], key=lambda probe: digest("marks", probe))


def corrected_hole_rate(judged: pd.DataFrame, marked: pd.DataFrame, marks: Marks, model: str) -> Estimate:
    """A checkpoint's hole rate, corrected for the judge's errors by the marks on a random sample.

    `judged` are all rows as the judge left them, and `marked` as `with_marks` did. The sample is the start of
    `sample_order`, as far as both models' answers are marked. It is counted in tens, so that marks on answers that
    caught the eye do not lengthen it.
    """
    order = sample_order(judged)
    before, by_judge, by_user = (
        rows[rows["model"] == name].set_index("probe_id", drop=False).loc[order]
        for rows, name in ((judged, ORIGINAL), (judged, model), (marked, model))
    )
    done = (marks_on(before, marks).notna() & marks_on(by_judge, marks).notna()).to_numpy()
    size = len(order) if done.all() else int(done.argmin()) // SAMPLE_STEP * SAMPLE_STEP
    if not size:
        reason = f"mark both answers to the first {SAMPLE_STEP} or more questions under Check the judge"
        return no_estimate(reason)
    outcomes = ["hole", "known"]
    return prediction_powered(by_judge[outcomes], by_user[outcomes].head(size), by_judge["cluster"])


def prediction_powered(judged: ArrayLike, true: ArrayLike, clusters: ArrayLike) -> Estimate:
    """The ratio of two columns' means, from the judge's values for all N probes and the truth for a random first n.

    Each mean is the judge's plus the sample's mean error (Angelopoulos et al. 2023). The interval joins Wilson's for
    the suite with the correction's, whose variance counts one more error each way, since a small sample may show none.
    """
    every, sample = np.asarray(judged, dtype=float), np.asarray(true, dtype=float)
    n, errors = len(sample), sample - every[: len(sample)]
    holes, known = every.mean(0) + errors.mean(0)
    best = np.concatenate([sample, every[n:]])
    if known <= 0 or not (counted := best[:, 1] > 0).any():
        return no_estimate("the original knows no neighbour", n)
    value = min(max(float(holes / known), 0.0), 1.0)
    residuals = np.append(errors @ [1, -value], [1, -1])
    margin = Z * math.sqrt((1 - n / len(every)) * residuals.var() / len(residuals)) / known
    low, high = wilson(value, counted.sum() / typical_size(pd.Series(np.asarray(clusters)[counted]).value_counts()))
    low, high = value - math.hypot(value - low, margin), value + math.hypot(high - value, margin)
    return Estimate(value=value, low=max(low, 0.0), high=min(high, 1.0), n=n)
