"""A Llama-shaped model's forward pass on a CPU, in a third of the operations.

With few rows in a batch, the interpreter costs as much as the arithmetic. So norm weights are folded into the
projections after them, q, k and v are one product, the rotation is one complex product, and oneDNN applies the
gate and the residual while it writes its output.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from audit.models.engine.attention import Layout
from audit.models.packing import can_pack, pack

_MODEL_TYPES = ("llama", "mistral", "qwen2")
_ROW_STEP = 6


@dataclass(frozen=True)
class _Layer:
    attention: nn.Module
    qkv: Tensor
    qkv_bias: Tensor | None
    out: Tensor
    gate: Tensor
    up: Tensor
    down: Tensor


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
        # x / sqrt(mean(x^2) + eps) = sqrt(width) x / hypot(|x|, sqrt(width eps)), and the weights take the factor.
        self.gain = config.hidden_size**0.5
        self.floor = torch.tensor(config.rms_norm_eps * config.hidden_size).sqrt()
        self.layers = [self._fuse(layer) for layer in self.body.layers]
        self.head = pack(model.lm_head.weight * (self.body.norm.weight * self.gain))

    def _fuse(self, layer: Any) -> _Layer:
        attention, mlp = layer.self_attn, layer.mlp
        before, after = (norm.weight * self.gain for norm in (layer.input_layernorm, layer.post_attention_layernorm))

        def stacked(name: str) -> Tensor:
            query, key, value = (getattr(getattr(attention, f"{part}_proj"), name) for part in "qkv")
            return torch.cat([self._paired(query), self._paired(key), value])

        return _Layer(
            attention,
            pack(stacked("weight") * before),
            None if attention.q_proj.bias is None else stacked("bias"),
            pack(attention.o_proj.weight),
            pack(mlp.gate_proj.weight * after),
            pack(mlp.up_proj.weight * after),
            pack(mlp.down_proj.weight),
        )

    def _paired(self, rows: Tensor) -> Tensor:
        """Puts the two coordinates that rotate together side by side. Queries' dot products with keys do not change."""
        halves: Tensor = rows.unflatten(0, (-1, 2, self.head_size // 2))
        return halves.transpose(1, 2).flatten(0, 2)

    def _normed(self, hidden: Tensor) -> Tensor:
        return hidden / torch.hypot(torch.linalg.vector_norm(hidden, dim=1, keepdim=True), self.floor)

    def __call__(
        self, layout: Layout, tokens: Sequence[int], positions: Sequence[int], read: Sequence[int] | None
    ) -> Tensor:
        linear, binary = torch.ops.mkldnn._linear_pointwise.default, torch.ops.mkldnn._linear_pointwise.binary
        count, rotated, scale = len(tokens), self.heads + self.kv_heads, self.head_size**-0.5
        hidden = self.body.embed_tokens(_rounded_up(tokens))
        cosine, sine = (part[0, :, None] for part in self.body.rotary_emb(hidden, torch.tensor([positions])))
        rotation = torch.complex(cosine, sine)[:, :, : self.head_size // 2]
        mixed = hidden.new_zeros(len(hidden), self.heads * self.head_size)
        real = mixed[:count].view(count, self.heads, -1)
        for layer in self.layers:
            qkv = linear(self._normed(hidden), layer.qkv, layer.qkv_bias, "none", [], "")
            qkv = qkv[:count].view(count, -1, self.head_size)
            qkv.view(torch.complex64)[:, :rotated].mul_(rotation)
            query, key, value = qkv.split_with_sizes([self.heads, self.kv_heads, self.kv_heads], dim=1)
            real.copy_(layout.attend(layer.attention, query, key, value, scale))
            if read is not None and layer is self.layers[-1]:
                mixed, hidden, count = mixed[_rounded_up(read)], hidden[_rounded_up(read)], len(read)
            hidden = binary(mixed, hidden, layer.out, None, "add")
            normed = self._normed(hidden)
            gate = silu(linear(normed, layer.gate, None, "none", [], ""), inplace=True)
            hidden = binary(binary(normed, gate, layer.up, None, "mul"), hidden, layer.down, None, "add")
        logits: Tensor = linear(self._normed(hidden), self.head, None, "none", [], "")
        return logits[:count]


def _rounded_up(indices: Sequence[int]) -> Tensor:
    """oneDNN compiles kernels for each new number of rows, which takes as long as a step. Spare rows avoid most."""
    return torch.tensor([*indices, *[0] * (-len(indices) % _ROW_STEP)])
