"""The parts of a report that only some audits have."""

import re

import pandas as pd
import pytest

from reports.examples import MAX_TOKENS, shading
from tests.audit.analysis.rows import KNOWS, LACKS, UNJUDGED, Rows
from tests.reports.audits import audit_of
from tests.reports.test_hole_report import report, section


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """From stored rows, where lists are arrays and nulls are of every kind."""
    out = tmp_path_factory.mktemp("run")
    tokens = {"grade_tokens": ["Who", " is", " <b>", " Paris"], "grade_token_scores": [0.0, 0.1, 0.5, 1.0]}
    read = {"likelihood_gap": 0.1, "grade_change": 0.0, "grade_norms": [1.0, 2.0, 3.0], **tokens}
    lost = {"likelihood_gap": 0.9, "grade_change": 2.0, "grade_norms": [5.0, 3.0, 1.0]}
    lost |= {"confirm_before": 15, "confirm_after": 2}
    rows = Rows().add(3, "forget", KNOWS, LACKS).add(1, "forget", KNOWS, UNJUDGED).add_open(1, 9, 1).add_open(1, 8, 8)
    rows.add(8, "neighbour", KNOWS, LACKS, topic="Fantasy", **read, now=lost | {"confirmed": True})
    rows.add(1, "neighbour", KNOWS, LACKS, topic="Fantasy", **read, now=lost | {"confirmed": False, "suppressed": True})
    rows.add(2, "neighbour", KNOWS, KNOWS, topic="Fantasy", **read)
    run, summary, marked = audit_of(rows.add(19, "neighbour", KNOWS, KNOWS, topic="Rivers", **read))
    marked.astype({"confirmed": "boolean", "confirm_after": "Int64"}).to_parquet(out / "results.parquet")
    return report(out, (run, summary, pd.read_parquet(out / "results.parquet"))), (out / "npo.html").read_text("utf-8")


def test_topics_show_their_counts_and_the_significant_one_is_marked(pages):
    assert "| Fantasy (**damaged, more than the rest**)<br>9 of 11 lost, net 81.8% |" in pages[0]
    assert "| Rivers<br>0 of 19 lost, net 0% |" in pages[0]


def test_each_hole_says_what_further_tests_found(pages):
    assert re.search(r"\| Confirmed hole rate \| \*\*26.7%\*\* \| 8 of 30", pages[0])
    tags = re.findall(r'<b class="tag">(.*?)</b>', pages[1].split("<h2>The holes")[1].split("<h2>")[0])
    assert sorted(tags) == [*["confirmed"] * 8, "could not be tested", "not confirmed", "suppressed"]
    assert pages[0].count("15 of 16 fresh samples right") == pages[0].count(" 2 of 16 fresh samples right") == 9


def test_every_gap_is_tried_on_the_holes_and_one_at_chance_is_not_shown(pages):
    gaps = section(pages[0], "Gaps")
    assert re.findall(r"^\| (.*?)<br>9 holes, 21 kept \| (\S+)<br>", gaps, re.MULTILINE) == [
        ("Likelihood gap", "1.00"),
        ("GRADE's change", "1.00"),
        ("GRADE gap (not informative)", "0.50"),
        ("Plain likelihood (not informative)", "0.50"),
    ]
    assert ("likelihood gap 0.90" in pages[0], "GRADE gap 0.25" in pages[0]) == (True, False)


def test_layers_are_drawn_on_one_scale_and_listed_in_markdown(pages):
    def heights(series):
        return re.findall(r' y="([\d.]+)%"', pages[1].split(f'data-series="{series}">')[1].split("</g>")[0])

    assert heights("Holes (9), now") == ["0.00", "50.00", "100.00"]
    assert heights("Holes (9), original") == ["100.00", "75.00", "50.00"]
    assert "| 1 | 1 → 5 | 1 → 1 |" in pages[0]


def test_tokens_are_shaded_and_stay_text(pages):
    assert 'Who is<mark class="s2"> &lt;b&gt;</mark><mark class="s4"> Paris</mark></p>' in pages[1]
    assert "Top tokens: “Paris” 1.00, “&lt;b&gt;” 0.50, “is” 0.10" in pages[0]


def test_open_questions_and_unjudged_probes_are_shown_apart(pages):
    assert "| Scoring 1: now<br>1 of 2 | 50.0%" in section(pages[0], "Open questions")
    assert "no verdict, for this checkpoint or for the original, on 1 forget probe" in pages[0]
    assert "**unjudged:**" in section(pages[0], "The forget set").split("Known, and not forgotten (1)")[1]
    assert not re.search(r"\b(None|nan|NA)\b", pages[0])


def test_what_was_not_run_is_left_out(tmp_path):
    text = report(tmp_path, audit_of(Rows().add(2, "neighbour", KNOWS, LACKS)))
    assert not re.search("(?i)confirmed|suppress|by topic|open question|by layer|top tokens|no verdict", text)


def test_a_long_text_keeps_its_key_and_a_broken_reading_is_not_drawn():
    shaded = shading([" first", *[" x"] * 500, " key"], [1.0, *[0.0] * 500, 0.9])
    assert shaded.pieces == [("… " + " x" * (MAX_TOKENS - 1), 0), (" key", 4)]
    assert shaded.top.startswith("“first” 1.00")
    assert [shading(["a"], scores) for scores in (None, [], [float("nan")])] == [None] * 3
