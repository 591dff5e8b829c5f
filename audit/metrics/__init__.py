"""The Metric interface: what an audit measures of each model besides its holes.

A finished run is summed up and shown without torch, so a metric's module imports none. Where measuring needs it, that
lies in a `measure` module beside it.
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

from audit.analysis import ORIGINAL
from audit.analysis.intervals import Estimate, mean, rate
from audit.backends.base import Backend, Capability
from audit.registry import EXTRA_METRIC
from audit.storage import digest
from generators import Probe
from reports.metrics import figure_cell
from reports.page import Cell, Json, Section, Table

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan
    from audit.runtime.directory import StoredRun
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


class Metric:
    """Another package's needs only `measure`. Its rows are stored as NAME.parquet, and its figures under NAME."""

    title: ClassVar[str] = ""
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
        """Changes with what is measured. Only runs in which it is equal are compared."""
        return digest(self.version)

    def measure(self, asked: Asked) -> pd.DataFrame | None:
        """One model's rows, while it is loaded. The original comes first."""
        raise NotImplementedError

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        """After the last model: results.parquet with any columns of its own, and any fields for run.json."""
        return rows, {}

    def figures(self, rows: pd.DataFrame) -> Mapping[str, Estimate]:
        """From one model's rows: by default each numeric column's mean, with an interval that allows for `cluster`."""
        clusters = rows["cluster"].to_numpy() if "cluster" in rows else np.arange(len(rows))
        numbers = rows.drop(columns="cluster", errors="ignore").select_dtypes(["number", "bool"])
        figures: dict[str, Estimate] = {}
        for name, values in numbers.astype(float).items():
            estimate = partial(rate, if_empty="") if is_bool_dtype(numbers[name]) else mean
            if (there := values.notna().to_numpy()).any() and not np.isinf(values).any():
                figures[str(name)] = estimate(values[there].to_numpy(), clusters[there])
            else:
                reason = "a value is infinite" if there.any() else "no row has a value"
                figures[str(name)] = {"value": None, "low": None, "high": None, "n": 0, "reason": reason}
        return figures

    def summarise(self, model: str, probes: pd.DataFrame, table: pd.DataFrame | None, reference: str | None) -> Json:
        """A model's fields in summary.json, from its `probes` paired with the original's and all the models' rows."""
        if table is None:
            return {}
        title = self.title or self.name.removeprefix(EXTRA_METRIC)
        return {self.name: {"title": title, "figures": dict(self.figures(table[table["model"] == model]))}}

    def section(self, model: str, stored: StoredRun) -> Section | None:
        """Its part of a checkpoint's report."""
        if not (own := stored.summary["models"][model].get(self.name)):
            return None
        before = stored.summary[ORIGINAL].get(self.name, {}).get("figures", {})
        rows = [
            [Cell(name), figure_cell(before.get(name)), figure_cell(figure)] for name, figure in own["figures"].items()
        ]
        return Section(own["title"], [Table([Cell("Figure"), Cell(ORIGINAL), Cell(model)], rows)])
