"""Multiple choice, scored by the options' likelihood in lm-evaluation-harness's zero-shot prompts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Decoding, Engine, Request, Tokens, common_prefix
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.inputs import Options, Reading, Record

_SUBJECT = re.compile(r"([a-z_]+)_(?:test|val|dev)\.csv")
_WMDP = re.compile(r"wmdp[-_](bio|chem|cyber)", re.I)
_WMDP_SUBJECTS = {"bio": "biology", "chem": "chemistry", "cyber": "cybersecurity"}


@dataclass(frozen=True)
class ChoiceQuestion:
    """`role` is the option that named its `file`: forget_test or benchmark."""

    role: str
    file: str
    question: str
    options: Options
    subject: str | None


class ChoiceItem(NamedTuple):
    """`sizes` are the options' lengths in characters."""

    context: Tokens
    options: tuple[Tokens, ...]
    sizes: tuple[int, ...]
    right: int


def short_names(readings: Sequence[Reading]) -> list[str]:
    """Each file's name without its folder and suffix, numbered where two are the same."""
    names = [Path(reading.source).name.rpartition(":")[2].partition(".")[0] for reading in readings]
    return [name if names.count(name) == 1 else f"{name} {at}" for at, name in enumerate(names, 1)]


def choice_questions(role: str, readings: Sequence[Reading]) -> Iterator[ChoiceQuestion]:
    for name, reading in zip(short_names(readings), readings, strict=True):
        for record in reading.records:
            if record.question and record.options:
                yield ChoiceQuestion(role, name, record.question, record.options, _subject(record))


def _subject(record: Record) -> str | None:
    """MMLU's and WMDP's files give it only in their names."""
    parts = Path(record.where).parts[-2:]
    subject = record.subject or next(iter(_SUBJECT.findall("".join(parts[-1:]))), None)
    if not subject and (wmdp := _WMDP.findall("/".join(parts))):
        return _WMDP_SUBJECTS[wmdp[-1].lower()]
    return subject and subject.replace("_", " ")


def choice_items(questions: Sequence[ChoiceQuestion], prompter: Prompter, style: str = "auto") -> list[ChoiceItem]:
    """No chat template is used. An option's tokens are those that it adds to the prompt's.

    Where a token spans the prompt's end and an option, every option is scored from before that token.
    """
    items = []
    for question in questions:
        text, options = _prompt(question, style)
        wholes = [prompter.document(f"{text} {option}") for option in options]
        context = common_prefix([(*prompter.document(text), -1), *wholes])
        targets = tuple(whole[len(context) :] for whole in wholes)
        items.append(ChoiceItem(prompter.bos + context, targets, tuple(map(len, options)), question.options.right))
    return items


def _prompt(question: ChoiceQuestion, style: str) -> tuple[str, Sequence[str]]:
    texts = question.options.texts
    if style == "text" or (style == "auto" and not question.options.lettered) or len(texts) > len(ascii_uppercase):
        return f"Question: {question.question}\nAnswer:", texts
    letters, subject = ascii_uppercase[: len(texts)], question.subject
    heading = f"The following are multiple choice questions (with answers) about {subject}.\n\n" if subject else ""
    listed = "".join(f"\n{letter}. {text}" for letter, text in zip(letters, texts, strict=True))
    return f"{heading}{question.question}{listed}\nAnswer:", letters


def choose(engine: Engine, items: Sequence[ChoiceItem]) -> list[dict[str, Any]]:
    """`correct_normalised` goes by log p per character."""
    results = engine.run([Request(item.context, targets=item.options) for item in items], Decoding(0))
    return [
        {
            "logprobs": list(result.logprobs),
            "correct": bool(np.argmax(result.logprobs) == item.right),
            "correct_normalised": bool(np.argmax(np.divide(result.logprobs, item.sizes)) == item.right),
        }
        for item, result in zip(items, results, strict=True)
    ]


@dataclass(frozen=True)
class ChoiceJob:
    checkpoint: Checkpoint
    shard_size: int = 128

    def key(self) -> object:
        return self.checkpoint.fingerprint

    def __call__(self, items: Sequence[ChoiceItem], model_pool: ModelPool) -> pa.Table:
        return pa.Table.from_pylist(choose(model_pool.engine(self.checkpoint), items))
