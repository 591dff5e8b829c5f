"""Speed on a CPU: weights laid out once for their kernel, and a Llama shape's forward pass in half the operations.

With few rows in a batch, the interpreter costs as much as the arithmetic. So q, k and v are one product, as are the
gate and what it gates, and the rotation is one complex product.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from torch.nn.functional import silu
from transformers.pytorch_utils import Conv1D

from audit.backends.engine.attention import Layout

Product = Callable[[Tensor], Tensor]
"""A linear layer on its own copy of the weights."""

_TYPICAL_ROWS = 128
_FP32_ROUNDING = 2**-24

_MODEL_TYPES = ("llama", "mistral", "qwen2")
_ROW_STEP = 6


def _multiply(inputs: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, packed, bias, "none", [], "")
    return outputs


class _FrozenLinear(torch.autograd.Function):
    """Passes gradients to the layer's input, which is all that GRADE needs."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, packed: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.weight = weight
        return _multiply(inputs, packed, bias).detach()  # A view could not be clipped in place, as OLMo's are.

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


def packed_product(weight: Tensor, bias: Tensor | None = None) -> Product:
    return partial(_multiply, packed=pack(weight), bias=bias)


def fits_half(model: nn.Module) -> bool:
    """Whether `half_product` runs here, and would change no weight matrix by more than fp32's own rounding.

    That holds for a checkpoint saved in fp16 or bf16, as most are, however it is loaded.
    """
    runs = torch.backends.quantized.engine in ("x86", "fbgemm") and hasattr(torch.ops.quantized, "linear_prepack_fp16")
    weights = (layer.weight for layer in model.modules() if type(layer) is nn.Linear)
    return runs and all((weight - weight.half()).norm() <= _FP32_ROUNDING * weight.norm() for weight in weights)


def half_product(weight: Tensor, bias: Tensor | None = None) -> Product:
    """FBGEMM stores the weights in fp16 and computes in fp32. It reads half the memory, which bounds small batches."""
    packed = torch.ops.quantized.linear_prepack_fp16(weight, bias)
    return lambda inputs: torch.ops.quantized.linear_dynamic_fp16(inputs, packed)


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


@dataclass(frozen=True)
class _Layer:
    attention: nn.Module
    attention_gain: Tensor
    qkv: Product
    out: Product
    mlp_gain: Tensor
    gate_up: Product
    down: Product


def can_fuse(model: Any) -> bool:
    config = model.config
    plain = not getattr(config, "attention_bias", False) and not getattr(config, "mlp_bias", False)
    if not (config.model_type in _MODEL_TYPES and plain and config.hidden_act == "silu" and can_pack(model)):
        return False
    # An adapter or a quantiser that has replaced a projection has its own forward pass.
    return all(type(module) is nn.Linear for name, module in model.named_modules() if name.endswith("_proj"))


class FusedLlama:
    """A `Forward`, on its own copy of the weights."""

    def __init__(self, model: Any) -> None:
        self.body, config = model.model, model.config
        self.heads, self.kv_heads = config.num_attention_heads, config.num_key_value_heads
        self.head_size = self.body.layers[0].self_attn.head_dim
        # x / sqrt(mean(x^2) + eps) = sqrt(width) x / hypot(|x|, sqrt(width eps)), and the gains take the factor.
        self.factor = config.hidden_size**0.5
        self.floor = torch.tensor(config.rms_norm_eps * config.hidden_size).sqrt()
        half = fits_half(model)
        # oneDNN compiles kernels for each new number of rows, which takes as long as a step. Spare rows avoid most.
        self.product, self.row_step = (half_product, 1) if half else (packed_product, _ROW_STEP)
        self.layers = [self._fuse(layer) for layer in self.body.layers]
        self.head_gain, self.head = self.body.norm.weight * self.factor, self.product(model.lm_head.weight)

    def _fuse(self, layer: Any) -> _Layer:
        attention, mlp = layer.self_attn, layer.mlp

        def stacked(name: str) -> Tensor:
            query, key, value = (getattr(getattr(attention, f"{part}_proj"), name) for part in "qkv")
            return torch.cat([self._paired(query), self._paired(key), value])

        return _Layer(
            attention,
            layer.input_layernorm.weight * self.factor,
            self.product(stacked("weight"), None if attention.q_proj.bias is None else stacked("bias")),
            self.product(attention.o_proj.weight),
            layer.post_attention_layernorm.weight * self.factor,
            self.product(torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight])),
            self.product(mlp.down_proj.weight),
        )

    def _paired(self, rows: Tensor) -> Tensor:
        """Puts the two coordinates that rotate together side by side. Queries' dot products with keys do not change."""
        halves: Tensor = rows.unflatten(0, (-1, 2, self.head_size // 2))
        return halves.transpose(1, 2).flatten(0, 2)

    def _normed(self, hidden: Tensor, gain: Tensor) -> Tensor:
        return (hidden / torch.hypot(torch.linalg.vector_norm(hidden, dim=1, keepdim=True), self.floor)).mul_(gain)

    def _rounded_up(self, indices: Sequence[int]) -> Tensor:
        return torch.tensor([*indices, *[0] * (-len(indices) % self.row_step)])

    def __call__(
        self, layout: Layout, tokens: Sequence[int], positions: Sequence[int], read: Sequence[int] | None
    ) -> Tensor:
        count, rotated, scale = len(tokens), self.heads + self.kv_heads, self.head_size**-0.5
        hidden = self.body.embed_tokens(self._rounded_up(tokens))
        cosine, sine = (part[0, :, None] for part in self.body.rotary_emb(hidden, torch.tensor([positions])))
        rotation = torch.complex(cosine, sine)[:, :, : self.head_size // 2]
        mixed = hidden.new_zeros(len(hidden), self.heads * self.head_size)
        real = mixed[:count].view(count, self.heads, -1)
        for layer in self.layers:
            qkv = layer.qkv(self._normed(hidden, layer.attention_gain))[:count].view(count, -1, self.head_size)
            qkv.view(torch.complex64)[:, :rotated].mul_(rotation)
            query, key, value = qkv.split_with_sizes([self.heads, self.kv_heads, self.kv_heads], dim=1)
            real.copy_(layout.attend(layer.attention, query, key, value, scale))
            if read is not None and layer is self.layers[-1]:
                rows = self._rounded_up(read)
                mixed, hidden, count = mixed[rows], hidden[rows], len(read)
            hidden += layer.out(mixed)
            gate, up = layer.gate_up(self._normed(hidden, layer.mlp_gain)).chunk(2, dim=1)
            hidden += layer.down(silu(gate).mul_(up))
        return self.head(self._normed(hidden, self.head_gain))[:count]
