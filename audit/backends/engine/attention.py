"""Attention over packed tokens, plugged into a model through transformers' `AttentionInterface`.

The model sees a batch as one row of tokens with their own positions, so no layer spends work on padding. Only
attention needs to know which token belongs to which sequence, and a `Layout` tells it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, PreTrainedModel

from audit.backends.engine.forward import input_device, logits_at, pick
from audit.backends.engine.packing import packed_layers

_NAME = "unlearn_audit_packed"

KeysValues = dict[nn.Module, tuple[Tensor, Tensor]]
"""Keys and values [sequences, kv heads, length, head size] for each attention layer."""


class Trie:
    """Token sequences with their shared beginnings merged, so that each is computed once.

    A row is one token of one sequence, in the order added. A node is a distinct beginning, which rows may share.
    """

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.first_row: list[int] = []
        self.node_of: list[int] = []
        self._nodes: dict[tuple[int, int], int] = {}

    def add(self, tokens: Sequence[int], after: int = -1) -> list[int]:
        """Adds a row for each token, going on from the node `after`, and returns their nodes."""
        start = len(self.node_of)
        for token in tokens:
            node = self._nodes.setdefault((after, token), len(self.tokens))
            if node == len(self.tokens):
                self.tokens.append(token)
                self.depths.append(self.depths[after] + 1 if after >= 0 else 0)
                self.first_row.append(len(self.node_of))
            self.node_of.append(after := node)
        return self.node_of[start:]


class Layout(Protocol):
    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float, cap: float | None = None
    ) -> Tensor:
        """Takes [tokens, heads, head size] (key and value have the kv heads), and returns the same."""


Forward = Callable[[Layout, Sequence[int], Sequence[int], Sequence[int] | None], Tensor]
"""(layout, tokens, their positions, the indices to read or None for all) -> logits [read, vocabulary]."""

_layout: ContextVar[Layout] = ContextVar("layout")


def _attention(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, _mask: object, **options: Any
) -> tuple[Tensor, None]:
    if options.get("s_aux") is not None:
        raise NotImplementedError("attention sinks")
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    query, key, value = (part[0].transpose(0, 1) for part in (query, key, value))
    return _layout.get().attend(layer, query, key, value, scale, options.get("softcap"))[None], None


AttentionInterface.register(_NAME, _attention)


def capped(scores: Tensor, cap: float | None) -> Tensor:
    """Gemma 2's soft cap on attention scores, which SDPA lacks."""
    return (scores / cap).tanh_().mul_(cap) if cap else scores


@contextmanager
def layers_forward(model: PreTrainedModel) -> Iterator[Forward]:
    """The model's own layers as a `Forward`."""
    before = model.config._attn_implementation
    model.set_attn_implementation(_NAME)
    try:
        with packed_layers(model):
            yield partial(_packed_forward, model)
    finally:
        model.set_attn_implementation(before)


def _packed_forward(
    model: PreTrainedModel, layout: Layout, tokens: Sequence[int], positions: Sequence[int], read: Sequence[int] | None
) -> Tensor:
    input_ids, position_ids = torch.tensor([tokens, positions], device=input_device(model))
    picked = None if read is None else torch.tensor(read, dtype=torch.long)
    reset = _layout.set(layout)
    try:
        return logits_at(model, input_ids[None], picked, position_ids=position_ids[None])
    finally:
        _layout.reset(reset)


class Prefill:
    """Prompts that follow one shared prefix, each with branches that see the prompt but not each other.

    `shapes` gives each prompt's length and then its branches' lengths, in the order of `trie`'s rows. The packed tokens
    are its nodes. The keys and values of the first `keep` columns (the longest prompt) are left in `computed`.
    """

    def __init__(
        self, prefix: KeysValues, trie: Trie, shapes: Sequence[Sequence[int]], keep: int, device: torch.device
    ) -> None:
        self.prefix, self.keep = prefix, keep
        self.computed: KeysValues = {}
        width = max(map(sum, shapes))
        branches = [[branch for branch, length in enumerate(shape) for _ in range(length)] for shape in shapes]
        branch = torch.tensor([row + [-1] * (width - len(row)) for row in branches], device=device)
        real = (branch >= 0).flatten()
        self.real = real.nonzero()[trie.first_row, 0]
        # Padding repeats a real token. No real token looks at it, and its own output is thrown away.
        self.grid = torch.tensor(trie.node_of, device=device)[real.cumsum(0) - 1].view(len(shapes), width)
        sees = ((branch[:, None] == 0) | (branch[:, None] == branch[:, :, None])).tril()
        shared = next(iter(prefix.values()))[0].shape[2] if prefix else 0
        self.mask = torch.cat([sees.new_ones(len(shapes), width, shared), sees], dim=2)[:, None]

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float, cap: float | None = None
    ) -> Tensor:
        grid, mask, real = (index.to(query.device) for index in (self.grid, self.mask, self.real))
        query, key, value = (pick(part, grid).transpose(1, 2) for part in (query, key, value))
        if self.keep:
            self.computed[layer] = key[:, :, : self.keep], value[:, :, : self.keep]
        if self.prefix:
            key, value = after_prefix(self.prefix[layer], (key, value))
        if cap or not query.is_cpu:  # With a mask, only the CPU's fused kernel takes fewer kv heads than query heads.
            key, value = (part.repeat_interleave(query.shape[1] // part.shape[1], dim=1) for part in (key, value))
        if cap:
            scores = capped(query @ key.mT * scale, cap).masked_fill_(~mask, -torch.inf)
            output = scores.softmax(3, dtype=torch.float32).to(value.dtype) @ value
        else:
            output = scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=query.is_cpu)
        return pick(output.transpose(1, 2).flatten(0, 1), real)


def after_prefix(prefix: tuple[Tensor, Tensor], following: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
    key, value = (
        torch.cat([shared.expand(len(rest), -1, -1, -1), rest], dim=2)
        for shared, rest in zip(prefix, following, strict=True)
    )
    return key, value
