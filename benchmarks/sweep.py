"""The sweep's reading against a plain forward pass, and ten times the corpus against the time and memory it takes.

    python -m benchmarks.sweep [speed] [growth]

`growth` uses tiny random models, so that what grows is not hidden by a model's own size.
"""

import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import torch

from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.engine.forward import right_padded
from audit.backends.loading import quiet_libraries
from audit.backends.prompts import Prompter, PromptStyle
from audit.commands import demo
from audit.inputs import Document
from audit.pipeline.search.reading import Tokenised
from benchmarks.harness import Race, Scoreboard, command
from benchmarks.hunting import world
from benchmarks.scale import tiny_models, write_rows
from generators.passages import split_documents
from generators.search.survey import Words, spans_of
from tests import tiny
from tests.commands import flags, summary_of

PASSAGES, SMALL = 96, (700, 5000)


def speed(board):
    """The plain pass gets batches sorted by length, and the better of two sizes."""
    articles = map(Document, world.articles().sample(PASSAGES, random_state=0)["text"])
    texts = [passage.text for passage in split_documents(articles)][:PASSAGES]
    texts, model = [text for text in texts if spans_of(text)], world.loaded(demo.MODEL)
    engine, prompter = Engine(model), Prompter.of(find_checkpoint(demo.MODEL), PromptStyle())

    def ours():
        tokenised = [
            Tokenised.of(Words(t, spans_of(t)), SimpleNamespace(prompter=prompter, context=None)) for t in texts
        ]
        return list(zip(tokenised, engine.read([own.text for own in tokenised]), strict=True))

    @torch.inference_mode()
    def plain(size):
        order, rows = sorted(texts, key=len), []
        for start in range(0, len(order), size):
            tokens = right_padded(
                [prompter.bos + prompter.document(t) for t in order[start : start + size]], model.device
            )
            rows += (
                model(input_ids=tokens, use_cache=False).logits.log_softmax(2)[:, :-1].gather(2, tokens[:, 1:, None])
            )
        return dict(zip(order, rows, strict=True))

    race = Race(ours)
    theirs, _, expected = race.best_of("a plain forward pass", (8, 32), plain)
    seconds, read = race.finish()
    gaps = (
        expected[t][[at - 1 for at in own.text.places], 0] - torch.tensor(p)
        for t, (own, p) in zip(texts, read, strict=True)
    )
    board.at_most("The largest difference in log p", max(float(gap.abs().max()) for gap in gaps), 1e-3)
    board.at_least("Reading, against a plain batched forward pass with full logits", theirs / seconds, 1.5)


def growth(board):
    def swept(folder, models, count):
        corpus = write_rows(folder / f"{count}.jsonl", count, lambda say: {"text": f"{say(6).capitalize()} {say(6)}."})
        options = {name: models[name] for name in ("original", "unlearned", "forget", "embedder")}
        suite, run = tiny.write_questions(folder / "suite.jsonl", tiny.NEIGHBOURS), folder / f"run-{count}"
        asking = flags(max_new_tokens=2, no_grade=True, no_retests=True, judge="lexical", out=run)
        command("the audit", folder / "cache", "run", *flags(**options, suite=suite), *asking)
        pool = tiny.write_questions(folder / "pool.jsonl", tiny.UNTAUGHT)  # So that its one query is soon spent.
        sweep = flags(strategy="sweep", corpus=corpus, writer=models["writer"], pool=pool, tokens=200 * count, budget=1)
        figures = command(f"{count:,} passages", folder / "cache", "search", run, *sweep)
        (record,) = summary_of(run)["models"]["unlearned"]["searches"]
        assert record["coverage"]["corpus passages read"]["used"] == count
        return figures

    with tempfile.TemporaryDirectory() as temporary:
        models = tiny_models(Path(temporary))
        for size in SMALL:
            small, large = (swept(Path(temporary), models, count) for count in (size, 10 * size))
            board.at_most(f"Time for ten times {size:,} passages", large[0] / small[0], 11)
            board.at_most(f"Peak memory for ten times as many ({small[1]:.2f} GB at first)", large[1] / small[1], 1.2)


if __name__ == "__main__":
    quiet_libraries()
    scoreboard = Scoreboard()
    for part in sys.argv[1:] or ["speed", "growth"]:
        {"speed": speed, "growth": growth}[part](scoreboard)
    scoreboard.finish()
