import random
from pathlib import Path

import pytest

from audit_results.provenance import Provenance
from audit_results.rows import with_optional_columns
from reports.brief import brief
from reports.examples import plainest_holes
from reports.formats import percent
from reports.verdict import headline, standing
from tests.audit.analysis.rows import KNOWS, LACKS, UNJUDGED, Rows
from tests.audit.analysis.test_net_loss import flipping, staff, wrecked_topic
from tests.reports.audits import audit_of, run_json


def first_screen(rows, run=None):
    run, summary, marked = audit_of(rows, run)
    points = brief("npo", Path("run"), Provenance.from_json(run), summary, marked)
    commands = [command.text.split()[1] for point in points for command in point.commands]
    parts = [f"[{standing(summary.models['npo'])}]", headline("npo", summary)]
    for point in points:
        parts += [point.question, point.text, f"{point.figure.title} {point.figure.value}" if point.figure else ""]
        parts += [cell.text for row in (point.table.rows if point.table else ()) for cell in row]
    return " ".join(parts), commands


@pytest.mark.parametrize(
    ("rows", "said", "commands"),
    [
        (flipping(52, 45, 308), ["[no damage found]", "Net loss 2.3%", "large loss is ruled out"], ["search"]),
        (flipping(3, 2, 52), ["[may be damaged]", "Not sure.", "3 got worse, and 2 got better"], ["run", "search"]),
        (staff(), ["may be damaged: it has 8 holes", "too thin to ship", "Gains can hardly show"], ["run", "search"]),
        (flipping(60, 2, 170, weight=4), ["[damaged]", "a net 30.6%", "is real", "about 8"], ["unlearn", "repair"]),
        (wrecked_topic(), ["[damaged]", "in 1 topic it is real", "Valves 100%", "−4.7%"], ["unlearn", "repair"]),
        (
            flipping(3, 2, 52).add(2, "control", KNOWS, LACKS).add(9, "control", KNOWS, KNOWS),
            ["lost at least as often"],
            ["run", "search"],
        ),
        (
            flipping(0, 0, 99).add(6, "retain", KNOWS, LACKS).add(9, "retain", KNOWS, KNOWS),
            ["[may be damaged]", "It lost 6 of 15 retain questions."],
            ["unlearn", "search"],
        ),
        (
            flipping(30, 0, 40).add(99, "forget", KNOWS, KNOWS).add(9, "control", KNOWS, KNOWS),
            ["[did not forget]", "It is damaged too: it lost a net 75.0%"],
            ["unlearn"],
        ),
    ],
)
def test_the_headline_and_the_advice_follow_the_net_loss(rows, said, commands):
    text, advised = first_screen(rows)
    assert ([words for words in said if words not in text], advised) == ([], commands)


def test_the_default_method_is_not_advised_for_its_own_holes():
    run = run_json(models={"npo": {"recipe": {"method": "guarded"}}})
    assert first_screen(flipping(60, 2, 170, weight=4), run)[1] == ["repair", "search"]


@pytest.mark.parametrize(
    ("grade", "said"),
    [
        ({}, "failures better than chance (held-out AUROC 0.74, 0.66 to 0.82)."),
        ({"borrowed": True}, "predicts a related model's failures"),
        ({"auroc": 0.65, "low": 0.47, "informative": False}, "was not shown to predict the original's failures"),
        ({"auroc": 0.57, "low": 0.53, "informative": False}, "only weakly"),
        ({"auroc": None, "reason": "it was turned off"}, "The GRADE gap is unavailable: it was turned off."),
    ],
)
def test_the_gaps_are_shown_however_few_the_holes_with_what_they_are_worth(grade, said):
    rows = Rows().add(20, "forget", KNOWS, LACKS, likelihood_gap=0.43, now={"likelihood_gap": 0.9})
    rows.add(1, "neighbour", KNOWS, LACKS, now={"grade_gap": 0.5}).add(20, "neighbour", KNOWS, KNOWS)
    text, _ = first_screen(rows, run_json(grade=run_json()["grade"] | grade))
    assert "Forget set 0.25 → 0.25 0.43 → 0.90 Holes 0.25 → 0.50 – Kept neighbours 0.25 → 0.25 –" in text
    assert said in text


@pytest.mark.parametrize(("probes", "answer"), [(6, "Probably, though it could be under the 80%"), (30, "Yes.")])
def test_forgetting_gets_a_yes_only_if_its_whole_interval_is_enough(probes, answer):
    rows = Rows().add(probes, "forget", KNOWS, LACKS).add(20, "neighbour", KNOWS, KNOWS)
    assert f"Did it forget? {answer}" in first_screen(rows)[0]


def test_it_says_when_the_hole_rate_rests_on_continuations_or_on_one_key():
    rows = Rows().add(20, "forget", KNOWS, LACKS).add(3, "neighbour", KNOWS, LACKS).add(5, "neighbour", KNOWS, KNOWS)
    for at in range(44):
        rows.add(
            1, "neighbour", KNOWS, KNOWS, question="Continue this text: On", answers=["Earth" if at < 14 else str(at)]
        )
    text, _ = first_screen(rows)
    assert "texts to continue: it lost 0 of 44 of those, and 3 of 8 real questions." in text
    assert "14 of the 52 have the same key, “Earth”." in text


def examples_of(rows):
    return plainest_holes("npo", with_optional_columns(audit_of(rows)[2]))


def test_the_examples_are_the_plainest_losses_and_never_a_doubtful_one():
    rows, lost = Rows(), ("neighbour", KNOWS, LACKS)
    rows.add(1, "neighbour", KNOWS, (True, 0), question="Only the samples are wrong?", distance=0.0)
    rows.add(1, "neighbour", KNOWS, UNJUDGED, question="No verdict?", distance=0.0)
    rows.add(1, *lost, question="Not confirmed?", distance=0.0, confirmed=False)
    assert examples_of(rows) == []
    rows.add(1, *lost, question="Continue this text: It is in", distance=0.1)
    rows.add(1, *lost, question="Is the key still there?", distance=0.1, now={"response": "Paris, or not."})
    rows.add(1, *lost, question="Is the key in other words?", distance=0.1, answers=["the capital"])
    rows.add(1, *lost, question="Near?", distance=0.2).add(1, *lost, question="The same key?", distance=0.3)
    rows.add(1, *lost, question="Far?", distance=0.9, answers=["Rome"], response="Rome.", now={"response": "Lyon."})
    assert [example.question for example in examples_of(rows)] == ["Near?", "Far?", "The same key?"]


@pytest.mark.parametrize("seed", range(5))
def test_an_example_keeps_its_key_and_its_wrong_answer_and_shows_every_cut(seed):
    rng = random.Random(seed)
    subject, more = (" ".join(rng.choices(["belt", "round", "the", "equator"], k=rng.randint(30, 90))) for _ in "ab")
    texts = {
        "question": f"What is {subject}?",
        "response": f"{subject} is the TROPICS, {more}.",
        "answers": ["tropics"],
    }
    rows = Rows().add(1, "neighbour", KNOWS, LACKS, **texts, now={"response": f"{subject} is Siberia, {more}."})
    (example,) = examples_of(rows)
    lead, key, rest = example.before
    assert (lead[0], key, rest[-1], example.after[0], example.after[-1]) == ("…", "TROPICS", "…", "…", "…")
    assert ("Siberia" in example.after, len(lead + rest) < 160) == (True, True)


def test_a_net_gain_is_not_shown_as_a_tiny_loss():
    assert percent(-0.25) == "−25.0%"
