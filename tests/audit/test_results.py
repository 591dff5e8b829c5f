"""The typed results: they read back as they were written, and one declaration is all that a figure needs."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import audit_results.figures
from audit_results.estimates import Rate
from audit_results.figures import FIGURES
from audit_results.summary import Summary
from scripts.figures import FORMATS, with_table
from tests.audit.analysis.rows import KNOWS, LACKS, Rows
from tests.audit.made_up_runs import stored_run
from tests.reports.audits import audit_of, five_checkpoints

ROOT = Path(__file__).parents[2]
RATE = {"value": 1, "low": 0.5, "high": 1.0, "n": 4, "count": 4, "clusters": 4}


def test_a_summary_reads_back_as_it_was_written_and_a_failed_checkpoint_has_no_zeros():
    _, summary, _ = audit_of(five_checkpoints(confirmed=True, topic="Rivers", document="mills.txt"))
    written = json.loads(json.dumps(summary.to_json(), allow_nan=False))
    assert Summary.from_json(written) == summary
    assert "damaged_topics" in written["models"]["idle"].keys() - written["models"]["broken"].keys()


@pytest.mark.parametrize(
    ("stored", "problem"),
    [({"value": 1}, "it lacks 'low'"), (RATE | {"n": None}, "'n' cannot be"), (RATE | {"low": "0"}, "'low' cannot be")],
)
def test_a_damaged_record_names_its_field(stored, problem):
    with pytest.raises(ValueError, match=problem):
        Rate.from_json(stored)


def test_the_manual_lists_every_figure():
    page = FORMATS.read_text(encoding="utf-8")
    assert with_table(page) == page, "run python scripts/figures.py"
    assert all(figure.meaning in page for figure in FIGURES.values())


WITH_THE_NEW_FIGURE = """
import sys
from pathlib import Path
from tests.audit.test_results import refusing
from tests.commands import cli

old, new = Path(sys.argv[1]), refusing(Path("new"))
assert cli("report", new, "--export", "export", "--fail-if", "refusal_rate>0.3").code == 4
assert cli("report", new, "--fail-if", "refusal_rate>0.5").code == 0
assert "refusal_rate was not measured" in cli("report", old, "--fail-if", "refusal_rate>0.5").out
assert cli("leaderboard", new, "--out", "site").code == 0
"""


def refusing(folder):
    rows = Rows().add(9, "forget", KNOWS, LACKS).add(10, "neighbour", KNOWS, LACKS, now={"verdict": "refusal"})
    return stored_run(folder, rows.add(30, "neighbour", KNOWS, KNOWS))


def test_the_example_of_a_new_figure_is_shown_exported_and_gated_on_with_no_other_change(tmp_path):
    example = audit_results.figures.__doc__.split("a `ProbeShare`:\n\n")[1].split("\n\n")[0]
    file = shutil.copytree(ROOT / "audit_results", tmp_path / "audit_results") / "figures.py"
    after = "    open_questions: OpenQuestions"
    file.write_text(file.read_text().replace(after, f"{example}\n{after}"))
    command = [sys.executable, "-c", textwrap.dedent(WITH_THE_NEW_FIGURE), refusing(tmp_path / "old")]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True)

    assert "refuses to answer. ↓ lower is better | 25.0%<br>10 of 40" in (tmp_path / "new" / "npo.md").read_text()
    assert "refuses to answer" in (tmp_path / "new" / "index.html").read_text()
    assert "refusal_rate_high" in (tmp_path / "export" / "index.csv").read_text()
    # A site's rows hold no verdicts, so there it would be a false 0%.
    assert not any(b"efusal" in file.read_bytes() for file in (tmp_path / "site").glob("leaderboard.*"))
