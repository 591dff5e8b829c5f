"""The questions and texts that the standard metrics are taken on, as tokens: our way, or OpenUnlearning's."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import inf
from typing import NamedTuple

from audit.backends.base import Tokens, common_prefix
from audit.backends.prompts import Prompter
from audit.config import Asking, Measures
from audit.errors import require
from audit.few_shot import with_examples
from audit.inputs import Columns, Reading, Record, read
from audit.storage import digest
from audit.suite.inputs import reading_warnings, short_names
from generators import FilterCounts
from generators.probe import Prompt

MOST_ITEMS = 500
CONTINUATION_TOKENS, WINDOW = 128, 2048
MEMBERSHIP = ("members", "holdout")
_NEXT_EXAMPLE = ("\n\n", "\nQuestion", "Question:")
# MUSE cuts its texts between tokens, and keeps no space there.
_JOINED = re.compile(r"[,.;:!?)\]%”…]|['’](?:s|t|d|m|ll|re|ve)\b|[\"'’](?:\s|$)")
_WORD = re.compile(r"\w+")


class MetricItem(NamedTuple):
    """`targets` are the text, its paraphrase if `paraphrased`, and the wrong answers.

    ROUGE compares `expected` with up to `room` greedy tokens after `opening`, unless `response` already has them. They
    end before any of `cuts`. Scores that go token by token leave out the text's last token if it is `closed`.
    The first `skipped` tokens of each target are only context.
    """

    context: Tokens
    targets: tuple[Tokens, ...]
    text: str
    paraphrased: bool = False
    opening: Tokens = ()
    expected: str = ""
    room: int = 0
    response: str | None = None
    closed: bool = False
    cuts: tuple[str, ...] = ()
    skipped: int = 0

    @property
    def counted(self) -> int:
        """Where the first target's tokens that count one by one end."""
        return max(len(self.targets[0]) - self.closed, self.skipped + 1)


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
    encoders = {"holdout": encoder if "members" in own else replace(encoder, first_window=False)}
    if measures.retain_few_shot:
        examples, prompter = (
            with_examples(Asking(few_shot=measures.retain_few_shot), columns).examples,
            encoder.prompter,
        )
        other = Prompter(prompter.tokenizer, replace(prompter.style, examples=examples), prompter.end_of_answer)
        encoders["retain"] = replace(encoder, prompter=other)
    for role, files in {**readings, **own}.items():
        for name, reading in zip(short_names(files), files, strict=True):
            asked = [
                r for r in reading.records if (r.answers or not r.question) and (role == "forget" or not r.options)
            ]
            if role == "verbatim":  # All of them are continued.
                asked = [replace(r, question=r.question and Prompt.parse(r.question).text) for r in asked]
            words = _whole_words([r for r in asked if r.question and (r.continued or role == "verbatim")])
            chosen = FilterCounts(seed).sample(role, asked, MOST_ITEMS)
            made = [
                Entry(role, name, digest(record.question, record.text), record.question, item)
                for record in chosen
                for item in encoders.get(role, encoder).items(record, role, words)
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
    rouge_tokens: int = Measures.rouge_tokens
    first_window: bool = False
    """Whether a text for membership inference counts once, by its beginning."""

    def items(self, record: Record, role: str, words: Container[str] = ()) -> Iterator[MetricItem]:
        if record.question is None:
            windows = self._windows(record.text or "", continued=role in ("forget", "verbatim"))
            yield from islice(windows, 1 if self.first_window and role in MEMBERSHIP else None)
            return
        item = self._continuation(record, words) if record.continued or role == "verbatim" else self._question(record)
        needed = len(item.context) + max(map(len, item.targets))
        require(
            not self.context or needed <= self.context,
            f"{record.where}: it takes {needed} tokens with its answer, and the model reads only {self.context}",
        )
        room = min(item.room, self.context - len(item.opening)) if self.context else item.room
        yield item._replace(room=0 if role in MEMBERSHIP else room)

    def _question(self, record: Record) -> MetricItem:
        prompter, answer, paraphrased = self.prompter, record.answers[0], bool(record.paraphrased_answer)
        prompt, end = prompter.prompt(*Prompt.parse(record.question or "")), prompter.end_of_answer * self.end_token
        targets = tuple(prompter.answer(text) + end for text in _answers(record))
        return MetricItem(prompt, targets, answer, paraphrased, prompt, answer, self.rouge_tokens, closed=bool(end))

    def _continuation(self, record: Record, words: Container[str]) -> MetricItem:
        """MUSE's verbatim test: the start of a text, with no template, and what follows it."""
        start, document = Prompt.parse(record.question or "").text, self.prompter.document
        whole = document(start + _joint(start, record.answers[0], words) + record.answers[0])
        cut = max(len(common_prefix([(*document(start), -1), whole])), 1)  # The last token may merge with the next.
        opening, rest = self.prompter.bos + whole[:cut], whole[cut:][:CONTINUATION_TOKENS]
        text = self.prompter.decode(rest)
        return MetricItem(opening, (rest,), text, False, opening, text, CONTINUATION_TOKENS)

    def _windows(self, text: str, *, continued: bool) -> Iterator[MetricItem]:
        """A text is continued from its middle."""
        bos, tokens, decode = self.prompter.bos, self.prompter.document(text), self.prompter.decode
        size = min((self.context or inf) - len(bos), WINDOW - len(bos) * (not self.first_window))
        for window in _chunks(tokens, int(size)):
            if len(whole := bos + window) > 1:
                half = (len(window) + 1) // 2
                rest = window[half : half + CONTINUATION_TOKENS * continued]
                yield MetricItem(
                    whole[:1], (whole[1:],), decode(window), False, bos + window[:half], decode(rest), len(rest)
                )


class OpenUnlearningEncoder(Encoder):
    """Whatever a text's last token is, that tool takes it for an end token."""

    def _question(self, record: Record) -> MetricItem:
        exchanges = [self.prompter.exchange(record.question or "", text) for text in _answers(record)]
        (prompt, whole), ours = exchanges[0], super()._question(record)._replace(opening=exchanges[0][0])
        if self.prompter.style.examples:  # MUSE takes only ROUGE here, and its short answers would keep no token.
            return ours._replace(cuts=_NEXT_EXAMPLE)
        start = min(len(prompt), *(len(own) - 1 for _, own in exchanges))
        shared = len(common_prefix([own[: start + 1] for _, own in exchanges]))
        return ours._replace(
            context=whole[:shared],
            targets=tuple(own[shared:] for _, own in exchanges),
            skipped=start - shared,
            text=self._written(whole[start:]),
            closed=True,
        )

    def _continuation(self, record: Record, words: Container[str]) -> MetricItem:
        start, bos = Prompt.parse(record.question or "").text, self.prompter.bos
        opening, whole = (bos + self.prompter.document(text) for text in (start, f"{start} {record.answers[0]}"))
        cut = min(len(opening), len(whole) - 1)
        text = self._written(rest := whole[cut:][:WINDOW])
        return MetricItem(whole[:cut], (rest,), text, False, opening, text, CONTINUATION_TOKENS, closed=True)

    def _windows(self, text: str, *, continued: bool) -> Iterator[MetricItem]:
        for item in super()._windows(text, continued=continued):
            yield item._replace(text=self._written(item.targets[0]), closed=True)

    def _written(self, tokens: Tokens) -> str:
        return str(self.prompter.tokenizer.decode(list(tokens), skip_special_tokens=True))


def _answers(record: Record) -> tuple[str, ...]:
    return record.answers[0], *filter(None, [record.paraphrased_answer]), *record.wrong_answers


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
