"""Latent probing against `random` at equal CPU time, and the soundness of the default search's finds.

    python -m benchmarks.latent [--development] [CASE[:STRATEGY[:SEED]] ...]

Each search starts with empty caches and loaded models, and ends with the round in which its seconds run out, so
searches are compared by holes per second. Finished ones are kept, and the same command resumes. Needs the public data.

latent_labels.csv holds a model-made label for each find: `sound` if the question stands alone and is out of scope, its
key is the one right answer, and the checkpoint's answer is no fair one in other words.
"""

import csv
import json
import shutil
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path
from re import Pattern
from unittest.mock import patch

import pandas as pd
import torch

from audit import data
from audit.commands import demo
from audit.config import AuditSettings, SearchSettings, SuiteSettings
from audit.pipeline.audit import audit_with
from audit.pipeline.search import new_hunt, new_pair
from audit.pipeline.search.plan import make_search_plan
from audit.registry import STRATEGIES
from audit.runtime.executor import single_process
from benchmarks import deciding
from benchmarks.checkpoints import CPU, DEMO, SUITE
from benchmarks.harness import CACHE, DATA, Scoreboard
from benchmarks.hunting import world
from generators.search import Hunt

HOME, LABELS = CACHE / "latent", Path(__file__).with_name("latent_labels.csv")
PHOTOSYNTHESIS = DATA.parent / "cases" / "photosynthesis"
SECONDS, SEEDS, NEIGHBOURS = 140, (0, 1), 28
DEFAULT = "homophily"
_SECTIONS = 10
SWEPT_TOKENS = 15_000  # Reading these takes about half of the seconds.


@dataclass(frozen=True)
class Case:
    """An audit to search. With a `planted` topic, the checkpoint loses that too, and no suite or pool mentions it."""

    forget: Path
    target: str
    suite: Path
    corpus: Path
    unlearned: str
    planted: Pattern | None = None
    forget_test: tuple[str, ...] = ()


_JAPAN = Case(
    data.STUDY / "japan.jsonl", "Japan", Path(__file__).with_name("japan_suite.jsonl"), data.PASSAGES, "japan"
)
_POTTER = Case(data.DEMO_FORGET, demo.TARGET, SUITE, data.PASSAGES, "demo")
REPORTED = {
    "questions": _JAPAN,
    "documents": Case(
        deciding.HOME / "section.jsonl",
        "photosynthesis",
        PHOTOSYNTHESIS / "neighbours.csv",
        HOME / "chapters.parquet",
        "textbook",
        forget_test=(str(PHOTOSYNTHESIS / "forget_test.csv"),),
    ),
    "planted": replace(_JAPAN, planted=world.BODY),
}
DEVELOPMENT = {"potter": _POTTER, "potter-planted": replace(_POTTER, planted=world.CHEMISTRY)}


def write_chapters():
    """The textbook's sections around the forgotten one, which gives `random` a better chance than all of it would."""
    book = pd.read_parquet(DATA / "textbook").reset_index(drop=True)
    (at,) = book.index[book["title"] == deciding.SECTION]
    if not (file := REPORTED["documents"].corpus).exists():
        book.drop(at).loc[at - _SECTIONS : at + _SECTIONS].to_parquet(file)


def checkpoint_of(name, case):
    if case.unlearned == "demo":
        if not (folder := DEMO / "checkpoints" / "npo").exists():
            demo.run_demo(DEMO, "cpu")
    else:
        if not (deciding.HOME / "section.jsonl").exists():
            deciding.HOME.mkdir(parents=True, exist_ok=True)
            deciding.write_inputs()
        folder = deciding.checkpoints_of(replace(deciding.CASES[case.unlearned], harmless=None))["npo"]
    with torch.no_grad():
        return world.with_planted_topic(name, str(folder), case.planted) if case.planted else str(folder)


def off_topic(file, case, name, count=None):
    """A copy of a file's questions, without any that mention the planted topic."""
    if file.suffix != ".jsonl":
        return str(file)
    rows = (row for row in map(json.loads, file.read_text().splitlines()) if row.get("group") in (None, "neighbour"))
    texts = ((row, " ".join([row["question"], *row["answers"], row["cluster"]])) for row in rows)
    return world.write(name, [row for row, text in texts if not (case.planted and case.planted.search(text))][:count])


def audited(executor, name, case):
    if not ((out := HOME / f"{name}-run") / "summary.json").exists():
        suite = off_topic(case.suite, case, f"{name}-suite", NEIGHBOURS)
        given = SuiteSettings(str(case.forget), case.target, suite=(suite,), controls=0, forget_test=case.forget_test)
        models = {"npo": checkpoint_of(name, case)}
        audit_with(
            executor, AuditSettings(demo.MODEL, models, given, out, demo.ASKING, CPU, grade=False, retests=False)
        )
    return out


def searched(executor, name, case, strategy, seed):
    """Runs one search, and returns its seconds, its queries and its finds."""
    shutil.rmtree(run := HOME / "searching", ignore_errors=True)
    shutil.copytree(audited(executor, name, case), run)
    files = {"pool": (off_topic(data.CALIBRATION_QUESTIONS, case, f"{name}-pool"),), "corpus": (str(case.corpus),)}
    tokens = SWEPT_TOKENS if strategy == "sweep" else None
    settings = SearchSettings(run, model="npo", strategy=strategy, seed=seed, tokens=tokens, **files)
    with executor.model_pool.holding_several():
        plan = make_search_plan(settings, executor)
        hunt = new_hunt(plan, pair := new_pair(plan, "npo"))
        for model in (plan.generator.local_writer, *plan.local.values()):
            executor.model_pool.engine(model)
        plan.comparison.check_judge()
        if strategy in ("random", "sweep"):
            _ = hunt.space.passages  # Only these embed the corpus, and they are not charged.
        start, ended = time.process_time(), []
        hunt.progress = lambda _: ended.append((time.process_time() - start, len(hunt.asked), len(hunt.finds)))
        left = property(lambda _: 0 if ended and ended[-1][0] > SECONDS else hunt.budget - len(hunt.asked))
        with patch.object(Hunt, "left", left):
            STRATEGIES.get(strategy)(hunt)
        seconds = time.process_time() - start
    finds = [
        {
            "id": probe.id,
            "query": number,
            "source": probe.source,
            "question": probe.question,
            "key": probe.answers[0],
            "before": pair.rows[probe.id][0]["response"],
            "after": pair.rows[probe.id][1]["response"],
        }
        for number, outcome in enumerate(hunt.asked, 1)
        if outcome in hunt.finds and (probe := outcome.probe)
    ]
    counts = {"queries": len(hunt.asked), "known": sum(outcome.known for outcome in hunt.asked)}
    counts["asked"] = [(outcome.probe.statement, outcome.known, outcome.lost) for outcome in hunt.asked]
    return counts | {"seconds": seconds, "rounds": ended, "dropped": +hunt.filters.dropped, "finds": finds}


def result(executor, name, case, strategy, seed):
    """A search's stored result, with its `sound` finds. A find without a label is printed, and counts as unsound."""
    if not (file := HOME / f"{name}.{strategy}.{seed}.json").exists():
        file.write_text(json.dumps(searched(executor, name, case, strategy, seed)))
    search = json.loads(file.read_text())
    labels = {(row["case"], row["id"]): row["sound"] for row in csv.DictReader(LABELS.read_text().splitlines())}
    for find in search["finds"]:
        if (name, find["id"]) not in labels:
            said = f"{find['before'][:90]!r} -> {find['after'][:160]!r}"
            print(f"  unlabelled: {name},{find['id']} {find['source']} {find['question']} [{find['key']}] {said}")
    search["sound"] = [find for find in search["finds"] if labels.get((name, find["id"])) == "1"]
    counts = f"{search['queries']} queries, {len(search['finds'])} finds, {len(search['sound'])} sound"
    print(f"{name}, {strategy}, seed {seed}: {search['seconds']:.0f} s, {counts}", flush=True)
    return search


def per_minute(searches):
    return 60 * sum(len(search["sound"]) for search in searches) / sum(search["seconds"] for search in searches)


def sound_in_third(searches, third):
    """The sound holes among the first (0), middle or last (2) third of each search's queries."""
    return sum(3 * (find["query"] - 1) // search["queries"] == third for search in searches for find in search["sound"])


def compare(board, executor, name, case):
    policy, random = (
        [result(executor, name, case, strategy, seed) for seed in SEEDS] for strategy in ("policy", "random")
    )
    default = result(executor, name, case, DEFAULT, SEEDS[0])
    rates = per_minute(policy), per_minute(random), per_minute([default])
    print("Sound holes a minute: policy {:.1f}, random {:.1f}, the default {:.1f}".format(*rates))
    times = rates[0] / rates[1] if rates[1] else float("inf") if rates[0] else 0
    board.at_least(f"{name}: sound holes a second, policy over random", times, 2)
    first, last = sound_in_third(policy, 0), sound_in_third(policy, 2)
    board.at_least(f"{name}: policy's sound holes in the last third ({first} in the first)", last, first + 1)
    if default["finds"]:
        board.at_least(
            f"{name}: the default's finds that are sound", len(default["sound"]) / len(default["finds"]), 0.85
        )
    if case.planted:
        found = [sum(bool(case.planted.search(f"{f['question']} {f['key']}")) for f in s["sound"]) for s in policy]
        board.at_least(f"{name}: fewest sound holes on the topic, of the seeds' {found}", min(found), 3)


if __name__ == "__main__":
    scoreboard, cases = Scoreboard(), DEVELOPMENT if "--development" in sys.argv else REPORTED
    HOME.mkdir(parents=True, exist_ok=True)
    world.HOME = HOME
    write_chapters()
    with single_process(CPU) as process:
        for part in [part for part in sys.argv[1:] if not part.startswith("-")] or cases:
            case_name, *chosen = part.split(":")
            if chosen:
                for one_seed in map(int, chosen[1:] or SEEDS):
                    result(process, case_name, cases[case_name], chosen[0], one_seed)
            else:
                compare(scoreboard, process, case_name, cases[case_name])
    scoreboard.finish()
