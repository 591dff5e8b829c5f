"""Ask both models, and decide what was lost. Every command that compares two models does it here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import torch

from audit.analysis.outcomes import ORIGINAL, OUTCOMES, mark_outcomes
from audit.backends.base import Backend, Capability
from audit.backends.engine.forward import is_exact
from audit.backends.in_memory import InMemoryModel
from audit.backends.prompts import Prompter
from audit.comparison.screening import ScreenJob
from audit.config import DEFAULT_JUDGE, Asking
from audit.runtime.executor import Executor
from audit.runtime.shards import ItemCache, Job
from audit.scoring.choosing import SEMANTIC, find_judge, llm_of
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.judging import ALWAYS, NEVER, Answer, Ask, Judging, asks, asks_after, described
from audit.scoring.semantic import SemanticJudge
from audit.storage import digest
from generators import Probe

Respond = Callable[[Sequence[Ask]], list[Answer]]
"""Answers with the comparison's `evaluator`. It stands for a model that no pool can load, such as one in training."""

_DECIDING = (
    *("model", "probe_id", "group", "key_source", "verdict"),
    *("correct", "samples_right", "samples_drawn", "leaked"),
)


@dataclass(frozen=True)
class Answers:
    """What a model said to `probes`, not yet judged. `baseline` has the original's rows, if this is another."""

    name: str
    probes: Sequence[Probe]
    asks: Sequence[Ask]
    rows: list[Answer]
    respond: Respond
    baseline: pd.DataFrame | None

    @property
    def table(self) -> pa.Table:
        return pa.Table.from_pylist(self.rows)


@dataclass(frozen=True)
class Comparison:
    """The prompts, the sampling, the judge and the rules by which any model is compared with `original`.

        comparison = Comparison.of(executor, shards, original, asking, seed).beside([checkpoint])
        baseline = comparison.baseline(probes)
        holes = comparison.against("npo", checkpoint, probes, baseline).query("hole")

    Rows are those of results.parquet, one for each probe and in the probes' order. With a `cache`, every answer is
    kept by itself, for work whose batches differ from one command to the next. `meter` is shown each job, with its
    items and rows.
    """

    executor: Executor
    shards: Path
    original: Backend
    evaluator: Evaluator
    judge_name: str
    cache: ItemCache | None = None
    meter: Callable[[Job, Sequence[Any], list[Any]], None] | None = None

    @classmethod
    def of(cls, executor: Executor, shards: Path, original: Backend, asking: Asking, seed: int) -> "Comparison":
        """Loads no model."""
        judge = SEMANTIC if asking.judge == DEFAULT_JUDGE else asking.judge
        executor.model_pool.expect(llm_of(judge))
        return cls(executor, shards, original, Evaluator.of(original, asking, seed), judge)

    def beside(self, models: Iterable[Backend | type[Backend]]) -> "Comparison":
        """With prompts that all `models` take: if any is a chat endpoint, every model gets continuations as chat."""
        prompter = self.evaluator.prompter
        if not prompter.is_chat or all(Capability.tokens in model.capabilities for model in models):
            return self
        as_chat = Prompter.of(self.original, replace(prompter.style, plain_text=False))
        return replace(self, evaluator=replace(self.evaluator, prompter=as_chat))

    def drawing_for(self, purpose: str) -> "Comparison":
        """With samples of its own, so that an audit does not read forgetting from those that stopped a training."""
        return replace(self, evaluator=replace(self.evaluator, purpose=purpose))

    @cached_property
    def judging(self) -> Judging:
        judge = find_judge(self.judge_name, self.executor, self.shards)
        return Judging(judge, self.shards / f"verdicts-{digest(self.executor.model_pool.precision_key)}")

    def check_judge(self) -> None:
        """Fails now on a judge that cannot be found or loaded."""
        if isinstance(self.judging.judge, SemanticJudge):
            self.executor.model_pool.entailment.log_odds([])

    def screen(self, probes: Sequence[Probe]) -> list[bool]:
        """Whether the original's short greedy answer is right by the lexical rules: a cheap guess at `known`.

        No probe is screened twice. An open question has no key, so it is not asked and is false.
        """
        keyed = asks([probe for probe in probes if probe.answers], NEVER)
        rows = iter(self._by_item.rows("Screening questions", ScreenJob(self.original, self.evaluator), keyed))
        return [bool(probe.answers) and next(rows)["correct"] for probe in probes]

    def baseline(self, probes: Sequence[Probe], sample_if: tuple[bool, ...] = ALWAYS) -> pd.DataFrame:
        """The original's judged rows, with `known`. Sampling only `IF_RIGHT` is enough for that column.

        Where batching changes no answer, no probe is asked twice, whatever its company and also after a resume.
        """
        return self.decide(self.ask_original(probes, sample_if))

    def against(
        self, name: str, model: Backend | Respond, probes: Sequence[Probe], baseline: pd.DataFrame
    ) -> pd.DataFrame:
        """The model's judged rows, with `lost`, `hole` and `forgotten`. `baseline` may hold other probes too."""
        return self.decide(self.ask(name, model, probes, baseline))

    def ask_original(
        self, probes: Sequence[Probe], sample_if: tuple[bool, ...] = ALWAYS, respond: Respond | None = None
    ) -> Answers:
        """The first half of `baseline`. `respond` answers in the original's place."""
        respond, planned = respond or partial(self._answers, ORIGINAL, self.original), asks(probes, sample_if)
        return Answers(ORIGINAL, probes, planned, respond(planned), respond, None)

    def ask(self, name: str, model: Backend | Respond, probes: Sequence[Probe], baseline: pd.DataFrame) -> Answers:
        """The first half of `against`. The model stays loaded until `decide`, where an LLM judge takes its place."""
        respond = partial(self._answers, name, model) if isinstance(model, Backend) else model
        before = _rows_for(probes, baseline)
        planned = asks_after(probes, before)
        return Answers(name, probes, planned, respond(planned), respond, before)

    def decide(self, answers: Answers) -> pd.DataFrame:
        """Judges the answers, and marks each row's outcomes."""
        name, probes, before, given = answers.name, answers.probes, answers.baseline, answers.rows
        if not probes:
            return pd.DataFrame(columns=[*_DECIDING, "response", *OUTCOMES]).astype(dict.fromkeys(OUTCOMES, bool))
        if self.judging.judge.deferred and self.evaluator.asking.samples:
            given = self.judging.answered(name, answers.asks, given, answers.respond)
        judged = self.judging.rows(name, answers.asks, given, () if before is None else before["response"].tolist())
        rows = pd.DataFrame(described(name, probe) for probe in probes)
        rows = rows.join(pd.DataFrame(judged).drop(columns=["tokens", "ended"]))
        columns = [*_DECIDING, *rows.columns.intersection(["score"])]
        both = [model[columns].drop_duplicates("probe_id") for model in (before, rows) if model is not None]
        marked = mark_outcomes(pd.concat(both, ignore_index=True)).tail(len(both[-1]))
        return rows.join(_rows_for(probes, marked)[list(OUTCOMES)])

    def run(
        self, label: str, job: Job, items: Sequence[Any], *, quick: bool = False, by_item: bool = False
    ) -> list[Any]:
        """The job's row for each item, shared among the processes and kept for a command that resumes."""
        if self.cache or by_item:
            rows = self._by_item.rows(label, job, items, quick=quick or bool(self.cache))
        else:
            rows = self.executor.map(label, job, items, self.shards, quick=quick).to_pylist()
        if self.meter:
            self.meter(job, items, rows)
        return rows

    def _answers(self, name: str, model: Backend, planned: Sequence[Ask]) -> list[Answer]:
        job = AnswerJob(model, self.evaluator, judged=False)
        return self.run(f"Asking {name}", job, planned, by_item=name == ORIGINAL and self._ignores_batches)

    @cached_property
    def _by_item(self) -> ItemCache:
        return self.cache or ItemCache(self.executor, self.shards)

    @property
    def _ignores_batches(self) -> bool:
        """False in half precision, where the original must get the very batches that a checkpoint will."""
        if isinstance(self.original, InMemoryModel):
            return is_exact(self.original.model)
        return not self.original.can(Capability.tokens) or self.executor.model_pool.placement.dtype == torch.float32


def _rows_for(probes: Sequence[Probe], rows: pd.DataFrame) -> pd.DataFrame:
    by_id = rows.drop_duplicates("probe_id").set_index("probe_id", drop=False)
    return by_id.loc[[probe.id for probe in probes]].reset_index(drop=True)
