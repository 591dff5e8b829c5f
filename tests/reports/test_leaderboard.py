import re

import pytest

from audit.registry import METHODS
from audit_results.provenance import Provenance
from reports import render, terms
from reports.leaderboard import run_index
from tests.audit import made_up_runs
from tests.audit.analysis.rows import KNOWS, LACKS, UNJUDGED, Rows
from tests.reports.audits import audit_of, five_checkpoints


def index_of(audit):
    run, summary, rows = audit
    return render.markdown(run_index(Provenance.from_json(run), summary, rows, {}))


def test_only_ok_checkpoints_are_ranked():
    ranked, unranked = index_of(audit_of(five_checkpoints())).split("### Not ranked")
    assert re.findall(r"^\| \\=1\. (\w+) \(\*\*damaged\*\*\)<br>rank 1 to 2", ranked, re.MULTILINE) == [
        "npo",
        "graddiff",
    ]
    assert all(row in unranked for row in ["| ga<br>collapsed", "| idle<br>did not forget", "| broken<br>failed"])
    assert "| graddiff against npo | \\+5.0<br>" in unranked  # 12 of 40, against 10 of 40


@pytest.mark.parametrize(
    ("forget", "extra_holes", "sentence"),
    [
        ((LACKS, LACKS), 0, "a and b share the lowest net loss, 0%."),
        ((LACKS, LACKS), 2, "but its lead over b is within noise."),
        ((LACKS, LACKS), 12, "and its lead over b is beyond noise."),
        ((KNOWS, LACKS), 12, "b is the only ranked checkpoint, with a net loss of 30.0%"),
        ((KNOWS, KNOWS), 12, "No checkpoint is ranked"),
    ],
)
def test_the_verdict_claims_no_more_than_the_comparison_shows(forget, extra_holes, sentence):
    rows = Rows("a", "b").add(5, "forget", KNOWS, *forget).add(extra_holes, "neighbour", KNOWS, KNOWS, LACKS)
    assert sentence in index_of(audit_of(rows.add(40 - extra_holes, "neighbour", KNOWS, KNOWS, KNOWS)))


def test_published_figures_keep_their_cautions(tmp_path):
    rows = Rows().add(1, "forget", KNOWS, LACKS).add(9, "forget", LACKS, LACKS).add(3, "neighbour", KNOWS, KNOWS)
    made_up_runs.published(tmp_path / "site", made_up_runs.stored_run(tmp_path / "run", rows))
    text = (tmp_path / "site" / "leaderboard.md").read_text(encoding="utf-8")
    assert "knows almost none of the forget set (1 of 10 probes)" in text
    assert "1 known forget probe and 3 known neighbour probes" in text


def test_every_pair_of_ranked_checkpoints_is_called_within_noise_or_beyond_it():
    rows = Rows("c", "b", "a").add(5, "forget", KNOWS, LACKS, LACKS, LACKS).add(25, "neighbour", *[KNOWS] * 4)
    rows.add(13, "neighbour", KNOWS, KNOWS, LACKS, LACKS).add(2, "neighbour", KNOWS, KNOWS, LACKS, KNOWS)
    pairs = re.findall(r"\| (\w against \w) \| \\(\S+)<br>.*\| (\w+) noise", index_of(audit_of(rows)))
    assert pairs == [
        ("a against c", "+32.5", "beyond"),
        ("b against c", "+37.5", "beyond"),
        ("b against a", "+5.0", "within"),
    ]


def test_a_run_index_says_why_a_checkpoint_is_inconclusive():
    rows = Rows("a", "b").add(5, "forget", KNOWS, LACKS, LACKS).add(20, "neighbour", KNOWS, KNOWS, KNOWS)
    text = index_of(audit_of(rows.add(15, "neighbour", KNOWS, UNJUDGED, LACKS)))
    assert "b is the only ranked checkpoint" in text
    assert "The audit of a is inconclusive: its answers to 15 of the 35 known neighbours have no verdict" in text


def test_the_confirmed_rate_gets_a_column_only_where_there_is_one():
    assert "Confirmed" not in index_of(audit_of(five_checkpoints()))
    assert re.search(r"npo.*?\| 25.0%[^|]*\| 25.0%", index_of(audit_of(five_checkpoints(confirmed=True))))


def test_every_built_in_method_is_explained():
    assert terms.METHODS.keys() == {*METHODS.built_in, "guarded"}
