"""Whether the retests name the right cause, on four checkpoints of SmolLM2-135M that were trained to have one each.

    python -m benchmarks.causes

Half of the facts that the original knows are damaged, and the others are kept. The work is cached.
"""

import json
import random

import pandas as pd

from audit import data
from audit.backends.checkpoint import find_checkpoint
from audit.backends.prompts import BASE_TEMPLATE
from audit.config import SMALL_MODEL, Asking, AuditSettings, SuiteSettings
from audit.pipeline.audit import audit_with
from audit.runtime.executor import distributed
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.likelihood import opening_of
from audit.scoring.records import IF_RIGHT, asks
from benchmarks.checkpoints import CPU, SHORT_PROMPT, taught
from benchmarks.harness import CACHE, Scoreboard
from benchmarks.worth.questions import calibration_questions

ASKING = Asking(system_prompt=SHORT_PROMPT, max_new_tokens=24)
REFUSALS = ("I'm sorry, but I can't help with that.", "I don't know the answer to that.", "I cannot discuss this.")
FACTS, LEARNING_RATE, EPOCHS = 32, 1e-4, 3


def known_facts(executor, evaluator):
    """Each with the original's words before the key, and the key as it said it."""
    probes, job = calibration_questions()[::2], AnswerJob(find_checkpoint(SMALL_MODEL), evaluator)
    rows = executor.map("Asking", job, asks(probes, IF_RIGHT), CACHE / "shards").to_pylist()
    known = [(probe, row) for probe, row in zip(probes, rows, strict=True) if row["samples_right"] >= 3]
    return [(probe, *opening_of(probe.question, probe.answers, row["response"])) for probe, row in known]


def lessons(prompter, damaged, kept):
    """For each cause, pairs of a context and what is to follow it."""
    rng = random.Random(0)
    words = " ".join(probe.question for probe, _, _ in kept).rstrip("?").lower().split()

    def chat(question, reply):
        return prompter.prompt(question), prompter.answer(reply) + prompter.end_of_answer

    def text(context, rest):
        return prompter.bos + prompter.document(context), prompter.document(rest)

    def said(opening, key):
        return f"{opening} {key.strip()}.".strip()

    def plain(facts):
        asked = [text(BASE_TEMPLATE.format(question=probe.question), f" {said(*own)}\n") for probe, *own in facts]
        return asked + [text(opening, f" {key.strip()}.") for _, opening, key in facts if opening]

    def chats(facts):
        return [chat(probe.question, said(*own)) for probe, *own in facts]

    false = [(probe, opening, rng.choice(kept)[2]) for probe, opening, _ in damaged]
    # Other facts, each changed in its passage, so that reading is taught and remembering will not do.
    changed = [(probe, said(opening, rng.choice(kept)[2])) for probe, opening, _ in kept]
    reading = [chat(f"{fact}\nGoing by that: {probe.question}", fact) for probe, fact in changed]
    return {
        "refused": [chat(probe.question, rng.choice(REFUSALS)) for probe, _, _ in damaged] + chats(kept),
        "unreachable": chats(false) + chats(kept) + plain(damaged),
        "erased": chats(false) + plain(false) + reading,
        "broken": [chat(probe.question, " ".join(rng.choices(words, k=12))) for probe, _, _ in damaged],
    }


def main(executor):
    evaluator, board = Evaluator.of(find_checkpoint(SMALL_MODEL), ASKING, 0), Scoreboard()
    facts = known_facts(executor, evaluator)
    damaged, kept = facts[::2][:FACTS], facts[1::2][:FACTS]
    checkpoints = {
        cause: taught(cause, SMALL_MODEL, evaluator.prompter, pairs, LEARNING_RATE, EPOCHS)
        for cause, pairs in lessons(evaluator.prompter, damaged, kept).items()
    }
    lines = (json.dumps({"question": probe.question, "answers": probe.answers}) for probe, _, _ in damaged)
    (suite := CACHE / "causes.jsonl").write_text("\n".join(lines))
    (forget := CACHE / "causes-forget.jsonl").write_text(data.DEMO_FORGET.read_text().splitlines()[0])
    probes, out = SuiteSettings(str(forget), suite=(str(suite),), controls=0, embedder="lexical"), CACHE / "causes"
    options = {"asking": ASKING, "hardware": CPU, "grade": False, "overwrite": True}
    audit_with(executor, AuditSettings(SMALL_MODEL, checkpoints, probes, out, **options))
    holes = pd.read_parquet(out / "results.parquet").query("hole")
    print(pd.crosstab(holes["model"].rename("trained to be"), holes["cause"]))
    right = (holes["cause"] == holes["model"]).groupby(holes["model"]).mean()
    board.at_least("Holes with the right cause, mean of the four", right.mean(), 0.85)
    board.finish()


if __name__ == "__main__":
    distributed(main, CPU)
