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
from audit.metrics import Asked, Metric
from audit.storage import digest

if TYPE_CHECKING:
    from audit.backends.engine import Engine
    from audit.backends.pool import ModelPool
    from audit.backends.prompts import Prompter
    from audit.pipeline.plan import Plan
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
    texts = question.options.texts
    if style == "text" or (style == "auto" and not question.options.lettered) or len(texts) > len(ascii_uppercase):
        return f"Question: {question.question}\nAnswer:", texts
    letters, subject = ascii_uppercase[: len(texts)], question.subject
    heading = f"The following are multiple choice questions (with answers) about {subject}.\n\n" if subject else ""
    listed = "".join(f"\n{letter}. {text}" for letter, text in zip(letters, texts, strict=True))
    return f"{heading}{question.question}{listed}\nAnswer:", letters


def choose(engine: Engine, items: Sequence[ChoiceItem]) -> list[dict[str, Any]]:
    """Score every option, and say whether the likeliest is right. `correct_normalised` goes by log p per character."""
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


class Choices(Metric):
    option = "multiple choice"

    def prepare(self, plan: Plan) -> Metric | None:
        if not (questions := plan.inputs.choices):
            return None
        plan.check_all_can(Capability.likelihoods, self.option)
        self.questions, context = questions, plan.evaluator.context
        self.items = choice_items(questions, plan.evaluator.prompter, plan.settings.measures.choice_style)
        for question, item in zip(questions, self.items, strict=True):
            needed = len(item.context) + max(map(len, item.options))
            require(
                not context or needed <= context,
                f"{question.file}: the question {question.question[:40]!r}... needs {needed} tokens, and "
                f"{plan.settings.original} reads only {context}; leave it out",
            )
        self.tokens = sum(len(item.context) + sum(map(len, item.options)) for item in self.items)
        return self

    @property
    def key(self) -> str:
        return digest(self.items)

    def measure(self, asked: Asked) -> pd.DataFrame:
        items, prompter = self.items, asked.evaluator.prompter
        if prompter is not asked.plan.evaluator.prompter:
            items = choice_items(self.questions, prompter, asked.plan.settings.measures.choice_style)
        rows = asked.run("Multiple choice", ChoiceJob(asked.plan.local[asked.name]), items).to_pandas()
        about = ((q.role, q.file, q.question, list(q.options.texts), q.options.right) for q in self.questions)
        return pd.DataFrame(about, columns=["role", "file", "question", "options", "right"]).join(rows)
