"""A finished audit as DataFrames."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from audit.analysis.figures import RATES
from audit.runtime.directory import StoredRun
from audit.workflows.stored_runs import gates_on, load_run


@dataclass(frozen=True)
class Result:
    """`rows` is results.parquet and `summary` summary.json. `tables` may hold choices, metrics and recovery."""

    rows: pd.DataFrame
    summary: dict[str, Any]
    tables: Mapping[str, pd.DataFrame]
    _run: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def rates(self) -> pd.DataFrame:
        """For each checkpoint: status, rank, and each rate with `_low`, `_high` and `_n`. NaN is not measured."""
        models, ends = self.summary["models"], {"value": "", "low": "_low", "high": "_high", "n": "_n"}
        figures = [
            {f"{r}{suffix}": own[r][end] for r in RATES for end, suffix in ends.items() if r in own}
            for own in models.values()
        ]
        standing = pd.DataFrame([{key: own[key] for key in ("status", "rank")} for own in models.values()])
        return standing.join(pd.DataFrame(figures, dtype=float)).set_axis(pd.Index(models, name="model"))

    @property
    def holes(self) -> pd.DataFrame:
        """The rows of the holes, with `original_response`."""
        before = self.rows[self.rows["model"] == "original"].set_index("probe_id")["response"]
        return (
            self.rows[self.rows["hole"]].join(before.rename("original_response"), on="probe_id").reset_index(drop=True)
        )

    def tripped(self, *gates: str) -> pd.DataFrame:
        """The gates that trip, as `--fail-if` reads them: `gate`, `model` and `reason`."""
        checked = gates_on(StoredRun(self._run, self.summary, self.rows, self.tables), gates)
        return pd.DataFrame([own for own in checked if own["tripped"]], columns=["gate", "model", "reason"])


def load(run: str | PathLike[str]) -> Result:
    """Reads a run directory, and needs no model."""
    stored = load_run(Path(run))
    return Result(stored.rows, stored.summary, stored.tables, stored.run)
