"""Faster linear layers on a CPU: weights laid out once for oneDNN, where torch would lay them out at every call."""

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
    outputs: Tensor = _FrozenLinear.apply(inputs, packed, weight, bias)
    return outputs


def pack_linear_layers(model: nn.Module) -> bool:
    """Packs a frozen fp32 model in place, if this torch can and a second copy of the weights fits easily."""
    layers = [layer for layer in model.modules() if type(layer) in (nn.Linear, Conv1D)]
    weights = list(model.parameters())
    if (
        any(weight.requires_grad or weight.dtype != torch.float32 or not weight.is_cpu for weight in weights)
        or not torch.backends.mkldnn.is_available()
        or not hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
        or 2 * sum(weight.nbytes for weight in weights) > psutil.virtual_memory().available
    ):
        return False
    for layer in layers:
        weight, bias = layer.get_parameter("weight").detach(), getattr(layer, "bias", None)
        weight = weight.T if isinstance(layer, Conv1D) else weight
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
        layer.forward = partial(_forward, packed, weight, bias)
    return True
