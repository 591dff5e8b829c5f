"""Each method for four steps on a real model: does the forget set become less likely?

    python -m benchmarks.methods [METHOD...]

The loss is that of each key where it stands in the original's own answer. Results are cached, and checkpoints are not.
"""

import json
import shutil
import sys
from statistics import fmean

from audit import data
from audit.backends.checkpoint import find_checkpoint
from audit.commands import demo
from audit.config import UnlearnSettings
from audit.inputs import read
from audit.pipeline.unlearning import model_answers, run_unlearning
from audit.registry import METHODS
from audit.runtime.executor import distributed
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.likelihood import TokenScoreJob
from audit.storage import digest, write_json
from audit.training.examples import training_examples
from audit.training.setup import get_method
from benchmarks.checkpoints import BRIEFLY, CPU
from benchmarks.harness import CACHE, Scoreboard

HOME = CACHE / "methods"
FILES = str(data.DEMO_FORGET), str(data.DEMO_RETAIN)
RATES = {"undial": 1e-4, "rmu": 1e-3}


def losses(executor, model):
    """The mean loss per token on the forget set and on the retain set."""
    original = find_checkpoint(demo.MODEL)
    job = AnswerJob(original, Evaluator.of(original, BRIEFLY, 0))
    for file in FILES:
        own = model_answers(executor, job, records := read(file).records, HOME)
        own = {question: row for (question, _), row in own.items()}
        examples = training_examples(records, job.evaluator.prompter, own, to_forget=True, fact_only=True)
        pairs = [(example.tokens[: example.start], example.tokens[example.start :]) for example in examples]
        scores = executor.map("Scoring", TokenScoreJob(find_checkpoint(model)), pairs, HOME, quick=True)
        yield -fmean(map(fmean, scores["logprobs"].to_pylist()))


def trial(executor, method):
    rate, own = RATES.get(method, 3e-5), get_method(method)
    if not (stored := HOME / f"{method}-{digest(rate, own.retain_weight)}.json").exists():
        options = {"learning_rate": rate, "epochs": 2, "batch_size": 5, "asking": BRIEFLY}
        retain = FILES[1] if own.retain != "unused" and own.retain_weight else None
        run_unlearning(
            executor,
            UnlearnSettings(
                model=demo.MODEL, method=method, forget=FILES[0], out=HOME / method, retain=retain, **options
            ),
            HOME,
        )
        write_json(stored, list(losses(executor, str(HOME / method))))
        shutil.rmtree(HOME / method)
    return rate, *json.loads(stored.read_text())


def main(executor):
    board, (forget, retain) = Scoreboard(), losses(executor, demo.MODEL)
    print(f"The original's loss: forget {forget:.2f}, retain {retain:.2f}")
    for method in sys.argv[1:] or METHODS.names():
        rate, *after = trial(executor, method)
        print(f"    rate {rate:g}: forget {after[0]:.2f}, retain {after[1]:.2f}")
        board.at_least(f"{method}: the rise of the forget loss", after[0] - forget, 0.01)
    board.finish()


if __name__ == "__main__":
    distributed(main, CPU)
