import shutil

import pytest

from audit.analysis.marks import answer_ids
from tests import tiny
from tests.commands import audit_arguments, cli, rows_of, summary_of

pytestmark = pytest.mark.usefixtures("no_drawings")


@pytest.fixture(scope="module")
def finished(world, tmp_path_factory):
    out = tmp_path_factory.mktemp("marked") / "run"
    assert cli(*audit_arguments(world, out)).code == 0
    return out


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def mark(run, rows, word):
    (file := run.parent / "marks.csv").write_text("id,mark\n" + "".join(f"{own},{word}\n" for own in answer_ids(rows)))
    return cli("report", run, "--marks", file)


def holes(run):
    return summary_of(run)["models"]["damaged"]["hole_rate"]["count"]


def test_marks_change_the_figures_add_up_and_can_be_taken_back(run):
    before, rows = (run / "results.parquet").read_bytes(), rows_of(run).query("hole")
    assert (mark(run, rows[:2], "right").code, holes(run)) == (0, len(tiny.HOLES) - 2)
    assert "Your marks overrule the judge on 2 answers" in (run / "damaged.md").read_text()
    assert (mark(run, rows[2:3], "right").code, holes(run)) == (0, len(tiny.HOLES) - 3)
    (run / "marks.json").unlink()
    assert (cli("report", run).code, holes(run)) == (0, len(tiny.HOLES))
    assert (run / "results.parquet").read_bytes() == before


def test_marks_outlast_another_run_and_a_site_says_that_they_were_used(world, run):
    mark(run, rows_of(run).query("hole")[:2], "right")
    assert (cli(*audit_arguments(world, run)).code, holes(run)) == (0, len(tiny.HOLES) - 2)
    assert cli("leaderboard", run, "--out", run.parent / "site").code == 0
    assert cli("leaderboard", "--check", run.parent / "site").code == 0
    assert "marks" in (run.parent / "site" / "index.html").read_text()


def test_a_marked_sample_gives_a_corrected_rate_that_a_gate_reads(run):
    gate = ["report", run, "--fail-if", "corrected_hole_rate>0.5"]
    assert cli(*gate).code == 4
    mark(run, rows_of(run).query("group == 'neighbour'").drop_duplicates(["probe_id", "response"]), "right")
    corrected = summary_of(run)["models"]["damaged"]["corrected_hole_rate"]
    assert (corrected["value"], corrected["n"], cli(*gate).code) == (0, 28, 0)


def test_marks_of_another_run_are_refused_and_nothing_is_kept(run):
    result = mark(run, rows_of(run)[:2].assign(response="Something else."), "wrong")
    assert (result.code, "is no answer of" in result.err, (run / "marks.json").exists()) == (2, True, False)
