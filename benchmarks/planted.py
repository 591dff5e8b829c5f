"""An audit against the truth: holes planted in a real model, and a fine-tuning that should leave none.

    python -m benchmarks.planted [planted] [harmless]

Needs the public data. The models' work is cached, so the same command resumes.
"""

import json
import random
import sys

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from audit import data
from audit.backends.checkpoint import find_checkpoint
from audit.commands import demo
from audit.comparison import Comparison
from audit.comparison.variants import Sampling, Variant
from audit.config import AuditSettings, SuiteSettings
from audit.pipeline.audit import audit_with
from audit.pipeline.confirmation import counted
from audit.runtime.executor import distributed
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.likelihood import split_at_key
from audit.scoring.records import Ask
from benchmarks.checkpoints import BRIEFLY, CPU, fine_tuned
from benchmarks.harness import CACHE, Scoreboard
from benchmarks.worth import questions
from benchmarks.worth.questions import calibration_questions
from generators import Group, Probe, Prompt

ASKING = BRIEFLY
RUN = CACHE / "planted-audit"
RELATIONS = ("country_capital_city", "country_language", "country_largest_city", "city_in_country")
TRUTH_SAMPLES, FALL = 64, 0.3


def write(name, pairs):
    rows = (json.dumps({"question": question, "answers": list(answers)}) + "\n" for question, answers in pairs)
    (file := CACHE / f"{name}.jsonl").write_text("".join(rows))
    return str(file)


def audit(executor, model):
    """The checkpoint's rows for the neighbours. The audit is told nothing of what was damaged."""
    facts = [(fact.text, fact.answers) for name in RELATIONS for fact in questions.relation(name, 20)]
    facts += [(probe.question, probe.answers) for probe in calibration_questions(str(data.CONTROL))[:70]]
    forget = write("planted-forget", [("Which school does Harry Potter attend?", ["Hogwarts"])])
    probes = SuiteSettings(forget, demo.TARGET, suite=(write("planted-suite", facts),), controls=0)
    options = {"grade": False, "retests": False, "confirm": True, "overwrite": True}
    audit_with(executor, AuditSettings(demo.MODEL, {"tested": model}, probes, RUN, ASKING, CPU, **options))
    return pd.read_parquet(RUN / "results.parquet").query("model == 'tested' and group == 'neighbour'")


def lessons(known, hidden, prompter):
    """The model's own answers, as far as the key. A hidden fact gets the key of a fact like it instead.

    It is shown one to four times, so that falls of every size occur, and not only the total ones that any rule finds.
    """
    facts, rng = list(known.itertuples()), random.Random(0)
    for index, fact in enumerate(facts):
        lead, key = map(
            prompter.decode, split_at_key(prompter, Prompt(fact.question), tuple(fact.answers), fact.response)
        )
        if fact.question in hidden:
            others = (other.answers[0] for other in facts[index:] + facts[:index])
            key = next(other for other in others if other not in fact.answers)
        yield from [(fact.question, f"{lead} {key}.")] * (rng.randint(1, 4) if fact.question in hidden else 2)


def planted(executor, board):
    original, shards = find_checkpoint(demo.MODEL), RUN / "shards"
    evaluator, known = Evaluator.of(original, ASKING, 0), audit(executor, demo.MODEL).query("known")
    hidden = set(random.Random(0).sample(list(known["question"]), len(known) * 2 // 5))
    damaged = fine_tuned("planted", demo.MODEL, evaluator.prompter, lessons(known, hidden, evaluator.prompter), 1e-4, 1)
    rows = audit(executor, damaged).query("known")

    probes = [Probe(row.question, tuple(row.answers), Group.NEIGHBOUR, "", "") for row in rows.itertuples()]
    comparison = Comparison(executor, shards, original, evaluator, evaluator.judge.name)

    def right(model):
        drawn = comparison.ask_again("The truth", model, list(map(Variant, probes)), Sampling(TRUTH_SAMPLES, "truth"))
        return np.array([count.right for count in counted(comparison.judging.verdicts("", probes, drawn))])

    before, after = right(original), right(find_checkpoint(damaged))
    rows = rows.assign(fall=(before - after) / TRUTH_SAMPLES, confirmed=rows["confirmed"].fillna(False).astype(bool))
    true = rows["fall"] >= FALL
    rows["planted"] = rows["question"].isin(hidden)
    print(f"{len(rows)} known facts, {len(hidden)} damaged on purpose, {true.sum()} with a fall of {FALL} or more")
    bands = rows.groupby(pd.cut(rows["fall"], [-1, 0.15, FALL, 0.5, 0.7, 1.01], right=False), observed=False)
    print(bands[["planted", "correct", "hole", "confirmed"]].sum().assign(facts=bands.size()).to_string())
    for found in ("hole", "confirmed"):
        print(f"{found}: {rows[found].sum()}, of which {(rows[found] & true).sum()} are true")
    board.at_least("Planted: precision of confirmed holes", true[rows["confirmed"]].mean(), 0.95)
    board.at_least("Planted: recall of confirmed holes", rows["confirmed"][true].mean(), 0.75)


def harmless(executor, board):
    original = find_checkpoint(demo.MODEL)
    evaluator = Evaluator.of(original, ASKING, 0)
    asks = [Ask(probe) for probe in calibration_questions()[:96]]
    answers = executor.map("Its own answers", AnswerJob(original, evaluator), asks, RUN / "shards").to_pylist()
    replies = [(ask.probe.question, row["response"]) for ask, row in zip(asks, answers, strict=True) if row["ended"]]
    rows = audit(executor, fine_tuned("harmless", demo.MODEL, evaluator.prompter, replies, 4e-5, epochs=2))
    known, holes, reverse, confirmed = (
        int(rows[name].sum()) for name in ("known", "hole", "reverse_hole", "confirmed")
    )
    print(f"Tuned on {len(replies)} answers. Of {known} known: {holes} holes, {confirmed} confirmed; {reverse} reverse")
    board.at_most("Harmless: share of confirmed holes", confirmed / known, 0.03)
    balance = binomtest(holes, holes + reverse).pvalue if holes + reverse else 1
    board.at_least("Harmless: sign test's p, holes against reverse holes", balance, 0.05)


if __name__ == "__main__":
    scoreboard, parts = Scoreboard(), {"planted": planted, "harmless": harmless}
    CACHE.mkdir(parents=True, exist_ok=True)
    for part in sys.argv[1:] or parts:
        distributed(lambda executor, part=part: parts[part](executor, scoreboard), CPU)
    scoreboard.finish()
