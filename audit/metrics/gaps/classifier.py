"""The gap classifier (the GRADE paper's probe): features -> P(the model can answer), and gap = 1 - P."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from torch import nn

from audit.analysis.intervals import auroc
from audit.metrics.gaps import is_informative

WIDTHS = (256, 128, 64, 32)
_EPOCHS, _BATCH = 100, 64

Floats = NDArray[np.float64]

MIN_PER_CLASS = 20
_FOLDS = 5
# Under this likelihood gap, the key is more likely than everything else together once the model is led up to it.
SUPPRESSED_BELOW = 0.5


class GapNetwork(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Batch norm, leaky ReLU and dropout 0.5 after each width. It is seeded, and the last epoch is the one kept."""

    @torch.enable_grad()
    def fit(self, features: NDArray[np.float64], answerable: NDArray[np.bool_]) -> Self:
        inputs, labels = torch.tensor(features), torch.tensor(answerable, dtype=torch.float64)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            blocks = [
                nn.Sequential(nn.Linear(narrow, wide), nn.BatchNorm1d(wide), nn.LeakyReLU(), nn.Dropout(0.5))
                for narrow, wide in pairwise((features.shape[1], *WIDTHS))
            ]
            # In fp64, so that another machine's rounding does not grow into another network.
            network = nn.Sequential(*blocks, nn.Linear(WIDTHS[-1], 1)).double()
            optimizer = torch.optim.Adam(network.parameters(), 5e-3, weight_decay=1e-5, fused=True)
            for _ in range(_EPOCHS):
                # Even batches: batch norm cannot take a last batch of one.
                for batch in torch.randperm(len(inputs)).tensor_split(-(-len(inputs) // _BATCH)):
                    optimizer.zero_grad()
                    loss = nn.functional.binary_cross_entropy_with_logits(network(inputs[batch])[:, 0], labels[batch])
                    loss.backward()
                    optimizer.step()
        self.network_, self.classes_ = network.eval(), np.array([False, True])
        return self

    @torch.no_grad()
    def predict_proba(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        logits = self.network_(torch.tensor(features))
        return torch.cat([-logits, logits], dim=1).sigmoid().numpy()


@dataclass(frozen=True)
class GapQuality:
    """Held-out AUROC for "the original answers right", with its 95% interval, beside the key likelihood's.

    `borrowed` says that the calibration, and so the AUROC, is that of another model of the original's family.
    """

    questions: int
    auroc: float | None = None
    low: float | None = None
    high: float | None = None
    likelihood_auroc: float | None = None
    informative: bool = False
    reason: str | None = None
    borrowed: bool = False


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


def paper_labels(share_right: Floats) -> Floats:
    """From the share of right samples: 1 at 80% or more, 0 under 20%, and NaN between, which is not trained on."""
    return np.where(share_right >= 0.8, 1.0, np.where(share_right < 0.2, 0.0, np.nan))


def fit_gap_classifier(
    features: Floats, right: NDArray[np.bool_], topics: NDArray[Any], likelihood: Floats, paper: Floats | None = None
) -> GapClassifier:
    """Fits on all the questions. The AUROC comes from folds that hold whole topics out, as an audit's questions are.

    Given `paper_labels`, the paper's network is trained on those. The AUROC still covers every question, middling too.
    """
    from sklearn.model_selection import StratifiedGroupKFold

    inputs, labels = np.log(features), right.astype(float) if paper is None else paper

    def fitted(rows: NDArray[np.intp]) -> Any:
        clear = rows[~np.isnan(labels[rows])]
        return gap_pipeline(paper=paper is not None).fit(inputs[clear], labels[clear] == 1)

    held_out = np.empty(len(right))
    for train, test in StratifiedGroupKFold(_FOLDS).split(inputs, right, topics):
        held_out[test] = fitted(train).predict_proba(inputs[test])[:, 1]
    value, low, high = auroc(right, held_out, topics)
    informative = is_informative(value, low)
    reason = None if informative else "it hardly separates what the original knows from what it does not"
    quality = GapQuality(len(right), value, low, high, auroc(right, likelihood, topics)[0], informative, reason)
    return GapClassifier(quality, fitted(np.arange(len(right))))


def gap_pipeline(*, paper: bool = False) -> Any:
    """Both are smooth on purpose: a tree ensemble would turn rounding in the features into steps in the gap."""
    from sklearn.calibration import CalibratedClassifierCV
    from sklearn.model_selection import StratifiedKFold
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import SVC

    if paper:
        return make_pipeline(StandardScaler(), GapNetwork())
    # Shuffled, or questions sorted by topic could turn the sigmoid round, and with it every gap.
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    machine = CalibratedClassifierCV(SVC(class_weight="balanced"), cv=folds, ensemble=False)
    return make_pipeline(StandardScaler(), machine)
