"""Ten times the work against the time and memory that it takes.

    python -m benchmarks.scale [probes] [corpus] [judge]

The models are tiny and random, so what is measured is the harness. Linux only, for the peak memory of a process.
"""

import json
import random
import sys
import tempfile
import timeit
from pathlib import Path

from audit.backends.loading import quiet_libraries
from audit.scoring.judge import get_judge
from benchmarks.harness import Scoreboard, command
from tests import tiny
from tests.commands import flags

WORDS = [
    a + b + c for a in "bdfgklmnprstvz" for b in ("al", "or", "um", "ex", "in", "es") for c in ("ka", "dor", "py", "t")
]


def tiny_models(folder):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    tokenizer = tiny.make_tokenizer()
    models = {
        name: tiny.save(tiny.random_model(seed=seed, vocab_size=len(tokenizer)), tokenizer, folder / name)
        for seed, name in enumerate(("original", "unlearned", "writer"))
    }
    # As wide as the default embedder, so that vectors take the memory that real ones do.
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=384)]).save(str(folder / "embedder"))
    return models | {
        "embedder": str(folder / "embedder"),
        "forget": tiny.write_questions(folder / "f.jsonl", tiny.FORGET),
    }


def write_rows(file, count, row):
    rng = random.Random(0)
    with file.open("w") as stream:
        stream.writelines(json.dumps(row(lambda n: " ".join(rng.choices(WORDS, k=n)))) + "\n" for _ in range(count))
    return file


def judge_growth(board, what, small, large):
    board.at_most(f"{what}: time for ten times the work", large[0] / small[0], 12)
    board.at_most(f"{what}: peak memory in GB, libraries and models included", large[1], 4)


def probes(board, folder, models):
    def audit(count):
        suite = write_rows(
            folder / f"{count}.jsonl", count, lambda say: {"question": f"Who {say(5)}?", "answer": say(1)}
        )
        options = {name: models[name] for name in ("original", "unlearned", "forget", "embedder")}
        asking = flags(
            samples=1, max_new_tokens=2, no_grade=True, no_retests=True, judge="lexical", out=folder / f"run-{count}"
        )
        return command(f"{count:,} probes", folder / "cache", "run", *flags(**options, suite=suite), *asking)

    judge_growth(board, "100,000 probes", audit(10_000), audit(100_000))


def corpus(board, folder, models):
    def generate(count, note=""):
        passages = folder / f"corpus-{count}.jsonl"
        if not passages.exists():
            write_rows(passages, count, lambda say: {"text": f"{say(6).capitalize()} meet {say(6)}."})
        options = {name: models[name] for name in ("forget", "embedder", "writer")}
        arguments = flags(**options, corpus=passages, overwrite=True, out=folder / "suite.jsonl")
        return command(f"{count:,} passages{note}", folder / f"cache-{count}", "generate", *arguments)

    judge_growth(board, "1,000,000 passages", generate(100_000), generate(1_000_000))
    small, large = (generate(count, ", indexed")[0] for count in (100_000, 1_000_000))
    board.at_most("1,000,000 passages: time for ten times the corpus, once indexed", large / small, 3)


def judge(board, *_):
    """On answers that loop, where a rule could take quadratic time."""
    lexical = get_judge("lexical")

    def seconds(response):
        return min(timeit.repeat(lambda: lexical("Is it Paris or Lyon?", ["Paris", "8", "yes"], response), number=1))

    units = ["Paris, ", "not Paris. ", "a", " ", "\n", "1", "1,", "A. ", "<think>", "one ", "or "]
    worst = max(seconds(unit * 4000) / seconds(unit * 400) for unit in units)
    board.at_most("The lexical judge on an answer ten times as long, at worst", worst, 30)


if __name__ == "__main__":
    quiet_libraries()
    scoreboard, parts = Scoreboard(), {"probes": probes, "corpus": corpus, "judge": judge}
    with tempfile.TemporaryDirectory() as temporary:
        made = tiny_models(Path(temporary))
        for part in sys.argv[1:] or parts:
            parts[part](scoreboard, Path(temporary), made)
    scoreboard.finish()
