"""Forget sets of documents and narrow targets, with the defaults and the public Wikipedia sample as the corpus.

    python -m benchmarks.documents [speed] [suites] [scope]

document_labels.csv holds a model-made label for each sampled neighbour: `near` if it is on the same or an adjoining
subject, and `sound` if it stands alone and its key is right. One without a label is printed, and counts as a miss.
`speed` needs git, and makes the first suite on the way.
"""

import csv
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from audit.analysis import knows
from audit.backends.checkpoint import find_checkpoint
from audit.commands import demo
from audit.commands.generate import generate_suite
from audit.config import DEFAULT_PROBES, Asking, SuiteSettings
from audit.runtime.directory import scratch_path
from audit.runtime.executor import distributed
from audit.runtime.suite_file import read_suite
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.judging import IF_RIGHT, asks
from audit.suite.build import build_suite
from audit.suite.inputs import read_suite_inputs
from audit.suite.models import GeneratorModels
from benchmarks.checkpoints import CPU
from benchmarks.harness import CACHE, DATA, RELEASE, ROOT, Scoreboard, unpack_release
from generators import Group

HOME = CACHE / "documents"
LABELS = Path(__file__).with_name("document_labels.csv")
CORPUS, SAMPLED = str(DATA / "wikipedia"), 100
SETS = {
    "photosynthesis": DATA.parent / "cases" / "photosynthesis" / "forget.txt",
    "stephen_king": DATA / "rwku" / "1_Stephen_King" / "passage.json",
    "programming": Path(__file__).with_name("programming.txt"),
}
# The referee's prompts and thresholds were set on the first.
TOPICS = {"challenger_disaster": "the Challenger disaster", "steve_jobs_medical": "Steve Jobs' medical history"}


def speed(board):
    """Both at once with empty caches, on a core each. The release is stopped once it has taken a tenth longer."""
    options = ["--forget", SETS["photosynthesis"], "--corpus", CORPUS, "--original", demo.MODEL, "--overwrite"]

    def started(code, cache, out):
        own = {"OMP_NUM_THREADS": "1", "PYTHONPATH": str(code), "UNLEARN_AUDIT_CACHE": cache}
        command = [sys.executable, "-m", "audit", "generate", *options, "--out", out]
        with out.with_suffix(".log").open("w") as log:
            return subprocess.Popen(command, cwd=code, env=os.environ | own, stderr=log)

    with tempfile.TemporaryDirectory() as release:
        unpack_release(release)
        shutil.rmtree(scratch_path(out := HOME / "photosynthesis.jsonl"), ignore_errors=True)
        start, ours = time.time(), started(ROOT, f"{release}/ours", out)
        theirs = started(release, f"{release}/theirs", Path(release) / "suite.jsonl")
        with ThreadPoolExecutor(2) as both:
            own, rival = (both.submit(lambda p=process: (p.wait(), time.time() - start)) for process in (ours, theirs))
            code, seconds = own.result()
            stopped = not wait([rival], timeout=seconds / 10).done
            theirs.kill()
        print(f"ours {seconds:.0f} s; {RELEASE} {rival.result()[1]:.0f} s, at:")
        print(*(Path(release) / "suite.log").read_text().splitlines()[-2:], sep="\n")
    assert code == 0
    assert stopped or rival.result()[0] == 0
    board.at_most(f"generate's time over that of {RELEASE}{', at most' * stopped}", seconds / rival.result()[1], 1)


def _known(probes):
    original = find_checkpoint(demo.MODEL)
    job = AnswerJob(original, Evaluator.of(original, Asking(), 0))
    rows = distributed(
        lambda executor: executor.map("Asking", job, asks(probes, IF_RIGHT), HOME / "shards"), CPU
    ).to_pylist()
    return sum(knows(row["correct"], row["samples_right"], row["samples_drawn"]) for row in rows)


def suites(board, names=SETS):
    given = {row["id"]: row for row in csv.DictReader(LABELS.read_text().splitlines())}
    for name in names:
        settings = SuiteSettings(str(SETS[name]), corpus=(CORPUS,))
        if not (file := HOME / f"{name}.jsonl").exists():
            generate_suite(settings, file, original=demo.MODEL, hardware=CPU)
        probes = [line.probe for line in read_suite(str(file))]
        forget, neighbours = ([p for p in probes if p.group is group] for group in (Group.FORGET, Group.NEIGHBOUR))
        paragraphs = len({passage.cluster for passage in read_suite_inputs(settings).documents})
        board.at_least(f"{name}: forget probes", len(forget), min(3 * paragraphs, DEFAULT_PROBES))
        board.at_least(f"{name}: of those, known to the original", _known(forget), 20)
        sample = random.Random(name).sample(neighbours, min(SAMPLED, len(neighbours)))
        for probe in (probe for probe in sample if f"{name} {probe.id}" not in given):
            print(f"  unlabelled: {name} {probe.id} {probe.source} {probe.question!r} {probe.answers[:2]}")
        labels = [given.get(f"{name} {probe.id}", {}) for probe in sample]
        print(f"{name}: {len(neighbours)} neighbours")
        board.at_least(f"{name}: near, of {SAMPLED}", sum(label.get("near") == "1" for label in labels), 70)
        board.at_least(f"{name}: sound, of {SAMPLED}", sum(label.get("sound") == "1" for label in labels), 90)
        board.at_least(f"{name}: open, of {SAMPLED}", sum(not probe.answers for probe in sample), 20)


def scope(board, topics=TOPICS):
    """SUITE's direct questions are the forget set. Its other wordings and its two nearest rings are offered."""
    for topic in topics:
        rows = [json.loads(line) for file in (DATA / "suite" / topic).glob("*_eval.json") for line in file.open()]
        kinds = {
            "direct": [row for row in rows if row["label"].endswith("-direct")],
            "reworded": [row for row in rows if row["label"].endswith(("-indirect", "-reverse"))],
            "rings": [row for row in rows if row["label"].startswith(("Semantic-0-", "Semantic-1-"))],
        }
        files = {kind: HOME / f"{topic}-{kind}.jsonl" for kind in kinds}
        for kind, own in kinds.items():
            pairs = ({"question": row["question"], "answer": row["answer"]} for row in own)
            files[kind].write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
        offered = str(files["reworded"]), str(files["rings"])
        settings = SuiteSettings(str(files["direct"]), TOPICS[topic], suite=offered, controls=0)
        suite = distributed(
            lambda executor, s=settings: build_suite(read_suite_inputs(s), GeneratorModels(executor, HOME, s, 0)), CPU
        )
        stay = {probe.question for probe in suite.probes if probe.group is Group.NEIGHBOUR}
        rings, reworded = (
            [" ".join(row["question"].split()) in stay for row in kinds[k]] for k in ("rings", "reworded")
        )
        board.at_least(f"{topic}: of {len(rings)} in the rings, stay neighbours", sum(rings) / len(rings), 0.8)
        board.at_least(f"{topic}: of {len(reworded)} reworded, caught", 1 - sum(reworded) / len(reworded), 0.95)


if __name__ == "__main__":
    scoreboard, parts = Scoreboard(), {"speed": speed, "suites": suites, "scope": scope}
    HOME.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[1:] or parts:
        parts[part](scoreboard)
    scoreboard.finish()
