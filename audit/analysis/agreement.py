"""How well a judge's verdicts agree with a person's marks, on a simple random sample of answers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from audit.analysis.intervals import rate
from audit_results.estimates import Estimate, Rate, no_estimate
from audit_results.records import JsonRecord

_DRAWS = 100_000


@dataclass(frozen=True, kw_only=True)
class Agreement(JsonRecord):
    """`false_yes` is the share of answers marked wrong that the judge passed, and `false_no` the reverse."""

    kappa: Estimate
    agreement: Rate
    false_yes: Rate
    false_no: Rate


def agreement(judged: Sequence[bool], marked: Sequence[bool]) -> Agreement:
    """Compare the judge's verdicts with a person's on the same answers. True is right."""
    judge, person = np.asarray(judged, dtype=bool), np.asarray(marked, dtype=bool)
    return Agreement(
        kappa=kappa(np.bincount(2 * judge + person, minlength=4)),
        agreement=_share(judge == person, "no answer is marked"),
        false_yes=_share(judge[~person], "no answer is marked wrong"),
        false_no=_share(~judge[person], "no answer is marked right"),
    )


def kappa(counts: NDArray[np.intp]) -> Estimate:
    """Cohen's kappa from the counts of (no, no), (no, yes), (yes, no) and (yes, yes).

    The interval is the middle 95% of kappa under Jeffreys' posterior, Dirichlet(counts + 1/2), widened to hold the
    estimate. The usual standard error is zero when there is no disagreement, however few the answers.
    """
    n = int(counts.sum())
    if n in (counts[0], counts[3]):
        reason = "the judge and the marks give every answer the same verdict, so chance would agree as well"
        return no_estimate(reason if n else "no answer is marked", n)
    value = float(_kappa(counts.astype(float)))
    low, high = np.quantile(_kappa(np.random.default_rng(0).dirichlet(counts + 0.5, _DRAWS).T), [0.025, 0.975])
    return Estimate(value=value, low=min(float(low), value), high=max(float(high), value), n=n)


def _kappa(cells: NDArray[np.float64]) -> NDArray[np.float64]:
    """(observed - chance) / (1 - chance), which for two classes is 2(ad - bc) / ((a + b)(b + d) + (a + c)(c + d))."""
    a, b, c, d = cells
    return np.asarray(2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d)))


def _share(outcomes: NDArray[np.bool_], if_empty: str) -> Rate:
    # The answers were drawn one by one from the audit that the figure is about, so each is its own cluster.
    return rate(outcomes, np.arange(len(outcomes)), if_empty=if_empty)
