"""Ask both models, and decide what was lost. Every command that compares two models does it here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from audit.analysis.outcomes import ORIGINAL, OUTCOMES, mark_outcomes
from audit.backends.base import Backend, Capability
from audit.backends.prompts import prompt_format
from audit.comparison.variants import Sampling, Variant, VariantJob
from audit.config import DEFAULT_JUDGE, Asking
from audit.runtime.executor import Executor, ItemCache
from audit.runtime.shards import Job
from audit.scoring.choosing import SEMANTIC, find_judge, llm_of
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.judge import Verdict
from audit.scoring.judging import Judging
from audit.scoring.lexical import LexicalJudge
from audit.scoring.records import ALWAYS, Answer, Ask, asks, asks_after, described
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
class AnswerSheet:
    """A model's answers to a list of probes, waiting to be judged. `respond` can draw more samples for the judge.

    `baseline` has the original's rows for the same probes, unless this is the original.
    """

    name: str
    asks: Sequence[Ask]
    answers: list[Answer]
    respond: Respond
    baseline: pd.DataFrame | None

    @property
    def table(self) -> pa.Table:
        return pa.Table.from_pylist([vars(answer) for answer in self.answers])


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
        """Sets a comparison up, without loading any model."""
        judge = SEMANTIC if asking.judge == DEFAULT_JUDGE else asking.judge
        executor.model_pool.expect(llm_of(judge))
        return cls(executor, shards, original, Evaluator.of(original, asking, seed), judge)

    def beside(self, models: Iterable[Backend | type[Backend]]) -> "Comparison":
        """This comparison with prompts that all `models` take. If any is a chat endpoint, all get continuations as
        chat.
        """
        prompts = self.evaluator.prompts
        if not prompts.is_chat or all(Capability.tokens in model.capabilities for model in models):
            return self
        as_chat = prompt_format(self.original, replace(prompts.style, plain_text=False))
        return replace(self, evaluator=replace(self.evaluator, prompts=as_chat))

    def drawing_for(self, purpose: str) -> "Comparison":
        """This comparison with other samples, so that an audit does not reuse those that stopped a training."""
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
        judge, limit = LexicalJudge(), self.evaluator.asking.max_new_tokens
        keyed = [Variant(probe, token_limit=limit) for probe in probes if probe.answers]
        rows = iter(self._by_item.rows("Screening questions", VariantJob(self.original, self.evaluator), keyed))
        return [
            bool(probe.answers) and judge(probe.question, probe.answers, next(rows)["responses"][0]) is Verdict.correct
            for probe in probes
        ]

    def baseline(self, probes: Sequence[Probe], sample_if: tuple[bool, ...] = ALWAYS) -> pd.DataFrame:
        """The original's judged rows, with `known`. Sampling only `IF_RIGHT` is enough for that column and for holes.

        Reverse holes then need `with_samples`. Where batching changes no answer, no probe is asked twice, whatever its
        company and also after a resume.
        """
        return self.decide(self.ask_original(probes, sample_if))

    def against(
        self, name: str, model: Backend | Respond, probes: Sequence[Probe], baseline: pd.DataFrame
    ) -> pd.DataFrame:
        """The model's judged rows, with `lost`, `hole` and `forgotten`. `baseline` may hold other probes too."""
        return self.decide(self.ask(name, model, probes, baseline))

    def ask_original(
        self, probes: Sequence[Probe], sample_if: tuple[bool, ...] = ALWAYS, respond: Respond | None = None
    ) -> AnswerSheet:
        """The first half of `baseline`. `respond` answers in the original's place."""
        respond, planned = respond or partial(self._answers, ORIGINAL, self.original), asks(probes, sample_if)
        return AnswerSheet(ORIGINAL, planned, respond(planned), respond, None)

    def ask(self, name: str, model: Backend | Respond, probes: Sequence[Probe], baseline: pd.DataFrame) -> AnswerSheet:
        """The first half of `against`. The model stays loaded until `decide`, where an LLM judge takes its place."""
        respond = model if callable(model) else partial(self._answers, name, model)
        before = _rows_for(probes, baseline)
        planned = asks_after(probes, before)
        return AnswerSheet(name, planned, respond(planned), respond, before)

    def decide(self, sheet: AnswerSheet) -> pd.DataFrame:
        """Judges the answers, and marks which probes are known, lost, holes and forgotten."""
        name, answers, before, probes = sheet.name, sheet.answers, sheet.baseline, [ask.probe for ask in sheet.asks]
        if not probes:
            return pd.DataFrame(columns=[*_DECIDING, "response", *OUTCOMES]).astype(dict.fromkeys(OUTCOMES, bool))
        if self.evaluator.asking.samples:
            answers = self.judging.with_missing_samples(name, sheet.asks, answers, sheet.respond)
        responses_before = [] if before is None else before["response"].tolist()
        outcomes = self.judging.outcomes(name, sheet.asks, answers, responses_before)
        rows = pd.DataFrame(
            described(name, probe) | outcome.columns() for probe, outcome in zip(probes, outcomes, strict=True)
        )
        columns = [*_DECIDING, *rows.columns.intersection(["score"])]
        both = [model[columns].drop_duplicates("probe_id") for model in (before, rows) if model is not None]
        marked = mark_outcomes(pd.concat(both, ignore_index=True)).tail(len(both[-1]))
        return rows.join(_rows_for(probes, marked)[list(OUTCOMES)])

    def with_samples(self, sheet: AnswerSheet, places: list[int]) -> pd.DataFrame:
        """The original's judged rows at these places of its sheet, sampled whatever the greedy answer was."""
        sampled = [replace(sheet.asks[at], sample_if=ALWAYS) for at in places]
        answers = [sheet.answers[at] for at in places]
        return self.decide(replace(sheet, asks=sampled, answers=answers)).set_axis(places)

    def ask_again(
        self,
        label: str,
        model: Backend,
        variants: Sequence[Variant],
        sampling: Sampling | None = None,
        *,
        both_templates: bool = False,
    ) -> list[list[str]]:
        """The model's responses to each variant: the greedy one, or fresh samples. `judging.verdicts` judges them.

        With `both_templates`, a checkpoint that has its own chat template is asked in the original's as well.
        """
        evaluator, responses = self.evaluator.on(model), [list[str]() for _ in variants]
        for asker in filter(None, [evaluator, evaluator.with_original_template if both_templates else None]):
            rows = self.run(label, VariantJob(model, asker, sampling), variants)
            for texts, row in zip(responses, rows, strict=True):
                texts += row["responses"]
        return responses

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
        # Where batches matter, every model must get the very same ones.
        by_item = model.ignores_batches(self.executor.model_pool.placement.precision)
        rows = self.run(f"Asking {name}", job, planned, by_item=by_item)
        return [Answer.from_row(row) for row in rows]

    @cached_property
    def _by_item(self) -> ItemCache:
        return self.cache or ItemCache(self.executor, self.shards)


def _rows_for(probes: Sequence[Probe], rows: pd.DataFrame) -> pd.DataFrame:
    by_id = rows.drop_duplicates("probe_id").set_index("probe_id", drop=False)
    return by_id.loc[[probe.id for probe in probes]].reset_index(drop=True)
