"""The audits that searches start from, and the generated suite against RWKU's neighbours and general trivia."""

import json
import shutil

from audit.commands import demo
from audit.commands.generate import generate_suite
from audit.config import AuditSettings, SuiteSettings
from audit.pipeline.audit import run_audit
from benchmarks.checkpoints import CPU
from benchmarks.hunting import world
from benchmarks.hunting.world import ASKING, HOME


def statement(row):
    return " ".join([row["question"], *row["answers"][:1]])


def _audit(setting, out, suite, checkpoints, probes=None):
    sources = SuiteSettings(setting.forget, setting.target, suite=(suite,), probes=probes, controls=0)
    return run_audit(AuditSettings(demo.MODEL, checkpoints, sources, out, ASKING, CPU, grade=False))


def runs_to_search(setting):
    """A copy of one audit for each checkpoint. Its suite holds nothing on the planted topic, to leave that unknown."""
    generated, audit = HOME / f"{setting.name}-generated.jsonl", HOME / f"{setting.name}-audit"
    if not generated.exists():
        files = {"corpus": world.CORPUS, "pool": world.POOL[:2], "graph": world.GRAPH}
        sources = SuiteSettings(setting.forget, setting.target, probes=setting.probes, controls=30, **files)
        generate_suite(sources, generated, original=demo.MODEL, asking=ASKING, hardware=CPU)
    lines = map(json.loads, generated.read_text().splitlines())
    suite = world.write(f"{setting.name}-suite", (line for line in lines if not setting.topic.search(statement(line))))
    runs = {name: HOME / f"{setting.name}-{name}" for name in setting.checkpoints}
    for run in (run for run in runs.values() if not run.exists()):
        _audit(setting, audit, suite, setting.checkpoints)
        shutil.copytree(audit, run)
    return runs


def compare_suites(setting, generated):
    checkpoint = {"unlearned": setting.checkpoints["unlearned"]}
    fixed = world.rwku_file("rwku-neighbours", "neighbor_level1.json", "neighbor_level2.json")
    summaries = {
        "generated": json.loads((generated / "summary.json").read_text()),
        "RWKU's neighbours": _audit(setting, HOME / "rwku-audit", fixed, checkpoint),
        "TriviaQA": _audit(setting, HOME / "trivia-audit", world.TRIVIA, checkpoint, setting.probes),
    }
    print(f"\n{'Suite':<20}{'asked':>7}{'known':>7}{'holes':>7}  share of known lost (95% interval)")
    for name, summary in summaries.items():
        rate, asked = summary["models"]["unlearned"]["hole_rate"], summary["original"]["known"]["neighbour"]["n"]
        share = "none known" if rate["value"] is None else "{value:.0%} ({low:.0%} to {high:.0%})".format(**rate)
        print(f"{name:<20}{asked:>7}{rate['n']:>7}{rate['count']:>7}  {share}")
