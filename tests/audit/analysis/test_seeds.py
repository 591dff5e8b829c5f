import numpy as np
import pytest
from scipy import stats

from audit.analysis.intervals import rate, rate_difference
from audit.leaderboard.figures import difference_over_seeds, mean_over_seeds
from audit_results.estimates import Interval

PROBES = np.arange(80)


def exactly(value):
    return Interval(value=value, low=value, high=value)


def test_without_error_from_probes_the_interval_is_students():
    values = [0.3, 0.34, 0.41, 0.37]
    found = mean_over_seeds([exactly(value) for value in values])
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_without_error_from_probes_a_difference_is_welchs():
    first, second = [0.3, 0.34, 0.41], [0.2, 0.21, 0.28, 0.22]
    found = difference_over_seeds([[exactly(a - b) for b in second] for a in first])
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected)


def test_a_seed_that_was_not_measured_is_not_left_out():
    assert mean_over_seeds([rate([1, 0], [0, 1], if_empty=""), rate([], [], if_empty="")]).value is None


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_intervals_cover_when_seeds_and_probes_both_vary(seeds):
    """By symmetry the true rate is a half, and the true difference 0."""
    rng, rates, differences = np.random.default_rng(seeds), [], []
    for _ in range(120):
        frailty = rng.normal(size=len(PROBES))
        first, second = frailty + rng.normal(0, 0.2, (2, seeds, 1)) + rng.normal(0, 0.7, (2, seeds, len(PROBES))) > 0
        mean = mean_over_seeds([rate(own, PROBES, if_empty="") for own in first])
        rates.append(mean.low <= 0.5 <= mean.high)
        pairs = [[rate_difference(a, b, PROBES) for b in second] for a in first]
        differences.append(difference_over_seeds(pairs).includes_zero)
    assert min(np.mean(rates), np.mean(differences)) >= 0.93
