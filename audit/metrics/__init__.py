"""The `Metric` interface: what an audit measures of each model besides its holes.

An audit calls a metric's methods in this order, whether it is built in or a plug-in:

    prepare(original)    before any long work, to check the metric's inputs
    fit(baseline)        once the original has answered the suite
    measure(asked)       for the original, and then for each checkpoint while it is loaded
    finish(rows)         after the last checkpoint

audit/pipeline/metrics.py chooses an audit's metrics. `audit/analysis` sums up the rows of the built-in ones, and
`reports` shows them. A plug-in does that itself, in `figures` and `section`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_bool_dtype

from audit.analysis.intervals import mean, rate
from audit.backends.base import Backend, Capability
from audit.backends.checkpoint import Checkpoint
from audit.registry import Registry
from audit.storage import digest
from audit_results.estimates import no_estimate
from audit_results.figures import ORIGINAL
from audit_results.measures import EXTRA_METRIC, Better
from audit_results.records import Json
from audit_results.summary import Summary
from generators import Probe
from reports.measures import plug_in_section
from reports.page import Section

if TYPE_CHECKING:  # A finished run is summed up and shown without torch, which these import.
    from audit.comparison import Comparison
    from audit.comparison.variants import Sampling, Variant
    from audit.runtime.executor import Executor
    from audit.runtime.shards import Job
    from audit.scoring.evaluator import Evaluator
    from audit.scoring.judge import Verdict

ANSWER_LENGTH = 1.5  # For estimates: an answer runs to about this multiple of its token limit.

ModelType = TypeVar("ModelType", bound=Backend, covariant=True)
"""`Checkpoint` for a metric that `needs` anything of a model, and `Backend` for one that also takes endpoints."""


class JudgedResponse(NamedTuple):
    text: str
    verdict: Verdict


@dataclass(frozen=True)
class AuditedModel(Generic[ModelType]):
    """The original or a checkpoint, with its name in the audit and the way in which it is prompted."""

    name: str
    model: ModelType
    _comparison: Comparison

    @property
    def is_original(self) -> bool:
        return self.name == ORIGINAL

    @cached_property
    def evaluator(self) -> Evaluator:
        """The audit's prompts, token limits and seed, with this model's tokenizer and chat template."""
        return self._comparison.evaluator.on(self.model)

    @property
    def executor(self) -> Executor:
        """The audit's processes, with their device and precision."""
        return self._comparison.executor


@dataclass(frozen=True)
class Asked(AuditedModel[ModelType]):
    """A model that has answered the suite, with its answers and the means to ask it more."""

    local: Checkpoint | None
    """The same model if its weights are on this machine. It is for a metric that needs them only for some tests."""
    probes: Sequence[Probe]
    answers: pa.Table
    """A row for each probe, with the fields of an `Answer` and no verdict."""
    shards: Path
    """The folder in which the metric's work is cached."""
    _judged_rows: Callable[[], pd.DataFrame]

    @property
    def rows(self) -> pd.DataFrame:
        """The model's rows of results.parquet, one for each probe.

        The answers are judged when this is first read. Read it late, since an LLM judge unloads the model.
        """
        return self._judged_rows().copy()

    def run(self, label: str, job: Job, items: Sequence[Any], *, quick: bool = False) -> pa.Table:
        """Runs a job and returns a row for each item. The work is shared among the processes, and cached."""
        return self.executor.map(f"{label} on {self.name}", job, items, self.shards, quick=quick)

    def ask_again(
        self,
        label: str,
        variants: Sequence[Variant],
        sampling: Sampling | None = None,
        *,
        both_templates: bool = False,
        instead: Backend | None = None,
    ) -> list[list[JudgedResponse]]:
        """Asks the model variants of probes, and returns each one's judged responses: the greedy one, or samples.

        With `both_templates`, a checkpoint whose chat template differs is asked in the original's as well.
        `instead` is a model to ask in this one's place, such as a copy with rounded weights.
        """
        comparison, probes = self._comparison, [variant.probe for variant in variants]
        responses = comparison.ask_again(
            f"{label} on {self.name}", instead or self.model, variants, sampling, both_templates=both_templates
        )
        verdicts = comparison.judging.verdicts("Judging", probes, responses)
        return [list(map(JudgedResponse, texts, judged)) for texts, judged in zip(responses, verdicts, strict=True)]


@dataclass(frozen=True)
class FinishedAudit:
    """What a metric's `section` is given: run.json, summary.json, results.parquet, and each metric's rows by name."""

    run: Json
    summary: Json
    rows: pd.DataFrame
    tables: Mapping[str, pd.DataFrame]
    marks: Mapping[str, bool]


class Metric(Generic[ModelType]):
    """Something that is measured on each model. A plug-in needs only `measure`.

    Its rows are stored as NAME.parquet, and its figures under NAME in summary.json.
    """

    title: ClassVar[str] = ""
    better: ClassVar[Mapping[str, Better]] = {}
    """For each figure that checkpoints are to be ranked by, whether "lower" or "higher" is better."""
    version: ClassVar[int] = 1
    """Raise it when the metric's rows would change, so that cached ones are not used."""
    needs: frozenset[Capability] = frozenset()
    """What every model must be able to do. If anything is listed, `asked.model` is a `Checkpoint`."""
    warnings: Sequence[str] = ()
    """Shown in the reports. They are read after `finish`."""
    tokens: float = 0
    """About how many tokens each model reads and writes for this metric. It goes into the estimate of the time."""

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def option(self) -> str:
        """The command-line option that turns this metric on, for error messages."""
        return f"--extra-metric {self.name.removeprefix(EXTRA_METRIC)}"

    @property
    def key(self) -> str:
        """A hash that changes when what is measured does. A finished run can be extended only under the same key."""
        return digest(self.version)

    def prepare(self, original: AuditedModel[ModelType]) -> None:
        """Reads and checks the metric's inputs, before any model is loaded. Raises BadInputError for a wrong one."""

    def fit(self, baseline: Asked[ModelType]) -> None:
        """Learns what the metric needs from the original's answers. Keep `baseline` to ask the original again later."""

    def measure(self, asked: Asked[ModelType]) -> pd.DataFrame | None:
        """Measures one model while it is loaded. Returns its rows, or None if `finish` adds columns instead."""
        raise NotImplementedError

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        """Takes all models' rows of results.parquet. Returns them with any new columns, and fields for run.json."""
        return rows, {}

    def figures(self, rows: pd.DataFrame) -> Mapping[str, Json]:
        """Sums up one model's rows as figures by name, each with a `value`, `low`, `high` and `n`.

        By default they are the means of the numeric columns. Their intervals treat rows with the same `cluster` as
        dependent, if there is such a column.
        """
        clusters = rows["cluster"].to_numpy() if "cluster" in rows else np.arange(len(rows))
        numbers = rows.drop(columns="cluster", errors="ignore").select_dtypes(["number", "bool"])
        figures = {}
        for name, values in numbers.astype(float).items():
            estimate = partial(rate, if_empty="") if is_bool_dtype(numbers[name]) else mean
            if (there := values.notna().to_numpy()).any() and not np.isinf(values).any():
                figures[str(name)] = estimate(values[there].to_numpy(), clusters[there]).to_json()
            else:
                reason = "a value is infinite" if there.any() else "no row has a value"
                figures[str(name)] = no_estimate(reason).to_json()
        return figures

    def section(self, model: str, stored: FinishedAudit) -> Section | None:
        """Makes this metric's part of a checkpoint's hole report. The default shows its figures and the original's."""
        return plug_in_section(model, Summary.from_json(stored.summary), self.name)


METRICS: Registry[type[Metric[Backend]]] = Registry("metrics", "--extra-metric")
"""The metrics of other installed packages."""
