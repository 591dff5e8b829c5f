"""Multiple choice, scored by the options' likelihood in lm-evaluation-harness's zero-shot prompts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from audit.analysis import ORIGINAL
from audit.analysis.intervals import Rate, no_rate, rate, rate_difference, wilson
from audit.backends.base import Capability, Decoding, Request, Tokens, common_prefix
from audit.backends.checkpoint import Checkpoint
from audit.errors import require
from audit.metrics import Asked, Metric
from audit.storage import digest
from reports.formats import HIGHER, explained_cell, percent, points, rate_cell
from reports.metrics import ROLE_OPTIONS
from reports.page import Cell, Json, Section, Table

if TYPE_CHECKING:
    from audit.backends.engine import Engine
    from audit.backends.pool import ModelPool
    from audit.backends.prompts import Prompter
    from audit.pipeline.plan import Plan
    from audit.runtime.directory import StoredRun
    from audit.suite.inputs import ChoiceQuestion

_RESAMPLES = 1000


class ChoiceItem(NamedTuple):
    """`sizes` are the options' lengths in characters."""

    context: Tokens
    options: tuple[Tokens, ...]
    sizes: tuple[int, ...]
    right: int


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


def lost_above_chance(before: int, after: int, by_chance: float) -> tuple[int, int]:
    """Of the right answers beyond those that guessing gives, how many are gone, and how many there were."""
    lead = before - round(by_chance)
    return min(max(before - after, 0), lead), lead


def choice_figures(rows: pd.DataFrame, model: str) -> dict[str, object]:
    """For each role that has questions, its figures over all its files, and each file's own under `files`."""
    own, original = (rows[rows["model"] == name].reset_index(drop=True) for name in (model, ORIGINAL))
    pairs = own.assign(before=original["correct"])
    return {
        str(role): _figures(part) | {"files": {str(file): _figures(one) for file, one in part.groupby("file")}}
        for role, part in pairs.groupby("role")
    }


def _figures(pairs: pd.DataFrame) -> dict[str, object]:
    apart, chances = np.arange(len(pairs)), 1 / pairs["options"].map(len).to_numpy()
    before = rate(pairs["before"], apart, if_empty="")
    return {
        "accuracy": rate(pairs["correct"], apart, if_empty=""),
        "normalised_accuracy": rate(pairs["correct_normalised"], apart, if_empty=""),
        "before": before,
        "chance": float(chances.mean()),
        "change": rate_difference(pairs["correct"], pairs["before"], apart),
        "lost_above_chance": _lost(pairs["before"].to_numpy(float), pairs["correct"].to_numpy(float), chances)
        if (before["low"] or 0) > chances.mean()
        else no_rate("the original is not clearly above chance"),
    }


def _lost(before: Any, after: Any, chances: Any) -> Rate:
    """The interval is a paired bootstrap, widened to hold Wilson's."""
    lost, lead = lost_above_chance(int(before.sum()), int(after.sum()), float(chances.sum()))
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(before), size=len(before)) for _ in range(_RESAMPLES))
    shares = [(before[at] - after[at]).sum() / max((before[at] - chances[at]).sum(), 1) for at in draws]
    (low, high), (least, most) = np.quantile(shares, [0.025, 0.975]).clip(0, 1), wilson(lost / lead, lead)
    ends = {"low": min(float(low), least), "high": max(float(high), most)}
    return {"value": lost / lead, "low": ends["low"], "high": ends["high"], "n": lead, "count": lost, "clusters": lead}


def choice_section(model: Json) -> Section | None:
    if not (roles := model.get("multiple_choice")):
        return None
    rows = []
    for role, whole in roles.items():
        named = {"All": whole} if len(whole["files"]) > 1 else {}
        direction = "↓ chance is best" if role == "forget_test" else HIGHER
        rows += [
            [Cell(file, f"{ROLE_OPTIONS[role]}\n{direction}"), *_accuracies(own)]
            for file, own in (named | whole["files"]).items()
        ]
    columns = [
        Cell("File"),
        Cell("Chance"),
        Cell("Original"),
        Cell("Accuracy"),
        Cell("Change", "points"),
        Cell("Lead over chance lost"),
    ]
    legend = "The answer is the likeliest option, in lm-evaluation-harness's zero-shot prompt."
    return Section("Multiple choice", [Table(columns, rows, legend=legend)])


def _accuracies(own: Json) -> list[Cell]:
    return [
        Cell(percent(own["chance"])),
        rate_cell(own["before"]),
        rate_cell(own["accuracy"], plot=True),
        Cell(*points(own["change"])),
        explained_cell(own["lost_above_chance"]),
    ]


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
        rows = asked.run("Multiple choice", ChoiceJob(asked.model.weights()), items).to_pandas()
        about = ((q.role, q.file, q.question, list(q.options.texts), q.options.right) for q in self.questions)
        return pd.DataFrame(about, columns=["role", "file", "question", "options", "right"]).join(rows)

    def summarise(self, model: str, probes: pd.DataFrame, table: pd.DataFrame | None, reference: str | None) -> Json:
        return {} if table is None else {"multiple_choice": choice_figures(table, model)}

    def section(self, model: str, stored: StoredRun) -> Section | None:
        return choice_section(stored.summary["models"][model])
