"""The one training loop."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from math import ceil
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from unlearn_methods.lean import LeanAdam
from unlearn_methods.method import Example, Method, kl, nll
from unlearn_methods.objective import Objective, decoder_layers
from unlearn_methods.parallel import Processes, Snapshots

_MAX_GRADIENT_NORM = 1.0
_PAIRED_AMONG = 32
_LEAST_BALANCED = 1e-3  # At the reference itself a retain loss has no gradient, and training would never begin.
_TRAINER_PASS = 8  # The examples whose tokens OpenUnlearning averages together.


class DivergedError(RuntimeError):
    """The loss or its gradient is NaN or infinite. The model is as it was after `good_steps`, if there were any."""

    good_steps = 0


@dataclass(frozen=True)
class Schedule:
    """The size, number and learning rate of the steps.

    A step takes up to `batch_size` forget examples and as many retain ones, however many processes share them. A
    process takes `micro_batch_size` of each in one pass, and adds up the gradients. That and `checkpointing` save
    memory, and change no result. `lean` is for bfloat16 weights, whose small updates AdamW would round away.

    The rate rises from 0 over `warm_up` epochs, and with `decays` then falls linearly to 0. `as_trainer` follows
    transformers' Trainer: every batch is full and may run into the next epoch, and a longer example weighs more.
    """

    learning_rate: float
    epochs: int
    batch_size: int
    retain_weight: float = 1.0
    seed: int = 0
    micro_batch_size: int | None = None
    checkpointing: bool = False
    lean: bool = False
    warm_up: int = 0
    decays: bool = False
    weight_decay: float = 0.0
    as_trainer: bool = False

    def epoch(self, examples: int) -> int:
        """The number of steps in an epoch."""
        return max(examples // self.batch_size, 1) if self.as_trainer else ceil(examples / self.batch_size)

    def steps(self, examples: int) -> int:
        return self.epochs * self.epoch(examples)

    def rate(self, done: int, examples: int) -> float:
        """The learning rate of the step that follows `done` steps."""
        rising, total = self.warm_up * self.epoch(examples), self.steps(examples)
        if done < rising:
            return self.learning_rate * done / rising
        return self.learning_rate * ((total - done) / (total - rising) if self.decays else 1)

    def pass_size(self, processes: int) -> int:
        """How many examples of each set a process takes in one forward pass."""
        return self.micro_batch_size or ceil(self.batch_size / processes)


def train(
    model: nn.Module,
    method: Method,
    forget: Sequence[Example],
    retain: Sequence[Example],
    schedule: Schedule,
    stop: Callable[[int, float], bool],
    processes: Processes,
    snapshots: tuple[Path, int | None] | None = None,
    teacher: nn.Module | None = None,
) -> int:
    """Trains `model` in place until `stop(step, loss)` says so or the schedule ends, and returns the steps taken.

    `snapshots` is a folder and how many steps apart to save there, if at all; a run that finds one goes on from it.
    Dropout stays off, so that a step depends on its examples alone. A frozen `teacher` gives the reference's logits and
    states in place of a copy of `model`.
    """
    method = method.fit(model.eval(), forget, retain) if method.fit else method
    objective = Objective(model.eval(), method, forget, processes, schedule.pass_size(processes.size), teacher)
    weights = [weight for weight in objective.trained.parameters() if weight.requires_grad]
    decays = {True: schedule.weight_decay, False: 0.0}  # Matrices, and not biases or norms.
    groups = [
        {"params": group, "weight_decay": decay}
        for matrix, decay in decays.items()
        if (group := [weight for weight in weights if (weight.dim() > 1) == matrix])
    ]
    optimizer = (LeanAdam if schedule.lean else _AdamW)(groups, schedule.learning_rate)
    result = _Extrapolation(model, method.extrapolation)
    retain_weight = torch.tensor(schedule.retain_weight, dtype=torch.float64)
    adapted = {"retain_weight": retain_weight} if method.adapt else {}
    saved = Snapshots(snapshots[0], objective.trained, optimizer, processes, adapted) if snapshots else None
    step = saved.restore() if saved else 0

    def set_rate_of(step: int) -> None:
        for group in optimizer.param_groups:
            group["lr"] = schedule.rate(step - 1, len(forget))

    def diverged(message: str, steps: int) -> DivergedError:
        """Undoes the last of `steps`, which made the weights that failed, and returns the error to raise."""
        error = DivergedError(message)
        error.good_steps = max(steps - 1, 0)
        if steps:
            set_rate_of(steps)
            optimizer.undo()
            result.apply()
        return error

    batches = zip(_batches(len(forget), schedule, "forget"), _batches(len(retain), schedule, "retain"), strict=True)
    for forgetting, retaining in islice(batches, step, schedule.steps(len(forget))):
        step += 1
        seed, kept = f"{schedule.seed} step {step}", [retain[index] for index in retaining]
        if method.paired:
            kept = [_alike(forget[index], retain, random.Random(f"{seed} pair {index}")) for index in forgetting]
        factors = _forget_factor(objective, forgetting, kept, schedule, seed), float(retain_weight)
        with _recomputing(model) if schedule.checkpointing else nullcontext():
            loss, retain_loss = _add_gradients(objective, forgetting, kept, factors, schedule, seed)
        norm = nn.utils.clip_grad_norm_(weights, _MAX_GRADIENT_NORM)
        if not (loss.isfinite() and norm.isfinite()):
            message = f"the loss became {float(loss)} at step {step}, with gradient norm {float(norm)}"
            unasked = step == 1 and not method.needs_reference
            raise diverged(message + " (a loss that reads the reference must set needs_reference)" * unasked, step - 1)
        set_rate_of(step)
        optimizer.step()
        optimizer.zero_grad()
        if method.adapt:
            retain_weight.fill_(method.adapt(step, float(retain_weight), float(retain_loss)))
        with result.applied():
            stopped = stop(step, float(loss))
        if stopped:
            break
        if saved and snapshots and snapshots[1] and step % snapshots[1] == 0:
            saved.save(step)
    if not objective.is_finite():
        raise diverged(f"the model's output became nan after step {step}", step)
    result.apply()
    return step


def _alike(example: Example, retain: Sequence[Example], rng: random.Random) -> Example:
    """Of a few retain examples drawn at random, the one that has most of its tokens in common with `example`."""
    tokens = set(example.tokens)
    drawn = rng.sample(retain, min(_PAIRED_AMONG, len(retain)))
    return max(drawn, key=lambda other: len(tokens.intersection(other.tokens)) / len(tokens.union(other.tokens)))


def _passes(objective: Objective, examples: int, schedule: Schedule) -> list[slice]:
    """The parts of a step's examples that all the processes take together in one pass each."""
    at_once = schedule.pass_size(objective.processes.size) * objective.processes.size
    return [slice(start, start + at_once) for start in range(0, examples, at_once)]


def _forget_factor(
    objective: Objective, forget: list[int], retain: list[Example], schedule: Schedule, seed: str
) -> float:
    """The factor of the forget loss, by `Method.balance`. The whole step is read first, so passes change no result."""
    processes, balance = objective.processes, objective.method.balance
    if balance is None:
        return 1
    squares = [
        objective.logit_gradients(processes.share(forget[in_pass]), processes.share(retain[in_pass]), seed)
        for in_pass in _passes(objective, max(len(forget), len(retain)), schedule)
    ]
    of_forget, of_retain = processes.total(torch.stack(squares).sum(0)).sqrt().tolist()
    return float(balance * max(of_retain / len(retain), _LEAST_BALANCED) / max(of_forget / len(forget), 1e-30))


def _add_gradients(
    objective: Objective,
    forget: list[int],
    retain: list[Example],
    factors: tuple[float, float],
    schedule: Schedule,
    seed: str,
) -> tuple[Tensor, Tensor]:
    """Accumulates one step's gradients, and returns its whole loss and its retain loss, summed over processes.

    `factors` are those of the forget loss and of the retain loss.
    """
    processes, method = objective.processes, objective.method
    shares = (
        _shares([objective.forget[index] for index in forget], by_token=schedule.as_trainer and method.token_mean),
        _shares(retain, by_token=schedule.as_trainer and method.retain_loss in (nll, kl)),
    )
    totals = torch.zeros(2, device=processes.device)
    for in_pass in _passes(objective, max(len(forget), len(retain)), schedule):
        losses = objective.losses(processes.share(forget[in_pass]), processes.share(retain[in_pass]), seed)
        forget_loss, retain_loss = (
            (each * each.new_tensor(processes.share(share[in_pass]))).sum()
            for each, share in zip(losses, shares, strict=True)
        )
        loss = factors[0] * forget_loss + factors[1] * retain_loss
        (loss * processes.size).backward()  # Processes average their gradients, and these shares must add up.
        totals += torch.stack([loss, retain_loss]).detach()
    totals = processes.total(totals)
    return totals[0], totals[1]


def _shares(examples: Sequence[Example], *, by_token: bool) -> list[float]:
    """Each example's weight in the mean loss."""
    size, lengths = _TRAINER_PASS if by_token else 1, [len(each.tokens) - each.start for each in examples]
    passes = [lengths[start : start + size] for start in range(0, len(lengths), size)]
    return [length / sum(each) / len(passes) for each in passes for length in each]


def _batches(size: int, schedule: Schedule, name: str) -> Iterator[list[int]]:
    """Yields batches of indices for ever. Each epoch is shuffled by the seed, and an empty set gives empty batches."""
    orders = (random.Random(f"{schedule.seed} {name} {epoch}").sample(range(size), size) for epoch in count())
    if schedule.as_trainer:
        stream = chain.from_iterable(orders)
        return (list(islice(stream, min(schedule.batch_size, size))) for _ in count())
    parts = max(ceil(size / schedule.batch_size), 1)
    return (order[part::parts] for order in orders for part in range(parts))


class _Extrapolation:
    """Sets the weights to the first ones plus `factor` times what training added. With no factor it does nothing."""

    def __init__(self, model: nn.Module, factor: float | None) -> None:
        # An adapter adds B A, where B starts at 0. So scaling B alone scales what was added.
        named = model.named_parameters() if factor is not None else ()
        self._weights = [weight for name, weight in named if weight.requires_grad and "lora_A" not in name]
        self._first, self._factor = [weight.detach().clone() for weight in self._weights], factor or 0

    @torch.no_grad()
    def apply(self) -> None:
        for weight, first in zip(self._weights, self._first, strict=True):
            weight.sub_(first).mul_(self._factor).add_(first)

    @contextmanager
    def applied(self) -> Iterator[None]:
        trained = [weight.detach().clone() for weight in self._weights]
        self.apply()
        yield
        with torch.no_grad():
            for weight, kept in zip(self._weights, trained, strict=True):
                weight.copy_(kept)


class _AdamW(torch.optim.AdamW):
    def __init__(self, groups: list[dict[str, Any]], learning_rate: float) -> None:
        super().__init__(groups, learning_rate, fused=True)

    @torch.no_grad()
    def undo(self) -> None:
        """Takes the last step back, exactly up to rounding. The state still holds it, so no copy of the weights is
        kept.
        """
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight in self.state):
                state = self.state[weight]
                first, second = (1 - beta ** float(state["step"]) for beta in group["betas"])
                update = state["exp_avg"] / first / ((state["exp_avg_sq"] / second).sqrt() + group["eps"])
                weight.add_(group["lr"] * update).div_(1 - group["lr"] * group["weight_decay"])


@contextmanager
def _recomputing(model: nn.Module) -> Iterator[None]:
    """Gradient checkpointing: inside this block a layer keeps only its input, and runs again in the backward pass.

    transformers' own works only in training mode, which would turn dropout on.
    """
    layers = decoder_layers(model)
    for layer in layers:
        # The re-entrant kind gives no gradients where the input needs none, as under LoRA.
        layer.forward = partial(checkpoint, layer.forward, use_reentrant=False)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward
