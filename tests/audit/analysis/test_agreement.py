import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from audit.analysis import agreement as module
from audit.analysis.agreement import agreement, kappa


def test_figures_follow_the_table_of_verdicts_and_marks():
    judged, marked = [True] * 25 + [False] * 25, [True] * 20 + [False] * 5 + [True] * 10 + [False] * 15
    found = agreement(judged, marked)
    assert found.kappa.value == pytest.approx(cohen_kappa_score(judged, marked)) == pytest.approx(0.4)
    counts = [(rate.count, rate.n) for rate in (found.agreement, found.false_yes, found.false_no)]
    assert counts == [(35, 50), (5, 20), (10, 30)]


@pytest.mark.parametrize("marks", [[], [True] * 5, [False] * 5])
def test_kappa_is_null_with_a_reason_where_chance_would_agree_too(marks):
    found = agreement(marks, marks).kappa
    assert (found.value, found.low, bool(found.reason)) == (None, None, True)


def test_a_few_marks_in_full_agreement_leave_doubt():
    found = kappa(np.array([5, 0, 0, 5]))
    assert (found.value, found.high, found.low < 0.7) == (1, 1, True)


@pytest.mark.parametrize("cells", [(0.45, 0.05, 0.05, 0.45), (0.85, 0.04, 0.01, 0.1)])
def test_the_interval_covers_the_true_kappa(cells, monkeypatch):
    monkeypatch.setattr(module, "_DRAWS", 1000)
    truth = cohen_kappa_score([0, 0, 1, 1], [0, 1, 0, 1], sample_weight=cells)
    found = map(kappa, np.random.default_rng(0).multinomial(100, cells, 400))
    assert np.mean([interval.low <= truth <= interval.high for interval in found]) >= 0.92
