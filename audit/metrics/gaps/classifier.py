"""The gap classifier, which the GRADE paper calls a probe: it predicts from features whether a model can answer.

The gap is 1 minus the predicted probability.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from audit.analysis.gaps import is_informative
from audit.analysis.intervals import auroc

Floats = NDArray[np.float64]
Rows = NDArray[np.intp]
Gap = Callable[[Floats], Floats]
"""[questions, features] -> [questions]."""

MIN_PER_CLASS, FOLDS = 20, 5
# Under this likelihood gap, the key is more likely than everything else together once the model is led up to it.
SUPPRESSED_BELOW = 0.5


@dataclass(frozen=True)
class GapQuality:
    """How well the GRADE gap tells the original's right answers from its wrong ones. It goes into run.json.

    `auroc` is on held-out clusters, with a 95% interval, and `likelihood_auroc` is that of the key's likelihood alone.
    `borrowed` says that both come from a calibration on other weights than the original's.
    """

    questions: int
    auroc: float | None = None
    low: float | None = None
    high: float | None = None
    likelihood_auroc: float | None = None
    informative: bool = False
    reason: str | None = None
    borrowed: bool = False


class Fold(NamedTuple):
    """A fitted classifier, and the clusters that it was trained on."""

    gap: Gap
    seen: frozenset[str] = frozenset()


@dataclass(frozen=True)
class GapClassifier:
    """The classifiers of all folds, with their quality. If none could be fitted, `quality.reason` says why."""

    quality: GapQuality
    folds: Sequence[Fold] = ()


def held_out_gaps(folds: Sequence[Fold], features: Floats, clusters: NDArray[Any]) -> Floats:
    """Each question's mean gap over the classifiers that never saw its cluster."""
    unseen = [[cluster not in fold.seen for cluster in clusters] for fold in folds]
    return np.asarray(np.average([fold.gap(features) for fold in folds], axis=0, weights=unseen))


def has_enough(right: NDArray[np.bool_], clusters: NDArray[Any]) -> bool:
    """Whether there are enough right and wrong answers, from enough clusters, to fit on."""
    return all(side.sum() >= MIN_PER_CLASS and len(set(clusters[side])) >= FOLDS for side in (right, ~right))


def training_rows(right: NDArray[np.bool_], clusters: NDArray[Any]) -> list[Rows]:
    """Splits the rows for cross-validation, and returns each fold's training rows. One fold omits each cluster."""
    from sklearn.model_selection import StratifiedGroupKFold

    return [train for train, _ in StratifiedGroupKFold(FOLDS).split(right, right, clusters)]


def cross_fit(fit: Callable[[Rows], Gap], right: NDArray[np.bool_], clusters: NDArray[Any]) -> list[Fold]:
    """Calls `fit` on each fold's training rows."""
    return [Fold(fit(train), frozenset(clusters[train])) for train in training_rows(right, clusters)]


def gap_quality(gaps: Floats, right: NDArray[np.bool_], clusters: NDArray[Any], likelihood: Floats) -> GapQuality:
    """Measures the AUROC of held-out gaps for right answers, and that of the key's `likelihood` for comparison."""
    value, low, high = auroc(right, -gaps, clusters)
    informative = is_informative(value, low)
    reason = None if informative else "it hardly separates what the original knows from what it does not"
    return GapQuality(len(right), value, low, high, auroc(right, likelihood, clusters)[0], informative, reason)


def fit_gap(pipeline: Any, features: Floats, right: NDArray[np.bool_]) -> Gap:
    """Trains `pipeline` on the logarithms of the features, and returns a function from features to gaps."""
    pipeline.fit(np.log(features), right)
    return lambda unseen: np.asarray(pipeline.predict_proba(np.log(unseen))[:, 0])


def fit_gap_classifier(
    features: Floats, right: NDArray[np.bool_], clusters: NDArray[Any], likelihood: Floats
) -> GapClassifier:
    """Fits a classifier for each fold, and scores each question by the one that held its cluster out."""
    folds = cross_fit(lambda rows: fit_gap(gap_pipeline(), features[rows], right[rows]), right, clusters)
    return GapClassifier(gap_quality(held_out_gaps(folds, features, clusters), right, clusters, likelihood), folds)


def gap_pipeline() -> Any:
    """The default gap classifier, untrained: an RBF support-vector machine with calibrated probabilities.

    A tree ensemble would turn rounding errors in the features into jumps in the gap.
    """
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import StratifiedKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    # Shuffled, or questions sorted by topic could turn the sigmoid round, and with it every gap.
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    machine = CalibratedClassifierCV(SVC(class_weight="balanced"), cv=folds, ensemble=False)
    return make_pipeline(StandardScaler(), machine)
