from pathlib import Path

import pytest

from audit_results.provenance import Provenance
from reports.brief import brief, headline
from reports.formats import percent
from tests.audit.analysis.rows import KNOWS, LACKS
from tests.audit.analysis.test_net_loss import flipping, staff, wrecked_topic
from tests.reports.audits import audit_of, run_json


def first_screen(rows, run=None):
    run, summary, marked = audit_of(rows, run)
    points = brief("npo", Path("run"), Provenance.from_json(run), summary, marked)
    commands = [command.text.split()[1] for point in points for command in point.commands]
    return " ".join([headline("npo", summary), *(f"{point.question} {point.text}" for point in points)]), commands


@pytest.mark.parametrize(
    ("rows", "said", "commands"),
    [
        (flipping(52, 45, 308), ["nearby is within noise", "net loss of 2.3%", "no repair"], ["search"]),
        (flipping(3, 2, 52), ["may be damaged", "3 got worse, and 2 got better"], ["run", "search"]),
        (staff(), ["may be damaged: it has 8 holes", "too thin to ship", "Gains can hardly show"], ["run", "search"]),
        (flipping(60, 2, 170, weight=4), ["is damaged", "a net 30.6%", "stands for about 8"], ["repair", "search"]),
        (wrecked_topic(), ["damaged in 1 nearby topic", "“Valves” (12 of 12)", "−4.7%"], ["repair", "search"]),
    ],
)
def test_the_headline_and_the_advice_follow_the_net_loss(rows, said, commands):
    text, advised = first_screen(rows)
    assert ([words for words in said if words not in text], advised) == ([], commands)


@pytest.mark.parametrize(
    ("grade", "said"),
    [
        ({}, "failures better than chance (held-out AUROC 0.74, 0.66 to 0.82)."),
        ({"auroc": 0.52, "low": 0.44, "informative": False}, "no better than chance (held-out AUROC 0.52"),
        ({"auroc": 0.57, "low": 0.53, "informative": False}, "only weakly"),
    ],
)
def test_grade_stands_beside_the_answers_with_what_it_is_worth(grade, said):
    rows = flipping(10, 0, 40, 0, now={"grade_gap": 0.5}).add(4, "control", KNOWS, KNOWS)
    text, _ = first_screen(rows.add(1, "control", KNOWS, LACKS), run_json(grade=run_json()["grade"] | grade))
    gaps = "forget set 0.25 to 0.25 (100% forgotten); neighbours 0.25 to 0.50 (net loss 25.0%); controls 0.25 to 0.25"
    assert f"{gaps} (20.0% lost)." in text
    assert said in text


def test_without_a_gap_the_first_screen_leaves_grade_out():
    assert "GRADE" not in first_screen(flipping(1, 1, 40), run_json(grade={"auroc": None, "informative": False}))[0]


def test_a_net_gain_is_not_shown_as_a_tiny_loss():
    assert percent(-0.25) == "−25.0%"
