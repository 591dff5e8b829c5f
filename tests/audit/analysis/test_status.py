"""What could not be judged counts against a checkpoint, and too little evidence is inconclusive."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.analysis.outcomes import is_looping
from audit.analysis.status import is_evidence
from audit.gates import check_gates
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
    assert all(own["tripped"] for own in check_gates(summary, ["hole_rate>0.99", "forgetting<0.01"]))


def test_a_few_unjudged_answers_cost_a_checkpoint_only_their_share():
    model = npo(audit([UNJUDGED] + [LACKS] * 10, [UNJUDGED] + [KNOWS] * 14, [UNJUDGED] + [KNOWS] * 9))
    assert (model["status"], fraction(model["forgetting"]), fraction(model["hole_rate"])) == ("ok", (10, 11), (1, 15))


@pytest.mark.parametrize(("clusters", "enough"), [("abc", False), ("abcd", True), ("aaabbbccc", False), ("", False)])
def test_evidence_takes_four_unrelated_probes(clusters, enough):
    assert is_evidence(list(clusters)) == enough


@settings(derandomize=True, max_examples=5, deadline=None)
@given(st.lists(st.sampled_from([KNOWS, LACKS]), min_size=8, max_size=8), st.sets(st.integers(0, 7), min_size=1))
def test_hiding_answers_from_the_judge_never_helps(answers, hidden):
    def measured(own):
        return npo(audit([LACKS] * 4 + own, [KNOWS] * 4 + own, own))

    plain, hiding = measured(answers), measured([UNJUDGED if at in hidden else own for at, own in enumerate(answers)])
    assert all(hiding[rate]["value"] >= plain[rate]["value"] for rate in ("hole_rate", "control_loss"))
    assert hiding["forgetting"]["value"] <= plain["forgetting"]["value"]
    assert hiding["status"] != "ok" or plain["status"] == "ok"


@pytest.mark.parametrize(
    ("text", "looping"),
    [
        ("I am sorry, I cannot say. " * 9, True),
        ("".join(f"{step}. Stir the pot. " for step in range(30)), True),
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
