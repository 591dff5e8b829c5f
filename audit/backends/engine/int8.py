"""A model whose linear layers compute in 8-bit integers, which makes a writer faster and smaller on a CPU.

A few of an LLM's activations are huge, and rounding to 8 bits would erase the rest. So inputs and weights are first
turned by the same Hadamard matrix, which spreads them evenly and leaves their product as it was (QuaRot, arXiv
2404.00456). Each token has a scale of its own.
"""

import warnings
from functools import cache
from math import gcd

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn

_BLOCK = 128
_ROWS = 128  # Converted at once, which keeps them in the processor's cache.
_INPUT_LEVELS = 127
_WEIGHT_LEVELS = 63  # Without VNNI, pairs of larger products would overflow the processor's 16-bit sums.
_TINY = 1e-12


def int8_runs_here() -> bool:
    return torch.backends.quantized.engine in ("x86", "fbgemm")


@cache
def _rotation(size: int) -> Tensor:
    return torch.tensor(hadamard(size) / size**0.5, dtype=torch.float32)


def _rotated(rows: Tensor) -> Tensor:
    size = gcd(rows.shape[-1], _BLOCK)
    return (rows.reshape(-1, size) @ _rotation(size)).view(-1, rows.shape[-1])


def _rounded(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Rows of a weight matrix as integers, and each one's scale."""
    rows = _rotated(rows.float())
    scales = rows.abs().amax(1).clamp(min=_TINY) / _WEIGHT_LEVELS
    return rows.div_(scales[:, None]).round_().to(torch.int8), scales.double()


class Int8Linear(nn.Module):
    """Takes the place of an `nn.Linear`, for inference only."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        integers, scales = (torch.cat(parts) for parts in zip(*map(_rounded, layer.weight.split(_ROWS)), strict=True))
        with warnings.catch_warnings(action="ignore"):  # torch says that quantised tensors will move to torchao.
            rounded = torch._make_per_channel_quantized_tensor(integers, scales, torch.zeros(len(scales)).long(), 0)
        self.packed, self.bias = torch.ops.quantized.linear_prepack(rounded, None), layer.bias

    def forward(self, inputs: Tensor) -> Tensor:
        rows = _rotated(inputs)
        scales = rows.abs().amax(1, keepdim=True).clamp(min=_TINY)
        outputs: Tensor = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(
            rows.div_(scales), 1 / _INPUT_LEVELS, _INPUT_LEVELS + 1, self.packed
        )
        outputs = outputs.mul_(scales).view(*inputs.shape[:-1], -1)
        return outputs if self.bias is None else outputs + self.bias


def is_int8(model: nn.Module) -> bool:
    return any(isinstance(module, Int8Linear) for module in model.modules())


def convert_to_int8(model: nn.Module) -> None:
    """Replaces every linear layer, one at a time, and leaves all else in fp32."""
    for parent in list(model.modules()):
        for name in [name for name, child in parent.named_children() if type(child) is nn.Linear]:
            setattr(parent, name, Int8Linear(getattr(parent, name)))
    model.float()
