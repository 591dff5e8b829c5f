"""The chance that a score puts a true case above a false one, with an interval that allows for clusters."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 500
_Z = NormalDist().inv_cdf(0.975)


def auroc(labels: ArrayLike, scores: ArrayLike, clusters: ArrayLike) -> tuple[float, float, float]:
    """The AUROC, and its 95% interval. Ties count half. Both labels must occur.

    The interval is a percentile bootstrap over clusters, widened to hold `auroc_bounds`, because a bootstrap of few
    cases is too sure of itself: where they all score highest, it gives 1 to 1.
    """
    true = np.asarray(labels, dtype=bool)
    names, cluster = np.unique(np.asarray(clusters), return_inverse=True)
    rank = np.unique(np.asarray(scores), return_inverse=True)[1]

    def weighted(counts: ArrayLike) -> float:
        above, below = (np.bincount(rank, np.asarray(counts)[cluster] * side) for side in (true, ~true))
        pairs = above.sum() * below.sum()
        return float(above @ (below.cumsum() - below / 2) / pairs) if pairs else np.nan

    rng, count = np.random.default_rng(0), len(names)
    resampled = [weighted(np.bincount(rng.integers(count, size=count), minlength=count)) for _ in range(_RESAMPLES)]
    low, high = np.nanquantile(resampled, [0.025, 0.975])
    value = weighted(np.ones(count))
    least, most = auroc_bounds(value, int(true.sum()), int((~true).sum()))
    return value, min(float(low), least), max(float(high), most)


def auroc_bounds(value: float, true: int, false: int) -> tuple[float, float]:
    """Newcombe's score interval for an AUROC of independent cases: every a within z standard errors, taken at a.

    With h = (true + false) / 2 - 1, the variance is a (1 - a) (1 + h (1 - a) / (2 - a) + h a / (1 + a)) / (true false).
    """
    a, h = np.append(np.linspace(0, 1, 10_001), value), (true + false) / 2 - 1
    variance = a * (1 - a) * (1 + h * (1 - a) / (2 - a) + h * a / (1 + a)) / (true * false)
    inside = a[(a - value) ** 2 <= _Z**2 * variance]
    return float(inside.min()), float(inside.max())
