"""Faster linear layers on a CPU: weights laid out once for their kernel, and not at every call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import Conv1D

from audit.backends.limits import tensor_memory

Product = Callable[[Tensor], Tensor]

_MOST_PACKED = 2**31  # Bytes of weights. For a larger model the memory does more good in larger batches.
_TYPICAL_ROWS = 128
_FP32_ROUNDING = 2**-24


def _multiply(inputs: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")
    return outputs


def is_worth_packing(weights: float) -> bool:
    """Whether a second copy of this many bytes of weights fits easily."""
    return weights < min(_MOST_PACKED, tensor_memory(torch.device("cpu")) / 3)


def can_pack(model: nn.Module) -> bool:
    """Whether the model is frozen fp32 on a CPU, this torch can pack, and another copy of the weights fits easily."""
    weights = list(model.parameters())
    return (
        all(weight.is_cpu and weight.dtype == torch.float32 and not weight.requires_grad for weight in weights)
        and torch.backends.mkldnn.is_available()
        and hasattr(torch.ops.mkldnn, "_reorder_linear_weight")
        and is_worth_packing(sum(weight.nbytes for weight in weights))
    )


def pack(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    return packed


def packed_product(weight: Tensor, bias: Tensor | None = None) -> Product:
    return partial(_multiply, packed=pack(weight), bias=bias)


def half_runs_here() -> bool:
    return torch.backends.quantized.engine in ("x86", "fbgemm") and hasattr(torch.ops.quantized, "linear_prepack_fp16")


def fits_half(model: nn.Module) -> bool:
    """Whether `half_product` runs here, and would change no weight matrix by more than fp32's own rounding.

    That holds for a checkpoint saved in fp16 or bf16, as most are, however it is loaded.
    """
    weights = (layer.weight for layer in model.modules() if type(layer) is nn.Linear)
    return half_runs_here() and all(
        (weight - weight.half()).norm() <= _FP32_ROUNDING * weight.norm() for weight in weights
    )


def half_product(weight: Tensor, bias: Tensor | None = None) -> Product:
    """A linear layer whose weights FBGEMM keeps in fp16 and computes with in fp32, so it reads half the memory."""
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda inputs: torch.ops.quantized.linear_dynamic_fp16(inputs, packed)


def compute_in_fp32(model: PreTrainedModel) -> None:
    """Makes an fp16 model on a CPU compute in fp32, while its matrices stay in fp16. It passes no gradients.

    Of its word embeddings, only the rows that are used are ever read from the file.
    """
    for layer in model.modules():
        if type(layer) is nn.Linear:
            bias = None if layer.bias is None else layer.bias.float()
            vars(layer)["forward"] = half_product(layer.weight.float(), bias)
        elif layer is model.get_input_embeddings():
            layer.register_forward_hook(lambda _layer, _tokens, rows: rows.float())
        else:
            for weight in layer.parameters(recurse=False):
                weight.data = weight.data.float()


@contextmanager
def packed_layers(model: nn.Module) -> Iterator[None]:
    """Where `can_pack`, the model's linear layers use packed weights inside this block, and pass no gradients."""
    layers = [layer for layer in model.modules() if type(layer) in (nn.Linear, Conv1D) and "forward" not in vars(layer)]
    if not can_pack(model):
        layers = []
    try:
        for layer in layers:
            weight = layer.get_parameter("weight")
            layer.forward = packed_product(
                weight.T if isinstance(layer, Conv1D) else weight, getattr(layer, "bias", None)
            )
        yield
    finally:
        for layer in layers:
            vars(layer).pop("forward", None)
