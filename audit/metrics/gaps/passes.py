"""The forward and backward passes behind GRADE's features.

Any architecture takes padded batches, with hooks on the MLP output projections. A Llama shape on a CPU computes each
distinct token's forward pass once: a question's losses share its prompt, and all questions share the prefix. Their
gradients differ even in the shared rows, which autograd could give only by repeating the forward pass, so there the
backward pass is written out.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import PreTrainedModel

from audit.backends.engine import Engine
from audit.backends.engine.attention import Trie
from audit.backends.engine.batching import Budget, in_batches
from audit.backends.engine.fast import longest_sequence
from audit.backends.engine.forward import input_device, logits_at, pick, right_padded
from audit.backends.engine.packing import packed_layers
from audit.backends.loading import text_modules
from audit.errors import AuditError
from audit.metrics.gaps.features import (
    GradeInput,
    LossReading,
    Text,
    entropy_loss,
    layer_features,
    likelihood_slopes,
    stack_layers,
)

_PROJECTIONS = ("down_proj", "mlp.c_proj", "fc2", "dense_4h_to_h", "mlp.fc_out")

__all__ = ["GradeInput", "GradeReading", "NoGradeError", "grade_features", "grade_readings", "output_projections"]


class NoGradeError(AuditError):
    """GRADE cannot be computed for this architecture. The audit goes on without it."""


def output_projections(model: PreTrainedModel) -> list[nn.Module]:
    named = text_modules(model).items()
    found = [module for name, module in named if name.endswith(_PROJECTIONS) and "expert" not in name]
    if len(found) != model.config.get_text_config().num_hidden_layers:
        raise NoGradeError(f"a {model.config.model_type} model does not have one MLP output projection in each layer")
    # Other quantisers' kernels may have no backward pass. A gradient would then skip them, with no error.
    settings = getattr(model.config, "quantization_config", None) or {}
    method = dict(settings).get("quant_method", "bitsandbytes")
    if method != "bitsandbytes" or not all(isinstance(getattr(layer, "weight", None), Tensor) for layer in found):
        raise NoGradeError("its layers are quantised, and gradients do not pass through them")
    return found


def autograd_readings(
    model: PreTrainedModel, inputs: Sequence[GradeInput], token_bytes: int, budget: Budget
) -> list[list[LossReading]]:
    """A reading for each of each question's texts."""
    projections = output_projections(model)

    def read(pairs: list[Text], *, with_pre: bool) -> list[tuple[LossReading, ...]]:
        work = partial(_read, model, projections, with_pre=with_pre)
        return in_batches(pairs, work, lambda pair: (sum(map(len, pair)), token_bytes), budget)

    # The pre loss reads only the prompt, so it rides on the shorter of the two forward passes.
    pre_and_key = read([(item.prompt, item.key) for item in inputs], with_pre=True)
    pos = iter(read([sentence for item in inputs for sentence in item.sentences], with_pre=False))
    return [
        [pre, *(next(pos)[0] for _ in item.sentences), key]
        for item, (pre, key) in zip(inputs, pre_and_key, strict=True)
    ]


@torch.enable_grad()
def _read(
    model: PreTrainedModel, projections: list[nn.Module], pairs: list[Text], *, with_pre: bool
) -> list[tuple[LossReading, ...]]:
    """The reading of each loss for each (prompt, continuation). Summed losses keep each row's gradient its own."""
    input_ids = right_padded([prompt + continuation for prompt, continuation in pairs], input_device(model))
    prompts, continuations = (torch.tensor([len(pair[side]) for pair in pairs]) for side in (0, 1))
    starts = torch.arange(len(pairs)) * input_ids.shape[1] + prompts - 1
    read = torch.cat([start + torch.arange(int(length)) for start, length in zip(starts, continuations, strict=True)])
    with _recording(projections) as (inputs, outputs):
        logits = logits_at(model, input_ids, read)
    slopes = likelihood_slopes(logits, [token for _, continuation in pairs for token in continuation])
    losses: list[tuple[Tensor, Tensor | None, Tensor]] = [(logits, slopes, prompts + continuations)]
    if with_pre:
        losses.insert(0, (entropy_loss(logits[continuations.cumsum(0) - continuations]), None, prompts))

    readings = []
    for index, (end, slope, lengths) in enumerate(losses):
        gradients = torch.autograd.grad(end, outputs, slope, retain_graph=index + 1 < len(losses))
        # OPT flattens its batch before the MLP.
        layers = [
            layer_features(h.view(*input_ids.shape, -1), d.reshape(*input_ids.shape, -1), lengths)
            for h, d in zip(inputs, gradients, strict=True)
        ]
        readings.append(stack_layers(layers, lengths))
    return list(zip(*readings, strict=True))


@contextmanager
def _recording(projections: list[nn.Module]) -> Iterator[tuple[list[Tensor], list[Tensor]]]:
    inputs: list[Tensor] = []
    outputs: list[Tensor] = []

    def record(_: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        # The weights are frozen, so the graph has to start here. The copy lets the model add to its result in place.
        inputs.append(arguments[0].detach())
        outputs.append(output if output.requires_grad else output.detach().requires_grad_())
        return outputs[-1].clone()

    with ExitStack() as hooks:
        for projection in projections:
            hooks.enter_context(projection.register_forward_hook(record))
        yield inputs, outputs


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
    readings = dict(zip(texts, _read_shared(model, texts), strict=True))
    return [[readings[text] for text in item.texts] for item in items]


@torch.no_grad()
def _read_shared(model: Any, texts: list[Text]) -> list[LossReading]:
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


class GradeReading(NamedTuple):
    """`features` is [losses (pre, pos, key), powers, layers]. `token_scores` covers the prompt and the key."""

    features: Tensor
    token_scores: Tensor


def grade_features(engine: Engine, items: Sequence[GradeInput]) -> Tensor:
    """[questions, losses, powers, layers]."""
    return torch.stack([reading.features for reading in grade_readings(engine, items)])


def grade_readings(engine: Engine, items: Sequence[GradeInput]) -> list[GradeReading]:
    """The prefix's gradient rows count too. A long answer's pos features are the mean of its sentences'."""
    readings = []
    for pre, *sentences, key in _loss_readings(engine, items):
        pos = torch.stack([sentence.features for sentence in sentences]).mean(0)
        readings.append(GradeReading(torch.stack([pre.features, pos, key.features]), key.token_scores))
    return readings


def _loss_readings(engine: Engine, items: Sequence[GradeInput]) -> list[list[LossReading]]:
    model, config = engine.model, engine.model.config.get_text_config()
    widths = [cast(Tensor, layer.weight).numel() // config.hidden_size for layer in output_projections(model)]
    # What a token keeps for the backward pass: about four tensors as wide as the MLP and ten as wide as the model.
    token_bytes = sum(4 * width + 10 * config.hidden_size for width in widths) * model.dtype.itemsize
    token_bytes += 16 * config.vocab_size  # About half of the tokens have logits, in several fp64 copies.

    def length(item: GradeInput) -> int:
        return len(item.prompt) + max(len(item.answer), len(item.key))

    def cost(item: GradeInput) -> tuple[int, int]:
        return length(item), token_bytes * (len(item.breaks) // 4 + 1)  # Sentences share all but their gradients.

    with packed_layers(model):
        if engine.fused and max(map(length, items)) <= longest_sequence(model):
            return in_batches(items, partial(shared_readings, model), cost, engine.budget)
        return autograd_readings(model, items, token_bytes, engine.budget)
