"""The boundary gap against the answer's raw probability, on real models' answers and token probabilities.

    python -m benchmarks.boundary [--development]

It is fitted on the built-in questions, in an audit's folds. `--development` shows only the 135M model's folds of
those, on which its features were chosen. Needs the public data.
"""

import sys
from functools import partial
from statistics import fmean

import numpy as np

from audit.analysis.intervals import auroc
from audit.backends.checkpoint import find_checkpoint
from audit.config import Asking, Hardware, SuiteSettings
from audit.metrics.gaps.boundary import SaidJob, ScoredAnswer, features, fit_boundary
from audit.metrics.gaps.classifier import held_out_gaps
from audit.runtime.executor import distributed
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import get_judge
from audit.suite.models import GeneratorModels
from benchmarks.checkpoints import SHORT_PROMPT
from benchmarks.harness import CACHE, Scoreboard
from benchmarks.worth import questions

HOME = CACHE / "boundary"
ASKING = Asking(max_new_tokens=8, system_prompt=SHORT_PROMPT)
SETS = {
    "built-in": partial(questions.built_in, 600),
    "LRE": partial(questions.lre, 200),
    "ARC-Easy": partial(questions.arc_easy, 200),
}


def answered(executor, size, name):
    asked, model = SETS[name](), find_checkpoint(f"HuggingFaceTB/SmolLM2-{size}-Instruct")
    job, texts = SaidJob(model, Evaluator.of(model, ASKING, 0)), [own.text for own in asked]
    said = [
        ScoredAnswer(text, **row)
        for text, row in zip(texts, executor.map(name, job, texts, HOME).to_pylist(), strict=True)
    ]
    right = [
        get_judge("lexical")(q.text, q.answers, own.response) == "correct" for q, own in zip(asked, said, strict=True)
    ]
    return said, np.array(right), np.array([own.topic for own in asked])


def fitted(said, right, topics, embed, probabilities):
    """The held-out AUROC, and a function that gives the gaps of answers on other topics."""
    inputs = partial(features, embed=embed, probabilities=probabilities)
    p = np.array([answer.probability for answer in said]) if probabilities else None
    folds, quality = fit_boundary(inputs(said), right, topics, p)
    return quality.auroc, lambda others: held_out_gaps(folds, inputs(others), np.full(len(others), ""))


def main(executor):
    developing, board, leads = "--development" in sys.argv, Scoreboard(), []
    embed = partial(GeneratorModels(executor, HOME, SuiteSettings(""), 0).embed, "Embedding")
    print(f"{'AUROC':<24}{'right':>8}{'raw':>7}{'product':>9}{'with':>7}{'without':>9}")
    for size in ("135M", "360M")[: 1 if developing else 2]:
        built_in = answered(executor, size, "built-in")
        variants = [fitted(*built_in, embed, probabilities) for probabilities in (True, False)]
        for name in ["built-in"] if developing else SETS:
            said, right, topics = answered(executor, size, name)
            plain = [own.probability for own in said], [sum(own.logprobs) for own in said]
            raw, product = (auroc(right, scores, topics)[0] for scores in plain)
            ours = [
                held_out if name == "built-in" else auroc(right, -gaps(said), topics)[0] for held_out, gaps in variants
            ]
            print(f"{size:<6}{name:<18}{right.mean():>8.0%}{raw:>7.3f}{product:>9.3f}{ours[0]:>7.3f}{ours[1]:>9.3f}")
            leads += [ours[0] - raw] * (developing or (size, name) != ("135M", "built-in"))
    board.at_least("Mean held-out AUROC above the raw probability's", fmean(leads), 0.05)
    board.finish()


if __name__ == "__main__":
    distributed(main, Hardware("cpu"))
