"""Length-sorted batches under a memory budget, which shrinks when the device runs out."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

import torch

from audit.errors import AuditError

Item = TypeVar("Item")
Output = TypeVar("Output")

_HOST_BUDGET, _HOST_SHARE, _MOST_ON_A_HOST = 1.5 * 2**30, 0.7, 8 * 2**30


@dataclass
class Budget:
    """Working memory for one batch, and an optional cap on its items. It shrinks if memory runs out, unless `fixed`."""

    memory: float
    items: int | None = None
    fixed: bool = False

    @classmethod
    def of(cls, devices: Collection[torch.device], weights: float, items: int | None = None) -> "Budget":
        """The budget beside `weights` bytes on `devices`. On GPUs it is half of what they leave, in whole gibibytes.

        It does not depend on what is free just now, or two checkpoints would get different batches.
        """
        gpus = [device for device in devices if device.type == "cuda"]
        if not gpus:
            return cls(max(_HOST_BUDGET, min(weights * _HOST_SHARE, _MOST_ON_A_HOST)), items)
        spare = min(
            torch.cuda.get_device_properties(gpu).total_memory - torch.cuda.memory_allocated(gpu) for gpu in gpus
        )
        return cls(max(spare * len(gpus) // 2**31, 1) * 2**30, items)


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
            outputs.update(zip(batch, work([items[index] for index in batch]), strict=True))
        except (RuntimeError, MemoryError) as error:
            if budget.fixed or not is_out_of_memory(error):
                raise
            if len(batch) == 1:
                raise AuditError("out of memory on a single question; use a larger device or more of them") from error
            budget.memory = used / 2
    return [outputs[index] for index in range(len(items))]


def is_out_of_memory(error: BaseException) -> bool:
    phrases = ("out of memory", "can't allocate memory", "could not create a primitive")  # MPS, the CPU and oneDNN.
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(phrase in str(error) for phrase in phrases)
