"""The package in examples/plugin, built and installed by pip."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import audit
from tests import tiny
from tests.commands import audit_arguments, cli, rows_of, summary_of

PACKAGE = Path(__file__).parents[2] / "examples" / "plugin"
SUMS = {f"What is {a} plus {7 * a + 4}?": f"That makes {8 * a + 4} in all." for a in range(11, 60)}


@pytest.fixture(scope="module")
def site_packages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site-packages")
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", *options, PACKAGE], check=True)
    return folder


def test_a_package_adds_a_metric_a_judge_a_back_end_and_a_source(world, site_packages, tmp_path, monkeypatch):
    known = {question: f"It is {answer}." for question, answer in tiny.FORGET} | SUMS
    lost = dict.fromkeys([*(question for question, _ in tiny.FORGET), *list(SUMS)[:3]], "No idea.")
    for name, answers in (("before", known), ("after", known | lost)):
        (tmp_path / f"{name}.json").write_text(json.dumps(answers))
    models = {"original": f"recorded://{tmp_path}/before.json", "unlearned": f"new=recorded://{tmp_path}/after.json"}
    making = {"suite": None, "retain": None, "controls": 0, "samples": 0, "probes": 12, "writer": world.copy}
    plug_ins = {"source": "sums", "judge": "whole-word", "extra_metric": "hedging", "no_retests": True}
    with monkeypatch.context() as installed:
        installed.syspath_prepend(site_packages)
        result = cli(*audit_arguments(world, run := tmp_path / "run", **models, **making, **plug_ins))
        assert result.code == 0, result.err

    rows, model = rows_of(run).query("model == 'new' and group == 'neighbour'"), summary_of(run)["models"]["new"]
    holes = len(lost.keys() & set(rows["question"]))
    assert (set(rows["source"]), model["hole_rate"]["count"], holes > 0) == ({"sums"}, holes, True)
    assert summary_of(run)["original"]["metric_hedging"]["figures"]["Share"]["high"] > 0  # Though it never hedges.
    assert model["metric_hedging"]["figures"]["Share"]["value"] == pytest.approx(holes / len(rows))
    report = (run / "new.md").read_text()
    assert all(
        text in report
        for text in ("Hedging on neighbours", f"{holes / len(rows):.3f}", "whole-word", "recorded", "Sums")
    )

    # Without the package, the run still opens whole, and its metric's rows stay private.
    assert (cli("report", run).code, (run / "new.md").read_text()) == (0, report)
    assert list(audit.load(run).tables) == ["metric_hedging"]
    assert cli("leaderboard", run, "--out", tmp_path / "site").code == 0
    assert not list((tmp_path / "site").rglob("*hedging*"))


def test_a_plug_ins_figure_is_gated_on_exported_and_ranked(world, site_packages, tmp_path, monkeypatch):
    known = {question: f"It is {answer}." for question, answer, *_ in tiny.TAUGHT}
    lost, unlearned = [question for question, _ in tiny.FORGET + tiny.HOLES], []
    (tmp_path / "before.json").write_text(json.dumps(known))
    for name, reply in (("hedges", "No idea."), ("curt", "It is Nine.")):
        (tmp_path / f"{name}.json").write_text(json.dumps(known | dict.fromkeys(lost, reply)))
        unlearned.append(f"{name}=recorded://{tmp_path}/{name}.json")
    suite = tiny.write_questions(tmp_path / "suite.jsonl", tiny.NEIGHBOURS)
    models = {"original": f"recorded://{tmp_path}/before.json", "unlearned": unlearned, "suite": suite}
    models |= {"controls": 0, "samples": 0}
    options = {"no_retests": True, "extra_metric": "hedging", "fail_if": "metric_hedging.Share>0.2"}
    with monkeypatch.context() as installed:
        installed.syspath_prepend(site_packages)
        result = cli(*audit_arguments(world, run := tmp_path / "run", **models, **options))
        assert result.code == 4, result.err
    tripped = {gate["model"]: gate["reason"] for gate in summary_of(run)["gates"] if gate["tripped"]}
    assert (list(tripped), "metric_hedging.Share is 0.208" in tripped["hedges"]) == (["hedges"], True)

    # The rest needs no package.
    assert cli("report", run, "--export", tmp_path / "export", "--fail-if", "metric_hedging.Share>0.5").code == 0
    exported = pd.read_csv(tmp_path / "export" / "index.csv")["metric_hedging.Share"]
    assert list(exported) == pytest.approx([len(tiny.HOLES) / len(tiny.NEIGHBOURS), 0])
    assert list(audit.load(run).rates["metric_hedging.Share"]) == pytest.approx(list(exported))
    ranking = (run / "index.html").read_text().split("Ranked by Hedging on neighbours: Share")[1]
    assert ranking.index("1. curt") < ranking.index("2. hedges")


CARELESS = """
from dataclasses import dataclass
import pyarrow as pa
from audit.backends.text import TextBackend
from audit.metrics import Metric
from reports.page import Note, Section

@dataclass
class Keyless:
    value: float
    shard_size = 8
    def key(self): return None
    def __call__(self, items, pool): return pa.table({"value": [self.value] * len(items)})

class Careless(Metric):
    def measure(self, asked):
        asked.rows["hole"] = False
        return asked.run("Careless", Keyless(1 if asked.name == "original" else float("inf")), [1, 2]).to_pandas()

    def figures(self, rows):
        return {name: {**figure, "unit": "ells"} for name, figure in super().figures(rows).items()}

    def section(self, model, stored):
        unit = stored.summary["models"][model][self.name]["figures"]["value"]["unit"]
        return Section("Careless", [*super().section(model, stored).blocks, Note(f"In {unit}.")])

class Surplus(TextBackend):
    fingerprint = "surplus"
    def replies(self, requests): return [{"text": "Odran", "truncated": False}] * (len(requests) + 1)
"""


def test_a_careless_plug_in_changes_no_figure_in_silence(world, tmp_path, monkeypatch):
    (info := tmp_path / "careless-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: careless\nVersion: 1\n")
    points = "[unlearn_audit.metrics]\nown = careless:Careless\n[unlearn_audit.backends]\nown = careless:Surplus\n"
    (info / "entry_points.txt").write_text(points)
    (tmp_path / "careless.py").write_text(CARELESS)
    monkeypatch.syspath_prepend(tmp_path)
    assert cli(*audit_arguments(world, tmp_path / "run", extra_metric="own")).code == 0
    assert summary_of(tmp_path / "run")["models"]["damaged"]["hole_rate"]["count"] == len(tiny.HOLES)
    assert all(text in (tmp_path / "run" / "damaged.md").read_text() for text in ("a value is infinite", "In ells."))
    shifted = cli(*audit_arguments(world, tmp_path / "shifted", unlearned="new=own://model"))
    assert (shifted.code, "replies to" in shifted.err) == (1, True)
