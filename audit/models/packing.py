"""Faster linear layers on a CPU: weights laid out once for oneDNN, where torch would lay them out at every call."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

_TYPICAL_ROWS = 128


def _multiply(inputs: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")
    return outputs


class _FrozenLinear(torch.autograd.Function):
    """Passes gradients to the layer's input, which is all that GRADE needs."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, packed: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return _multiply(inputs, packed, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        return gradients[0] @ ctx.weight, None, None, None


def _forward(packed: Tensor, weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    if not inputs.requires_grad:
        return _multiply(inputs, packed, bias)
    outputs: Tensor = _FrozenLinear.apply(inputs, packed, weight, bias)  # type: ignore[no-untyped-call]
    return outputs


def can_pack(model: nn.Module) -> bool:
    """Whether the model is frozen fp32 on a CPU, this torch can pack, and another copy of the weights fits easily."""
    weights = list(model.parameters())
    return (
        all(weight.is_cpu and weight.dtype == torch.float32 and not weight.requires_grad for weight in weights)
        and torch.backends.mkldnn.is_available()
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
        and 2 * sum(weight.nbytes for weight in weights) < psutil.virtual_memory().available
    )


def pack(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    return packed


@contextmanager
def packed_layers(model: nn.Module) -> Iterator[None]:
    """Where `can_pack`, the model's linear layers use packed weights inside this block. Its own stay as they are."""
    layers = [layer for layer in model.modules() if type(layer) in (nn.Linear, Conv1D) and "forward" not in vars(layer)]
    if not can_pack(model):
        layers = []
    try:
        for layer in layers:
            weight = layer.get_parameter("weight")
            oriented = weight.T if isinstance(layer, Conv1D) else weight
            layer.forward = partial(_forward, pack(oriented), oriented, getattr(layer, "bias", None))
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)
