"""The chance that a score puts a true case above a false one, with an interval that allows for clusters."""

import numpy as np
from numpy.typing import ArrayLike

_RESAMPLES = 500


def auroc(labels: ArrayLike, scores: ArrayLike, clusters: ArrayLike) -> tuple[float, float, float]:
    """The AUROC, and its 95% percentile bootstrap over clusters. Ties count half. Both labels must occur."""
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
    return weighted(np.ones(count)), float(low), float(high)
