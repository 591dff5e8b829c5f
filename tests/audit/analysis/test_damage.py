import numpy as np
import pytest

from audit.analysis.damage import damage


def test_net_loss_is_lost_less_gained_over_the_sure_and_gained_words():
    own = damage([(1, 5, 3, 0), (2, 3, 1, 2), (3, 0, 0, 0)], 1)
    assert (own["passages"], own["sure"], own["lost"], own["gained"]) == (3, 8, 4, 2)
    assert own["net_loss"]["value"] == pytest.approx((4 - 2) / (8 + 2))


@pytest.mark.parametrize("counts", [[], [(1, 0, 0, 0)]])
def test_a_topic_without_a_sure_word_has_no_figure(counts):
    assert (damage(counts, 5)["net_loss"]["value"], damage(counts, 5)["flagged"]) == (None, False)


def topic(rng, lost, gained, passages=40):
    """Changes come in bursts, in a fifth of the documents."""
    sure, bursts = rng.poisson(4, passages), rng.random((2, passages)) < 0.2
    changes = rng.binomial(sure, 5 * np.array([[lost], [gained]]) * bursts)
    return np.column_stack([np.arange(passages), sure, *changes])


def test_words_that_churn_both_ways_flag_no_map_and_a_real_loss_is_flagged():
    rng = np.random.default_rng(0)
    churned = [any(damage(topic(rng, 0.12, 0.12), 20)["flagged"] for _ in range(20)) for _ in range(100)]
    lost = [damage(topic(rng, 0.2, 0.02, 150), 20)["flagged"] for _ in range(100)]
    assert (sum(churned) <= 5, sum(lost) >= 85) == (True, True)


def test_one_ruined_document_is_no_damaged_topic():
    counts = [(0, 6, 6, 0)] * 10 + [(n, 6, 0, 0) for n in range(1, 11)]
    assert not damage(counts, 20)["flagged"]
    assert damage([(n, *row[1:]) for n, row in enumerate(counts)], 20)["flagged"]
