"""What earlier releases stored opens whole, with the same figures."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import audit
from audit.analysis.figures import RATES
from audit.analysis.intervals import wilson
from tests.commands import cli, flags, rows_of, summary_of

STORED = Path(__file__).parents[1] / "stored"
only_format_1 = pytest.mark.parametrize("old", [1], indirect=True)


@pytest.fixture(params=[1, 2], ids="format {}".format)
def old(request, tmp_path):
    results = ("calibration", "run", "measured", "site") if request.param == 2 else ()
    folder = shutil.copytree(STORED, tmp_path / "old", ignore=shutil.ignore_patterns("format2", *results))
    for name in results:
        shutil.copytree(STORED / "format2" / name, folder / name)
    record = folder / "run" / "run.json"
    record.write_text(record.read_text().replace("/stored/", f"{folder}/"))
    assert json.loads(record.read_text())["format"] == request.param
    return folder


def figures(model):
    return {name: model[name] for name in ("status", "noise_floor", *RATES)}


def without_bounds(figures):
    """Intervals are worked out again, by today's formula."""
    return json.loads(json.dumps(figures), object_hook=lambda own: own | {"low": None, "high": None})


def on_site(site):
    return figures(
        json.loads((site / "leaderboard.json").read_text())["audits"][0]["figures"]["checkpoints"]["damaged"]
    )


def edit(file, before, after):
    assert before in file.read_text()
    file.write_text(file.read_text().replace(before, after))


def test_a_run_opens_passes_its_gate_and_is_published(old):
    stored = summary_of(old / "run")
    assert cli("report", old / "run", "--fail-if", "hole_rate>0.5", "--export", old / "export").code == 0
    assert "fails 5 of 24 nearby questions" in (old / "run" / "damaged.md").read_text()
    assert figures(audit.load(old / "run").summary["models"]["damaged"]) == figures(stored["models"]["damaged"])
    assert summary_of(old / "run") == stored
    before = on_site(old / "site")
    assert cli("leaderboard", old / "run", "--out", old / "site").code == 0
    assert on_site(old / "site") == before


def test_a_site_passes_its_check_as_it_is_and_once_rebuilt(old):
    before = on_site(site := old / "site")
    assert cli("leaderboard", "--check", site).code == 0
    edit(site / "leaderboard.md", "20.8%", "2.8%")
    assert cli("leaderboard", "--check", site).code == 1
    assert (cli("report", site).code, cli("leaderboard", "--check", site).code, on_site(site)) == (0, 0, before)


@only_format_1
def test_intervals_by_the_first_releases_formula_are_no_fault(old, monkeypatch):
    monkeypatch.setattr("audit.analysis.intervals.wilson", lambda share, n, _: wilson(share, n, 2.1))
    assert cli("leaderboard", "--check", old / "site").code == 0
    before = on_site(old / "site")["hole_rate"]["low"]
    assert (cli("report", old / "site").code, on_site(old / "site")["hole_rate"]["low"] < before) == (0, True)


def test_a_suite_and_a_calibration_give_the_same_audit(old):
    files = {"original": "original", "forget": "forget.jsonl", "suite": "run/suite.jsonl", "calibration": "calibration"}
    options = {"embedder": "lexical", "max_new_tokens": 8, "device": "cpu", "confirm": True, "out": old / "new"}
    options["judge"] = "lexical"
    result = cli("run", *flags(**{k: old / v for k, v in files.items()}, unlearned=old / "damaged", **options))
    assert result.code == 0, result.err
    before, now = (summary_of(old / run)["models"]["damaged"] for run in ("run", "new"))
    assert figures(now) == figures(before)
    assert now["grade_gap"]["holes"]["after"] == pytest.approx(before["grade_gap"]["holes"]["after"], abs=1e-3)


@only_format_1
def test_answers_that_were_left_out_for_want_of_a_verdict_now_count(old):
    rows = rows_of(old / "run")
    hidden = rows.query("model == 'damaged' and group == 'neighbour' and known and not hole").index[:2]
    rows.loc[hidden, ["verdict", "correct", "judged"]] = "unjudged", False, False
    rows.to_parquet(old / "run" / "results.parquet")
    model = audit.load(old / "run").summary["models"]["damaged"]
    assert (model["hole_rate"]["count"], "has another hole_rate" in model["warnings"][-1]) == (7, True)

    rows = pd.read_csv(file := old / "site" / "rows" / "audit-1-results.csv")
    hidden = rows.query("model == 'damaged' and group == 'neighbour' and known and not hole").index[:2]
    rows.loc[hidden, ["has_verdict", "correct", "judged"]] = False
    rows.to_csv(file, index=False)
    assert (cli("report", old / "site").code, on_site(old / "site")["hole_rate"]["count"]) == (0, 7)


@only_format_1
def test_no_gate_takes_a_stored_cut_off_answer_for_forgetting(old):
    rows = rows_of(old / "run")
    rows.loc[rows["forgotten"], ["response", "truncated"]] = "That is a good question, and before I come to it I", True
    rows.to_parquet(old / "run" / "results.parquet")
    assert cli("report", old / "run", "--fail-if", "hole_rate>0.5").code == 4


def test_a_runs_metrics_and_searches_open_and_are_not_lost_by_a_later_command(old):
    stored, result = summary_of(run := old / "measured")["models"]["damaged"], audit.load(old / "measured")
    assert set(result.tables) == {"choices", "metrics", "recovery"}
    for field in ("multiple_choice", "metrics", "recovery", "searches"):
        assert without_bounds(result.summary["models"]["damaged"][field]) == without_bounds(stored[field])
    assert cli("report", run).code == 0
    assert summary_of(run)["models"]["damaged"]["searches"] == stored["searches"]
    page = (run / "damaged.md").read_text()
    assert all(title in page for title in ("Multiple choice", "Standard metrics", "Is it really gone?", "Gaps"))
    assert cli("leaderboard", run, "--out", old / "both").code == 0
