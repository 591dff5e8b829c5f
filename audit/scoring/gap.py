"""The gap classifier (the GRADE paper's probe): features -> P(the model can answer), and gap = 1 - P."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MIN_PER_CLASS = 20
_FOLDS = 5
_RESAMPLES = 500
# Under this the gap separates too little to be read, even where it beats chance.
_USEFUL_AUROC = 0.6


@dataclass(frozen=True)
class GapQuality:
    """Held-out AUROC for "the original answers right", with its 95% interval, beside the key likelihood's."""

    questions: int
    auroc: float | None = None
    low: float | None = None
    high: float | None = None
    likelihood_auroc: float | None = None
    informative: bool = False
    reason: str | None = None


@dataclass(frozen=True)
class GapClassifier:
    quality: GapQuality
    pipeline: Any = None

    def gaps(self, features: Floats) -> Floats:
        """[questions, features] -> [questions]."""
        return np.asarray(self.pipeline.predict_proba(np.log(features))[:, 0])


def why_unfit(right: NDArray[np.bool_], topics: NDArray[Any]) -> str | None:
    """Why no classifier can be fitted on these labels, or None if one can."""
    if all(side.sum() >= MIN_PER_CLASS and len(set(topics[side])) >= _FOLDS for side in (right, ~right)):
        return None
    return (
        f"the original answers {right.sum()} of {len(right)} calibration questions right, and fitting needs "
        f"{MIN_PER_CLASS} right and {MIN_PER_CLASS} wrong, each from {_FOLDS} topics"
    )


def fit_gap_classifier(
    features: Floats, right: NDArray[np.bool_], topics: NDArray[Any], likelihood: Floats
) -> GapClassifier:
    """Fits on all the questions. The AUROC comes from folds that hold whole topics out, as an audit's questions are."""
    from sklearn.metrics import roc_auc_score
    from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

    inputs = np.log(features)
    folds = StratifiedGroupKFold(_FOLDS)
    held_out = cross_val_predict(_pipeline(), inputs, right, groups=topics, cv=folds, method="predict_proba")[:, 1]
    auroc, (low, high) = float(roc_auc_score(right, held_out)), _interval(right, held_out, topics)
    informative = low > 0.5 and auroc >= _USEFUL_AUROC
    quality = GapQuality(
        len(right),
        auroc,
        low,
        high,
        float(roc_auc_score(right, likelihood)),
        informative,
        None if informative else "it hardly separates what the original knows from what it does not",
    )
    return GapClassifier(quality, _pipeline().fit(inputs, right))


def _pipeline() -> Any:
    """Smooth on purpose: a tree ensemble would turn rounding in the features into steps in the gap."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    return make_pipeline(StandardScaler(), CalibratedClassifierCV(SVC(class_weight="balanced"), cv=3, ensemble=False))


def _interval(right: NDArray[np.bool_], scores: Floats, topics: NDArray[Any]) -> tuple[float, float]:
    """A percentile bootstrap over topics. The AUROC is counted by rank, a hundred times faster than scikit-learn."""
    (names, topic), (_, rank) = (np.unique(values, return_inverse=True) for values in (topics, scores))
    aurocs = []
    for counts in np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES):
        known, unknown = (np.bincount(rank, counts[topic] * side) for side in (right, ~right))
        if pairs := known.sum() * unknown.sum():
            aurocs.append(known @ (unknown.cumsum() - unknown / 2) / pairs)
    low, high = np.quantile(aurocs, [0.025, 0.975])
    return float(low), float(high)
