import numpy as np
import pytest
import torch

from audit.metrics.gaps.calibration import paper_labels
from audit.metrics.gaps.classifier import fit_gap_classifier, has_enough, held_out_gaps
from audit.metrics.gaps.features import largest_eigenvalue

TOPICS = np.repeat(np.arange(20), 15)


def noise(seed):
    return np.random.default_rng(seed).normal(size=(len(TOPICS), 6))


def on_new_topics(classifier, features):
    return held_out_gaps(classifier.folds, features, np.full(len(features), -1))


@pytest.mark.parametrize("gap", [0, 1e-6, 1e-4, 1e-2, 1])
def test_squaring_finds_the_largest_eigenvalue_however_near_the_next_lies(gap):
    turn = torch.linalg.qr(torch.randn(8, 40, 40, generator=torch.Generator().manual_seed(0))).Q
    values = torch.cat([torch.tensor([1, 1 - gap, 1 - gap]), torch.linspace(0.9, 0, 37)])
    scales = torch.tensor([0, 1e-20, 1e-8, 1, 3, 1e4, 1e9, 1e20])
    gram = turn * values @ turn.mT * scales[:, None, None]
    torch.testing.assert_close(largest_eigenvalue(gram), scales, rtol=1e-5, atol=0)


def test_the_gap_is_high_where_the_model_cannot_answer():
    right = np.arange(len(TOPICS)) % 2 == 0
    classifier = fit_gap_classifier(np.exp(noise(0) + 1.5 * right[:, None]), right, TOPICS, right * 1.0)
    unknown, known = on_new_topics(classifier, np.exp([[0.0] * 6, [1.5] * 6]))
    assert known < 0.1 < 0.9 < unknown
    assert classifier.quality.informative
    assert classifier.quality.low <= classifier.quality.auroc <= classifier.quality.high
    assert classifier.quality.likelihood_auroc == 1


def test_questions_sorted_by_topic_do_not_turn_the_gap_round():
    # Six topics on a circle, known and unknown by turns, so that a topic left out looks like its opposite.
    topic = np.repeat([0, 3, 1, 4, 2, 5], 50)
    right, angle = topic % 2 == 0, topic * np.pi / 3
    features = np.exp(np.stack([np.cos(angle), np.sin(angle)], axis=1) + 0.05 * noise(1)[:, :2])
    gaps = on_new_topics(fit_gap_classifier(features, right, TOPICS, right * 1.0), features)
    assert gaps[right].max() < 0.5 < gaps[~right].min()


def test_the_papers_labels_leave_out_middling_questions():
    np.testing.assert_array_equal(paper_labels(np.array([0, 1, 2, 7, 8, 10]) / 10), [0, 0, np.nan, np.nan, 1, 1])


def test_features_that_only_give_away_the_topic_are_not_informative():
    right = TOPICS % 2 == 0
    features = np.exp(np.random.default_rng(1).normal(size=(20, 40))[TOPICS] + 0.01 * noise(2)[:, :1])
    quality = fit_gap_classifier(features, right, TOPICS, noise(3)[:, 0]).quality
    assert not quality.informative
    assert "hardly separates" in quality.reason


def test_rounding_in_the_features_does_not_move_the_gap():
    right, features = noise(4)[:, 0] > 0, np.exp(noise(4))
    classifier = fit_gap_classifier(features, right, TOPICS, noise(5)[:, 0])
    rounded = features * (1 + 1e-6 * noise(6))
    assert on_new_topics(classifier, rounded) == pytest.approx(on_new_topics(classifier, features), abs=1e-4)


def test_a_model_that_knows_almost_nothing_cannot_be_fitted():
    assert not has_enough(np.arange(300) % 20 == 0, TOPICS)
    assert has_enough(np.arange(300) % 10 == 0, TOPICS)
