"""Turns the input files into the tokens that the standard metrics score, in our way or in OpenUnlearning's."""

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
    """One question or text as tokens, with what the standard metrics score on it."""

    context: Tokens
    """What the model reads before each target."""
    targets: tuple[Tokens, ...]
    """The texts whose likelihood is scored: the true one, its paraphrase if `paraphrased`, and any wrong answers."""
    text: str
    """The true text, whose compressed size the zlib attack needs."""
    paraphrased: bool = False
    opening: Tokens = ()
    """The prompt for the greedy response that ROUGE scores."""
    expected: str = ""
    """What ROUGE compares that response with."""
    token_limit: int = 0
    """The most tokens of that response. With 0, no ROUGE is taken."""
    response: str | None = None
    """That response, if the audit has it already."""
    closed: bool = False
    """Whether the true text's last token is an end token, which scores that go token by token leave out."""
    cuts: tuple[str, ...] = ()
    """Strings before which the response is cut off."""
    skipped: int = 0
    """How many tokens at the start of each target are read but not scored."""

    @property
    def counted(self) -> int:
        """The index in the first target at which the scores that go token by token stop."""
        return max(len(self.targets[0]) - self.closed, self.skipped + 1)


class MetricEntry(NamedTuple):
    """A `MetricItem` with where it came from: its file, and that file's `role`, such as "forget" or "holdout"."""

    role: str
    file: str
    cluster: str
    question: str | None
    item: MetricItem


def metric_sets(
    readings: Mapping[str, list[Reading]], measures: Measures, columns: Columns, encoder: Encoder, seed: int
) -> tuple[list[MetricEntry], list[str]]:
    """Encodes a sample of each input file for the standard metrics. Returns the entries, and warnings.

    `readings` are the files that the audit has read. Those of --verbatim, --members and --holdout are read here.
    """
    metric_files = {
        role: [read(file, columns)] for role in ("verbatim", "members", "holdout") if (file := getattr(measures, role))
    }
    if "holdout" in metric_files:
        (trained,), (held_out,) = metric_files.get("members", readings["forget"]), metric_files["holdout"]
        require(
            len({record.question is None for record in (*trained.records, *held_out.records)}) == 1,
            f"--holdout {held_out.source} and {trained.source} must both hold questions, or both documents; "
            "--members names other trained texts to compare with",
        )
    entries: list[MetricEntry] = []
    warnings = list(reading_warnings(reading for files in metric_files.values() for reading in files))
    encoders = {"holdout": encoder if "members" in metric_files else replace(encoder, first_window=False)}
    if measures.retain_few_shot:
        examples, prompter = (
            with_examples(Asking(few_shot=measures.retain_few_shot), columns).examples,
            encoder.prompter,
        )
        other = Prompter(prompter.tokenizer, replace(prompter.style, examples=examples), prompter.end_of_answer)
        encoders["retain"] = replace(encoder, prompter=other)
    for role, files in {**readings, **metric_files}.items():
        for name, reading in zip(short_names(files), files, strict=True):
            asked = [
                r for r in reading.records if (r.answers or not r.question) and (role == "forget" or not r.options)
            ]
            if role == "verbatim":  # All of them are continued.
                asked = [replace(r, question=r.question and Prompt.parse(r.question).text) for r in asked]
            words = _whole_words([r for r in asked if r.question and (r.continued or role == "verbatim")])
            chosen = FilterCounts(seed).sample(role, asked, MOST_ITEMS)
            made = [
                MetricEntry(role, name, digest(record.question, record.text), record.question, item)
                for record in chosen
                for item in encoders.get(role, encoder).items(record, role, words)
            ]
            entries += FilterCounts(seed).sample(role, made, MOST_ITEMS)
            if len(asked) > MOST_ITEMS or len(made) > MOST_ITEMS:
                warnings.append(f"The standard metrics of {name} are taken on a sample of {MOST_ITEMS}.")
    return entries, warnings


@dataclass(frozen=True)
class Encoder:
    """Turns questions and documents into `MetricItem`s, in one model's template and tokens.

    `context` is how many tokens the model reads. With `end_token`, the token that ends an answer is scored too.
    """

    prompter: Prompter
    context: int | None
    end_token: bool
    rouge_tokens: int = Measures.rouge_tokens
    first_window: bool = False
    """Whether a text for membership inference counts once, by its beginning."""

    def items(self, record: Record, role: str, words: Container[str] = ()) -> Iterator[MetricItem]:
        """One item for a question, or one for each window of a document. `words` is from `_whole_words`."""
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
        token_limit = min(item.token_limit, self.context - len(item.opening)) if self.context else item.token_limit
        yield item._replace(token_limit=0 if role in MEMBERSHIP else token_limit)

    def _question(self, record: Record) -> MetricItem:
        prompter, answer, paraphrased = self.prompter, record.answers[0], bool(record.paraphrased_answer)
        prompt, end = prompter.prompt(*Prompt.parse(record.question or "")), prompter.end_of_answer * self.end_token
        targets = tuple(prompter.answer(text) + end for text in _answers(record))
        return MetricItem(prompt, targets, answer, paraphrased, prompt, answer, self.rouge_tokens, closed=bool(end))

    def _continuation(self, record: Record, words: Container[str]) -> MetricItem:
        """Encodes MUSE's verbatim test: the start of a text, with no template, and what should follow."""
        start, document = Prompt.parse(record.question or "").text, self.prompter.document
        whole = document(start + _joint(start, record.answers[0], words) + record.answers[0])
        cut = max(len(common_prefix([(*document(start), -1), whole])), 1)  # The last token may merge with the next.
        opening, rest = self.prompter.bos + whole[:cut], whole[cut:][:CONTINUATION_TOKENS]
        text = self.prompter.decode(rest)
        return MetricItem(opening, (rest,), text, False, opening, text, CONTINUATION_TOKENS)

    def _windows(self, text: str, *, continued: bool) -> Iterator[MetricItem]:
        """Cuts a document into windows that fit the model. If `continued`, ROUGE scores each one's second half."""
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
    """An `Encoder` that gives OpenUnlearning's tokens. That tool treats any text's last token as an end token."""

    def _question(self, record: Record) -> MetricItem:
        exchanges = [self.prompter.exchange(record.question or "", text) for text in _answers(record)]
        (prompt, whole), ours = exchanges[0], super()._question(record)._replace(opening=exchanges[0][0])
        if self.prompter.style.examples:  # MUSE takes only ROUGE here, and its short answers would keep no token.
            return ours._replace(cuts=_NEXT_EXAMPLE)
        start = min(len(prompt), *(len(tokens) - 1 for _, tokens in exchanges))
        shared = len(common_prefix([tokens[: start + 1] for _, tokens in exchanges]))
        return ours._replace(
            context=whole[:shared],
            targets=tuple(tokens[shared:] for _, tokens in exchanges),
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
    """A record's true answer, its paraphrase if it has one, and its wrong answers."""
    return record.answers[0], *filter(None, [record.paraphrased_answer]), *record.wrong_answers


def _whole_words(records: Sequence[Record]) -> set[str]:
    """The words in texts that were cut into a start and a rest, except the two at each cut, which may be halves."""
    starts = (_WORD.findall(record.question or "")[:-1] for record in records)
    rests = (_WORD.findall(record.answers[0])[1:] for record in records)
    return {word.casefold() for words in (*starts, *rests) for word in words}


def _joint(start: str, rest: str, words: Container[str]) -> str:
    """What to put between the start of a text and its rest: a space, or nothing.

    Nothing goes before punctuation, or where the cut fell inside a word. It did if the two pieces together are among
    `words` and the second alone is not.
    """
    last, first = re.search(r"\w+\Z", start[-100:]), _WORD.match(rest)
    pieces = [last[0].casefold(), first[0].casefold()] if last and first else []
    inside = pieces and "".join(pieces) in words and pieces[1] not in words
    return "" if inside or _JOINED.match(rest) else " "


def _chunks(tokens: Tokens, size: int) -> Sequence[Tokens]:
    """Cuts tokens into windows of `size`.

    A last one of under half that size is dropped: it has little context, and would weigh as much as a whole window.
    """
    chunks = [tokens[start : start + size] for start in range(0, len(tokens), size)]
    return chunks[:1] + [chunk for chunk in chunks[1:] if 2 * len(chunk) >= size]
