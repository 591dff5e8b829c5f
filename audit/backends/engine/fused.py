"""A Llama-shaped model's forward pass on a CPU, in half the operations.

With few rows in a batch, the interpreter costs as much as the arithmetic. So q, k and v are one product, as are the
gate and what it gates, and the rotation is one complex product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from audit.backends.engine.attention import AttentionLayout
from audit.backends.engine.packing import Product, can_pack, fits_half, half_product, packed_product

_MODEL_TYPES = ("llama", "mistral", "qwen2")
_ROW_STEP = 6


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
    """A `Forward` with fused layers, on its own copy of the weights."""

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
        # A few rows are not rounded up, since spare ones would slow their step by up to half.
        spare = -len(indices) % self.row_step if len(indices) > self.row_step else 0
        return torch.tensor([*indices, *[0] * spare])

    def __call__(
        self, layout: AttentionLayout, tokens: Sequence[int], positions: Sequence[int], read: Sequence[int] | None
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
