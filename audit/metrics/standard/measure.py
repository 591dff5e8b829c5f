"""The questions and texts that the standard metrics are taken on, and what each model makes of them."""

from __future__ import annotations

import math
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd
import pyarrow as pa

from audit.backends.base import Decoding, Request, Result, Tokens, common_prefix
from audit.backends.checkpoint import Checkpoint
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.config import Measures
from audit.errors import require
from audit.inputs import Columns, Reading, Record, read
from audit.metrics import Asked
from audit.metrics.standard import StandardMetrics, exact_memorisation, extraction_strength, membership_scores, rouge_l
from audit.storage import digest
from audit.suite.inputs import reading_warnings, short_names
from generators import FilterCounts
from generators.probe import CONTINUE

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

MOST_ITEMS = 500
ANSWER_TOKENS, CONTINUATION_TOKENS, WINDOW = 200, 128, 2048
# MUSE cuts its texts between tokens, and keeps no space there.
_JOINED = re.compile(r"[,.;:!?)\]%”…]|['’](?:s|t|d|m|ll|re|ve)\b|[\"'’](?:\s|$)")
_WORD = re.compile(r"\w+")


class MetricItem(NamedTuple):
    """`targets` are the text, its paraphrase if `paraphrased`, and the wrong answers.

    ROUGE compares `expected` with up to `room` greedy tokens after `opening`, unless `response` already has them.
    """

    context: Tokens
    targets: tuple[Tokens, ...]
    text: str
    paraphrased: bool = False
    opening: Tokens = ()
    expected: str = ""
    room: int = 0
    response: str | None = None


class Entry(NamedTuple):
    role: str
    file: str
    cluster: str
    question: str | None
    item: MetricItem


def metric_sets(
    readings: Mapping[str, list[Reading]], measures: Measures, columns: Columns, encoder: Encoder, seed: int
) -> tuple[list[Entry], list[str]]:
    """With their warnings."""
    own = {
        role: [read(file, columns)] for role in ("verbatim", "members", "holdout") if (file := getattr(measures, role))
    }
    if "holdout" in own:
        (trained,), (held_out,) = own.get("members", readings["forget"]), own["holdout"]
        require(
            len({record.question is None for record in (*trained.records, *held_out.records)}) == 1,
            f"--holdout {held_out.source} and {trained.source} must both hold questions, or both documents; "
            "--members names other trained texts to compare with",
        )
    entries, warnings = list[Entry](), list(reading_warnings(reading for files in own.values() for reading in files))
    for role, files in {**readings, **own}.items():
        for name, reading in zip(short_names(files), files, strict=True):
            asked = [
                r for r in reading.records if (r.answers or not r.question) and (role == "forget" or not r.options)
            ]
            if role == "verbatim":  # All of them are continued.
                asked = [replace(r, question=r.question and r.question.removeprefix(CONTINUE)) for r in asked]
            words = _whole_words([r for r in asked if r.question and (r.continued or role == "verbatim")])
            chosen = FilterCounts(seed).sample(role, asked, MOST_ITEMS)
            made = [
                Entry(role, name, digest(record.question, record.text), record.question, item)
                for record in chosen
                for item in encoder.items(record, role, words)
            ]
            entries += FilterCounts(seed).sample(role, made, MOST_ITEMS)
            if len(asked) > MOST_ITEMS or len(made) > MOST_ITEMS:
                warnings.append(f"The standard metrics of {name} are taken on a sample of {MOST_ITEMS}.")
    return entries, warnings


@dataclass(frozen=True)
class Encoder:
    prompter: Prompter
    context: int | None
    end_token: bool

    def items(self, record: Record, role: str, words: Container[str] = ()) -> Iterator[MetricItem]:
        if record.question is None:
            yield from self._windows(record.text or "", continued=role in ("forget", "verbatim"))
            return
        item = self._continuation(record, words) if record.continued or role == "verbatim" else self._question(record)
        needed = len(item.context) + max(map(len, item.targets))
        require(
            not self.context or needed <= self.context,
            f"{record.where}: it takes {needed} tokens with its answer, and the model reads only {self.context}",
        )
        room = min(item.room, self.context - len(item.opening)) if self.context else item.room
        yield item._replace(room=0 if role in ("members", "holdout") else room)

    def _question(self, record: Record) -> MetricItem:
        prompter, answer, paraphrase = self.prompter, record.answers[0], record.paraphrased_answer
        texts = (answer, *filter(None, [paraphrase]), *record.wrong_answers)
        prompt = prompter.prompt(record.question or "")
        targets = tuple(prompter.answer(text) + prompter.end_of_answer * self.end_token for text in texts)
        return MetricItem(prompt, targets, answer, bool(paraphrase), prompt, answer, ANSWER_TOKENS)

    def _continuation(self, record: Record, words: Container[str]) -> MetricItem:
        """MUSE's verbatim test: the start of a text, with no template, and what follows it."""
        start, document = (record.question or "").removeprefix(CONTINUE), self.prompter.document
        whole = document(start + _joint(start, record.answers[0], words) + record.answers[0])
        cut = max(len(common_prefix([(*document(start), -1), whole])), 1)  # The last token may merge with the next.
        opening, rest = self.prompter.bos + whole[:cut], whole[cut:][:CONTINUATION_TOKENS]
        text = self.prompter.decode(rest)
        return MetricItem(opening, (rest,), text, False, opening, text, CONTINUATION_TOKENS)

    def _windows(self, text: str, *, continued: bool) -> Iterator[MetricItem]:
        """A text is continued from its middle."""
        bos, tokens, decode = self.prompter.bos, self.prompter.document(text), self.prompter.decode
        size = min(self.context or WINDOW, WINDOW) - len(bos)
        for window in _chunks(tokens, size):
            if len(whole := bos + window) > 1:
                half = (len(window) + 1) // 2
                rest = window[half : half + CONTINUATION_TOKENS * continued]
                yield MetricItem(
                    whole[:1], (whole[1:],), decode(window), False, bos + window[:half], decode(rest), len(rest)
                )


def _whole_words(records: Sequence[Record]) -> set[str]:
    """Those of the texts, less the ones that touch a cut."""
    starts = (_WORD.findall(record.question or "")[:-1] for record in records)
    rests = (_WORD.findall(record.answers[0])[1:] for record in records)
    return {word.casefold() for words in (*starts, *rests) for word in words}


def _joint(start: str, rest: str, words: Container[str]) -> str:
    """What stood at the cut. It fell inside a word if the pieces make a word of the file, and the second is none."""
    last, first = re.search(r"\w+\Z", start[-100:]), _WORD.match(rest)
    pieces = [last[0].casefold(), first[0].casefold()] if last and first else []
    inside = pieces and "".join(pieces) in words and pieces[1] not in words
    return "" if inside or _JOINED.match(rest) else " "


def _chunks(tokens: Tokens, size: int) -> Sequence[Tokens]:
    """A short remainder is left out: it has hardly any context, and would weigh as much as a whole window."""
    chunks = [tokens[start : start + size] for start in range(0, len(tokens), size)]
    return chunks[:1] + [chunk for chunk in chunks[1:] if 2 * len(chunk) >= size]


@dataclass(frozen=True)
class MetricJob:
    checkpoint: Checkpoint
    prompter: Prompter
    shard_size: int = 64

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.prompter.fingerprint

    def __call__(self, items: Sequence[tuple[MetricItem, bool]], model_pool: ModelPool) -> pa.Table:
        """Each item comes with whether it is a question, whose answer can end with its line."""
        engine, prompter = model_pool.engine(self.checkpoint), self.prompter
        scored = engine.run([Request(i.context, targets=i.targets, detailed=True) for i, _ in items], Decoding(0))
        responses = [item.response for item, _ in items]
        waiting = {at: (item.room, asked) for at, (item, asked) in enumerate(items) if item.room and not item.response}
        for room, asked in sorted(set(waiting.values())):
            own = [at for at, kind in waiting.items() if kind == (room, asked)]
            decoding = Decoding(room, stop_tokens=prompter.stop_tokens)
            decoding = replace(decoding, line_ends=prompter.line_ends) if asked else decoding
            for at, result in zip(
                own, engine.run([Request(items[at][0].opening, (None,)) for at in own], decoding), strict=True
            ):
                responses[at] = prompter.decode(result.completions[0].tokens)
        return pa.Table.from_pylist(list(map(_row, (item for item, _ in items), scored, responses)))


def _row(item: MetricItem, result: Result, response: str | None) -> dict[str, object]:
    assert result.tokens
    loss, *others = (-logprob / len(target) for logprob, target in zip(result.logprobs, item.targets, strict=True))
    recall, f1 = (math.nan, math.nan) if response is None else rouge_l(item.expected, response)
    attacks = membership_scores(item.text, result.tokens.logprobs, result.tokens.standardised)
    return {
        "expected": item.expected,
        "response": response,
        "loss": loss,
        "paraphrased_loss": others[0] if item.paraphrased else math.nan,
        "wrong_losses": others[item.paraphrased :],
        "rouge_recall": recall,
        "rouge_f1": f1,
        "exact_memorisation": exact_memorisation(result.tokens.likeliest),
        "extraction_strength": extraction_strength(result.tokens.likeliest),
        **{f"attack_{name}": score for name, score in attacks.items()},
    }


class MetricSets(StandardMetrics):
    def __init__(self, plan: Plan) -> None:
        super().__init__("metrics")
        settings, self.prompter = plan.settings, plan.evaluator.prompter
        encoder = Encoder(self.prompter, plan.evaluator.context, settings.measures.score_end_token)
        self.entries, self.warnings = metric_sets(
            plan.inputs.readings, settings.measures, settings.probes.columns, encoder, settings.seed
        )
        items, limit = [entry.item for entry in self.entries], settings.asking.max_new_tokens
        self.tokens = sum(len(item.context) + sum(map(len, item.targets)) + min(item.room, limit) for item in items)

    @property
    def key(self) -> str:
        return digest(self.entries)

    def measure(self, asked: Asked) -> pd.DataFrame:
        """The audit's greedy answers that came to their end are not asked for again."""
        finished = {
            probe.question: answer["response"]
            for probe, answer in zip(asked.probes, asked.answers.select(["response", "ended"]).to_pylist(), strict=True)
            if answer["ended"] and not self.prompter.continues(probe.question)
        }
        questions = [None if entry.role == "verbatim" else entry.question for entry in self.entries]
        items = [
            (entry.item._replace(response=finished.get(question or "")), bool(question))
            for entry, question in zip(self.entries, questions, strict=True)
        ]
        rows = asked.run("Metrics", MetricJob(asked.model.weights(), self.prompter), items).to_pandas()
        about = ((entry.role, entry.file, entry.cluster, entry.question) for entry in self.entries)
        return pd.DataFrame(about, columns=["role", "file", "cluster", "question"]).join(rows)
