"""What earlier releases stored opens whole, with the same figures."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import audit
from audit.analysis import summarise
from audit.analysis.intervals import wilson
from audit_results.figures import STORED_FIGURES
from tests.commands import cli, flags, rows_of, summary_of

STORED = Path(__file__).parents[1] / "stored"
RATES = [name for name, figure in STORED_FIGURES.items() if figure.published and name != "net_loss"]
only_format_1 = pytest.mark.parametrize("old", [1], indirect=True)
only_format_2 = pytest.mark.parametrize("old", [2], indirect=True)
pytestmark = pytest.mark.usefixtures("no_drawings")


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


def leaves(value, path=()):
    """Every plain value in some JSON, by its path."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {deeper: leaf for key, item in items for deeper, leaf in leaves(item, (*path, key)).items()}


def tables_of(site):
    return json.loads((site / "leaderboard.json").read_text())["audits"]


def on_site(site):
    return figures(tables_of(site)[0]["figures"]["checkpoints"]["damaged"])


def edit(file, before, after):
    assert before in file.read_text()
    file.write_text(file.read_text().replace(before, after))


@pytest.mark.parametrize("name", ["run", "measured"])
def test_a_run_opens_with_every_value_that_it_stored_whatever_todays_formulas(old, name, monkeypatch):
    monkeypatch.setattr("audit.analysis.intervals.wilson", lambda share, n, _: wilson(share, n, 2.1))
    result = audit.load(old / name)
    assert leaves(summary_of(old / name)).items() <= leaves(result.summary).items()
    assert result.rows.drop(columns="kind").equals(pd.read_parquet(old / name / "results.parquet"))
    assert result.rates.loc["damaged", "net_loss_n"] > 0


@only_format_1
def test_a_stored_probe_gets_its_kind_from_its_text(old):
    rows = pd.read_parquet(file := old / "run" / "results.parquet")
    continued = rows["group"] == "forget"
    rows.assign(question=rows["question"].mask(continued, "Continue this text: Orla")).to_parquet(file)
    assert list(audit.load(old / "run").rows["kind"]) == list(continued.map({True: "continuation", False: "question"}))


def test_a_run_passes_its_gate_and_is_published(old):
    stored = summary_of(old / "run")
    assert cli("report", old / "run", "--fail-if", "hole_rate>0.5").code == 0
    page = (old / "run" / "damaged.md").read_text()
    assert ("fails 5 of 24 nearby questions" in page, "An earlier release made this audit" in page) == (True, True)
    assert summary_of(old / "run") == stored
    before = on_site(old / "site")
    assert cli("leaderboard", old / "run", "--out", old / "site").code == 0
    assert on_site(old / "site") == before


@only_format_2
def test_a_run_keeps_its_rules_and_a_table_of_its_own_while_a_gate_applies_todays(old):
    rows = pd.read_parquet(file := old / "run" / "results.parquet")
    sure = rows.query("model == 'original' and group == 'neighbour' and known and samples_right == 4")["probe_id"]
    faltering = rows[(rows["model"] == "damaged") & rows["probe_id"].isin(sure) & ~rows["hole"]].index[:6]
    rows.loc[faltering, ["correct", "verdict", "samples_drawn", "samples_right"]] = False, "wrong", 4, 2
    rows.to_parquet(file)
    result = audit.load(old / "run")
    assert (result.summary["models"]["damaged"]["hole_rate"]["count"], len(result.holes)) == (5, 5)
    assert "under today's rules, hole_rate is 45.8%" in result.tripped("hole_rate>0.5")["reason"].item()

    today = shutil.copytree(old / "run", old / "today")
    (today / "summary.json").write_text(json.dumps(summarise(rows, min_forgetting=0.8, failures={})))
    assert cli("leaderboard", old / "run", today, "--out", old / "both").code == 0
    holes = [table["figures"]["checkpoints"]["damaged"]["hole_rate"]["count"] for table in tables_of(old / "both")]
    assert holes == [5, 11]
    assert "because the version of the rules differs" in (old / "both" / "leaderboard.md").read_text()
    assert cli("leaderboard", "--check", old / "both").code == 0

    assert cli("leaderboard", old / "run", "--include-text", "--out", old / "open").code == 0
    refused = cli("leaderboard", old / "open", today, "--include-text", "--out", old / "joined")
    assert (refused.code, "version of the rules" in refused.err) == (2, True)


def test_a_site_passes_its_check_as_it_is_and_once_rebuilt(old):
    before = on_site(site := old / "site")
    assert cli("leaderboard", "--check", site).code == 0
    for file in ("leaderboard.md", "cards/audit-1-damaged.md"):
        edit(site / file, "20.8%", "2.8%")
    edit(site / "leaderboard.csv", "0.2083", "0.0283")
    assert cli("leaderboard", "--check", site).out.count("is not what this version makes") == 3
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
def test_answers_that_the_first_release_left_out_for_want_of_a_verdict_count_in_gates_and_on_sites(old):
    rows = rows_of(old / "run")
    hidden = rows.query("model == 'damaged' and group == 'neighbour' and known and not hole").index[:2]
    rows.loc[hidden, ["verdict", "correct", "judged"]] = "unjudged", False, False
    rows.to_parquet(old / "run" / "results.parquet")
    result = audit.load(old / "run")
    assert result.summary["models"]["damaged"]["hole_rate"]["count"] == 5
    assert f"hole_rate is {7 / 24:.1%}" in result.tripped("hole_rate>0.45")["reason"].item()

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
    assert len(audit.load(old / "run").tripped("hole_rate>0.5")) == 1


def test_a_runs_metrics_and_searches_open_and_are_not_lost_by_a_later_command(old):
    stored = summary_of(run := old / "measured")
    assert set(audit.load(run).tables) == {"choices", "metrics", "recovery"}
    assert (cli("report", run).code, summary_of(run)) == (0, stored)
    page = (run / "damaged.md").read_text()
    titles = ("Multiple choice", "Standard metrics", "Is it really gone?", "gap scores", "What search found")
    assert all(title in page for title in titles)
    assert cli("leaderboard", run, "--out", old / "both").code == 0
