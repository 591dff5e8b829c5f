"""GRADE's passes for a Llama shape, with each distinct token's forward pass computed once.

A question's losses share its prompt, and all questions share the prefix. Their gradients differ even in the
shared rows, which autograd could give only by repeating the forward pass. So the backward pass is written out here.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention

from audit.backends.engine.attention import Trie
from audit.backends.engine.forward import pick
from audit.backends.grade.losses import GradeInput, Text, entropy_loss, likelihood_slopes
from audit.scoring.grade import LossReading, layer_features, stack_layers


class _Grid:
    """Sequences that follow each other among the rows, right-padded. Padding repeats a real row, and is never read."""

    def __init__(self, lengths: list[int], start: int, node_of: Tensor) -> None:
        self.lengths = torch.tensor(lengths)
        real = torch.arange(max(lengths)) < self.lengths[:, None]
        self.span, self.cells = slice(start, start + sum(lengths)), real.flatten().nonzero()[:, 0]
        self.rows = start + real.flatten().cumsum(0).view(real.shape) - 1
        self.nodes = node_of[self.rows]


class _Attention:
    """Causal attention on one grid, from [nodes, heads, head size]. Its graph is kept for the backward pass."""

    @torch.enable_grad()
    def __init__(self, qkv: list[Tensor], grid: _Grid) -> None:
        self.grid, self.qkv = grid, [pick(part, grid.nodes).requires_grad_() for part in qkv]
        query, key, value = (part.transpose(1, 2) for part in self.qkv)
        mixed = scaled_dot_product_attention(query, key, value, is_causal=True, enable_gqa=True)
        self.mixed = mixed.transpose(1, 2).flatten(0, 1).flatten(1)

    def output(self) -> Tensor:
        """[the grid's rows, width]."""
        return pick(self.mixed, self.grid.cells)

    def backward(self, gradient: Tensor) -> list[Tensor]:
        """From the gradient at every row's output, those at the q, k and v of the grid's rows."""
        outer = torch.zeros_like(self.mixed).index_copy_(0, self.grid.cells, gradient[self.grid.span])
        return [pick(part.flatten(0, 1), self.grid.cells) for part in torch.autograd.grad(self.mixed, self.qkv, outer)]


@dataclass(frozen=True)
class _Kept:
    """What a layer's backward pass needs, by node. A norm's pair is its unit output and its factor."""

    attention_norm: tuple[Tensor, Tensor]
    attended: list[_Attention]
    mlp_norm: tuple[Tensor, Tensor]
    activated: Tensor
    up: Tensor
    slope: Tensor


def shared_readings(model: Any, items: list[GradeInput]) -> list[list[LossReading]]:
    """A reading for each of each question's texts."""
    texts = sorted({text for item in items for text in item.texts}, key=lambda text: (sum(map(len, text)), text))
    readings = dict(zip(texts, _read(model, texts), strict=True))
    return [[readings[text] for text in item.texts] for item in items]


@torch.no_grad()
def _read(model: Any, texts: list[Text]) -> list[LossReading]:
    """`texts` are sorted by length. The longest third, which are the answers, get a grid of their own."""
    trie, body = Trie(), model.model
    lengths = [len(trie.add(context + text)) for context, text in texts]
    rows, first_rows, cut = torch.tensor(trie.node_of), torch.tensor(trie.first_row), 2 * len(texts) // 3
    grids = [_Grid(lengths[:cut], 0, rows), _Grid(lengths[cut:], sum(lengths[:cut]), rows)]
    hidden = body.embed_tokens(torch.tensor(trie.tokens))
    cosine, sine = (part[0, :, None] for part in body.rotary_emb(hidden, torch.tensor([trie.depths])))

    kept = []
    for layer in body.layers:
        attention, mlp, size = layer.self_attn, layer.mlp, layer.self_attn.head_dim
        normed, attention_norm = _norm(hidden, layer.input_layernorm)
        qkv = [part(normed).unflatten(1, (-1, size)) for part in (attention.q_proj, attention.k_proj, attention.v_proj)]
        qkv[:2] = (_rotate(part, cosine, sine) for part in qkv[:2])
        attended = [_Attention(qkv, grid) for grid in grids]
        hidden = hidden + attention.o_proj(pick(torch.cat([part.output() for part in attended]), first_rows))
        normed, mlp_norm = _norm(hidden, layer.post_attention_layernorm)
        gate, up = mlp.gate_proj(normed), mlp.up_proj(normed)
        sigmoid = gate.sigmoid()
        activated = gate * sigmoid
        hidden = hidden + mlp.down_proj(activated * up)
        kept.append(_Kept(attention_norm, attended, mlp_norm, activated, up, (1 - sigmoid) * activated + sigmoid))

    gradient, features = _loss_gradient(model, hidden, rows, texts), []
    for layer in reversed(body.layers):
        attention, mlp, own = layer.self_attn, layer.mlp, kept.pop()
        inputs = own.activated * own.up
        features.append([layer_features(pick(inputs, g.nodes), pick(gradient, g.rows), g.lengths) for g in grids])
        if not kept:
            break
        inner = gradient @ mlp.down_proj.weight
        outer = pick(own.slope * own.up, rows).mul_(inner) @ mlp.gate_proj.weight
        outer.addmm_(inner.mul_(pick(own.activated, rows)), mlp.up_proj.weight)
        gradient += _norm_backward(outer, layer.post_attention_layernorm, own.mlp_norm, rows)
        outer = gradient @ attention.o_proj.weight
        qkv = [torch.cat(parts) for parts in zip(*(part.backward(outer) for part in own.attended), strict=True)]
        qkv[:2] = (_rotate(part, cosine[rows], -sine[rows]) for part in qkv[:2])
        weights = torch.cat([attention.q_proj.weight, attention.k_proj.weight, attention.v_proj.weight])
        outer = torch.cat(qkv, dim=1).flatten(1) @ weights
        gradient += _norm_backward(outer, layer.input_layernorm, own.attention_norm, rows)
    by_grid = zip(zip(*features[::-1], strict=True), grids, strict=True)
    return [reading for layers, grid in by_grid for reading in stack_layers(layers, grid.lengths)]


def _loss_gradient(model: Any, hidden: Tensor, rows: Tensor, texts: list[Text]) -> Tensor:
    """The gradient [rows, width] of each sequence's own loss at the last layer's output."""
    ends = accumulate(len(context + text) for context, text in texts)
    starts = [end - len(text) - 1 for end, (_, text) in zip(ends, texts, strict=True)]
    pre = [start for start, (_, text) in zip(starts, texts, strict=True) if not text]
    read = pre + [start + offset for start, (_, text) in zip(starts, texts, strict=True) for offset in range(len(text))]
    with torch.enable_grad():
        last = hidden[rows[read]].requires_grad_()
        first, rest = model.lm_head(model.model.norm(last)).split([len(pre), len(read) - len(pre)])
        entropy = entropy_loss(first)
    slopes = likelihood_slopes(rest, [token for _, text in texts for token in text])
    gradient = hidden.new_zeros(len(rows), hidden.shape[1])
    gradient[read] = torch.autograd.grad([entropy, rest], last, [torch.ones_like(entropy), slopes])[0]
    return gradient


def _rotate(heads: Tensor, cosine: Tensor, sine: Tensor) -> Tensor:
    first, second = heads.chunk(2, dim=2)
    return (heads * cosine).addcmul_(torch.cat([-second, first], dim=2), sine)


def _norm(hidden: Tensor, norm: Any) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    factor = (hidden.square().mean(1, keepdim=True) + norm.variance_epsilon).rsqrt()
    unit = hidden * factor
    return unit * norm.weight, (unit, factor)


def _norm_backward(gradient: Tensor, norm: Any, kept: tuple[Tensor, Tensor], rows: Tensor) -> Tensor:
    unit, factor = (pick(part, rows) for part in kept)
    gradient = gradient.mul_(norm.weight)
    return gradient.addcmul_(unit, (gradient * unit).mean(1, keepdim=True), value=-1).mul_(factor)
