import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from audit.analysis.intervals import auroc_bounds, effective_n, mean, net_share, rate, rate_difference, wilson

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
probes = st.lists(st.tuples(st.booleans(), st.booleans(), st.integers(0, 8)), min_size=1, max_size=40)


def bounds(estimate):
    return estimate.low, estimate.high


@pytest.mark.parametrize(("count", "n"), [(81, 263), (15, 148), (0, 20), (1, 29), (7, 7), (1, 2), (0, 1)])
def test_independent_probes_get_the_textbook_wilson_interval(count, n):
    expected = stats.binomtest(count, n).proportion_ci(method="wilson")
    assert bounds(rate(np.arange(n) < count, np.arange(n), if_empty="")) == pytest.approx(tuple(expected))


def test_no_probes_give_null_and_the_reason():
    empty = rate([], [], if_empty="nothing known")
    assert (empty.value, *bounds(empty), empty.n, empty.reason) == (None, None, None, 0, "nothing known")


@pytest.mark.parametrize("count", [0, 3, 10])
def test_copying_each_probe_within_its_cluster_adds_no_certainty(count):
    copies = rate(np.repeat(np.arange(10) < count, 5), np.repeat(np.arange(10), 5), if_empty="")
    assert bounds(copies) == pytest.approx(wilson(count / 10, 10))


def test_a_clustered_bound_is_the_most_that_shares_of_the_clusters_within_pearsons_limit_give():
    lost, sizes = np.array([3, 0, 1, 2, 5, 0, 1, 1, 2, 0, 3, 1]), np.array([6, 4, 5, 8, 7, 3, 6, 9, 4, 5, 8, 7])
    missed = sizes @ sizes / sizes.sum()
    limits = [
        {"type": "eq", "fun": lambda q: q.sum() - 12},
        {"type": "ineq", "fun": lambda q: 1.959964**2 - ((q[:-1] - 1) ** 2 / q[:-1]).sum() - q[-1]},
    ]
    best = optimize.minimize(
        lambda q: -(q @ np.append(lost, missed)) / (q @ np.append(sizes, missed)),
        np.append(np.ones(12), 0),
        bounds=[(0.01, 12)] * 12 + [(0, 12)],
        constraints=limits,
        tol=1e-10,
    )
    outcomes = np.concatenate([np.arange(size) < count for count, size in zip(lost, sizes, strict=True)])
    assert rate(outcomes, np.repeat(np.arange(12), sizes), if_empty="").high == pytest.approx(-best.fun, abs=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_raising_an_outcome_lowers_neither_end(seed):
    random = np.random.default_rng(seed)
    clusters = np.repeat(np.arange(count := random.integers(1, 16)), random.choice([1, 1, 1, 2, 5, 14], count))
    weights = random.choice([1.0, 1.0 + 4 * (seed % 2)], n := len(clusters))
    base, changes = np.append(True, random.random(n - 1) < 0.7), -np.ones(n)
    ends = []
    for probe in random.permutation(np.tile(np.arange(n), 2)):
        changes[probe] += 1
        found = rate(changes > 0, clusters, weights, if_empty=""), net_share(changes, clusters, weights, base, (2, 3))
        assert all(one.low <= one.value <= one.high for one in found)
        ends.append([end for one in found for end in bounds(one)])
    assert np.diff(ends, axis=0).min() >= -1e-9


def test_effective_n_matches_a_hand_calculation():
    # Ten clusters of four. Residual sums are -2, 2, -1, -1, 1, 1 and four zeros, and s^2 = 10/39.
    values = np.concatenate([np.arange(4) < count for count in [0, 4, 1, 1, 3, 3, 2, 2, 2, 2]]).astype(float)
    measured = (12 / 0.9) / (40 * 10 / 39)
    expected = 40 / ((11.5 * measured + 0.2 * 4) / 10.2)
    assert effective_n(values, np.repeat(np.arange(10), 4)) == pytest.approx(expected, rel=1e-5)


@quick
@given(probes)
def test_clusters_never_narrow_an_interval(drawn):
    outcomes, _, clusters = map(np.array, zip(*drawn, strict=True))
    found = rate(outcomes, clusters, if_empty="")
    low, high = wilson(outcomes.mean(), len(outcomes))
    assert 0 <= found.low <= low + 1e-12
    assert high - 1e-12 <= found.high <= 1
    assert found.low <= found.value <= found.high


@quick
@given(probes)
def test_swapping_two_models_mirrors_their_difference(drawn):
    first, second, clusters = zip(*drawn, strict=True)
    forward, backward = rate_difference(first, second, clusters), rate_difference(second, first, clusters)
    assert bounds(forward) == pytest.approx((-backward.high, -backward.low))
    assert -1 <= forward.low <= forward.value <= forward.high <= 1


def test_a_paired_difference_follows_bonett_and_price():
    # Of 48 probes, 9 are true only in the first and 4 only in the second: p = 10/50 and q = 5/50.
    first = [True] * 9 + [False] * 4 + [True] * 15 + [False] * 20
    second = [False] * 9 + [True] * 4 + [True] * 15 + [False] * 20
    found, margin = rate_difference(first, second, range(48)), 1.959964 * (0.29 / 50) ** 0.5
    assert (found.value, *bounds(found)) == pytest.approx((5 / 48, 0.1 - margin, 0.1 + margin))


def test_independent_measurements_get_students_interval():
    values = [0.1, 0.4, 0.35, 0.8, 0.6]
    assert bounds(mean(values, range(5))) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_copied_measurements_get_about_students_interval_on_the_clusters():
    values = [0.1, 0.4, 0.35, 0.8, 0.6]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    found = mean(np.repeat(values, 10), np.repeat(range(5), 10))
    assert found.high - found.low == pytest.approx((high - low) * (40 / 49) ** 0.5)  # s is over 49, not 4


def test_an_aurocs_bounds_are_wilsons_for_one_pair_and_leave_room_under_a_perfect_score():
    assert auroc_bounds(1.0, 1, 1) == pytest.approx(wilson(1, 1), abs=1e-4)
    assert 0.5 < auroc_bounds(1.0, 5, 20)[0] < 0.9


def test_a_mean_over_one_cluster_has_no_interval():
    found = mean([1.0, 3.0], ["a", "a"])
    assert (found.value, *bounds(found)) == (2.0, None, None)


LAYOUTS = [[2, 3, 5, 8, 12], [1] * 20 + [4] * 5 + [20], [4] * 25]


def clustered_outcomes(random, sizes, truth, correlation):
    """Beta-binomial outcomes, whose correlation within a cluster is `correlation`."""
    spread = 1 / correlation - 1
    chances = random.beta(truth * spread, (1 - truth) * spread, len(sizes))
    return random.random(sum(sizes)) < np.repeat(chances, sizes)


def test_rate_intervals_cover_the_truth_with_few_unequal_clusters():
    random, coverage = np.random.default_rng(0), []
    for sizes, truth, correlation in itertools.product(LAYOUTS, [0.03, 0.2, 0.5], [0.01, 0.3, 0.7]):
        clusters = np.repeat(np.arange(len(sizes)), sizes).astype(str)
        draws = [rate(clustered_outcomes(random, sizes, truth, correlation), clusters, if_empty="") for _ in range(100)]
        coverage.append(np.mean([found.low <= truth <= found.high for found in draws]))
    assert np.mean(coverage) >= 0.95
    assert min(coverage) >= 0.90


def test_a_rare_loss_that_falls_by_whole_clusters_is_still_covered():
    random, sizes = np.random.default_rng(0), [1, 2, 3, 4, 5, 15] * 10
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    draws = [rate(clustered_outcomes(random, sizes, 0.02, 0.7), clusters, if_empty="") for _ in range(500)]
    assert np.mean([found.low <= 0.02 <= found.high for found in draws]) >= 0.90


def test_difference_intervals_cover_the_truth_with_few_unequal_clusters():
    random, coverage = np.random.default_rng(0), []
    for sizes, (first, second) in itertools.product(LAYOUTS, [(0.05, 0.05), (0.3, 0.3), (0.5, 0.2)]):
        clusters = np.repeat(np.arange(len(sizes)), sizes).astype(str)
        draws = [
            rate_difference(*(clustered_outcomes(random, sizes, truth, 0.3) for truth in (first, second)), clusters)
            for _ in range(200)
        ]
        coverage.append(np.mean([found.low <= first - second <= found.high for found in draws]))
    assert np.mean(coverage) >= 0.95
    assert min(coverage) >= 0.90
