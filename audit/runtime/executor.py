"""The processes of one launch. The first runs the workflow; all of them, itself included, work on its shards.

Orders go over gloo and results through the shared folder, so nothing waits on a GPU collective that could time out,
and a process that dies closes its connections, which ends the others.
"""

import os
import time
import traceback
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar, cast

import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
import torch.distributed as dist

from audit.backends.checkpoint import REMOTE_CODE_ALLOWED
from audit.backends.loading import Placement, quiet_libraries
from audit.backends.pool import ModelPool
from audit.config import Hardware
from audit.errors import AuditError, BadInputError, first_line
from audit.progress import progress_bar
from audit.runtime.shards import Job, Shard, cut, item_key, job_key
from audit.storage import PARTIAL_SUFFIX, digest

Returned = TypeVar("Returned")

PATIENCE = timedelta(days=30)
_POLL_SECONDS = 0.02
_ITEM = "item"  # The column in which an `ItemCache` keeps each row's key.


def local_size() -> int:
    """How many of the launch's processes are on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def claim_placement(hardware: Hardware) -> Placement:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    kind = next(name for name, there in present.items() if there) if hardware.device == "auto" else hardware.device
    if not present[kind]:
        raise BadInputError(f"--device {kind}: torch finds no such device here")
    if local_size() > 1:  # Launchers give each process one thread, however many cores there are.
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        torch.set_num_threads(max(cores // local_size(), 1))
    device, gpus = torch.device(kind), range(0)
    if kind == "cuda":
        count = torch.cuda.device_count()
        gpus = range(int(os.environ.get("LOCAL_RANK", 0)) % count, count, local_size())
        torch.cuda.set_device(device := torch.device(kind, gpus[0]))
    placement = Placement.on(device, hardware.dtype)
    return placement.spread(hardware.device_map, gpus) if hardware.device_map else placement


@dataclass(frozen=True)
class _Order:
    """A job's shards, sent to every process. One claims a shard by making its `flag`; "stop" marks a failure."""

    job: Job
    shards: list[Shard]
    name: str = field(default_factory=lambda: uuid.uuid4().hex)

    def flag(self, what: int | str) -> Path:
        return self.shards[0].path.with_name(f".{self.name}-{what}{PARTIAL_SUFFIX}")


@dataclass(frozen=True)
class _Joint:
    task: Callable[["Executor"], Any]


@dataclass(frozen=True)
class _Dismissal:
    succeeded: bool
    outcome: object = None


class Executor:
    """Shares jobs among the processes of a launch, and caches their results."""

    def __init__(self, model_pool: ModelPool, rank: int = 0, size: int = 1) -> None:
        self.model_pool, self.rank, self.size, self.local_size = model_pool, rank, size, local_size()
        self.shards_done = [Counter[str]() for _ in range(size)]
        self.connected = size > 1

    @property
    def memory(self) -> int:
        """The bytes of this process's GPUs, or its share of the machine's."""
        placement = self.model_pool.placement
        if placement.device.type == "cuda":
            return sum(torch.cuda.get_device_properties(index).total_memory for index in placement.gpus)
        return psutil.virtual_memory().total // self.local_size

    def map(self, label: str, job: Job, items: Sequence[Any], folder: Path, *, quick: bool = False) -> pa.Table:
        """The job's rows for `items`, computing only the shards that `folder` lacks."""
        if not items:
            return pa.table({})
        shards = cut(job, items, folder.resolve(), self.model_pool.precision_key)
        if missing := [shard for shard in {shard.path: shard for shard in shards}.values() if not shard.is_done()]:
            self._share(label, job, missing, quick=quick)
        try:
            return pa.concat_tables([shard.read() for shard in shards], promote_options="permissive")
        except FileNotFoundError as error:
            raise AuditError(f"another process's work did not appear in {folder}; all must share it") from error

    def _share(self, label: str, job: Job, shards: list[Shard], *, quick: bool) -> None:
        for shard in shards:
            shard.path.unlink(missing_ok=True)
        order, waiting = _Order(job, shards), list(shards)
        with progress_bar(label, sum(len(shard.items) for shard in shards), quick=quick) as advance:

            def count_finished() -> None:
                for shard in [shard for shard in waiting if shard.path.exists()]:
                    waiting.remove(shard)
                    advance(len(shard.items))

            outcomes = self._work(self._broadcast(order), count_finished)
        for what in ("stop", *range(self.size, len(shards) * (self.size > 1))):
            order.flag(what).unlink(missing_ok=True)
        if error := next((error for _, error in outcomes if error), None):
            raise error
        for done, (count, _) in zip(self.shards_done, outcomes, strict=True):
            done[label] += count

    def together(self, task: Callable[["Executor"], Returned]) -> Returned:
        """Runs `task` in every process at once, and returns the first one's result."""
        self._broadcast(_Joint(task))
        return self._join(task)

    def _join(self, task: Callable[["Executor"], Returned]) -> Returned:
        connected, self.connected = self.connected, False
        outcome = task(self)
        self.connected = connected
        return outcome

    def _work(self, order: _Order, report: Callable[[], None] = lambda: None) -> list[tuple[int, Exception | None]]:
        """Does shards while any are free, waits for the others, and returns each one's count and error."""
        connected, self.connected = self.connected, False  # Until all meet again, the others take no orders.
        # The first process joins the meeting at once, so that it hears of a death between any two of its own shards.
        meeting = _meet() if connected and self.rank == 0 else None
        count, failure = 0, None
        for shards in self._turns(order):
            if meeting and meeting.is_completed():
                self._communicate(meeting.wait)
            if order.flag("stop").exists() or (failure := self._attempt(order, shards)):
                break
            count += len(shards)
            report()
        outcomes = [(count, failure)] * self.size
        if connected:
            meeting = meeting or _meet()
            while not meeting.is_completed():
                time.sleep(_POLL_SECONDS)
                report()
            self._communicate(meeting.wait)
            self._communicate(lambda: dist.all_gather_object(outcomes, (count, failure)))
            report()
        self.connected = connected
        return outcomes

    def _turns(self, order: _Order) -> Iterator[list[Shard]]:
        """The shards that this process claims: a first one by its rank, and then each next one that is free.

        A slow process stops claiming shards when the others would finish sooner without it.
        """
        shards, others, done = order.shards, self.size - 1, 1
        if not others:  # Where batching changes nothing, the two halves of a short list are done in one go.
            short = sum(len(shard.items) for shard in shards) <= order.job.shard_size
            yield from [shards] if short and self.model_pool.placement.dtype == torch.float32 else ([s] for s in shards)
            return
        if self.rank < len(shards):
            yield [shards[self.rank]]
        for at in range(self.size, len(shards)):
            if order.flag(at).exists():
                continue
            if (at - done) / others / done > (len(shards) - at) / others + 1:
                return
            try:
                order.flag(at).touch(exist_ok=False)
            except FileExistsError:
                continue
            yield [shards[at]]
            done += 1

    def _attempt(self, order: _Order, shards: list[Shard]) -> Exception | None:
        """Computes and stores the shards. On failure it tells the others to stop, and returns the error."""
        try:
            rows = order.job([item for shard in shards for item in shard.items], self.model_pool)
            for shard in shards:
                shard.write(rows.slice(0, len(shard.items)))
                rows = rows.slice(len(shard.items))
        except Exception as error:
            with suppress(OSError):
                order.flag("stop").touch()
            if isinstance(error, AuditError | BadInputError):
                return error
            traceback.print_exception(error)
            return AuditError(f"process {self.rank} failed: {type(error).__name__}: {first_line(error)}")
        return None

    def _broadcast(self, message: object = None) -> Any:
        """The first process sends the message, and every process returns it."""
        envelope = [message]
        if self.connected:
            self._communicate(lambda: dist.broadcast_object_list(envelope))
        return envelope[0]

    def _communicate(self, collective: Callable[[], object]) -> None:
        try:
            collective()
        except RuntimeError as error:
            self.connected = False
            raise AuditError(f"another process of this job ended early ({first_line(error)[-160:]})") from error

    def lead(self, workflow: Callable[["Executor"], Returned]) -> Returned:
        try:
            outcome = workflow(self)
        except Exception:
            with suppress(AuditError):
                self._broadcast(_Dismissal(succeeded=False))
            raise
        self._broadcast(_Dismissal(True, outcome))
        return outcome

    def follow(self) -> object:
        while not isinstance(message := self._broadcast(), _Dismissal):
            if isinstance(message, _Order):
                self._work(message)
            else:
                self._join(message.task)
        if not message.succeeded:
            # Failing here too could make the launcher kill the first process before it has said why.
            raise SystemExit(0)
        return message.outcome


@dataclass(frozen=True)
class _WithItemKeys:
    """A job whose rows also hold their items' keys."""

    job: Job

    @property
    def shard_size(self) -> int:
        return self.job.shard_size

    def key(self) -> object:
        return self.job.key()

    def __call__(self, items: Sequence[Any], model_pool: ModelPool) -> pa.Table:
        return self.job(items, model_pool).append_column(_ITEM, pa.array([digest(item_key(item)) for item in items]))


@dataclass
class ItemCache:
    """Caches a job's rows item by item, for work whose batches differ each time. The rows stay on disk."""

    executor: Executor
    folder: Path
    _indexes: dict[Path, dict[int, Path]] = field(default_factory=dict)
    _indexed: set[Path] = field(default_factory=set)

    def rows(self, label: str, job: Job, items: Sequence[Any], *, quick: bool = True) -> list[Any]:
        """One row per item. Only items that this job has never been given are worked on."""
        if not items:
            return []
        folder = self.folder / job_key(job, self.executor.model_pool.precision_key)
        index, keys = self._index(folder), [digest(item_key(item)) for item in items]
        files = {index[number] for key in keys if (number := int(key, 16)) in index}
        missing = {key: item for key, item in zip(keys, items, strict=True) if int(key, 16) not in index}
        tables = [pq.read_table(file, filters=pc.field(_ITEM).isin(keys)) for file in sorted(files)]
        tables.append(self.executor.map(label, _WithItemKeys(job), list(missing.values()), folder, quick=quick))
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


def _meet() -> Any:
    return dist.all_reduce(torch.zeros(1), async_op=True)


def distributed(workflow: Callable[[Executor], Returned], hardware: Hardware) -> Returned:
    """Runs `workflow` in the first process, with the others at its call, and returns its result in all of them."""
    quiet_libraries()
    # `accelerate launch --use_fsdp` sets this, and transformers would then load the weights in one process only.
    os.environ.pop("FSDP_CPU_RAM_EFFICIENT_LOADING", None)
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    executor = Executor(ModelPool(claim_placement(hardware), hardware.batch_size, hardware.concurrency), rank, size)
    if joins := size > 1 and not dist.is_initialized():
        on_gpu = executor.model_pool.placement.device.type == "cuda"  # Only training sends tensors between GPUs.
        dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=PATIENCE)
    try:
        with _working(executor, hardware):
            return executor.lead(workflow) if rank == 0 else cast(Returned, executor.follow())
    finally:
        if joins and executor.connected:
            dist.destroy_process_group()


@contextmanager
def single_process(hardware: Hardware, placement: Placement | None = None) -> Iterator[Executor]:
    """This process as an executor of its own, whatever launch it is part of."""
    executor = Executor(ModelPool(placement or claim_placement(hardware), hardware.batch_size, hardware.concurrency))
    with _working(executor, hardware):
        yield executor


@contextmanager
def _working(executor: Executor, hardware: Hardware) -> Iterator[None]:
    before = REMOTE_CODE_ALLOWED.set(hardware.trust_remote_code)
    try:
        yield
    finally:
        REMOTE_CODE_ALLOWED.reset(before)
        executor.model_pool.release()
