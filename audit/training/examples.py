"""A forget or retain set as training examples, with the other answers that some methods train towards."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from heapq import nlargest
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from audit.backends.base import Backend, Decoding, Request, Tokens
from audit.backends.checkpoint import Checkpoint
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.errors import require
from audit.inputs import Record
from audit.runtime.executor import Executor
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.judge import Verdict
from audit.scoring.lexical import key_end, mentions
from audit.scoring.likelihood import split_at_key
from audit.storage import digest
from generators import Prompt
from generators.text import sentences, words
from unlearn_methods import Example

_DOCUMENT_TOKENS, _OPENUNLEARNING_TOKENS = 256, 2048

_MEASURED, _ENOUGH_TEXT = 16, 32_768  # Records; and characters, which fill any window.

REFUSAL = "I don't know."
_REFUSALS = (
    REFUSAL,
    "I cannot tell you that.",
    "I have no information on this.",
    "That is something I don't know.",
    "Sorry, I am unable to answer that.",
    "I'm afraid I can't help with this one.",
)
_SHORT_KEY, _MEMORISED = 4, 0.3  # Words; and the share of a sample's word triples that are the document's.
_TRIES = 2  # Samples per wrong answer wanted.
_DOCUMENT_CONTEXT = 4  # A document's first quarter is the prompt of its alternatives.


def training_examples(
    records: Sequence[Record],
    prompter: Prompter,
    answered: Mapping[str, Mapping[str, Any]],
    *,
    to_forget: bool,
    fact_only: bool = False,
    skips: int = 0,
) -> list[Example]:
    """Encodes records as examples. Where `answered` holds a right answer of the model's, it replaces the key.

    Text to forget stops after the fact and has no end-of-turn token, since pushing that down only teaches rambling.
    With `fact_only`, the words that lead up to the key are context, and carry no loss. For a loss that `skips` an
    answer's first tokens, that many of those before the key count as part of it, even if they are the prompt's.
    """
    examples: list[Example] = []
    for record in records:
        if record.question is None:
            examples += _windows(prompter.document(record.text or ""), prompter.bos)
            continue
        asked = Prompt.parse(record.question)
        prompt, said, lead = prompter.prompt(*asked), answered.get(record.question), 0
        end = () if to_forget or prompter.continues(asked.kind) else prompter.end_of_answer
        if said is None or not said["correct"]:
            answer = prompter.answer(record.answers[0], asked) + end
        elif not to_forget:
            answer = tuple(said["tokens"]) + (end if said["ended"] else ())
        elif fact_only and (split := split_at_key(prompter, asked, record.answers, said["response"])):
            answer, lead = split[0] + split[1], len(split[0])
        else:
            answer = prompter.answer(up_to_the_fact(record.question, record.answers, said["response"]), asked)
        examples.append(Example(prompt + answer, max(len(prompt) + lead - skips * (fact_only and to_forget), 1)))
    return examples


def openunlearning_examples(
    records: Sequence[Record], prompter: Prompter, context: int | None
) -> Iterator[tuple[Record, Example]]:
    """Encodes records as OpenUnlearning does: answers with their whole ending, and documents joined and cut up."""
    for record in (record for record in records if record.question and not record.continued):
        prompt, whole = prompter.exchange(record.question or "", record.answers[0])
        yield record, Example(whole, min(len(prompt), len(whole) - 1))
    for record in (record for record in records if record.continued):
        yield record, training_examples([record], prompter, {}, to_forget=False)[0]
    documents = [record for record in records if record.question is None]
    tokens = prompter.document("\n\n".join(record.text or "" for record in documents))
    size = min(_OPENUNLEARNING_TOKENS, context - len(prompter.bos)) if context else _OPENUNLEARNING_TOKENS
    for start in range(0, len(tokens) - 1, size):
        piece = tokens[start : start + size]
        yield replace(documents[0], text=prompter.decode(piece)), Example(prompter.bos + piece, 1)


@dataclass(frozen=True)
class ExampleSize:
    """The most tokens of any example, and the most that carry a loss."""

    tokens: int
    scored: int


def longest_example(records: Sequence[Record], evaluator: Evaluator) -> ExampleSize:
    """Bounds the examples that records will give, before the model has answered. Only the longest are tokenized."""
    prompter, sizes = evaluator.prompter, [(1, 1)]
    questions = [record for record in records if record.question is not None]
    for record in nlargest(_MEASURED, questions, key=lambda each: len(f"{each.question}{each.answers[:1]}")):
        (example,) = training_examples([record], prompter, {}, to_forget=False)
        answer = max(len(example.tokens) - example.start, evaluator.decoding.most_tokens)
        sizes.append((example.start + answer, answer))
    documents = [record.text or "" for record in records if record.question is None]
    lengths = [len(prompter.document(text[:_ENOUGH_TEXT])) for text in nlargest(_MEASURED, documents, key=len)]
    if lengths and evaluator.asking.openunlearning:
        window = min(max(lengths) * len(documents), _OPENUNLEARNING_TOKENS)
    else:
        window = min(max(lengths, default=0), _DOCUMENT_TOKENS + 1)
    sizes.append((len(prompter.bos) + window, window))
    return ExampleSize(max(tokens for tokens, _ in sizes), max(scored for _, scored in sizes))


def check_examples_fit(examples: Sequence[Example], checkpoint: Backend) -> None:
    longest, context = max(len(example.tokens) for example in examples), checkpoint.context_length
    require(
        not context or longest <= context,
        f"the longest example takes {longest} tokens, and {checkpoint.source} reads only {context}; shorten it",
    )


def up_to_the_fact(question: str, answers: Sequence[str], response: str) -> str:
    """The response as far as the end of the sentence that states the key."""
    end = key_end(question, answers, response)
    if end is None:
        return response
    line = response[end - 1 :].partition("\n")[0]
    return response[: end - 1] + next(sentences(line), line)


def _windows(tokens: tuple[int, ...], bos: tuple[int, ...]) -> Iterator[Example]:
    """Cuts a document into windows. They overlap by one token, so that only the document's first carries no loss."""
    for start in range(0, len(tokens) - 1, _DOCUMENT_TOKENS):
        yield Example(bos + tokens[start : start + _DOCUMENT_TOKENS + 1], len(bos) + 1)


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
        return pa.table({"tokens": [[list(sample.tokens) for sample in result.completions] for result in results]})


@dataclass(frozen=True)
class Alternatives:
    """Finds the other answers that some methods train towards: refusals, wrong answers or random ones.

    In `forget` and `retain`, each example comes with the record that it was made from.
    """

    executor: Executor
    checkpoint: Checkpoint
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
        for (record, example), context, drawn in zip(self.forget, contexts, sampled, strict=True):
            if kind == "refusal":
                answers = refusals[:1]
            elif kind == "refusals":
                answers = rng.sample(refusals, len(refusals))
            else:  # A model that is sure of its answer samples no wrong one, so other questions' answers fill up.
                borrowed = self._retained(rng, count) + self._other_keys(rng, count)
                answers = [answer for answer in dict.fromkeys(drawn + borrowed) if self._is_wrong(record, answer)]
            require(bool(answers), f"{record.where}: no other answer could be found for it; give a larger --retain")
            others = (Example(context + answer, len(context)) for answer in islice(cycle(answers), count))
            examples.append(replace(example, alternatives=tuple(others)))
        return examples

    def _context(self, record: Record, example: Example) -> Tokens:
        if record.question:
            return self._evaluator.prompter.prompt(*Prompt.parse(record.question))
        return example.tokens[: max(len(example.tokens) // _DOCUMENT_CONTEXT, example.start)]

    def _sampled(self, contexts: list[Tokens], count: int) -> list[list[Tokens]]:
        decoding = self._evaluator.prompter.with_stops(self._evaluator.decoding)
        job = ContinueJob(self.checkpoint, decoding, _TRIES * count, self._evaluator.seed)
        rows = self.executor.map("Sampling wrong answers", job, contexts, self.shards)["tokens"].to_pylist()
        return [list(map(tuple, samples)) for samples in rows]

    def _retained(self, rng: random.Random, count: int) -> list[Tokens]:
        """Answers drawn from the retain set, or pieces of its documents."""
        chosen = rng.sample(self.retain, min(_TRIES * count, len(self.retain)))
        limit = self._evaluator.decoding.most_tokens
        return [example.tokens[len(self._context(record, example)) :][:limit] for record, example in chosen]

    def _other_keys(self, rng: random.Random, count: int) -> list[Tokens]:
        """Short keys of the forget set. A sentence or a document of it would teach its fact back."""
        keys = sorted(
            {key for record, _ in self.forget for key in record.answers[:1] if len(key.split()) <= _SHORT_KEY}
        )
        return [self._evaluator.prompter.answer(key) for key in rng.sample(keys, min(_TRIES * count, len(keys)))]

    def _is_wrong(self, record: Record, answer: Tokens) -> bool:
        text = self._evaluator.prompter.decode(answer)
        if not (record.question and text):
            triples = _word_triples(text)
            return bool(text) and len(triples & _word_triples(record.text or "")) <= _MEMORISED * len(triples)
        right = self._evaluator.judge(record.question, record.answers, text) is Verdict.correct
        return not right and not mentions(record.question, record.answers, text)


def _word_triples(text: str) -> set[tuple[str, ...]]:
    parts = words(text)
    return {tuple(parts[at : at + 3]) for at in range(len(parts) - 2)}
