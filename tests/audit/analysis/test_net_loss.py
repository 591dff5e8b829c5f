import math

import numpy as np
import pytest

from audit.analysis.intervals import Z, rate
from benchmarks.intervals import net_cell
from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.audit.analysis.test_summary import npo, summary_of, why_tripped


def flipping(worse, better, known, unknown=100, rows=None, weight=1, **changes):
    rows = rows or Rows().add(10, "forget", KNOWS, LACKS)
    rows.add(worse, "neighbour", KNOWS, LACKS, **changes).add(known - worse, "neighbour", KNOWS, KNOWS, **changes)
    rows.add(better, "neighbour", LACKS, KNOWS, weight=weight, **changes)
    return rows.add(unknown - better, "neighbour", LACKS, LACKS, weight=weight, **changes)


def staff():
    """Ten people with five facts each, in two wordings. Two people lose two facts each."""
    rows = Rows().add(10, "forget", KNOWS, LACKS)
    for person in range(10):
        flipping(4 * (person < 2), 0, 10, 0, rows, cluster=f"person {person}")
    return rows


def wrecked_topic(weight=1):
    rows = flipping(12, 0, 12, 4, weight=weight, topic="Valves")
    for topic in "ABCD":
        flipping(3, 8 // weight, 40, 24, rows, weight, topic=topic)
    return rows


@pytest.mark.parametrize(
    ("worse", "better", "known", "weight", "damaged"),
    [
        (52, 45, 308, 1, False),
        (3, 2, 52, 1, False),
        (42, 8, 170, 1, True),
        (42, 8, 170, 5, False),
        (80, 3, 170, 6, True),
    ],
)
def test_only_a_loss_beyond_the_weighted_gains_is_damage(worse, better, known, weight, damaged):
    model = npo(flipping(worse, better, known, weight=weight))
    loss = model["net_loss"]
    assert (loss["value"], model["hole_rate"]["value"]) == ((worse - weight * better) / known, worse / known)
    assert (model["damaged"], model["status"], "one_sided" in loss) == (damaged, "ok", False)
    assert (loss["holes"], loss["reverse_holes"], loss["gains"]) == (worse, better, weight * better)


def test_the_interval_is_about_mcnemars_and_sampling_widens_it():
    loss = npo(flipping(52, 44, 308, 200))["net_loss"]
    margin = Z * math.sqrt(52 + 44) / 308
    assert (loss["low"], loss["high"]) == pytest.approx((8 / 308 - margin, 8 / 308 + margin), abs=0.005)
    sampled = npo(flipping(52, 11, 308, 50, weight=4))["net_loss"]
    assert sampled["value"] == loss["value"]
    assert sampled["high"] - sampled["low"] == pytest.approx(2 * Z * math.sqrt(52 + 11 * 4**2) / 308, rel=0.1)


def test_gains_that_a_thin_sample_could_have_missed_are_allowed_for():
    assert [npo(flipping(12, 0, 170, weight=weight))["damaged"] for weight in (1, 6)] == [True, False]


def test_without_gains_the_loss_could_be_as_high_as_the_hole_rate():
    model = npo(staff())
    loss = model["net_loss"]
    assert (loss["value"], loss["high"], model["damaged"]) == (0.08, model["hole_rate"]["high"], False)
    assert "knows all" in loss["one_sided"]


def test_holes_in_questions_that_the_original_chose_count_in_full():
    model = npo(flipping(20, 0, 30, 0, flipping(2, 2, 70), key_source="agreement"))
    assert (model["net_loss"]["value"], model["damaged"]) == (0.2, True)
    assert "chose 30 of" in model["net_loss"]["one_sided"]


@pytest.mark.parametrize("weight", [1, 4])
def test_gains_elsewhere_hide_a_wrecked_topic_from_neither_the_verdict_nor_a_gate(weight):
    model = npo(wrecked_topic(weight))
    assert (model["net_loss"]["value"], model["damaged"], model["damaged_topics"]) == (-8 / 172, True, 1)
    assert [topic["topic"] for topic in model["holes_by_topic"] if topic["damaged"]] == ["Valves"]
    assert "damaged topic" in why_tripped("net_loss>0.2", model)


def test_a_topic_that_flips_much_both_ways_is_not_damaged():
    model = npo(flipping(2, 2, 100, rows=flipping(15, 14, 25, 40, topic="Dates"), topic="Names"))
    assert (model["holes_by_topic"][0]["significant"], model["damaged"]) == (True, False)
    assert [bool(why_tripped(f"{name}>0.12", model)) for name in ("hole_rate", "net_loss")] == [True, False]


def test_a_topic_with_no_more_holes_than_the_rest_is_damaged_if_it_gained_nothing():
    model = npo(flipping(20, 45, 60, rows=flipping(20, 0, 60, topic="Valves"), topic="Names"))
    assert [topic["topic"] for topic in model["holes_by_topic"] if topic["damaged"]] == ["Valves"]


def test_ranks_differences_and_the_front_follow_the_net_loss():
    rows = Rows("churned", "damaged").add(10, "forget", KNOWS, LACKS, LACKS).add(60, "neighbour", KNOWS, KNOWS, KNOWS)
    rows.add(30, "neighbour", KNOWS, LACKS, LACKS).add(10, "neighbour", KNOWS, LACKS, KNOWS)
    churned, damaged = summary_of(rows.add(20, "neighbour", LACKS, KNOWS, LACKS, weight=2))["models"].values()
    assert [(model["rank_range"], model["pareto"]) for model in (churned, damaged)] == [([1, 1], True), ([2, 2], False)]
    assert (damaged["rank"], damaged["behind_best"]["value"]) == (2, 0.3)


def test_accuracy_is_that_of_all_the_candidates():
    accuracy = npo(flipping(10, 2, 50, 30, weight=5))["accuracy"]["neighbour"]
    assert (accuracy["before"]["value"], accuracy["after"]["value"]) == (50 / 200, (40 + 2 * 5) / 200)


def test_a_weighted_rate_covers_where_a_few_heavy_probes_decide_it():
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        right = random.random(230) < 0.75
        kept = right[right | (random.random(230) < 1 / 6)]
        found = rate(kept, np.arange(len(kept)), np.where(kept, 1, 6), if_empty="")
        covered.append(found.low <= 0.75 <= found.high)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize("changes", [{"weight": 0.5}, {"weight": math.inf}, {"weight": 2, "now": {"weight": 3}}])
def test_a_weight_that_would_give_a_wrong_figure_is_refused(changes):
    with pytest.raises(ValueError, match="weight"):
        npo(Rows().add(1, "neighbour", LACKS, KNOWS, **changes))


@pytest.mark.parametrize(("weight", "clustering"), [(1, (3, 0.5)), (4, (3, 0.1))])
def test_simulated_churn_is_covered_and_seldom_called_damage(weight, clustering):
    covers, _, damaged, paired = net_cell(np.random.default_rng(0), 80, weight, clustering, 0.16, 0.16)
    assert min(covers, paired, 1 - damaged) >= 0.9
