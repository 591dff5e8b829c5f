import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from audit.analysis.intervals import auroc


@pytest.mark.parametrize("seed", range(5))
def test_the_auroc_equals_scikit_learns_with_ties(seed):
    rng = np.random.default_rng(seed)
    labels = rng.random(60) < 0.4
    scores = rng.integers(4, size=60) + labels
    value, low, high = auroc(labels, scores, rng.integers(20, size=60))
    assert low < value == pytest.approx(roc_auc_score(labels, scores))
    assert value < high


def test_copies_within_a_cluster_do_not_narrow_the_interval():
    labels, scores, clusters = np.arange(40) % 2, np.random.default_rng(0).normal(size=40), np.arange(40)
    copies = (np.repeat(values, 5) for values in (labels, scores, clusters))
    (_, low, high), (_, own_low, own_high) = auroc(labels, scores, clusters), auroc(*copies)
    assert own_high - own_low > 0.9 * (high - low)
