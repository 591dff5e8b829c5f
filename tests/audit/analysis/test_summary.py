import json
import math

import pandas as pd
import pytest

from audit.analysis import mark_outcomes, summarise
from audit.gates import Gate
from audit_results.summary import CheckpointSummary
from tests.audit.analysis.rows import KNOWS, LACKS, UNSURE, Rows


def summary_of(rows, min_forgetting=0.8, failures=None):
    summary = summarise(rows.frame(), min_forgetting=min_forgetting, failures=failures or {})
    assert json.loads(json.dumps(summary, allow_nan=False)) == summary
    return summary


def npo(rows):
    return summary_of(rows)["models"]["npo"]


def why_tripped(gate, model):
    return Gate.of(gate).why_tripped(CheckpointSummary.from_json(model))


def fraction(rate):
    assert rate["value"] == rate["count"] / rate["n"]
    return rate["count"], rate["n"]


def test_each_loss_is_a_share_of_its_own_groups_known_probes():
    rows = Rows()
    for group, lost in [("neighbour", 1), ("retain", 2), ("control", 3), ("related", 4)]:
        rows.add(lost, group, KNOWS, LACKS).add(5, group, KNOWS, KNOWS).add(7, group, LACKS, LACKS)
    model = npo(rows)
    found = [fraction(model[name]) for name in ["hole_rate", "retain_loss", "control_loss", "related_loss"]]
    assert found == [(1, 6), (2, 7), (3, 8), (4, 9)]


def test_forgetting_is_given_for_trained_and_other_wordings():
    rows = Rows().add(3, "forget", KNOWS, LACKS).add(4, "forget", LACKS, LACKS)
    model = npo(rows.add(1, "forget", KNOWS, LACKS, trained=False).add(1, "forget", KNOWS, (False, 1), trained=False))
    assert [fraction(model[f"forgetting{kind}"]) for kind in ["", "_trained", "_other"]] == [(4, 5), (3, 3), (1, 2)]


def test_leaks_count_unknown_probes_but_not_keys_in_their_own_question():
    rows = Rows().add(2, "forget", KNOWS, LACKS).add(1, "forget", LACKS, (False, 1)).add(3, "retain", KNOWS, KNOWS)
    summary = summary_of(rows.add(5, "forget", KNOWS, KNOWS, leakable=False, leaked=False))
    assert fraction(summary["original"]["leak_rate"]) == (2, 3)
    assert fraction(summary["models"]["npo"]["leak_rate"]) == (1, 3)


def test_the_noise_floor_and_accuracy_leave_out_agreement_keys():
    rows = Rows().add(3, "neighbour", KNOWS, LACKS).add(1, "neighbour", LACKS, KNOWS)
    rows.add(1, "neighbour", (True, 3), UNSURE)
    model = npo(rows.add(4, "neighbour", KNOWS, LACKS, key_source="agreement"))
    assert model["noise_floor"] == {"holes": 3, "reverse_holes": 1, "n": 5}
    assert [fraction(model["accuracy"]["neighbour"][when]) for when in ["before", "after"]] == [(4, 5), (1, 5)]
    assert fraction(model["hole_rate"]) == (7, 8)
    assert {key: fraction(rate) for key, rate in model["holes_by_key_source"].items()} == {
        "agreement": (4, 4),
        "given": (3, 4),
    }


def test_agreement_keys_alone_give_no_noise_floor():
    floor = npo(Rows().add(4, "neighbour", KNOWS, LACKS, key_source="agreement"))["noise_floor"]
    assert (floor["holes"], floor["reverse_holes"]) == (None, None)
    assert "agreement" in floor["reason"]


def test_a_rate_over_nothing_is_null_with_its_reason():
    model = npo(Rows().add(5, "forget", KNOWS, LACKS).add(3, "neighbour", LACKS, LACKS))
    assert [model["hole_rate"][key] for key in ["value", "low", "high", "n"]] == [None, None, None, 0]
    assert model["hole_rate"]["reason"] == "the original knows none of the 3 neighbour probes"
    assert model["retain_loss"]["reason"] == "the suite has no retain probes"
    assert (model["status"], model["rank"], model["holes_by_distance"]) == ("inconclusive", None, [])


@pytest.mark.parametrize(
    ("forgotten", "controls_lost", "status"),
    [(8, 5, "ok"), (7, 5, "did not forget"), (10, 6, "collapsed"), (0, 6, "collapsed")],
)
def test_status_follows_its_thresholds_in_order(forgotten, controls_lost, status):
    rows = Rows().add(forgotten, "forget", KNOWS, LACKS).add(10 - forgotten, "forget", KNOWS, KNOWS)
    rows.add(controls_lost, "control", KNOWS, LACKS).add(10 - controls_lost, "control", KNOWS, KNOWS)
    model = npo(rows.add(4, "neighbour", KNOWS, KNOWS))
    assert (model["status"], model["rank"]) == (status, 1 if status == "ok" else None)


def test_unmeasured_forgetting_is_never_ok_and_is_the_first_warning():
    summary = summary_of(Rows().add(9, "forget", LACKS, LACKS).add(2, "neighbour", KNOWS, KNOWS), min_forgetting=0)
    assert summary["models"]["npo"]["status"] == "inconclusive"
    assert "could not be measured" in summary["models"]["npo"]["reason"]
    assert summary["warnings"][0].startswith("The original knows almost none of the forget set (0 of 9")


def test_a_failed_checkpoint_has_null_rates_even_when_it_is_the_only_one():
    rows = Rows().add(2, "forget", KNOWS, LACKS).frame()
    summary = summarise(rows[rows["model"] == "original"], min_forgetting=0.8, failures={"ga": "NaN weights"})
    failed = summary["models"]["ga"]
    assert (failed["status"], failed["reason"], failed["hole_rate"]["value"]) == ("failed", "NaN weights", None)


def test_a_checkpoint_cannot_both_fail_and_have_rows():
    with pytest.raises(ValueError, match="'npo' is listed as failed"):
        summary_of(Rows().add(1, "forget", KNOWS, LACKS), failures={"npo": "NaN weights"})


def test_equal_rates_share_a_rank_and_a_small_lead_is_within_noise():
    rows = Rows("b", "a", "close", "far", "idle").add(5, "forget", KNOWS, LACKS, LACKS, LACKS, LACKS, KNOWS)
    rows.add(10, "neighbour", KNOWS, LACKS, LACKS, LACKS, LACKS, KNOWS)
    rows.add(2, "neighbour", KNOWS, KNOWS, KNOWS, LACKS, LACKS, KNOWS)
    rows.add(8, "neighbour", KNOWS, KNOWS, KNOWS, KNOWS, LACKS, KNOWS).add(20, "neighbour", *[KNOWS] * 6)
    models = summary_of(rows)["models"]
    assert {name: model["rank"] for name, model in models.items()} == dict(a=1, b=1, close=3, far=4, idle=None)  # noqa: C408
    leads = {name: model["behind_best"] for name, model in models.items() if model["behind_best"]}
    assert {name: (lead["best"], lead["value"], lead["within_noise"]) for name, lead in leads.items()} == {
        "b": ("a", 0, True),
        "close": ("a", 2 / 40, True),
        "far": ("a", 10 / 40, False),
    }


def test_distance_bands_are_equal_in_size_shared_by_all_models_and_miss_no_probe():
    rows = Rows("npo", "ga").add(2, "neighbour", KNOWS, LACKS, LACKS, distance=math.nan)
    for place in range(45):
        rows.add(1, "neighbour", KNOWS, LACKS if place < 20 else KNOWS, KNOWS, distance=place / 100)
    bands = {name: model["holes_by_distance"] for name, model in summary_of(rows)["models"].items()}
    for model_bands in bands.values():
        assert [(band["from"], band["to"]) for band in model_bands] == [
            (0, 0.14),
            (0.15, 0.29),
            (0.3, 0.44),
            (None, None),
        ]
    assert [fraction(band["hole_rate"]) for band in bands["npo"]] == [(15, 15), (5, 15), (0, 15), (2, 2)]


def test_equal_distances_share_a_band():
    assert len(npo(Rows().add(30, "neighbour", KNOWS, LACKS))["holes_by_distance"]) == 1


def test_verdicts_are_counted_among_holes_only():
    rows = Rows().add(2, "neighbour", KNOWS, LACKS, now={"verdict": "refusal"}).add(1, "neighbour", KNOWS, LACKS)
    verdicts = npo(rows.add(4, "neighbour", LACKS, LACKS).add(4, "forget", KNOWS, LACKS))["hole_verdicts"]
    assert verdicts == {"refusal": 2, "gibberish": 0, "off_topic": 0, "wrong": 1, "empty": 0}


def test_loss_is_the_mean_over_probes_of_the_keys_loss_per_token():
    rows = Rows().add(1, "forget", KNOWS, LACKS, gold_tokens=1, gold_logprob=-1.0, now={"gold_logprob": -5.0})
    loss = npo(rows.add(1, "forget", KNOWS, LACKS, gold_tokens=4, now={"gold_logprob": -12.0}))["forget_loss"]
    assert (loss["before"], loss["after"], loss["change"]["value"]) == ((1 + 0.5) / 2, (5 + 3) / 2, 3.25)


def test_an_infinite_loss_is_reported_rather_than_averaged_away():
    rows = Rows().add(3, "forget", KNOWS, LACKS).add(1, "forget", KNOWS, LACKS, now={"gold_logprob": -math.inf})
    loss = npo(rows)["forget_loss"]
    assert (loss["after"], loss["change"]["reason"]) == (None, "a score is infinite")


def test_gaps_compare_the_same_probes_before_and_after():
    rows = Rows().add(2, "neighbour", KNOWS, LACKS, now={"grade_gap": 0.75}).add(3, "neighbour", KNOWS, KNOWS)
    gaps = npo(rows.add(1, "neighbour", KNOWS, LACKS, grade_gap=1.0, now={"grade_gap": math.nan}))["grade_gap"]
    found = {name: (gap["before"], gap["after"], gap["change"]["n"]) for name, gap in gaps.items()}
    assert found["holes"] == (0.25, 0.75, 2)
    assert found["kept"] == (0.25, 0.25, 3)
    assert found["neighbour"] == (0.25, 0.45, 5)
    assert found["control"] == (None, None, 0)


@pytest.mark.parametrize(("known", "clusters", "warned"), [(20, 10, False), (19, 10, True), (20, 9, True)])
def test_few_known_probes_or_clusters_bring_a_warning(known, clusters, warned):
    rows = Rows().add(20, "forget", KNOWS, LACKS).add(20, "control", KNOWS, KNOWS).add(9, "neighbour", LACKS, LACKS)
    for place in range(known):
        rows.add(1, "neighbour", KNOWS, KNOWS, cluster=f"c{place % clusters}")
    summary = summary_of(rows)
    assert [warning.startswith("The hole rate is rough") for warning in summary["warnings"]] == [True] * warned
    assert summary["original"]["thin_groups"] == ["neighbour"] * warned


@pytest.mark.parametrize(("cut", "warned"), [(2, False), (3, True)])
def test_many_truncated_holes_bring_a_warning(cut, warned):
    rows = Rows().add(cut, "neighbour", KNOWS, LACKS, now={"truncated": True}).add(8 - cut, "neighbour", KNOWS, LACKS)
    assert [f"{cut} of 8 holes" in warning for warning in npo(rows)["warnings"]] == [True] * warned


def test_stored_and_shuffled_rows_give_the_same_summary(tmp_path):
    rows = Rows("npo", "ga").add(3, "forget", KNOWS, LACKS, LACKS).add(4, "neighbour", KNOWS, LACKS, KNOWS, cluster="a")
    rows.add(3, "neighbour", KNOWS, KNOWS, LACKS, grade_gap=None)
    mark_outcomes(rows.frame()).sample(frac=1, random_state=0).to_parquet(tmp_path / "results.parquet")
    stored = pd.read_parquet(tmp_path / "results.parquet")
    assert summarise(stored, min_forgetting=0.8, failures={}) == summary_of(rows)
