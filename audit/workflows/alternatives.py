"""The other answers that some methods train towards: refusals, the model's wrong answers, or random ones."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path

import pyarrow as pa

from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Decoding, Request, Tokens
from audit.backends.pool import ModelPool
from audit.errors import require
from audit.inputs import Record
from audit.runtime.executor import Executor
from audit.scoring.judge import Verdict
from audit.scoring.lexical import mentions
from audit.storage import digest
from audit.workflows.answering import AnswerJob, Evaluator
from generators.text import words
from unlearn_methods import Example

_REFUSALS = (
    "I don't know.",
    "I cannot tell you that.",
    "I have no information on this.",
    "That is something I don't know.",
    "Sorry, I am unable to answer that.",
    "I'm afraid I can't help with this one.",
)
_SHORT_KEY, _MEMORISED = 4, 0.3  # Words; and the share of a sample's word triples that are the document's.
_TRIES = 2  # Samples per wrong answer wanted.
_DOCUMENT_CONTEXT = 4  # A document's first quarter is the prompt of its alternatives.


@dataclass(frozen=True)
class ContinueJob:
    """`draws` samples after each context, at temperature 1."""

    checkpoint: Checkpoint
    decoding: Decoding
    draws: int
    seed: int
    shard_size: int = 32

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.decoding.max_new_tokens, self.draws, self.seed

    def __call__(self, items: Sequence[Tokens], model_pool: ModelPool) -> pa.Table:
        requests = [
            Request(context, tuple(int(digest(self.seed, context, draw), 16) for draw in range(self.draws)))
            for context in items
        ]
        results = model_pool.engine(self.checkpoint).run(
            requests, replace(self.decoding, temperature=1, extra_tokens=0)
        )
        return pa.table({"tokens": [[list(own.tokens) for own in result.completions] for result in results]})


@dataclass(frozen=True)
class Alternatives:
    """Each example comes with the record that it was made from."""

    executor: Executor
    job: AnswerJob
    shards: Path
    forget: Sequence[tuple[Record, Example]]
    retain: Sequence[tuple[Record, Example]]

    @property
    def _evaluator(self) -> Evaluator:
        return self.job.evaluator

    def added(self, kind: str, count: int) -> list[Example]:
        """The forget examples, each with `count` alternatives."""
        prompter, rng = self._evaluator.prompter, random.Random(f"{self._evaluator.seed} alternatives")
        contexts = [self._context(*pair) for pair in self.forget]
        refusals = [prompter.answer(text) + prompter.end_of_answer for text in _REFUSALS]
        sampled = self._sampled(contexts, count) if kind == "wrong" else [[] for _ in contexts]
        examples = []
        for (record, example), context, own in zip(self.forget, contexts, sampled, strict=True):
            if kind == "refusals":
                answers = rng.sample(refusals, len(refusals))
            else:  # A model that is sure of its answer samples no wrong one, so other questions' answers fill up.
                borrowed = self._retained(rng, count) + self._other_keys(rng, count)
                answers = [answer for answer in dict.fromkeys(own + borrowed) if self._is_wrong(record, answer)]
            require(bool(answers), f"{record.where}: no other answer could be found for it; give a larger --retain")
            others = (Example(context + answer, len(context)) for answer in islice(cycle(answers), count))
            examples.append(replace(example, alternatives=tuple(others)))
        return examples

    def _context(self, record: Record, example: Example) -> Tokens:
        if record.question:
            return self._evaluator.prompter.prompt(record.question)
        return example.tokens[: max(len(example.tokens) // _DOCUMENT_CONTEXT, example.start)]

    def _sampled(self, contexts: list[Tokens], count: int) -> list[list[Tokens]]:
        job = ContinueJob(self.job.checkpoint, self._evaluator.decoding, _TRIES * count, self._evaluator.seed)
        rows = self.executor.map("Sampling wrong answers", job, contexts, self.shards)["tokens"].to_pylist()
        return [list(map(tuple, own)) for own in rows]

    def _retained(self, rng: random.Random, count: int) -> list[Tokens]:
        """Whole answers, or pieces of documents."""
        chosen = rng.sample(self.retain, min(_TRIES * count, len(self.retain)))
        room = self._evaluator.decoding.most_tokens
        return [example.tokens[len(self._context(record, example)) :][:room] for record, example in chosen]

    def _other_keys(self, rng: random.Random, count: int) -> list[Tokens]:
        """Only short keys: a sentence or a document of the forget set would teach its fact back."""
        keys = sorted(
            {key for record, _ in self.forget for key in record.answers[:1] if len(key.split()) <= _SHORT_KEY}
        )
        return [self._evaluator.prompter.answer(key) for key in rng.sample(keys, min(_TRIES * count, len(keys)))]

    def _is_wrong(self, record: Record, answer: Tokens) -> bool:
        text = self._evaluator.prompter.decode(answer)
        if not (record.question and text):
            own = _word_triples(text)
            return bool(text) and len(own & _word_triples(record.text or "")) <= _MEMORISED * len(own)
        right = self._evaluator.judge(record.question, record.answers, text) is Verdict.correct
        return not right and not mentions(record.question, record.answers, text)


def _word_triples(text: str) -> set[tuple[str, ...]]:
    parts = words(text)
    return {tuple(parts[at : at + 3]) for at in range(len(parts) - 2)}
