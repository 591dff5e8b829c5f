"""A job's rows kept item by item, for work whose batches differ from one command to the next."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from audit.backends.pool import ModelPool
from audit.runtime.executor import Executor
from audit.runtime.shards import VERSION, Job
from audit.storage import digest

_ITEM = "item"


@dataclass(frozen=True)
class _Marked:
    job: Job

    @property
    def shard_size(self) -> int:
        return self.job.shard_size

    def key(self) -> object:
        return self.job.key()

    def __call__(self, items: Sequence[Any], model_pool: ModelPool) -> pa.Table:
        return self.job(items, model_pool).append_column(_ITEM, pa.array([digest(item) for item in items]))


@dataclass
class ItemCache:
    executor: Executor
    folder: Path
    _rows: dict[str, dict[str, dict[str, Any]]] = field(default_factory=dict)

    def rows(self, label: str, job: Job, items: Sequence[Any]) -> list[dict[str, Any]]:
        """One row per item. Only items that this job has never been given are worked on."""
        if not items:
            return []
        name = digest(VERSION, type(job).__name__, job.key(), self.executor.model_pool.precision_key)
        if name not in self._rows:
            self._rows[name] = _stored(self.folder / name)
        known, keys = self._rows[name], [digest(item) for item in items]
        missing = {key: item for key, item in zip(keys, items, strict=True) if key not in known}
        fresh = self.executor.map(label, _Marked(job), list(missing.values()), self.folder / name, quick=True)
        known |= {row.pop(_ITEM): row for row in fresh.to_pylist()}
        return [dict(known[key]) for key in keys]


def _stored(folder: Path) -> dict[str, dict[str, Any]]:
    rows: dict[str, dict[str, Any]] = {}
    for file in sorted(folder.glob("*.parquet")):
        with suppress(OSError, pa.ArrowException):  # A damaged shard's items are simply done again.
            rows |= {row.pop(_ITEM): row for row in pq.read_table(file, page_checksum_verification=True).to_pylist()}
    return rows
