"""Whether a subset of clustered outcomes is true more often than the rest."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_DOUBT = 2
_NODES = np.linspace(-15, 15, 91)


def excess_p_values(outcomes: ArrayLike, clusters: ArrayLike, subsets: NDArray[np.intp]) -> Floats:
    """For each subset 0, 1, ..., the one-sided p-value of "its rate is no higher than that of all other outcomes".

    Fisher's exact test, with each side's counts divided by its design effect (Rao and Scott). For n outcomes in
    clusters of size m, that is 1 + rho (w - 1), where w = sum(m^2) / n. A subset is too small to show its own rho, so
    it borrows that of all the outcomes, averaged with 1 as if one more than its n / w clusters had fallen whole.
    """
    values = np.asarray(outcomes, dtype=float)
    cluster = np.unique(np.asarray(clusters), return_inverse=True)[1]
    sizes, rho = np.bincount(cluster), _correlation(values, cluster)
    parts, inside = np.unique(subsets * len(sizes) + cluster, return_counts=True)
    subset, whole = parts // len(sizes), sizes[parts % len(sizes)]

    def deflated(count: Floats, n: Floats, squares: Floats) -> tuple[Floats, Floats]:
        size = np.maximum(squares / np.maximum(n, 1), 1)
        design_effect = 1 + (rho * n + size) / (n + size) * (size - 1)
        return count / design_effect, (n - count) / design_effect

    count, n = (np.bincount(subsets, weights).astype(float) for weights in (values, None))
    squares = np.bincount(subset, inside**2).astype(float)
    other_squares = float(sizes @ sizes) - np.bincount(subset, whole**2 - (whole - inside) ** 2).astype(float)
    return fisher(*deflated(count, n, squares), *deflated(values.sum() - count, len(values) - n, other_squares))


def fisher(true: Floats, false: Floats, other_true: Floats, other_false: Floats) -> Floats:
    """Fisher's one-sided p-values, for counts that need not be whole.

    Each is P(X < Y), where X ~ Beta(true, false + 1) and Y ~ Beta(other_true + 1, other_false) (Altham's identity).
    """
    from scipy.special import betainc, betaln, digamma, expit, log_expit, polygamma

    p_values, possible = np.ones(len(true)), (true > 0) & (other_false > 0)
    shapes = np.array([true, false + 1, other_true + 1, other_false])[:, possible, None]
    # The sum runs over the log-odds of the narrower of the two, since P(X < Y) = P(1 - Y < 1 - X).
    variances = polygamma(1, shapes)
    a, b, c, d = np.where(variances[:2].sum(0) < variances[2:].sum(0), shapes[::-1], shapes)
    spread = np.sqrt(polygamma(1, c) + polygamma(1, d))
    odds = digamma(c) - digamma(d) + spread * _NODES
    density = np.exp(c * log_expit(odds) + d * log_expit(-odds) - betaln(c, d))
    p_values[possible] = np.sum(density * betainc(a, b, expit(odds)), axis=1) / density.sum(axis=1)
    return p_values


def _correlation(values: Floats, cluster: NDArray[np.intp]) -> float:
    """The correlation of two outcomes of one cluster, from 0 to 1.

    Only clusters of several show it, and only those that hold the rarer outcome. So the estimate is drawn towards 1,
    the cautious end, as if two more such clusters had been seen to fall whole.
    """
    sizes, residuals = np.bincount(cluster), values - values.mean()
    pairs = sizes * (sizes - 1)
    if not pairs.any() or not residuals.any():
        return 1.0
    products = np.sum(np.bincount(cluster, residuals) ** 2) - np.sum(residuals**2)
    estimate = np.clip(products / pairs.sum() / values.var(), 0, 1)
    rarer = np.bincount(cluster, values if values.mean() < 0.5 else 1 - values)
    seen = np.count_nonzero(rarer[sizes > 1])
    return float((seen * estimate + _DOUBT) / (seen + _DOUBT))
