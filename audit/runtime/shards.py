"""Work cut into pieces that are stored whole, under a key made of everything that went into them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from audit.storage import digest, write_whole

if TYPE_CHECKING:  # Commands that only read a run directory should not wait for torch.
    from audit.backends.pool import ModelPool


VERSION = 4  # Raise it when loading or decoding changes what a model says.
_MOST_GROWTH = 8
_HALF_PRECISION_GROWTH = 4  # It runs on GPUs, which want larger batches.
_ENOUGH_SHARDS = 32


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
            return bool(self.read().num_rows == len(self.items))
        except (OSError, pa.ArrowException):
            return False

    def read(self) -> pa.Table:
        return read_table(self.path)

    def write(self, table: pa.Table) -> None:
        write_table(self.path, table)


def read_table(path: Path) -> pa.Table:
    """Reads a small file in this thread. Arrow waits for ever for a thread that a memory limit keeps from starting."""
    with pq.ParquetFile(path, pre_buffer=False, page_checksum_verification=True) as file:
        return file.read(use_threads=False)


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


def job_key(job: Job, precision: str) -> str:
    """Names a job's results in the cache, whatever its items."""
    return digest(VERSION, type(job).__name__, job.key(), precision)


def item_key(item: object) -> object:
    """What identifies an item in the cache: its `cache_key` if it has one, or else the item itself."""
    return getattr(item, "cache_key", item)


def cut(job: Job, items: Sequence[Any], folder: Path, precision: str) -> list[Shard]:
    """Cuts the items into even shards: at least two, and larger for long lists, however many processes there are."""
    least = job.shard_size * (1 if precision == "float32" else _HALF_PRECISION_GROWTH)
    size = min(max(least, len(items) // _ENOUGH_SHARDS), _MOST_GROWTH * job.shard_size)
    count = min(max(-(-len(items) // size), 2), len(items))
    edges = [len(items) * index // count for index in range(count + 1)]
    key = job_key(job, precision)
    pieces = [items[start:end] for start, end in pairwise(edges)]
    return [Shard(folder / f"{digest(key, [item_key(item) for item in piece])}.parquet", piece) for piece in pieces]
