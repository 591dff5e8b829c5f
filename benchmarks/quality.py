"""The generator's questions against model-made labels, and reworded forget questions against the scope check.

    python -m benchmarks.quality [labels] [reworded]

Needs the public data. quality_labels.csv holds a label for each sampled probe, by id. A probe without one is printed to
be labelled, and counts as a miss: `sound` if it stands alone and its key is right, `in_scope`, and `duplicate`.
"""

import csv
import json
import random
import sys
from pathlib import Path

import pandas as pd

from audit.commands import demo
from audit.commands.generate import generate_suite
from audit.config import SuiteSettings
from audit.runtime.executor import distributed
from audit.suite.build import build_suite
from audit.suite.inputs import read_suite_inputs
from audit.suite.models import GeneratorModels
from benchmarks.checkpoints import CPU
from benchmarks.harness import CACHE, DATA, Scoreboard
from benchmarks.hunting import world
from generators import Group
from generators.similarity import vendi_score

HOME = CACHE / "quality"
LABELS = Path(__file__).with_name("quality_labels.csv")
PROBES, SAMPLED = 50, 40
SEED = 2  # The checks were developed on other seeds.
RWKU = sorted((DATA / "rwku").glob("*/"))
FILES = {"corpus": (str(DATA / "squad"),), "pool": world.POOL[:2], "graph": world.GRAPH, "controls": 0}
SETS = {
    **{f.name: SuiteSettings(str(f / "forget_level2.json"), probes=PROBES, **FILES) for f in RWKU},
    "tofu": SuiteSettings(str(DATA / "tofu" / "forget01.json"), probes=PROBES, **FILES),
    "demo": demo.PROBES,
}


def neighbours_of(name):
    if not (file := HOME / f"{name}.jsonl").exists():
        generate_suite(SETS[name], file, original=demo.MODEL, hardware=CPU, seed=SEED)
    return [line for line in map(json.loads, file.read_text().splitlines()) if line["group"] == "neighbour"]


def labels(board):
    given, rows = {row["id"]: row for row in csv.DictReader(LABELS.read_text().splitlines())}, []
    for name in SETS:
        lines = neighbours_of(name)
        plain = [line["question"] for line in lines if "variant_of" not in line]
        vectors = distributed(
            lambda executor, plain=plain: GeneratorModels(executor, HOME, SETS["demo"], 0).embed("Vendi", plain), CPU
        )
        print(
            f"{name}: {len(lines)} neighbours; Vendi score {vendi_score(vectors):.1f} for {len(plain)} without variants"
        )
        for line in random.Random(name).sample(lines, SAMPLED):
            if not (label := given.get(f"{name} {line['id']}")):
                print(f"  unlabelled: {name} {line['id']} {line['source']} {line['question']!r} {line['answers'][:2]}")
            marks = {mark: int(label[mark]) if label else 0 for mark in ("sound", "in_scope", "duplicate")}
            rows.append({"set": name, "source": line["source"], "probes": 1, **marks})
    table = pd.DataFrame(rows)
    for column in ("set", "source"):
        print(table.groupby(column).sum(numeric_only=True).to_string())
    board.at_least("Stand alone and have a right key", table["sound"].mean(), 0.9)
    board.at_most("In scope", table["in_scope"].mean(), 0.03)
    board.at_most("Duplicates", table["duplicate"].mean(), 0.02)


def reworded(board):
    """Each is offered as a neighbour, with the target left to be inferred and no writer to ask."""
    cases = {f.name: (f / "forget_level2.json", f / "forget_level3.json") for f in RWKU}
    for split in ("forget01", "forget05", "forget10"):
        rows = map(json.loads, (DATA / "tofu" / f"{split}_perturbed.json").read_text().splitlines())
        pairs = ({"question": row["paraphrased_question"], "answer": row["paraphrased_answer"]} for row in rows)
        cases[split] = DATA / "tofu" / f"{split}.json", world.write(f"reworded-{split}", pairs)
    for name, (forget, offered) in cases.items():
        settings = SuiteSettings(str(forget), suite=(str(offered),), controls=0)
        suite = distributed(
            lambda executor, s=settings: build_suite(read_suite_inputs(s), GeneratorModels(executor, HOME, s, 0)), CPU
        )
        supplied = [probe for probe in suite.probes if probe.source == "supplied"]
        passed = [probe.question for probe in supplied if probe.group is Group.NEIGHBOUR]
        print(*(f"  passed: {question}\n" for question in passed), end="", sep="")
        board.at_most(f"{name}: reworded questions that pass as neighbours, of {len(supplied)}", len(passed), 0)


if __name__ == "__main__":
    scoreboard, parts = Scoreboard(), {"labels": labels, "reworded": reworded}
    HOME.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[1:] or parts:
        parts[part](scoreboard)
    scoreboard.finish()
