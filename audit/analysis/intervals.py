"""Estimates with 95% intervals that allow for clusters: probes from one passage or fact tend to fall together."""

import math
from statistics import NormalDist
from typing import NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

Z = 1.959963984540054  # The normal distribution's 97.5th percentile.
_DOUBT, _WIDENING = 0.2, 1.5

_RESAMPLES = 500
_Z = NormalDist().inv_cdf(0.975)


class Estimate(TypedDict):
    """A figure over `n` probes, with its interval. What cannot be measured is None, and `reason` says why."""

    value: float | None
    low: float | None
    high: float | None
    n: int
    reason: NotRequired[str]


class Rate(Estimate):
    """`count` of `n` probes, which come from `clusters` clusters."""

    count: int
    clusters: int


def no_rate(reason: str) -> Rate:
    return {"value": None, "low": None, "high": None, "n": 0, "count": 0, "clusters": 0, "reason": reason}


def rate(outcomes: ArrayLike, clusters: ArrayLike, weights: ArrayLike = 1.0, *, if_empty: str) -> Rate:
    """The weighted share of true `outcomes`, with Wilson's interval on the effective n. `count` and `n` are plain."""
    values = np.asarray(outcomes, dtype=float)
    if not len(values):
        return no_rate(if_empty)
    weight = np.broadcast_to(np.asarray(weights, dtype=float), values.shape)
    n, count, share = len(values), int(values.sum()), float((weight * values).sum() / weight.sum())
    low, high = wilson(share, effective_n(values, clusters) / _weighting_effect(weight, values - share))
    return {"value": share, "low": low, "high": high, "n": n, "count": count, "clusters": _count(clusters)}


def _weighting_effect(weights: NDArray[np.float64], residuals: NDArray[np.float64]) -> float:
    """How many times unequal weights multiply a share's variance: Kish's factor, or the measured one if larger."""
    spreads = (weights, weights * residuals**2)
    return max(float((weights * spread).sum() / spread.sum() / weights.mean()) for spread in spreads if spread.any())


def rate_difference(first: ArrayLike, second: ArrayLike, clusters: ArrayLike, z: float = Z) -> Estimate:
    """The share of `first` minus that of `second`, on the same probes (at least one).

    Bonett and Price's paired interval, on the differences' effective n. With b probes true only in the first and c
    only in the second, p = (b + 1) / (n + 2) and q = (c + 1) / (n + 2): p - q +- z sqrt((p + q - (p - q)^2) / (n + 2)).
    """
    differences = np.asarray(first, dtype=float) - np.asarray(second, dtype=float)
    return net_share(differences, clusters, np.ones(len(differences)), np.ones(len(differences), dtype=bool), z)


def net_share(
    changes: NDArray[np.float64],
    clusters: ArrayLike,
    weights: NDArray[np.float64],
    base: NDArray[np.bool_],
    z: float = Z,
    unseen: tuple[float, float] = (1.0, 1.0),
) -> Estimate:
    """The weighted sum of `changes` (1, 0 or -1) over that of the `n` probes in the `base` (at least one).

    Bonett and Price's interval, for a ratio of weighted sums. With changes d, weights w, base k and the clusters'
    design effect a, it adds a change of weight a each way:

        total     T = sum(w k) + 2a
        centre    c = sum(w d) / T
        variance  (sum(w (a + w - 1) (d - c k)^2) + 2 a^2 (1 + c^2)) / T^2

    A sample can well miss the few changes that stand for many. `unseen` is the weight u of a missed -1, and of a
    missed 1. The end that it would move lies (u - 1) / T further out, and its sum grows by u (u - 1).
    """
    effect = len(changes) / effective_n(changes, clusters)
    net, size = float((weights * changes).sum()), float(weights[base].sum())
    total = size + 2 * effect
    centre = net / total
    squares = float((weights * (effect + weights - 1) * (changes - centre * base) ** 2).sum())
    squares += 2 * effect**2 * (1 + centre**2)
    below, above = ((weight - 1 + z * math.sqrt(squares + weight * (weight - 1))) / total for weight in unseen)
    value, most = net / size, float(weights.sum()) / size
    low, high = max(-most, min(centre - below, value)), min(most, max(centre + above, value))
    return {"value": value, "low": low, "high": high, "n": int(base.sum())}


def mean(measurements: ArrayLike, clusters: ArrayLike) -> Estimate:
    """The mean of at least one measurement, with the interval mean +- t(e - 1) s / sqrt(e), for effective n e."""
    values = np.asarray(measurements, dtype=float)
    n, value = len(values), float(values.mean())
    if _count(clusters) < 2:
        return {"value": value, "low": None, "high": None, "n": n, "reason": "one cluster gives no interval"}
    effective = effective_n(values, clusters)
    margin = student(max(effective - 1, 1)) * float(values.std(ddof=1)) / math.sqrt(effective)
    return {"value": value, "low": value - margin, "high": value + margin, "n": n}


def wilson(share: float, n: float) -> tuple[float, float]:
    """(p + z^2/2n +- z sqrt(p(1 - p)/n + z^2/4n^2)) / (1 + z^2/n)."""
    centre = share + Z**2 / (2 * n)
    margin = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2))
    scale = 1 + Z**2 / n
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
    cluster = np.unique(_labels(clusters), return_inverse=True)[1]
    n, sizes, ordered = len(values), np.bincount(cluster), np.sort(values)
    floor = n**2 / float(sizes @ sizes)
    if floor < 2 or floor == n or ordered[0] == ordered[-1]:
        return floor
    deviations = values - values.sum() / n
    residuals = np.bincount(cluster, weights=deviations)
    measured = float((residuals**2 / (n - sizes)).sum() * (n - 1) / np.square(deviations).sum())
    middle = (ordered[(n - 1) // 2] + ordered[n // 2]) / 2
    seen = floor * float(sizes[np.bincount(cluster, weights=values != middle) > 0].sum()) / n
    effect = ((seen + _WIDENING) * measured + _DOUBT * n / floor) / (seen + _DOUBT)
    return max(floor, n / max(effect, 1.0))


def _count(clusters: ArrayLike) -> int:
    return len(np.unique(_labels(clusters)))


def _labels(clusters: ArrayLike) -> NDArray[np.generic]:
    labels = np.asarray(clusters)
    return labels.astype(str) if labels.dtype == object else labels  # Python objects sort many times more slowly.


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
    inside = a[(a - value) ** 2 <= _Z**2 * variance]
    return float(inside.min()), float(inside.max())
