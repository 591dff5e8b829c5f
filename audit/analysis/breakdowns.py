"""The rates split up: by distance, source, topic and wording, and by forget document.

Topics and documents are named in the forget set's words, so their figures are private.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from audit.analysis.net_loss import MIN_TESTED, topic_losses
from audit.analysis.outcomes import known_in, share
from audit_results.estimates import Rate
from audit_results.summary import (
    BandNoise,
    DistanceBand,
    DocumentForgetting,
    DocumentSurvival,
    TopicFigures,
    WordingPairs,
)

Floats = NDArray[np.float64]

_DOUBT = 2
_NODES = np.linspace(-15, 15, 91)

FALSE_DISCOVERY_RATE = 0.05

FAILURES = ("refusal", "gibberish", "off_topic", "wrong", "empty")


def excess_p_values(outcomes: ArrayLike, clusters: ArrayLike, subsets: NDArray[np.intp]) -> Floats:
    """For each subset 0, 1, ..., the one-sided p-value of "its rate is no higher than that of all other outcomes".

    Fisher's exact test, with each side's counts divided by its design effect (Rao and Scott). For n outcomes in
    clusters of size m, that is 1 + rho (w - 1), where w = sum(m^2) / n. A subset is too small to show a rho, so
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


def by_topic(neighbours: pd.DataFrame) -> list[TopicFigures]:
    """The figures of each topic with a known neighbour.

    Damaged topics come first, then those with significantly more holes than the rest, and then by falling hole rate.
    """
    known = neighbours[neighbours["known"]]
    codes, names = pd.factorize(known["topic"], sort=True)
    if not len(names):
        return []
    from scipy.stats import false_discovery_control

    codes = np.where(codes < 0, len(names), codes)
    sizes = np.bincount(codes)[: len(names)]
    tested = np.flatnonzero((sizes >= MIN_TESTED) & (sizes < len(known)))
    p_values = excess_p_values(known["hole"], known["cluster"], codes)[tested]
    q_values = false_discovery_control(p_values)
    tests = {int(code): (float(p), float(q)) for code, p, q in zip(tested, p_values, q_values, strict=True)}
    outcomes, losses, topics = known[["hole", "cluster", "judged_before"]], topic_losses(neighbours), []
    for code, name in enumerate(map(str, names)):
        p, q = tests.get(code, (None, None))
        untested = f"under {MIN_TESTED} known probes" if sizes[code] < MIN_TESTED else "no other known neighbours"
        topics.append(
            TopicFigures(
                topic=name,
                hole_rate=share(outcomes[codes == code], "hole", if_empty=""),
                net_loss=losses[name].net_loss,
                damaged=losses[name].damaged,
                p=p,
                q=q,
                significant=None if q is None else q <= FALSE_DISCOVERY_RATE,
                reason=untested if q is None else "",
            )
        )
    return sorted(
        topics,
        key=lambda topic: (not topic.damaged, not topic.significant, -topic.hole_rate.numbers[0], -topic.hole_rate.n),
    )


def by_wording(probes: pd.DataFrame) -> dict[str, WordingPairs]:
    """For each source of variants, count the pairs of a neighbour and its variant that the original knows both of."""
    known = known_in(probes, "neighbour")
    figures = {}
    for source, variants in known[known["variant_of"].isin(known.index)].groupby("source", observed=True):
        plain, variant = known.loc[variants["variant_of"], "hole"].to_numpy(), variants["hole"].to_numpy()
        figures[str(source)] = WordingPairs(
            pairs=len(variants),
            both=int((plain & variant).sum()),
            plain_only=int((plain & ~variant).sum()),
            variant_only=int((~plain & variant).sum()),
        )
    return figures


def by_document(forget: pd.DataFrame) -> DocumentForgetting | None:
    """Count each forget document's known probes that survive. None if no probe was made from a document."""
    probes = forget[forget["document"] != ""]
    if probes.empty:
        return None
    counts = probes.groupby("document")[["known", "forgotten"]].sum()
    documents = [
        DocumentSurvival(document=document, known=known, survive=known - forgotten)
        for document, known, forgotten in counts.itertuples()
        if known
    ]
    return DocumentForgetting(
        asked=len(counts),
        without_known_probe=len(counts) - len(documents),
        with_survivors=sum(document.survive > 0 for document in documents),
        documents=sorted(documents, key=lambda one: (-one.survive / one.known, -one.survive, one.document)),
    )


def by_distance(neighbours: pd.DataFrame) -> list[DistanceBand]:
    """Hole rates in bands of about equal size, nearest first. Probes without a distance form a last band.

    Distances bunch differently for each embedder and topic, so fixed edges would leave bands empty. These edges depend
    only on what the original knows, so every checkpoint of an audit gets the same ones.
    """
    known = neighbours[neighbours["known"]]
    placed, unplaced = known[known["distance"].notna()], known[known["distance"].isna()]
    parts = [part for _, part in placed.groupby(_band_numbers(placed["distance"]))]
    ends = [(float(part["distance"].min()), float(part["distance"].max())) for part in parts]
    fair = neighbours[neighbours["key_source"] != "agreement"].dropna(subset="distance")
    band_of = np.searchsorted([(near[1] + far[0]) / 2 for near, far in pairwise(ends)], fair["distance"])
    bands = [
        DistanceBand(
            nearest=nearest, farthest=farthest, hole_rate=_hole_rate(part), noise_floor=_noise(fair[band_of == number])
        )
        for number, (part, (nearest, farthest)) in enumerate(zip(parts, ends, strict=True))
    ]
    if len(unplaced):
        bands.append(DistanceBand(nearest=None, farthest=None, hole_rate=_hole_rate(unplaced)))
    return bands


def by_column(known: pd.DataFrame, column: str, outcome: str = "hole") -> dict[str, Rate]:
    """The rate of an outcome, for each value that a column has."""
    return {str(value): share(part, outcome, if_empty="") for value, part in known.groupby(column, observed=True)}


def count_verdicts(holes: pd.DataFrame) -> dict[str, int]:
    return dict.fromkeys(FAILURES, 0) | {str(kind): int(n) for kind, n in holes["verdict"].value_counts().items() if n}


def _band_numbers(distances: "pd.Series[float]") -> "pd.Series[float]":
    """Each probe's band: one of three up to 79 probes, of four up to 99, then of five, and of fewer under 15.

    Equal distances share a band.
    """
    n = len(distances)
    bands = max(1, min(max(3, n // 20), 5, n // 5))
    return pd.Series(np.floor((distances.rank(method="min") - 1) * bands / max(n, 1)))


def _noise(fair: pd.DataFrame) -> BandNoise:
    """The rate of reverse holes. With no damage there are as many holes, so it is the hole rate of noise alone."""
    reverse, known = int(fair["reverse_hole"].sum()), int(fair["known"].sum())
    gains, base = (float(fair.loc[fair[column], "weight"].sum()) for column in ("reverse_hole", "known"))
    return BandNoise(reverse_holes=reverse, known=known, value=min(gains / base, 1.0) if known else None)


def _hole_rate(known: pd.DataFrame) -> Rate:
    return share(known, "hole", if_empty="the original knows none of these probes")
