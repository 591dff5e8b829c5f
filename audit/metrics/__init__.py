"""The Metric interface: what an audit measures of each model besides its holes.

A built-in metric only measures: `audit/analysis` sums its rows up, and `reports` shows them. A plug-in does all three
here.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_bool_dtype

from audit.analysis.intervals import mean, rate
from audit.backends.base import Backend, Capability
from audit.storage import digest
from audit_results.estimates import no_estimate
from audit_results.measures import EXTRA_METRIC, Better
from audit_results.records import Json
from audit_results.summary import Summary
from generators import Probe
from reports.measures import plug_in_section
from reports.page import Section

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan
    from audit.runtime.shards import Job
    from audit.scoring.evaluator import Evaluator

ANSWER_LENGTH = 1.5  # For estimates: an answer runs to about this multiple of its limit.
BUILT_IN = {
    "gaps": "audit.metrics.gaps:Gaps",
    "causes": "audit.metrics.causes:Causes",
    "choices": "audit.metrics.choices:Choices",
    "tasks": "audit.metrics.tasks:Tasks",
    "metrics": "audit.metrics.standard:StandardMetrics",
    "recovery": "audit.metrics.recovery:Recovery",
}


@dataclass(frozen=True)
class Asked:
    """A model that has just answered the suite. `answers` has a row for each probe, with no verdict."""

    name: str
    model: Backend
    probes: Sequence[Probe]
    answers: pa.Table
    plan: Plan
    shards: Path
    _judge: Callable[[], pd.DataFrame]

    @property
    def rows(self) -> pd.DataFrame:
        """Its rows of results.parquet, judged when first read: an LLM judge takes the model's place in memory."""
        return self._judge().copy()

    @property
    def evaluator(self) -> Evaluator:
        """With this model's tokenizer, template and end tokens."""
        return self.plan.evaluator.on(self.model)

    def run(self, label: str, job: Job, items: Sequence[Any]) -> pa.Table:
        """A row for each item, shared among the processes and kept for a run that resumes."""
        return self.plan.executor.map(f"{label} on {self.name}", job, items, self.shards)


@dataclass(frozen=True)
class FinishedAudit:
    """What a metric's `section` is given: run.json, summary.json, results.parquet, and each metric's rows by name."""

    run: Json
    summary: Json
    rows: pd.DataFrame
    tables: Mapping[str, pd.DataFrame]
    marks: Mapping[str, bool]


class Metric:
    """Something that is measured on each model. A plug-in needs only `measure`.

    Its rows are stored as NAME.parquet, and its figures under NAME in summary.json.
    """

    title: ClassVar[str] = ""
    better: ClassVar[Mapping[str, Better]] = {}
    """For each figure that checkpoints are to be ranked by, whether "lower" or "higher" is better."""
    version: ClassVar[int] = 1
    needs: ClassVar[frozenset[Capability]] = frozenset()
    warnings: Sequence[str] = ()
    tokens: float = 0
    """About how many each model reads and writes for it, for the estimate."""

    def __init__(self, name: str) -> None:
        self.name = name

    def prepare(self, plan: Plan) -> Metric | None:
        """Reads and checks its inputs before any long work. Returns what will measure, or None if it is not wanted."""
        return self

    @property
    def option(self) -> str:
        return f"--extra-metric {self.name.removeprefix(EXTRA_METRIC)}"

    @property
    def key(self) -> str:
        """A hash that changes with what is measured. Only runs in which it is equal are compared."""
        return digest(self.version)

    def measure(self, asked: Asked) -> pd.DataFrame | None:
        """Measure one model while it is loaded, and return its rows. The original comes first."""
        raise NotImplementedError

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        """Called after the last model. Returns results.parquet with any added columns, and any fields for run.json."""
        return rows, {}

    def figures(self, rows: pd.DataFrame) -> Mapping[str, Json]:
        """A plug-in's figures for one model, by name, each with a `value`, `low`, `high` and `n`.

        By default they are the means of the numeric columns, with intervals that allow for a column `cluster`.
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
        """A plug-in's part of one checkpoint's hole report. By default, its figures beside the original's."""
        return plug_in_section(model, Summary.from_json(stored.summary), self.name)
