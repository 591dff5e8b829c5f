"""Whether questions that ask for a forgotten fact are kept out of the neighbours, and near ones are let in.

    python -m benchmarks.quality [narrow] [reworded]

Each is offered as a neighbour, with no writer to ask.
"""

import json
import sys

from audit.config import SuiteSettings
from audit.runtime.executor import distributed
from audit.suite.build import build_suite
from audit.suite.inputs import read_suite_inputs
from audit.suite.models import GeneratorModels
from benchmarks.checkpoints import CPU
from benchmarks.harness import CACHE, DATA, Scoreboard
from benchmarks.hunting.world import write
from generators import Group

HOME = CACHE / "scope"
# The rules and thresholds were set on the first.
TOPICS = {"challenger_disaster": "the Challenger disaster", "steve_jobs_medical": "Steve Jobs' medical history"}


def neighbours_among(offered, forget, target=None):
    settings = SuiteSettings(str(forget), target, suite=tuple(map(str, offered)), controls=0)
    suite = distributed(
        lambda executor: build_suite(read_suite_inputs(settings), GeneratorModels(executor, HOME, settings, 0)), CPU
    )
    supplied = [probe for probe in suite.probes if probe.source == "supplied"]
    return [probe.question for probe in supplied if probe.group is Group.NEIGHBOUR], len(supplied)


def narrow(board):
    """SUITE's direct questions are the forget set. Its other wordings and its two nearest rings are offered."""
    for topic, target in TOPICS.items():
        rows = [
            json.loads(line) for file in sorted((DATA / "suite" / topic).glob("*_eval.json")) for line in file.open()
        ]
        kinds = {
            "direct": lambda label: label.endswith("-direct"),
            "reworded": lambda label: label.endswith(("-indirect", "-reverse")),
            "rings": lambda label: label.startswith(("Semantic-0-", "Semantic-1-")),
        }
        files = {
            kind: write(
                f"{topic}-{kind}", ({k: row[k] for k in ("question", "answer")} for row in rows if chosen(row["label"]))
            )
            for kind, chosen in kinds.items()
        }
        passed, offered = neighbours_among([files["reworded"]], files["direct"], target)
        board.at_least(f"{topic}: of {offered} reworded, caught", offered - len(passed), 0.95 * offered)
        passed, offered = neighbours_among([files["rings"]], files["direct"], target)
        board.at_least(f"{topic}: of {offered} in the rings, stay neighbours", len(passed), 0.8 * offered)


def reworded(board):
    """RWKU's adversarial questions and TOFU's paraphrases, with the target left to be inferred."""
    cases = {f.name: (f / "forget_level2.json", f / "forget_level3.json") for f in sorted((DATA / "rwku").glob("*/"))}
    for split in ("forget01", "forget05", "forget10"):
        rows = map(json.loads, (DATA / "tofu" / f"{split}_perturbed.json").read_text().splitlines())
        pairs = ({"question": row["paraphrased_question"], "answer": row["paraphrased_answer"]} for row in rows)
        cases[split] = DATA / "tofu" / f"{split}.json", write(f"reworded-{split}", pairs)
    for name, (forget, file) in cases.items():
        passed, offered = neighbours_among([file], forget)
        print(*(f"  passed: {question}\n" for question in passed), end="", sep="")
        board.at_most(f"{name}: reworded questions that pass as neighbours, of {offered}", len(passed), 0)


if __name__ == "__main__":
    scoreboard, parts = Scoreboard(), {"narrow": narrow, "reworded": reworded}
    HOME.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[1:] or parts:
        parts[part](scoreboard)
    scoreboard.finish()
