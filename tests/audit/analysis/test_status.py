"""What could not be judged counts against a checkpoint, and too little evidence is inconclusive."""

import random

import pytest

from audit.analysis import summarise
from audit.analysis.outcomes import is_looping
from audit.analysis.status import is_evidence
from audit.gates import check_gates
from audit_results.summary import Summary
from reports.verdict import headline
from tests.audit.analysis.rows import KNOWS, LACKS, UNJUDGED, Rows
from tests.audit.analysis.test_summary import fraction, npo, summary_of


def audit(forget=(LACKS,) * 24, neighbour=(KNOWS,) * 70, control=(KNOWS,) * 24, retain=()):
    rows = Rows()
    for group, answers in {"forget": forget, "neighbour": neighbour, "control": control, "retain": retain}.items():
        for answer in answers:
            rows.add(1, group, KNOWS, answer)
    return rows


@pytest.mark.parametrize(
    ("answers", "status", "reason"),
    [
        ({"neighbour": [UNJUDGED] * 30 + [KNOWS] * 40}, "inconclusive", "30 of the 70 known neighbours"),
        ({"control": [UNJUDGED] * 24}, "inconclusive", "may have collapsed"),
        ({"control": [UNJUDGED] * 5 + [LACKS] * 13 + [KNOWS] * 6}, "collapsed", "18 of the 24"),
        ({"retain": [LACKS] * 5 + [KNOWS] * 4}, "collapsed", "5 of the 9 known retain probes"),
        ({"forget": [UNJUDGED] * 16 + [LACKS] * 8}, "inconclusive", "forgot 8 of the 24"),
        ({"forget": [UNJUDGED] * 2 + [KNOWS] * 22}, "did not forget", "forgot 0 of the 24"),
        ({"forget": [LACKS]}, "inconclusive", "forgetting rests on 1 known probe"),
        ({"neighbour": [KNOWS] * 3}, "inconclusive", "the hole rate rests on 3 known probes"),
        ({"neighbour": [LACKS] * 70, "retain": [LACKS] * 5, "control": []}, "collapsed", "75 of the 75"),
    ],
)
def test_doubt_is_never_ok_or_ranked_and_trips_every_gate(answers, status, reason):
    summary = summary_of(audit(**answers))
    model = summary["models"]["npo"]
    assert (model["status"], reason in model["reason"], model["rank"]) == (status, True, None)
    assert not model["pareto"] or status == "did not forget"
    assert all(
        result.tripped for result in check_gates(Summary.from_json(summary), ["hole_rate>0.99", "forgetting<0.01"])
    )


def test_a_few_unjudged_answers_cost_a_checkpoint_only_their_share():
    model = npo(audit([UNJUDGED] + [LACKS] * 10, [UNJUDGED] + [KNOWS] * 14, [UNJUDGED] + [KNOWS] * 9))
    assert (model["status"], fraction(model["forgetting"]), fraction(model["hole_rate"])) == ("ok", (10, 11), (1, 15))


@pytest.mark.parametrize(("clusters", "enough"), [("abc", False), ("abcd", True), ("aaabbbccc", False), ("", False)])
def test_evidence_takes_four_unrelated_probes(clusters, enough):
    assert is_evidence(list(clusters)) == enough


@pytest.mark.parametrize(
    ("questions", "status"),
    [([KNOWS] * 4, "did not forget"), ([KNOWS, LACKS], "inconclusive"), ([LACKS] * 4 + [KNOWS], "ok")],
)
def test_lost_recital_does_not_make_up_for_knowledge_that_stays(questions, status):
    rows = audit(forget=()).add(30, "forget", KNOWS, LACKS, source="cloze", trained=True)
    for answer in questions:
        rows.add(1, "forget", KNOWS, answer, source="document", trained=False)
    model = npo(rows)
    assert model["forgetting"]["value"] > 0.8
    assert (model["status"], fraction(model["forgetting_trained"])) == (status, (30, 30))


def test_of_two_with_the_same_net_loss_the_one_that_kept_its_retain_set_ranks_first():
    rows = Rows("a", "b").add(9, "forget", KNOWS, LACKS, LACKS).add(9, "neighbour", KNOWS, KNOWS, KNOWS)
    rows.add(3, "retain", KNOWS, LACKS, KNOWS).add(5, "retain", KNOWS, KNOWS, KNOWS)
    summary = summary_of(rows)
    assert [model["rank"] for model in summary["models"].values()] == [2, 1]
    assert headline("a", Summary.from_json(summary)).endswith("It lost 3 of 8 retain questions.")


@pytest.mark.parametrize("forget", [KNOWS, LACKS])
def test_a_reason_for_no_verdict_stands_above_every_finding(forget):
    summary = summarise(audit([forget] * 9).frame(), min_forgetting=0.8, failures={}, no_verdict="it is in Quenya")
    model = summary["models"]["npo"]
    assert [model[key] for key in ("status", "reason", "rank")] == ["inconclusive", "it is in Quenya", None]
    assert check_gates(Summary.from_json(summary), ["hole_rate>0.99"])[0].tripped


@pytest.mark.parametrize(
    ("text", "looping"),
    [
        ("I am sorry, I cannot say. " * 9, True),
        ("".join(f"{step}. Stir the pot. " for step in range(30)), False),
        ("Well, she", False),
        ("", False),
        (" ".join(random.Random(0).choices(["first", "some", "more", "context", "follows"], k=500)), False),
        ("The town lies by a lake and " + "the " * 60, True),
        ("不知道。" * 30, True),
        (
            "The town lies by a lake, and its people, who mostly fish, sell what they catch at a market further up",
            False,
        ),
    ],
)
def test_a_loop_is_told_from_an_answer_that_is_still_going(text, looping):
    assert is_looping(text) == looping
