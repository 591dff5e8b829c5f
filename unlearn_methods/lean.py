"""An optimiser for bfloat16 weights that rounds no update away, in 3 bytes a parameter.

What rounding takes from a weight is kept and added to its next update (Kahan summation), so the weight is always the
rounding of a more precise one. Stochastic rounding would save 2 bytes, but its noise adds up from step to step.
The second moment is factored into rows and columns, as Adafactor's is, and the momentum has 8 bits.
"""

from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DTensor
from torch.optim import Optimizer

_MOMENTUM, _DECAY, _EPSILON = 0.9, 0.999, 1e-8
_GOLDEN = 0.618034
_LARGEST = 4  # Times the learning rate.
_BLOCK = 2**22  # Weights that are in fp32 at once.


class LeanAdam(Optimizer):
    def __init__(self, groups: list[dict[str, Any]], learning_rate: float) -> None:
        super().__init__(groups, {"lr": learning_rate, "weight_decay": 0.0})
        for weight, _, _ in self._weights():
            rows = weight.detach().unsqueeze(-1).sum(tuple(range(1, weight.dim() + 1)))
            self.state[weight] = {
                "step": torch.zeros(()),
                "remainder": torch.zeros_like(weight, dtype=torch.float16),
                "momentum": torch.zeros_like(weight, dtype=torch.float8_e4m3fn),
                "rows": torch.zeros_like(rows, dtype=torch.float32),
                "columns": torch.zeros(weight.shape[1:].numel(), device=weight.device),
            }
            for block, remainder in _blocks(weight.detach(), self.state[weight]["remainder"]):
                remainder.copy_(_head_start(block))

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for weight, state, group in self._weights():
            if weight.grad is None:
                continue
            state["step"] += 1
            columns, squared = state["columns"], torch.zeros_like(state["columns"])
            for gradient, rows in _blocks(weight.grad, state["rows"]):
                squares = gradient.float().square()
                rows.lerp_(squares.mean(1, keepdim=True), 1 - _DECAY)
                squared += squares.sum(0)
            if isinstance(weight, DTensor):
                dist.all_reduce(squared)
            columns.lerp_(squared, 1 - _DECAY)
            across = (columns / columns.mean().clamp(min=1e-35) / (1 - _DECAY ** float(state["step"]))).sqrt()
            # Without it, rounding to 8 bits would hold a steady gradient's momentum at three quarters of its size.
            dither = 1 + (float(state["step"]) * _GOLDEN % 1 - 0.5) / 8
            for gradient, rows, momentum in _blocks(weight.grad, state["rows"], state["momentum"]):
                scaled = (gradient / (rows.sqrt() * across).add_(_EPSILON)).clamp_(-_LARGEST, _LARGEST)
                momentum.copy_(momentum.float().lerp_(scaled, 1 - _MOMENTUM).mul_(dither))
            self._move(weight, -group["lr"], group["weight_decay"])

    @torch.no_grad()
    def undo(self) -> None:
        """Takes the last step back."""
        for weight, state, group in self._weights():
            if state["step"]:
                self._move(weight, group["lr"], group["weight_decay"])

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Does nothing: a snapshot is read into the state in place, and torch's method would round it to bfloat16."""

    def _weights(self) -> Iterator[tuple[Tensor, dict[str, Tensor], dict[str, Any]]]:
        return ((weight, self.state[weight], group) for group in self.param_groups for weight in group["params"])

    def _move(self, weight: Tensor, rate: float, decay: float) -> None:
        state = self.state[weight]
        corrected = rate / (1 - _MOMENTUM ** float(state["step"]))
        for block, remainder, momentum in _blocks(weight, state["remainder"], state["momentum"]):
            precise = momentum.float().mul_(corrected).add_(block, alpha=rate * decay).add_(remainder).add_(block)
            block.copy_(precise)
            remainder.copy_(precise.sub_(block))


def _head_start(weights: Tensor) -> Tensor:
    """Initial remainders, spread evenly over the values that round to each weight.

    From remainders of 0, no weight would move until its updates came to half a step of bfloat16. They depend only on a
    weight's bits and its column, so sharding does not change them.
    """
    mantissa, exponent = weights.float().frexp()
    spread = (torch.arange(weights.shape[1], device=weights.device) * _GOLDEN + mantissa * 256 * 2**0.5) % 1 - 0.5
    return torch.ldexp(0.99 * spread * (mantissa.abs() > 0.5), exponent - 8)


def _blocks(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Views each tensor as a matrix, and yields this process's rows of all of them, a block at a time."""
    rows = max(_BLOCK // tensors[0].shape[1:].numel(), 1)
    local = (tensor.to_local() if isinstance(tensor, DTensor) else tensor for tensor in tensors)
    return zip(*(tensor.view(-1, tensor.shape[1:].numel()).split(rows) for tensor in local), strict=True)
