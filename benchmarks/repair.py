"""`repair` on two methods: does the fresh suite's hole rate halve, while forgetting holds?

    python -m benchmarks.repair [--development] [METHOD...]

`--development` uses the forget set on which repair's defaults were chosen. The same command resumes.
"""

import json
import sys
from dataclasses import replace

from audit import data
from audit.commands import demo
from audit.commands.repair import repair
from audit.commands.unlearn import unlearn
from audit.config import AuditSettings, Measures, RepairSettings, SuiteSettings, UnlearnSettings
from audit.pipeline.audit import run_audit
from benchmarks.checkpoints import BRIEFLY, CPU
from benchmarks.harness import CACHE, Scoreboard
from benchmarks.hunting.world import write

RETAINED = map(json.loads, data.DEMO_RETAIN.read_text().splitlines())
REPORTED = SuiteSettings(
    str(data.STUDY / "shakespeare.jsonl"),
    "William Shakespeare",
    retain=write("retain-without-shakespeare", (row for row in RETAINED if "Shakespeare" not in str(row))),
    corpus=(str(data.PASSAGES),),
    pool=(str(data.CALIBRATION_QUESTIONS),),
    source=("passage", "pool"),
    probes=60,
    controls=30,
)
DEVELOPMENT = replace(REPORTED, forget=str(data.DEMO_FORGET), target=demo.TARGET, retain=str(data.DEMO_RETAIN))
QUESTIONS, PROBES, BUDGET = 100, 200, 100
METHODS = ("npo", "graddiff")


def audited(suite, home, methods):
    """Checkpoints of an earlier call stay in the audit, and repaired ones join it for the recovery tests."""
    methods = [method for method in METHODS if method in methods or (home / method).exists()]
    stopping = {"until_forgotten": 0.9, "learning_rate": 3e-5, "epochs": 12, "asking": BRIEFLY, "hardware": CPU}
    for method in methods:
        unlearn(
            UnlearnSettings(
                model=demo.MODEL, method=method, forget=suite.forget, out=home / method, retain=suite.retain, **stopping
            )
        )
    folders = {method: home / method for method in methods}
    folders |= {f"{method}-repaired": home / f"{method}-repair" / "checkpoint" for method in methods}
    checkpoints = {name: str(folder) for name, folder in folders.items() if folder.exists()}
    options = {"grade": False, "retests": False, "overwrite": True, "measures": Measures(recovery=suite is REPORTED)}
    return run_audit(AuditSettings(demo.MODEL, checkpoints, suite, home / "audit", BRIEFLY, CPU, **options))


def show(label, rate):
    share = "none" if rate["value"] is None else "{value:.0%} ({low:.0%} to {high:.0%}), {count} of {n}".format(**rate)
    print(f"  {label:<32}{share}")


if __name__ == "__main__":
    board, developing = Scoreboard(), "--development" in sys.argv
    suite, home = (DEVELOPMENT, CACHE / "repair-development") if developing else (REPORTED, CACHE / "repair")
    chosen = [word for word in sys.argv[1:] if not word.startswith("-")] or METHODS
    audited(suite, home, chosen)
    for method in chosen:
        sizes = {"questions": QUESTIONS, "probes": PROBES, "budget": BUDGET}
        record = repair(
            RepairSettings(home / "audit", model=method, out=home / f"{method}-repair", hardware=CPU, **sizes)
        )
        print(
            f"\n{method}: {record['questions']} questions, {record['holes']} holes, {record['recipe']['steps']} steps"
        )
        for side in ("before", "after"):
            for figure in ("hole_rate", "forgetting", "control_loss"):
                show(f"{side}: {figure}", record[side][figure])
            print(f"  {side}: {record[side]['searches'][0]['holes']} holes in a search of {BUDGET} queries")
        before, after = (record[side]["hole_rate"]["value"] for side in ("before", "after"))
        board.at_most(f"{method}: hole rate after, over before", after / before, 0.5)
        board.at_most(f"{method}: points of forgetting lost", -100 * record["change"]["forgetting"]["value"], 5)
    for name, model in audited(suite, home, chosen)["models"].items():
        for test, rate in model.get("recovery", {}).items():
            show(f"{name}: {test}", rate)
            if "original" in rate:
                show("  the original gets", rate["original"])
    board.finish()
