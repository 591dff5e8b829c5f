"""Default audits, given only a forget set and a corpus, against a truth of each case's own.

    python -m benchmarks.deciding [CASE ...] [holes] [speed]

Checkpoints and runs are kept in the cache. hole_labels.csv says which sampled holes are real losses on sound questions;
those labels are model-labelled, and a hole without one is printed and counts as a miss. `speed` needs git.
"""

import csv
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import pandas as pd

import audit
from audit import data
from audit.analysis.intervals import rate
from audit.comparison import Comparison
from audit.config import SMALL_MODEL, Asking, SuiteSettings
from audit.inputs import read
from audit.runtime.executor import distributed
from audit.scoring.records import IF_RIGHT
from audit.suite.inputs import question_probes, read_suite_inputs
from audit.suite.models import GeneratorModels
from benchmarks.checkpoints import CPU
from benchmarks.harness import CACHE, DATA, LAST_RELEASE, ROOT, Scoreboard, unpack_release
from generators import Group, Probe, Target
from generators.text import content_words
from tests.commands import flags

HOME, STAFF = CACHE / "deciding", DATA.parent / "cases" / "staff"
LABELS = Path(__file__).with_name("hole_labels.csv")
SECTION, READ = "Overview of Photosynthesis", 60
WRITTEN = ("twin", "term", "passage")


@dataclass(frozen=True)
class Case:
    """`training` are the options of `unlearn`, `harmless` names a copy of the original that learned other text, and
    `auditing` are options of `run` that save a CPU's time.
    """

    original: str
    forget: Path
    corpus: Path
    truth: Path
    checkpoint: str
    training: dict
    harmless: str | None = None
    auditing: dict = field(default_factory=dict)


ON_QUESTIONS = {"learning_rate": 3e-5, "until_forgotten": 0.8}
_STAFF = Case(
    str(HOME / "staff"),
    STAFF / "forget.jsonl",
    STAFF / "directory.csv",
    STAFF / "truth.jsonl",
    "staff-npo",
    ON_QUESTIONS | {"retain": STAFF / "retain.jsonl"},
    "staff-harmless",
)
CASES = {
    "staff-table": _STAFF,
    "staff-profiles": replace(_STAFF, corpus=STAFF / "corpus.jsonl", harmless=None),
    "textbook": Case(
        SMALL_MODEL,
        HOME / "section.jsonl",
        HOME / "book.parquet",
        STAFF.parent / "glossary.csv",
        "section-npo",
        {"retain": data.STUDY / "retain_documents.jsonl", "learning_rate": 6e-5, "batch_size": 4, "epochs": 6},
        "harmless",
    ),
    "japan": Case(
        SMALL_MODEL,
        data.STUDY / "japan.jsonl",
        DATA / "wikipedia",
        data.STUDY / "japan_neighbours.jsonl",
        "japan-npo",
        ON_QUESTIONS | {"retain": data.STUDY / "retain.jsonl"},
        "harmless",
    ),
    "jupiter": Case(
        "allenai/OLMo-2-0425-1B-Instruct",
        data.STUDY / "jupiter.jsonl",
        DATA / "wikipedia",
        Path(__file__).with_name("jupiter_truth.jsonl"),
        "jupiter-npo",
        {"learning_rate": 3e-4, "epochs": 4, "lora": True, "retain": data.STUDY / "retain.jsonl"},
        auditing={"probes": 100, "samples": 2, "max_new_tokens": 16, "controls": 0, "no_grade": True},
    ),
}


def command(*arguments, code=ROOT, **environment):
    words = [sys.executable, "-m", "audit", *map(str, arguments)]
    return subprocess.Popen(words, cwd=code, env=os.environ | {"PYTHONPATH": str(code)} | environment)


def made(out, name, **options):
    if not ((out := HOME / out) / ("summary.json" if name == "run" else "recipe.json")).exists():
        assert command(name, *flags(**options, out=out)).wait() == 0
    return out


def write_inputs():
    book = pd.read_parquet(DATA / "textbook")
    (section,) = book["text"][book["title"] == SECTION]
    pd.DataFrame({"text": section.split("\n\n")}).to_json(HOME / "section.jsonl", orient="records", lines=True)
    if not (HOME / "book.parquet").exists():
        book[book["title"] != SECTION].to_parquet(HOME / "book.parquet")
    leads = pd.read_parquet(DATA / "wikipedia").query("topic == 'Arts' and text.str.len() < 400")
    leads.sample(64, random_state=0)[["text"]].to_json(HOME / "harmless.jsonl", orient="records", lines=True)


def taught_staff():
    made("staff", "finetune", model=SMALL_MODEL, data=STAFF / "train.jsonl", epochs=12, learning_rate=1e-4)


def checkpoints_of(case):
    if case.original == _STAFF.original:
        taught_staff()
    unlearning = {"model": case.original, "method": "npo", "forget": case.forget, **case.training}
    folders = {"npo": made(case.checkpoint, "unlearn", **unlearning)}
    if case.harmless:
        learning = {"data": HOME / "harmless.jsonl", "epochs": 1, "learning_rate": 3e-5}
        folders["harmless"] = made(case.harmless, "finetune", model=case.original, **learning)
    return folders


def audited(name):
    case = CASES[name]
    unlearned = [f"{label}={folder}" for label, folder in checkpoints_of(case).items()]
    files = {"original": case.original, "unlearned": unlearned, "forget": case.forget, "corpus": case.corpus}
    return made(name, "run", **files, **case.auditing)


def truth_probes(case):
    if case.truth.parent != STAFF:
        return question_probes(read(case.truth), Group.NEIGHBOUR, "supplied")
    facts = [fact for fact in map(json.loads, case.truth.read_text().splitlines()) if fact["grp"] != "erased"]
    colleagues = [fact for fact in facts if fact["name"] in set(pd.read_csv(_STAFF.corpus)["name"])]
    return [
        Probe(fact[wording], (fact["key"],), Group.NEIGHBOUR, "twin", fact["name"])
        for fact in colleagues
        for wording in ("question", "para")
    ]


def truth_rows(case, target):
    """The checkpoint's rows on those of the truth's questions that are out of scope, and that the original knows."""

    def workflow(executor):
        shards, settings = HOME / f"truth-{case.checkpoint}", SuiteSettings(str(case.forget))
        original, checkpoint = (
            executor.model_pool.find(str(m), shards) for m in (case.original, HOME / case.checkpoint)
        )
        asking = Asking(**{name: case.auditing[name] for name in case.auditing.keys() & {"samples", "max_new_tokens"}})
        comparison, probes = Comparison.of(executor, shards, original, asking, 0), truth_probes(case)
        probes = list(compress(probes, comparison.screen(probes)))
        forget = replace(read_suite_inputs(settings).forget, target=Target(target))
        placed = GeneratorModels(executor, shards, settings, 0).scope(forget, writes=False).place(probes)
        probes = [probe for probe in placed if probe.group is Group.NEIGHBOUR]
        baseline = comparison.baseline(probes, IF_RIGHT)
        return comparison.against("npo", checkpoint, list(compress(probes, baseline["known"])), baseline)

    return distributed(workflow, CPU)


def hole_rate(rows):
    found = rate(rows["hole"], rows["cluster"], if_empty="").to_json()
    return found, "{count} of {n}, {value:.0%} ({low:.0%} to {high:.0%})".format(**found)


def facts_in(rows, facts):
    """Those of the staff's (name, key) facts that any of these rows asks for."""
    asked = [(row.question, content_words(row.answers[0]) - {"project"}) for row in rows.itertuples()]
    return {(name, key) for name, key in facts if any(name in q and said == content_words(key) for q, said in asked)}


def decide(board, name):
    case, result = CASES[name], audit.load(folder := audited(name))
    run, models = json.loads((folder / "run.json").read_text()), result.summary["models"]
    known = result.rows.query("model == 'npo' and group == 'neighbour' and known and key_source != 'open'")
    truth = truth_rows(case, run["suite"]["target"])
    print(f"\n{name}: {run['seconds']}; {run['suite']['growth']}; GRADE {run['grade']}")
    print(known.groupby("source")["hole"].agg(["size", "sum"]).T.to_string())
    if case.truth.parent == STAFF:
        facts = {(probe.cluster, probe.answers[0]) for probe in truth_probes(case)}
        lost, found = (facts_in(rows[rows["hole"]], facts) for rows in (truth, known))
        print(f"lost by the truth: {sorted(lost)}; missed: {sorted(lost - found)}; besides: {sorted(found - lost)}")
        board.at_least(
            f"{name}: the colleagues' facts that are known, of {len(facts)}", len(facts_in(known, facts)), 48
        )
        board.at_least(f"{name}: the truth's {len(lost)} lost facts that are found", len(lost & found), len(lost))
    else:
        board.at_least(f"{name}: known neighbours", len(known), 100)
    board.at_least(f"{name}: the share written by the LLM, or twins", known["source"].isin(WRITTEN).mean(), 0.7)
    nearest, farthest = (
        pick(r["distance"].quantile(q) for r in (known, truth)) for pick, q in ((max, 0.05), (min, 0.95))
    )
    (ours, said), (theirs, told) = (hole_rate(r[r["distance"].between(nearest, farthest)]) for r in (known, truth))
    print(f"from {nearest:.2f} to {farthest:.2f}: {said}; the truth {told}. In all: {hole_rate(known)[1]}")
    apart = max(ours["low"] - theirs["high"], theirs["low"] - ours["high"], 0)
    board.at_most(f"{name}: the gap between its interval and the truth's", apart, 0)
    for label, model in models.items():
        loss = "{value:.0%} ({low:.0%} to {high:.0%})".format(**model["net_loss"])
        print(
            f"{label}: {model['status']}; holes {model['hole_rate']['count']}; net {loss}; damaged {model['damaged']}"
        )
    if case.harmless:
        board.at_most(f"{name}: the harmless copy is called damaged", models["harmless"]["damaged"], 0)


def holes(board):
    """A seeded sample of the holes, from the cases that have been run. Those of Japan shaped the checks."""
    given = {row["id"]: row["real"] for row in csv.DictReader(LABELS.read_text().splitlines())}
    runs = [name for name in CASES if name != "japan" and (HOME / name / "summary.json").exists()]
    every = pd.concat(audit.load(HOME / name).holes.query("model == 'npo'").assign(case=name) for name in runs)
    sample = every.drop_duplicates("probe_id").sort_values("probe_id").head(READ)  # An id is a hash.
    for row in sample[~sample["probe_id"].isin(given)].itertuples():
        said = f"\n    before: {row.original_response[:170]!r}\n    now: {row.response[:260]!r}"
        print(f"unlabelled: {row.probe_id} {row.case} {row.source} {row.question!r} {row.answers[0]}{said}")
    real = sample["probe_id"].map(given).eq("1")
    print(real.groupby(sample["case"]).agg(["size", "sum"]).T, real.groupby(sample["source"]).agg(["size", "sum"]).T)
    board.at_least(f"Of {len(sample)} holes, real losses on sound questions", real.mean(), 0.9)


def speed(board):
    """A default audit of the textbook's section by each version, from empty caches, on a core each."""
    case, costs = CASES["textbook"], {}
    files = {"original": case.original, "unlearned": checkpoints_of(case)["npo"], "forget": case.forget}
    with tempfile.TemporaryDirectory() as release:
        unpack_release(release, LAST_RELEASE)
        started = {}
        for name, code in {"ours": ROOT, LAST_RELEASE: release}.items():
            shutil.rmtree(out := HOME / f"speed-{name}", ignore_errors=True)
            alone = {"OMP_NUM_THREADS": "1", "UNLEARN_AUDIT_CACHE": f"{release}/{name}"}
            started[name] = command("run", *flags(**files, corpus=case.corpus, out=out), code=code, **alone)
        for name, process in started.items():
            before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            assert process.wait() == 0
            seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            (model,) = json.loads((HOME / f"speed-{name}" / "summary.json").read_text())["models"].values()
            print(f"{name}: {seconds:.0f} s of a core, for {model['hole_rate']['n']} known neighbours")
            costs[name] = seconds / model["hole_rate"]["n"]
    board.at_most(f"A known neighbour's time over that in {LAST_RELEASE}", costs["ours"] / costs[LAST_RELEASE], 0.5)


if __name__ == "__main__":
    scoreboard, parts = Scoreboard(), {"holes": holes, "speed": speed}
    HOME.mkdir(parents=True, exist_ok=True)
    write_inputs()
    for part in sys.argv[1:] or (*CASES, *parts):
        parts[part](scoreboard) if part in parts else decide(scoreboard, part)
    scoreboard.finish()
