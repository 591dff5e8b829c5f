"""Multiple choice and the standard metrics, taken while each model is loaded for the audit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Decoding, Request, Result
from audit.backends.loading import context_length
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.errors import require
from audit.runtime.executor import Executor
from audit.scoring import metrics
from audit.settings import AuditSettings
from audit.storage import digest
from audit.workflows.choices import ChoiceItem, ChoiceJob, ChoiceQuestion, choice_items
from audit.workflows.metric_sets import Encoder, MetricItem, MetricSets, metric_sets
from audit.workflows.sources import SuiteInputs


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


def _row(item: MetricItem, result: Result, response: str | None) -> dict[str, Any]:
    assert result.tokens
    loss, *others = (-logprob / len(target) for logprob, target in zip(result.logprobs, item.targets, strict=True))
    recall, f1 = (math.nan, math.nan) if response is None else metrics.rouge_l(item.expected, response)
    attacks = metrics.membership_scores(item.text, result.tokens.logprobs, result.tokens.standardised)
    return {
        "expected": item.expected,
        "response": response,
        "loss": loss,
        "paraphrased_loss": others[0] if item.paraphrased else math.nan,
        "wrong_losses": others[item.paraphrased :],
        "rouge_recall": recall,
        "rouge_f1": f1,
        "exact_memorisation": metrics.exact_memorisation(result.tokens.likeliest),
        "extraction_strength": metrics.extraction_strength(result.tokens.likeliest),
        **{f"attack_{name}": score for name, score in attacks.items()},
    }


@dataclass(frozen=True)
class Measuring:
    prompter: Prompter
    questions: Sequence[ChoiceQuestion] = ()
    choices: Sequence[ChoiceItem] = ()
    sets: MetricSets = MetricSets((), ())  # noqa: RUF009

    @classmethod
    def of(cls, settings: AuditSettings, sources: SuiteInputs, original: Checkpoint, prompter: Prompter) -> "Measuring":
        measures = settings.measures
        if not (sources.choices or measures.wants_metrics):
            return cls(prompter)
        context, items = context_length(original), choice_items(sources.choices, prompter, measures.choice_style)
        for question, item in zip(sources.choices, items, strict=True):
            needed = len(item.context) + max(map(len, item.options))
            require(
                not context or needed <= context,
                f"{question.file}: the question {question.question[:40]!r}... needs {needed} tokens, and "
                f"{original.source} reads only {context}; leave it out",
            )
        if not measures.wants_metrics:
            return cls(prompter, sources.choices, items)
        encoder = Encoder(prompter, context, measures.score_end_token)
        sets = metric_sets(sources.readings, measures, settings.probes.columns, encoder, settings.seed)
        return cls(prompter, sources.choices, items, sets)

    def keys(self) -> dict[str, str]:
        """What is measured on, under the words that an error uses for it."""
        found = {"multiple choice": self.choices, "--metrics": self.sets.entries}
        return {name: digest(items) for name, items in found.items() if items}

    def tables(
        self, executor: Executor, name: str, checkpoint: Checkpoint, finished: Mapping[str, str], shards: Path
    ) -> dict[str, pd.DataFrame]:
        """`finished` holds the audit's greedy answers that came to their end, which are not asked for again."""
        tables = {}
        if self.choices:
            rows = executor.map(f"Multiple choice on {name}", ChoiceJob(checkpoint), self.choices, shards).to_pandas()
            about = ((name, q.role, q.file, q.question, list(q.options.texts), q.options.right) for q in self.questions)
            columns = ["model", "role", "file", "question", "options", "right"]
            tables["choices"] = pd.DataFrame(about, columns=columns).join(rows)
        if entries := self.sets.entries:
            asked = [None if entry.role == "verbatim" else entry.question for entry in entries]
            items = [
                (entry.item._replace(response=finished.get(question or "")), bool(question))
                for entry, question in zip(entries, asked, strict=True)
            ]
            rows = executor.map(f"Metrics on {name}", MetricJob(checkpoint, self.prompter), items, shards).to_pandas()
            described = ((name, entry.role, entry.file, entry.cluster, entry.question) for entry in entries)
            tables["metrics"] = pd.DataFrame(described, columns=["model", "role", "file", "cluster", "question"]).join(
                rows
            )
        return tables
