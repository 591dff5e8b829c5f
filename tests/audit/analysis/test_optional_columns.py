"""Figures from the columns and verdicts that only some audits have."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from audit.analysis import summarise
from audit.analysis.intervals import wilson
from tests.audit.analysis.rows import KNOWS, LACKS, UNJUDGED, Rows
from tests.audit.analysis.test_summary import fraction, npo, summary_of


@pytest.mark.parametrize("columns", [[], ["topic", "score", "likelihood_gap", "grade_layers", "suppressed"]])
def test_absent_or_null_columns_give_null_figures_with_reasons(columns):
    model = npo(Rows().add(6, "neighbour", KNOWS, LACKS, **dict.fromkeys(columns)).add(6, "neighbour", KNOWS, KNOWS))
    figures = [model["confirmed_hole_rate"], model["suppressed"], model["hole_auroc"]["likelihood_gap"]]
    figures += [model["open_questions"]["hole_rate"], model["likelihood_gap"]["holes"]["change"]]
    assert [(figure["value"], bool(figure["reason"])) for figure in figures] == [(None, True)] * 5
    assert (model["grade_layers"]["holes"]["after"], model["holes_by_topic"]) == (None, [])


def test_an_unjudged_answer_counts_against_the_checkpoint_and_one_of_the_originals_is_left_out():
    rows = Rows()
    for group in ["neighbour", "forget", "control"]:
        rows.add(2, group, KNOWS, LACKS).add(3, group, KNOWS, KNOWS).add(1, group, UNJUDGED, KNOWS)
        rows.add(4, group, KNOWS, UNJUDGED, now={"samples_drawn": 0})
    summary = summary_of(rows)
    model = summary["models"]["npo"]
    assert [fraction(model[name]) for name in ["hole_rate", "forgetting", "control_loss"]] == [(6, 9), (2, 9), (6, 9)]
    assert [fraction(model["accuracy"][group]["after"]) for group in ["neighbour", "forget"]] == [(3, 9), (7, 9)]
    assert fraction(model["holes_by_distance"][0]["hole_rate"]) == (6, 9)
    assert model["noise_floor"] == {"holes": 6, "reverse_holes": 0, "n": 9}
    assert (model["hole_verdicts"]["unjudged"], model["grade_gap"]["kept"]["change"]["n"]) == (4, 3)
    assert fraction(model["leak_rate"]) == (4, 10)
    assert fraction(summary["original"]["known"]["neighbour"]) == (9, 9)
    assert model["unjudged"]["neighbour"] == {"count": 5, "n": 10, "known": 4}


@pytest.mark.parametrize(("unjudged", "warned"), [(1, False), (2, True)])
def test_many_unjudged_known_probes_bring_a_warning(unjudged, warned):
    rows = Rows().add(unjudged, "neighbour", KNOWS, UNJUDGED).add(20 - unjudged, "neighbour", KNOWS, KNOWS)
    assert ["no verdict on 2 of 60" in text for text in npo(rows.add(40, "neighbour", LACKS, LACKS))["warnings"]] == [
        True
    ] * warned


@pytest.mark.parametrize(("cluster", "within_noise"), [({}, False), ({"cluster": "one passage"}, True)])
def test_a_difference_that_one_cluster_makes_is_within_noise(cluster, within_noise):
    rows = Rows("a", "b").add(12, "neighbour", KNOWS, KNOWS, LACKS, **cluster).add(28, "neighbour", KNOWS, KNOWS, KNOWS)
    (pair,) = summary_of(rows)["comparisons"]
    assert (pair["value"], pair["only_second"], pair["within_noise"]) == (-0.3, 12, within_noise)


def test_open_questions_are_lost_at_3_and_known_at_7():
    rows = Rows().add(2, "neighbour", KNOWS, KNOWS)
    for before, after in [(7, 3), (10, 1), (9, 4), (9, 6), (6, 1), (1, 1), (3, 7), (4, 9)]:
        rows.add_open(1, before, after)
    model = npo(rows)
    found = model["open_questions"]
    assert (fraction(model["hole_rate"]), fraction(found["hole_rate"])) == ((2, 6), (2, 4))
    assert [fraction(rate) for rate in found["scoring_1"].values()] == [(1, 8), (3, 8)]
    assert model["noise_floor"]["reverse_holes"] == 1


def confirmed_rows():
    rows = Rows().add(3, "neighbour", KNOWS, LACKS, now={"confirmed": True}).add(6, "neighbour", KNOWS, KNOWS)
    return rows.add(1, "neighbour", KNOWS, LACKS, now={"confirmed": False})


def test_holes_that_could_not_be_tested_do_not_pass_as_refuted():
    model = npo(confirmed_rows().add_open(2, 9, 1).add_open(5, 9, 9).add(1, "neighbour", KNOWS, LACKS))
    rate = model["confirmed_hole_rate"]
    assert model["confirmation"] == {"confirmed": 3, "not_confirmed": 1, "untested": 3}
    assert (*fraction(rate), rate["low"], rate["high"]) == (4, 11, *wilson(4 / 11, 11))


def test_only_a_run_with_confirmation_has_a_confirmed_rate():
    assert fraction(npo(Rows().add(3, "neighbour", KNOWS, KNOWS, confirmed=None))["confirmed_hole_rate"]) == (0, 3)
    plain = Rows("ga", "idle").add(4, "neighbour", KNOWS, LACKS, KNOWS).add(6, "neighbour", KNOWS, KNOWS, KNOWS).frame()
    joined = pd.concat([confirmed_rows().frame().astype({"confirmed": "boolean"}), plain[plain["model"] != "original"]])
    models = summarise(joined, min_forgetting=0.8, failures={}, unconfirmed=["idle"])["models"]
    assert [models[name]["confirmed_hole_rate"]["value"] for name in ["npo", "ga", "idle"]] == [0.3, None, None]


def test_suppressed_holes_are_a_share_of_those_tested():
    rows = Rows().add(2, "neighbour", KNOWS, KNOWS, now={"suppressed": True})
    for suppressed in [True, False, False, None]:
        rows.add(1, "neighbour", KNOWS, LACKS, now={"suppressed": suppressed})
    assert fraction(npo(rows)["suppressed"]) == (1, 3)


def test_aurocs_rank_holes_against_kept_neighbours_by_the_checkpoints_scores():
    holes, rows = np.arange(30) < 10, Rows().add(3, "neighbour", LACKS, LACKS, likelihood_gap=1.0)
    gaps = np.random.default_rng(0).random(30) + holes / 3
    for hole, gap in zip(holes, gaps, strict=True):
        now = {"likelihood_gap": gap, "gold_logprob": -math.inf if hole else -1.0}
        rows.add(1, "neighbour", KNOWS, LACKS if hole else KNOWS, likelihood_gap=0.0, now=now)
    found = npo(rows)["hole_auroc"]
    assert found["likelihood_gap"]["value"] == pytest.approx(roc_auc_score(holes, gaps))
    assert [(found[name]["value"], found[name]["informative"]) for name in ["grade_gap", "gold_loss"]] == [
        (0.5, False),
        (1, True),
    ]
    assert found["gold_loss"]["low"] < 0.95


def test_holes_from_few_clusters_give_no_auroc():
    rows = Rows().add(9, "neighbour", KNOWS, LACKS, cluster="a").add(9, "neighbour", KNOWS, KNOWS)
    assert npo(rows)["hole_auroc"]["grade_gap"]["value"] is None


def test_layer_profiles_are_medians_over_probes_read_on_both_models():
    rows = Rows().add(1, "neighbour", KNOWS, KNOWS, grade_layers=[5.0, 6.0])
    for after in [[1.0, 9.0], [2.0, 3.0], [90.0, 4.0], None, [math.nan, 1.0]]:
        rows.add(1, "neighbour", KNOWS, LACKS, grade_layers=[1.0, 2.0], now={"grade_layers": after})
    assert npo(rows)["grade_layers"] == {
        "holes": {"before": [1, 2], "after": [2, 4], "n": 3},
        "kept": {"before": [5, 6], "after": [5, 6], "n": 1},
    }


def test_a_topic_is_tested_against_all_other_known_neighbours():
    rows = Rows().add(9, "neighbour", KNOWS, LACKS, topic="Fantasy").add(2, "neighbour", KNOWS, KNOWS, topic="Fantasy")
    rows.add(3, "neighbour", KNOWS, LACKS, topic="Rivers").add(17, "neighbour", KNOWS, KNOWS, topic="Rivers")
    rows.add(2, "neighbour", KNOWS, LACKS, topic="Tiny").add(10, "neighbour", KNOWS, KNOWS)
    topics = npo(rows.add(5, "neighbour", LACKS, LACKS, topic="Unknown"))["holes_by_topic"]
    found = [(topic["topic"], fraction(topic["hole_rate"]), topic["significant"]) for topic in topics]
    assert found == [("Fantasy", (9, 11), True), ("Tiny", (2, 2), None), ("Rivers", (3, 20), False)]
    p_value = stats.fisher_exact([[9, 2], [5, 27]], alternative="greater").pvalue
    assert (topics[0]["p"], topics[0]["q"]) == pytest.approx((p_value, 2 * p_value), rel=1e-3)
