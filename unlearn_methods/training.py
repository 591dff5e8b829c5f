"""The one training loop."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from math import ceil
from pathlib import Path

import torch
from torch import Tensor, nn

from unlearn_methods.batches import Example, Scored, answer_logprobs
from unlearn_methods.method import Method
from unlearn_methods.parallel import Processes
from unlearn_methods.snapshots import Snapshots

_MAX_GRADIENT_NORM = 1.0


class DivergedError(RuntimeError):
    """The loss or its gradient is NaN or infinite. The step was not taken."""


@dataclass(frozen=True)
class Schedule:
    """A step takes up to `batch_size` forget examples and as many retain ones, however many processes share them."""

    learning_rate: float
    epochs: int
    batch_size: int
    retain_weight: float = 1.0
    seed: int = 0

    def steps(self, examples: int) -> int:
        return self.epochs * ceil(examples / self.batch_size)


def train(
    model: nn.Module,
    method: Method,
    forget: Sequence[Example],
    retain: Sequence[Example],
    schedule: Schedule,
    stop: Callable[[int, float], bool],
    processes: Processes,
    snapshots: tuple[Path, int] | None = None,
) -> int:
    """Trains `model` in place until `stop(step, loss)` says so or the schedule ends, and returns the steps taken.

    `snapshots` is a folder and how many steps apart to save there; a run that finds one goes on from it. Dropout
    stays off, so that a step depends on its examples alone.
    """
    trained = processes.prepare(model.eval())
    weights = [weight for weight in trained.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, schedule.learning_rate, weight_decay=0.0, fused=True)
    reference = torch.zeros(len(forget), device=processes.device)
    if method.needs_reference:
        reference = _reference_logprobs(model, forget, schedule.batch_size, processes)
    saved = Snapshots(snapshots[0], trained, optimizer, processes) if snapshots else None
    step = saved.restore() if saved else 0

    batches = zip(_batches(len(forget), schedule, "forget"), _batches(len(retain), schedule, "retain"), strict=True)
    for forgetting, retaining in islice(batches, step, schedule.steps(len(forget))):
        step += 1
        own_forget, own_retain = processes.share(forgetting), processes.share(retaining)
        examples = [forget[index] for index in own_forget] + [retain[index] for index in own_retain]
        logprobs = _logprobs(trained, examples, forget[0], processes)
        lengths = torch.tensor([len(example.tokens) - example.start for example in examples], device=processes.device)
        split = len(own_forget)
        loss = method.forget_loss(Scored(logprobs[:split], lengths[:split], reference[own_forget])).sum() / len(
            forgetting
        )
        loss += schedule.retain_weight * (-logprobs[split:] / lengths[split:]).sum() / max(len(retaining), 1)

        (loss * processes.size).backward()  # Processes average their gradients, and these shares must add up.
        norm = nn.utils.clip_grad_norm_(weights, _MAX_GRADIENT_NORM)
        total = processes.total(loss.detach())
        if not (total.isfinite() and norm.isfinite()):
            raise DivergedError(f"the loss became {float(total)} at step {step}, with gradient norm {float(norm)}")
        optimizer.step()
        optimizer.zero_grad()
        if stop(step, float(total)):
            break
        if saved and snapshots and step % snapshots[1] == 0:
            saved.save(step)
    return step


def _batches(size: int, schedule: Schedule, name: str) -> Iterator[list[int]]:
    """Epoch after epoch, each shuffled by the seed and cut into even batches. An empty set gives empty batches."""
    parts = max(ceil(size / schedule.batch_size), 1)
    for epoch in count():
        order = random.Random(f"{schedule.seed} {name} {epoch}").sample(range(size), size)
        yield from (order[part::parts] for part in range(parts))


def _logprobs(model: nn.Module, examples: list[Example], filler: Example, processes: Processes) -> Tensor:
    """A process with an empty share still runs one example, because the others wait for it in every layer."""
    with processes.precision():
        return answer_logprobs(model, examples or [filler], processes.device)[: len(examples)]


@torch.no_grad()
def _reference_logprobs(model: nn.Module, forget: Sequence[Example], batch_size: int, processes: Processes) -> Tensor:
    """Taken once before training, so that no second model has to be held."""
    reference = torch.zeros(len(forget), device=processes.device)
    for start in range(0, len(forget), batch_size):
        own = processes.share(range(start, min(start + batch_size, len(forget))))
        reference[own] = _logprobs(model, [forget[index] for index in own], forget[0], processes)
    return processes.total(reference)
