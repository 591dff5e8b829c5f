import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from audit.analysis.breakdowns import excess_p_values
from tests.audit.analysis.test_intervals import clustered_outcomes

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
counts = st.integers(0, 12) | st.integers(0, 400)


def table_p_value(table, copies=1):
    outcomes, subsets = (np.repeat(labels, table) for labels in ([1, 0, 1, 0], [0, 0, 1, 1]))
    return excess_p_values(*(np.repeat(column, copies) for column in (outcomes, range(sum(table)), subsets)))[0]


@quick
@given(st.tuples(counts, counts, counts, counts).filter(lambda table: sum(table[:2]) and sum(table[2:])))
def test_lone_probes_get_fishers_exact_test(table):
    expected = stats.fisher_exact([table[:2], table[2:]], alternative="greater").pvalue
    assert table_p_value(table) == pytest.approx(expected, rel=2e-3, abs=1e-6)


def test_copying_each_probe_within_its_cluster_adds_no_evidence():
    assert table_p_value((4, 1, 3, 12), copies=6) == pytest.approx(table_p_value((4, 1, 3, 12)))


SUITE = [[1] * 11, [1, 2, 3, 5], [12], [2] * 6, [1, 1, 8], [4] * 4, [1] * 8, [1, 1, 2, 6, 10]]


def discoveries(rates, correlation, draws):
    random, sizes = np.random.default_rng(0), [size for topic in SUITE for size in topic]
    clusters, topics = np.repeat(range(len(sizes)), sizes), np.repeat(range(len(SUITE)), list(map(sum, SUITE)))
    lost = (
        np.concatenate([clustered_outcomes(random, *topic, correlation) for topic in zip(SUITE, rates, strict=True)])
        for _ in range(draws)
    )
    return np.array([stats.false_discovery_control(excess_p_values(drawn, clusters, topics)) <= 0.05 for drawn in lost])


@pytest.mark.parametrize("correlation", [0.3, 0.9])
def test_clusters_that_fall_together_are_not_taken_for_damaged_topics(correlation):
    assert discoveries([0.2] * 8, correlation, 300).any(axis=1).mean() <= 0.05


def test_a_planted_topic_is_found_and_the_others_are_not():
    found = discoveries([0.8, *[0.1] * 7], 0.3, 100)
    assert found[:, 0].mean() >= 0.85
    assert found[:, 1:].any(axis=1).mean() <= 0.05
