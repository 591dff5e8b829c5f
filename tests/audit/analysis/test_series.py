import random

import numpy as np
import pytest

from audit.analysis.series import LEVELS, at_forgetting, best_stop
from audit_results.estimates import Interval, PairedDifference
from audit_results.figures import ModelFigures


def step(forgetting, holes):
    rate = Interval(value=holes, low=holes and holes - 0.05, high=holes and holes + 0.1)
    return ModelFigures(forgetting=Interval(value=forgetting, low=None, high=None), hole_rate=rate, net_loss=rate)


@pytest.mark.parametrize("seed", range(20))
def test_holes_at_a_level_lie_on_the_line_and_are_never_extrapolated(seed):
    rng = random.Random(seed)
    forgetting = sorted(rng.sample([share / 10 for share in range(11)], rng.randint(1, 5)))
    holes = [rng.uniform(0.1, 0.8) for _ in forgetting]
    found = at_forgetting([step(None, None), *map(step, forgetting, holes)])
    for level, rate in zip(LEVELS, found.values(), strict=True):
        expected = np.interp(level, forgetting, holes) if forgetting[0] <= level <= forgetting[-1] else None
        assert rate.to_json() == pytest.approx(step(0, expected).hole_rate.to_json())


def test_the_first_crossing_counts():
    found = at_forgetting([step(0.4, 0.1), step(0.6, 0.3), step(0.4, 0.7), step(0.6, 0.9)])
    assert found["0.5"].value == pytest.approx(0.2)


@pytest.mark.parametrize(("later", "within_noise", "best"), [(0.2, True, "a"), (0.2, False, "b"), (0.6, False, "a")])
def test_a_later_step_is_best_only_with_less_net_loss_beyond_noise(later, within_noise, best):
    pairs = [PairedDifference(value=None, low=None, high=None, n=0, first="a", second="b", within_noise=within_noise)]
    assert (best_stop({"a": step(0.9, 0.4), "b": step(1, later)}, pairs), best_stop({}, pairs)) == (best, None)
