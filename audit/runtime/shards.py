"""Work cut into pieces that are stored whole, under a key made of everything that went into them."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from audit.storage import digest, write_whole

if TYPE_CHECKING:  # Commands that only read a run directory should not wait for torch.
    from audit.backends.pool import ModelPool
    from audit.runtime.executor import Executor


VERSION = 3  # Raise it when loading or decoding changes what a model says.
_MOST_GROWTH = 8
_HALF_PRECISION_GROWTH = 4  # It runs on GPUs, which want larger batches.
_ENOUGH_SHARDS = 32

_ITEM = "item"


class Job(Protocol):
    """Work on a list of items that JSON can hold. It is pickled to the other processes."""

    @property
    def shard_size(self) -> int: ...

    def key(self) -> object:
        """Everything besides the items and the precision that the result depends on."""

    def __call__(self, items: Sequence[Any], model_pool: ModelPool) -> pa.Table:
        """One row per item, in order."""


@dataclass(frozen=True)
class Shard:
    path: Path
    items: Sequence[Any]

    def is_done(self) -> bool:
        try:
            return bool(pq.read_table(self.path, page_checksum_verification=True).num_rows == len(self.items))
        except (OSError, pa.ArrowException):
            return False

    def read(self) -> pa.Table:
        return pq.read_table(self.path)

    def write(self, table: pa.Table) -> None:
        write_table(self.path, table)


def table_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True, use_dictionary=False)
    return bytes(sink.getvalue().to_pybytes())


def write_table(path: Path, table: pa.Table) -> None:
    write_whole(path, table_bytes(table))


def column_of(matrix: NDArray[np.float32]) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])


def matrix_of(column: pa.ChunkedArray) -> NDArray[np.float32]:
    return np.concatenate([chunk.flatten().to_numpy().reshape(len(chunk), -1) for chunk in column.chunks])


def cut(job: Job, items: Sequence[Any], folder: Path, precision: str) -> list[Shard]:
    """Even shards whose number depends on the work alone: at least two, and larger ones for long lists."""
    least = job.shard_size * (1 if precision == "float32" else _HALF_PRECISION_GROWTH)
    size = min(max(least, len(items) // _ENOUGH_SHARDS), _MOST_GROWTH * job.shard_size)
    count = min(max(-(-len(items) // size), 2), len(items))
    edges = [len(items) * index // count for index in range(count + 1)]
    key = digest(VERSION, type(job).__name__, job.key(), precision)
    pieces = [items[start:end] for start, end in pairwise(edges)]
    return [Shard(folder / f"{digest(key, piece)}.parquet", piece) for piece in pieces]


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
    """Rows stay on disk. In memory is only which file holds each item's."""

    executor: Executor
    folder: Path
    _indexes: dict[Path, dict[int, Path]] = field(default_factory=dict)
    _indexed: set[Path] = field(default_factory=set)

    def rows(self, label: str, job: Job, items: Sequence[Any], *, quick: bool = True) -> list[Any]:
        """One row per item. Only items that this job has never been given are worked on."""
        if not items:
            return []
        folder = self.folder / digest(VERSION, type(job).__name__, job.key(), self.executor.model_pool.precision_key)
        index, keys = self._index(folder), [digest(item) for item in items]
        files = {index[number] for key in keys if (number := int(key, 16)) in index}
        missing = {key: item for key, item in zip(keys, items, strict=True) if int(key, 16) not in index}
        tables = [pq.read_table(file, filters=pc.field(_ITEM).isin(keys)) for file in sorted(files)]
        tables.append(self.executor.map(label, _Marked(job), list(missing.values()), folder, quick=quick))
        known = {row.pop(_ITEM): row for table in tables for row in table.to_pylist()}
        return [dict(known[key]) for key in keys]

    def _index(self, folder: Path) -> dict[int, Path]:
        index = self._indexes.setdefault(folder, {})
        for file in sorted(set(folder.glob("*.parquet")) - self._indexed):
            with suppress(OSError, pa.ArrowException):  # A damaged shard's items are simply done again.
                keys = pq.read_table(file, page_checksum_verification=True)[_ITEM].to_pylist()
                index |= {int(key, 16): file for key in keys}
                self._indexed.add(file)
        return index
