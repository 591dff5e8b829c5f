"""The shares of a first audit's time that GRADE, the retests and the judge take, in a fresh run of the demo.

    python -m benchmarks.shares

Loading a model counts for the step that needed it. The demo's training is left out.
"""

import shutil
import time
from collections import Counter
from unittest.mock import patch

from audit.cli import reuse_memory

reuse_memory()  # Before torch is imported, as the command line does.

from audit.backends.encoders import EntailmentModel
from audit.commands import demo
from audit.metrics.causes import Retests
from audit.metrics.gaps.measure import GradeGaps
from audit.scoring.semantic import SemanticJudge
from benchmarks.checkpoints import DEMO
from benchmarks.harness import Scoreboard

STEPS = {
    "the rest": [(demo, "audit_with")],
    "GRADE": [(GradeGaps, "fit"), (GradeGaps, "_features"), (GradeGaps, "_read")],
    "likelihood gaps": [(GradeGaps, "_likelihoods")],
    "retests": [(Retests, "measure"), (Retests, "finish")],
    "judge": [(SemanticJudge, "judge"), (EntailmentModel, "__init__")],
}


def main():
    seconds, running = Counter(), ["training"]

    def clocked(step, work):
        """A step's time leaves out that of the steps inside it."""

        def run(*arguments):
            running.append(step)
            start = time.perf_counter()
            result = work(*arguments)
            seconds[running.pop()] += (spent := time.perf_counter() - start)
            seconds[running[-1]] -= spent
            return result

        return run

    for step, places in STEPS.items():
        for owner, name in places:
            patch.object(owner, name, clocked(step, getattr(owner, name))).start()
    shutil.rmtree(DEMO, ignore_errors=True)
    demo.run_demo(DEMO, "cpu")
    whole, board = -seconds.pop("training"), Scoreboard()
    for step, spent in seconds.items():
        print(f"    {spent:8.1f} s  {spent / whole:6.1%}  {step}")
    board.at_most("GRADE's share", seconds["GRADE"] / whole, 0.2)
    board.at_most("The retests' and the judge's share", (seconds["retests"] + seconds["judge"]) / whole, 0.25)
    board.finish()


if __name__ == "__main__":
    main()
