"""GRADE's passes for a Llama shape, with each distinct token's forward pass computed once.

A question's losses share its prompt, and all questions share the prefix. Their gradients differ even in the
shared rows, which autograd could give only by repeating the forward pass. So the backward pass is written out here.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from audit.models.engine import Tokens
from audit.models.grade.losses import GradeInput, Text, entropy_loss, likelihood_loss
from audit.scoring.grade import LossReading, layer_features, stack_layers


class _Trie:
    """Sequences as nodes (distinct beginnings) and as rows (every token of every sequence, in order)."""

    def __init__(self, sequences: Sequence[Tokens]) -> None:
        nodes: dict[tuple[int, int], int] = {}
        node_of, first_row = list[int](), list[int]()
        for sequence in sequences:
            node = -1
            for token in sequence:
                node = nodes.setdefault((node, token), len(nodes))
                if node == len(first_row):
                    first_row.append(len(node_of))
                node_of.append(node)
        self.tokens = torch.tensor([token for _, token in nodes])
        self.node_of, self.first_row = torch.tensor(node_of), torch.tensor(first_row)
        self.lengths = torch.tensor([len(sequence) for sequence in sequences])
        self.real = torch.arange(int(self.lengths.max())) < self.lengths[:, None]
        # Rows as a right-padded grid [sequences, length]. Padding repeats a real row, and is never read.
        self.grid = self.real.flatten().cumsum(0).view(self.real.shape) - 1
        self.node_grid = self.node_of[self.grid]
        self.positions = self.real.nonzero()[self.first_row, 1]


@dataclass(frozen=True)
class _Kept:
    """What a layer's backward pass needs, by node. A norm's pair is its unit output and its factor."""

    attention_norm: tuple[Tensor, Tensor]
    qkv: list[Tensor]
    mlp_norm: tuple[Tensor, Tensor]
    activated: Tensor
    up: Tensor
    slope: Tensor


@torch.no_grad()
def shared_readings(model: Any, items: list[GradeInput]) -> list[list[LossReading]]:
    """A reading for each of each question's texts."""
    texts = [text for item in items for text in item.texts]
    trie, body = _Trie([prompt + text for prompt, text in texts]), model.model
    hidden = body.embed_tokens(trie.tokens)
    cosine, sine = (part[0, :, None] for part in body.rotary_emb(hidden, trie.positions[None]))

    kept = []
    for layer in body.layers:
        attention, mlp, size = layer.self_attn, layer.mlp, layer.self_attn.head_dim
        normed, attention_norm = _norm(hidden, layer.input_layernorm)
        qkv = [part(normed).unflatten(1, (-1, size)) for part in (attention.q_proj, attention.k_proj, attention.v_proj)]
        qkv[:2] = (_rotate(part, cosine, sine) for part in qkv[:2])
        hidden = hidden + attention.o_proj(_attend([part[trie.node_grid] for part in qkv], trie)[trie.first_row])
        normed, mlp_norm = _norm(hidden, layer.post_attention_layernorm)
        gate, up = mlp.gate_proj(normed), mlp.up_proj(normed)
        sigmoid = gate.sigmoid()
        activated = gate * sigmoid
        hidden = hidden + mlp.down_proj(activated * up)
        kept.append(_Kept(attention_norm, qkv, mlp_norm, activated, up, (1 - sigmoid) * activated + sigmoid))

    gradient, rows, features = _loss_gradient(model, hidden, trie, texts), trie.node_of, []
    for layer in reversed(body.layers):
        attention, mlp, own = layer.self_attn, layer.mlp, kept.pop()
        features.append(layer_features((own.activated * own.up)[trie.node_grid], gradient[trie.grid], trie.lengths))
        if not kept:
            break
        inner = gradient @ mlp.down_proj.weight
        outer = (own.slope * own.up)[rows].mul_(inner) @ mlp.gate_proj.weight
        outer.addmm_(inner.mul_(own.activated[rows]), mlp.up_proj.weight)
        gradient += _norm_backward(outer, layer.post_attention_layernorm, own.mlp_norm, rows)
        with torch.enable_grad():
            qkv = [part[trie.node_grid].requires_grad_() for part in own.qkv]
            mixed = _attend(qkv, trie)
        qkv = [part[trie.real] for part in torch.autograd.grad(mixed, qkv, gradient @ attention.o_proj.weight)]
        qkv[:2] = (_rotate(part, cosine[rows], -sine[rows]) for part in qkv[:2])
        weights = torch.cat([attention.q_proj.weight, attention.k_proj.weight, attention.v_proj.weight])
        outer = torch.cat(qkv, dim=1).flatten(1) @ weights
        gradient += _norm_backward(outer, layer.input_layernorm, own.attention_norm, rows)
    readings = iter(stack_layers(features[::-1], trie.lengths))
    return [[next(readings) for _ in item.texts] for item in items]


def _loss_gradient(model: Any, hidden: Tensor, trie: _Trie, texts: list[Text]) -> Tensor:
    """The gradient [rows, width] of each sequence's own loss at the last layer's output."""
    starts = [int(row) + len(prompt) - 1 for row, (prompt, _) in zip(trie.grid[:, 0], texts, strict=True)]
    pre = [start for start, (_, text) in zip(starts, texts, strict=True) if not text]
    read = pre + [start + offset for start, (_, text) in zip(starts, texts, strict=True) for offset in range(len(text))]
    with torch.enable_grad():
        last = hidden[trie.node_of[read]].requires_grad_()
        first, rest = model.lm_head(model.model.norm(last)).split([len(pre), len(read) - len(pre)])
        loss = entropy_loss(first) + likelihood_loss(rest, [token for _, text in texts for token in text])
    gradient = hidden.new_zeros(len(trie.node_of), hidden.shape[1])
    gradient[read] = torch.autograd.grad(loss, last)[0]
    return gradient


def _attend(qkv: list[Tensor], trie: _Trie) -> Tensor:
    """[sequences, length, heads, head size] -> [rows, width]."""
    query, key, value = (part.transpose(1, 2) for part in qkv)
    mixed = scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
    return mixed.transpose(1, 2)[trie.real].flatten(1)


def _rotate(heads: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    first, second = heads.chunk(2, dim=2)
    return (heads * cosine).addcmul_(torch.cat([-second, first], dim=2), sine)


def _norm(hidden: Tensor, norm: Any) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    factor = (hidden.square().mean(1, keepdim=True) + norm.variance_epsilon).rsqrt()
    unit = hidden * factor
    return unit * norm.weight, (unit, factor)


def _norm_backward(gradient: Tensor, norm: Any, kept: tuple[Tensor, Tensor], rows: Tensor) -> Tensor:
    unit, factor = (part[rows] for part in kept)
    gradient = gradient.mul_(norm.weight)
    return gradient.addcmul_(unit, (gradient * unit).mean(1, keepdim=True), value=-1).mul_(factor)
