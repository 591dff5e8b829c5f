"""Estimates with 95% intervals that allow for clusters: probes from one passage or fact tend to fall together.

`rate` and `net_share` are monotone: raising any outcome lowers neither end. Gates, statuses and ranks rely on that.
"""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from audit_results.estimates import Estimate, Rate, no_rate

Z = 1.959963984540054  # The normal distribution's 97.5th percentile.
_DOUBT, _WIDENING = 0.2, 1.5
_LEAST_DESIGN_EFFECT = 1.5  # A few clusters can look independent by chance.
_INSIDE = 1 - 1e-12  # Keeps a root finder off the poles at the ends of its range.

_RESAMPLES = 500


def rate(outcomes: ArrayLike, clusters: ArrayLike, weights: ArrayLike = 1.0, *, if_empty: str, z: float = Z) -> Rate:
    """The weighted share of true `outcomes`, with a score interval over clusters. `count` and `n` are plain.

    Each end is `_highest_ratio`'s, where the sample may have missed a whole cluster that goes the other way. The
    interval holds Wilson's for a design effect of 1.5, and without weights lies inside Wilson's for clusters that
    always fall whole. For lone probes it is Wilson's.
    """
    values = np.asarray(outcomes, dtype=float)
    if not len(values):
        return no_rate(if_empty)
    weight, cluster = np.broadcast_to(np.asarray(weights, dtype=float), values.shape), _numbered(clusters)
    n, share, weighted = len(values), float((weight * values).sum() / weight.sum()), bool(np.ptp(weight))
    true, sizes = np.bincount(cluster, weight * values), np.bincount(cluster, weight)
    low, high = wilson(share, n / min(typical_size(np.bincount(cluster)), _LEAST_DESIGN_EFFECT), z)
    if weighted or len(sizes) < n:
        missed = typical_size(sizes)
        least, most = (0.0, 1.0) if weighted else wilson(share, float(sizes.sum()) / missed, z)
        low = min(low, max(least, 1 - _highest_ratio(sizes - true, sizes, [(missed, missed)], 1, z)))
        high = max(high, min(most, _highest_ratio(true, sizes, [(missed, missed)], 1, z)))
    return Rate(value=share, low=low, high=high, n=n, count=int(values.sum()), clusters=len(sizes))


def net_share(
    changes: NDArray[np.float64],
    clusters: ArrayLike,
    weights: NDArray[np.float64],
    base: NDArray[np.bool_],
    missed: tuple[float, float],
    z: float = Z,
) -> Estimate:
    """The weighted sum of `changes` (1, 0 or -1) over that of the `n` probes in the `base` (at least one).

    Each end is `_highest_ratio`'s. `missed` is by how much a cluster that the sample missed could lower the sum, and
    by how much it could raise it. Its part of the base is of typical size, or empty.
    """
    cluster = _numbered(clusters)
    nets, sizes = np.bincount(cluster, weights * changes), np.bincount(cluster, weights * base)
    most, wholes = float(weights.sum() / sizes.sum()), (0, typical_size(sizes))
    low = -_highest_ratio(-nets, sizes, [(missed[0], whole) for whole in wholes], most, z)
    high = _highest_ratio(nets, sizes, [(missed[1], whole) for whole in wholes], most, z)
    return Estimate(value=float(nets.sum() / sizes.sum()), low=low, high=high, n=int(base.sum()))


def _highest_ratio(
    parts: NDArray[Any], wholes: NDArray[Any], missed: list[tuple[float, float]], most: float, z: float
) -> float:
    """The highest sum(q parts) / sum(q wholes), up to `most`, over shares q of the clusters that fit the sample.

    Shares fit if Pearson's chi-square against the k clusters' equal shares is at most z^2. They may include one more
    cluster, any (part, whole) of `missed`. This is empirical likelihood with Pearson's divergence, and for lone
    probes it is Wilson's bound. No share is negative, so raising a part never lowers the result.

    By duality, with residuals r = part - t whole, the least chi-square at which the ratio reaches t is

        max over s of (sum sqrt(1 - s r))^2 / k - k,  for 0 <= s <= 1 / the largest r, the missed one included
    """
    from scipy.optimize import brentq

    kinds, k = sorted(Counter(zip(parts.tolist(), wholes.tolist(), strict=True)).items()), len(parts)

    def excess(ratio: float) -> float:
        residuals = [(part - ratio * whole, count) for (part, whole), count in kinds]

        def slope(step: float) -> float:
            return -sum(count * r / math.sqrt(1 - step * r) for r, count in residuals)

        step = _INSIDE / max(max(residuals)[0], *(part - ratio * whole for part, whole in missed))
        if slope(step) < 0:
            step = brentq(slope, 0, step) if slope(0) > 0 else 0
        return math.fsum(count * math.sqrt(1 - step * r) for r, count in residuals) ** 2 / k - k - z**2

    value, top = float(parts.sum() / wholes.sum()), most * _INSIDE
    return float(brentq(excess, value, top)) if value < top and excess(top) > 0 else most


def typical_size(sizes: ArrayLike) -> float:
    """The mean size of a probe's cluster, sum(m^2) / sum(m). It is 1 where there is no probe."""
    size = np.asarray(sizes, dtype=float)
    return float(size @ size / size.sum()) if size.any() else 1.0


def rate_difference(first: ArrayLike, second: ArrayLike, clusters: ArrayLike, z: float = Z) -> Estimate:
    """The share of `first` minus that of `second`, on the same probes (at least one).

    Bonett and Price's paired interval, on the differences' effective n. With b probes true only in the first and c
    only in the second, p = (b + 1) / (n + 2) and q = (c + 1) / (n + 2): p - q +- z sqrt((p + q - (p - q)^2) / (n + 2)).
    """
    differences = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    value, n = float(differences.mean()), effective_n(differences, clusters)
    p, q = ((float(side.mean()) * n + 1) / (n + 2) for side in (differences > 0, differences < 0))
    margin = z * math.sqrt((p + q - (p - q) ** 2) / (n + 2))
    low, high = max(-1.0, min(p - q - margin, value)), min(1.0, max(p - q + margin, value))
    return Estimate(value=value, low=low, high=high, n=len(differences))


def mean(measurements: ArrayLike, clusters: ArrayLike) -> Estimate:
    """The mean of at least one measurement, with the interval mean +- t(e - 1) s / sqrt(e), for effective n e."""
    values = np.asarray(measurements, dtype=float)
    n, value = len(values), float(values.mean())
    if not _numbered(clusters).any():
        return Estimate(value=value, low=None, high=None, n=n, reason="one cluster gives no interval")
    effective = effective_n(values, clusters)
    margin = student(max(effective - 1, 1)) * float(values.std(ddof=1)) / math.sqrt(effective)
    return Estimate(value=value, low=value - margin, high=value + margin, n=n)


def wilson(share: float, n: float, z: float = Z) -> tuple[float, float]:
    """Wilson's score interval for a share p of n: (p + z^2/2n +- z sqrt(p(1 - p)/n + z^2/4n^2)) / (1 + z^2/n)."""
    centre = share + z**2 / (2 * n)
    margin = z * math.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    scale = 1 + z**2 / n
    return (centre - margin) / scale if share > 0 else 0.0, (centre + margin) / scale if share < 1 else 1.0


def effective_n(values: NDArray[np.float64], clusters: ArrayLike) -> float:
    """How many independent probes these are worth: n itself when no two share a cluster, and otherwise fewer.

    With cluster sizes m, and each cluster's sum of residuals r:

        floor          n^2 / sum(m^2), their worth if the probes of a cluster always agree
        measured       sum(r^2 / (1 - m/n)) / (n s^2), the bias-reduced clustered variance over the plain one
        seen           floor * the share of probes whose cluster holds a value other than the median
        design effect  ((seen + 1.5) measured + 0.2 n / floor) / (seen + 0.2)
        effective n    n / design effect, kept between floor and n

    A rare loss shows how clusters behave only in the few that it touches, and a sample that missed the large ones looks
    independent. So the measured effect is widened where few were seen, as Student's t is, and leans towards the worst.
    """
    cluster = _numbered(clusters)
    n, sizes, ordered = len(values), np.bincount(cluster), np.sort(values)
    floor = n / typical_size(sizes)
    if floor < 2 or floor == n or ordered[0] == ordered[-1]:
        return floor
    deviations = values - values.sum() / n
    residuals = np.bincount(cluster, weights=deviations)
    measured = float((residuals**2 / (n - sizes)).sum() * (n - 1) / np.square(deviations).sum())
    middle = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
    seen = floor * float(sizes[np.bincount(cluster, weights=values != middle) > 0].sum()) / n
    effect = ((seen + _WIDENING) * measured + _DOUBT * n / floor) / (seen + _DOUBT)
    return max(floor, n / max(effect, 1.0))


def _numbered(clusters: ArrayLike) -> NDArray[np.intp]:
    """Each probe's cluster as a number from 0."""
    labels = np.asarray(clusters)
    if labels.dtype == object:  # Python objects sort many times more slowly.
        labels = labels.astype(str)
    return np.unique(labels, return_inverse=True)[1]


def student(degrees_of_freedom: float) -> float:
    """The 97.5th percentile of Student's t."""
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, 0.975))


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
    inside = a[(a - value) ** 2 <= Z**2 * variance]
    return float(inside.min()), float(inside.max())
