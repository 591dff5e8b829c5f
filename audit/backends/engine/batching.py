"""Length-sorted batches under a memory budget, which shrinks when the device runs out."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import torch

from audit.errors import AuditError

Item = TypeVar("Item")
Output = TypeVar("Output")

OUT_OF_MEMORY = "out of memory; end other work on the device, or use one with more memory. The same command resumes"
# How CUDA and MPS, the CPU's allocator, mmap, C++ and oneDNN say it.
_NO_MEMORY = ("out of memory", "can't allocate memory", "Cannot allocate memory", "bad_alloc", "not create a primitive")


@dataclass
class Budget:
    """Working memory for one batch, and an optional cap on its items. It shrinks if memory runs out, unless `fixed`."""

    memory: float
    items: int | None = None
    fixed: bool = False

    @classmethod
    def in_step(cls) -> "Budget":
        """For a sharded model in training. All processes must cut the same batches, or they would wait for each other
        for ever. So this one cannot shrink, and is small enough to fit beside the training's state.
        """
        return cls(2**30, fixed=True)


def in_batches(
    items: Sequence[Item],
    work: Callable[[list[Item]], Sequence[Output]],
    cost: Callable[[Item], tuple[int, int]],
    budget: Budget,
) -> list[Output]:
    """`work` on every item, in the items' order. `cost` is an item's length, and its bytes per unit of length.

    The longest go first, so that a batch which cannot fit is met at once.
    """
    costs = [cost(item) for item in items]
    order = sorted(range(len(items)), key=lambda index: -costs[index][0])
    outputs: dict[int, Output] = {}
    while (start := len(outputs)) < len(order):
        length, batch, used = costs[order[start]][0], list[int](), 0
        for position in range(start, len(order)):
            more = length * costs[order[position]][1]
            if batch and (used + more > budget.memory or len(batch) == budget.items):
                break
            batch.append(order[position])
            used += more
        try:
            with without_cudnn_attention():
                outputs.update(zip(batch, work([items[index] for index in batch]), strict=True))
        except (RuntimeError, MemoryError) as error:
            if budget.fixed or not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise AuditError(OUT_OF_MEMORY) from error
            budget.memory = used / 2
    return [outputs[index] for index in range(len(items))]


def is_out_of_memory(error: BaseException) -> bool:
    """Whether this error, or one that caused it, is a failed allocation."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or any(phrase in str(error) for phrase in _NO_MEMORY):
        return True
    return error.__cause__ is not None and is_out_of_memory(error.__cause__)


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """Keeps SDPA off cuDNN, which builds a plan for each new shape. Here nearly every step has a new one."""
    before = torch.backends.cuda.cudnn_sdp_enabled()
    torch.backends.cuda.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        torch.backends.cuda.enable_cudnn_sdp(before)
