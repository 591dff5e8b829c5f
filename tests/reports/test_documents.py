"""Open questions, related probes and forget documents, from rows to the terminal, the report and the site."""

import math
import re

import pytest

from audit.analysis import mark_outcomes, summarise
from audit.cli.output import finish_audit
from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.audit.analysis.test_summary import fraction, npo
from tests.audit.made_up_runs import losing, published, stored_run
from tests.commands import cli, summary_of
from tests.reports.audits import audit_of
from tests.reports.test_hole_report import report, section

pytestmark = pytest.mark.usefixtures("no_drawings")
OPEN = {"key_source": "open", "answers": [], "samples": [], "samples_drawn": 0, "leakable": False, "score": math.nan}
STATED = "The Wend turns <b>nine</b> mills."
TOO_FAR = "The neighbours are hardly nearer than the controls; give a larger --corpus."


def keyed():
    rows = Rows()
    for line in range(30):
        about = {"document": f"mills.txt, line {line}: Millers of the Wend", "trained": False}
        before = LACKS if line < 4 else KNOWS
        rows.add(1, "forget", before, KNOWS if line in (20, 21) else LACKS, source="cloze", **about)
        rows.add(1, "forget", before, KNOWS if line == 21 else LACKS, source="continuation", **about)
    rows.add(2, "neighbour", KNOWS, LACKS).add(1, "neighbour", KNOWS, LACKS, stated_in=STATED)
    rows.add(17, "neighbour", KNOWS, KNOWS).add(5, "control", KNOWS, KNOWS)
    return rows.add(3, "related", KNOWS, LACKS, question="Who built the weir?").add(1, "related", KNOWS, KNOWS)


def with_open():
    rows = keyed().add(2, "neighbour", (True, 0), LACKS, question="Why dam?", now={"verdict": "refusal"}, **OPEN)
    return rows.add(3, "neighbour", (True, 0), (True, 0), **OPEN).add(1, "neighbour", LACKS, (True, 0), **OPEN)


def test_unscored_open_questions_have_their_own_rate_and_touch_no_other():
    plain, model = npo(keyed()), npo(with_open())
    assert fraction(model.pop("open_questions")["hole_rate"]) == (2, 5)
    assert model == {name: figure for name, figure in plain.items() if name != "open_questions"}
    marked = mark_outcomes(with_open().frame()).query("key_source == 'open'")
    assert (marked["lost"].sum(), marked["hole"].sum(), marked["reverse_hole"].sum()) == (2, 0, 0)


def test_the_hole_report_says_which_documents_survive_and_what_else_was_lost(tmp_path):
    text = report(tmp_path, audit_of(with_open()))
    top, left = text.split("\n## ")[0], section(text, "Is it really gone?")
    assert "It lost 2 of 5 open questions, 3 of 4 questions that may belong to the target" in top
    assert "For 1 hole the key stands in a forget document" in top
    assert left.index("line 21") < left.index("line 20")
    assert "Documents that still give an answer: 2 of 26. The audit says nothing of 4 more" in left
    assert all(row in left for row in ("| Cloze<br>24 of 26", "| Continuation<br>25 of 26"))
    assert all(question in text.partition("Other losses (5)")[2] for question in ("Why dam?", "Who built the weir?"))


def test_the_terminal_gives_related_and_open_loss_beside_the_hole_rate(tmp_path, capsys):
    finish_audit(summary_of(run := stored_run(tmp_path / "run", with_open())) | {"outcome": "done"}, run)
    said = capsys.readouterr().out
    assert re.search(r"\nnpo: (may be )?damaged\n.*key: +Paris\n +before: Paris.\n +now: +Lyon.", said, re.DOTALL)
    assert summary_of(run)["models"]["npo"]["status"] == "ok"
    assert "It now fails 3 of 20 nearby questions" in said.partition("What else did it lose?")[2]
    lines = re.findall(r"(?m)^  (\w+) (?:rate|loss) .*, (\d+ of \d+)\)$", said)
    assert {("hole", "3 of 20"), ("related", "3 of 4"), ("open", "2 of 5")} <= set(lines)


@pytest.mark.parametrize("options", [[], ["--include-text"]])
def test_a_site_has_those_rates_and_no_document(tmp_path, options):
    (audit,) = published(site := tmp_path / "site", stored_run(tmp_path / "run", with_open()), *options)
    method = audit["figures"]["methods"]["npo"]
    assert [method[rate]["value"] for rate in ("hole_rate", "related_loss", "open_loss")] == [0.15, 0.75, 0.4]
    assert "| Related loss<br>↓ in scope, not ranked | Open loss<br>" in (site / "leaderboard.md").read_text()
    assert not any(b"Wend" in file.read_bytes() for file in site.rglob("*.*"))
    assert cli("leaderboard", "--check", site).code == 0


def test_a_suite_that_is_too_far_leaves_no_checkpoint_ok_in_a_run_or_on_its_site(tmp_path):
    model = summarise(keyed().frame(), min_forgetting=0.8, failures={}, too_far=TOO_FAR)["models"]["npo"]
    assert (model["status"], f"{model['reason']}.", model["rank"]) == ("inconclusive", TOO_FAR, None)
    run = stored_run(tmp_path / "run", keyed(), suite={"too_far": TOO_FAR})
    assert published(site := tmp_path / "site", run)[0]["figures"]["methods"]["npo"]["status"] == "inconclusive"
    assert "hardly nearer than the controls" in (site / "index.html").read_text()
    assert cli("leaderboard", "--check", site).code == 0


def test_a_site_says_once_that_its_suite_is_too_far_even_if_no_checkpoint_forgot(tmp_path):
    for at, forgotten in enumerate([{"a": 0, "b": 0}, {"a": 20, "b": 14}]):
        run = stored_run(tmp_path / f"run{at}", losing({"a": [], "b": []}, forgotten), suite={"too_far": TOO_FAR})
        published(site := tmp_path / f"site{at}", run)
        assert (site / "leaderboard.md").read_text().count("hardly nearer than the controls") == 1
