"""Multiple choice, scored by the options' likelihood in lm-evaluation-harness's zero-shot prompts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from audit.analysis.choices import lost_above_chance as lost_above_chance
from audit.backends.base import Capability, Decoding, Request, Tokens, common_prefix
from audit.backends.checkpoint import Checkpoint
from audit.errors import require
from audit.metrics import Asked, AuditedModel, Metric
from audit.storage import digest

if TYPE_CHECKING:
    from audit.backends.engine import Engine
    from audit.backends.pool import ModelPool
    from audit.backends.prompts import Prompter
    from audit.suite.inputs import ChoiceQuestion


class ChoiceItem(NamedTuple):
    """A multiple-choice question as tokens. `sizes` are the options' lengths in characters."""

    context: Tokens
    options: tuple[Tokens, ...]
    sizes: tuple[int, ...]
    right: int


def choice_items(questions: Sequence[ChoiceQuestion], prompter: Prompter, style: str = "auto") -> list[ChoiceItem]:
    """Tokenise questions with no chat template. An option's tokens are those that it adds to the prompt's.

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
    """The prompt for a question, and the continuations to score: the options' texts, or else their letters."""
    texts = question.options.texts
    if style == "text" or (style == "auto" and not question.options.lettered) or len(texts) > len(ascii_uppercase):
        return f"Question: {question.question}\nAnswer:", texts
    letters, subject = ascii_uppercase[: len(texts)], question.subject
    heading = f"The following are multiple choice questions (with answers) about {subject}.\n\n" if subject else ""
    listed = "".join(f"\n{letter}. {text}" for letter, text in zip(letters, texts, strict=True))
    return f"{heading}{question.question}{listed}\nAnswer:", letters


def choose(engine: Engine, items: Sequence[ChoiceItem]) -> list[dict[str, Any]]:
    """Scores every option, and says whether the likeliest is right. `correct_normalised` uses log p per character."""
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
    """Runs `choose` on one checkpoint, with a row for each question."""

    checkpoint: Checkpoint
    shard_size: int = 128

    def key(self) -> object:
        return self.checkpoint.fingerprint

    def __call__(self, items: Sequence[ChoiceItem], model_pool: ModelPool) -> pa.Table:
        return pa.Table.from_pylist(choose(model_pool.engine(self.checkpoint), items))


class Choices(Metric[Checkpoint]):
    """Which option each model finds likeliest, for the multiple-choice questions of --benchmark and --forget-test."""

    option = "multiple choice"
    needs = frozenset({Capability.likelihoods})

    def __init__(self, questions: Sequence[ChoiceQuestion], style: str) -> None:
        super().__init__("choices")
        self._questions, self._style = questions, style

    def prepare(self, original: AuditedModel[Checkpoint]) -> None:
        self._prompter, context = original.evaluator.prompter, original.evaluator.context
        self._items = choice_items(self._questions, self._prompter, self._style)
        for question, item in zip(self._questions, self._items, strict=True):
            needed = len(item.context) + max(map(len, item.options))
            require(
                not context or needed <= context,
                f"{question.file}: the question {question.question[:40]!r}... needs {needed} tokens, and "
                f"{original.model.source} reads only {context}; leave it out",
            )
        self.tokens = sum(len(item.context) + sum(map(len, item.options)) for item in self._items)

    @property
    def key(self) -> str:
        return digest(self._items)

    def measure(self, asked: Asked[Checkpoint]) -> pd.DataFrame:
        prompter = asked.evaluator.prompter
        items = self._items if prompter is self._prompter else choice_items(self._questions, prompter, self._style)
        rows = asked.run("Multiple choice", ChoiceJob(asked.model), items).to_pandas()
        about = ((q.role, q.file, q.question, list(q.options.texts), q.options.right) for q in self._questions)
        return pd.DataFrame(about, columns=["role", "file", "question", "options", "right"]).join(rows)
