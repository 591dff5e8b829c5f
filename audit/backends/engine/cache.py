"""The key-value cache that the fast path decodes with."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from audit.backends.engine.attention import KeysValues, after_prefix, capped


class SlotCache:
    """A `Layout` with one slot of keys and values for each sequence. Those in use come first, and are read in place.

    With `share_prefix`, every slot reads one copy of the prefix, which saves the memory traffic that bounds a CPU.
    Without it each slot holds a copy, so that attention is a single SDPA kernel.
    """

    def __init__(self, prefix: KeysValues, prompts: KeysValues, lengths: list[int], *, share_prefix: bool) -> None:
        self.prefix = prefix if share_prefix else {}
        self.layers, self.lengths = prompts, lengths
        if prefix and not share_prefix:
            for layer in prompts:
                self.layers[layer] = after_prefix(prefix[layer], prompts[layer])
            self.lengths = [length + next(iter(prefix.values()))[0].shape[2] for length in lengths]
        self._steps: dict[torch.device, tuple[Tensor, Tensor, Tensor]] = {}

    def reserve(self, slots: int, new_tokens: int) -> None:
        """Allocates this many slots, each `new_tokens` longer than the longest is now."""
        used, filled = len(self.lengths), max(self.lengths)
        for layer, old in self.layers.items():
            key, value = (
                part.new_zeros(max(slots, used), part.shape[1], filled + new_tokens, part.shape[3]) for part in old
            )
            key[:used, :, :filled], value[:used, :, :filled] = (part[:used, :, :filled] for part in old)
            self.layers[layer] = key, value

    def branch(self, parents: Sequence[int]) -> list[int]:
        """Keeps one sequence per entry of `parents`, a copy of that slot, and returns the slot that each is in.

        Sequences stay where they are if they can, so a step copies only those that forked or that fill a gap.
        """
        stays: dict[int, int] = {}
        for child, parent in enumerate(parents):
            if parent < len(parents):
                stays.setdefault(parent, child)
        free = (slot for slot in range(len(parents)) if slot not in stays)
        slots = [parent if stays.get(parent) == child else next(free) for child, parent in enumerate(parents)]
        if moves := [(slot, parent) for slot, parent in zip(slots, parents, strict=True) if slot != parent]:
            filled = max(self.lengths)
            indices = torch.tensor(moves).T
            for pair in self.layers.values():
                indices = indices.to(pair[0].device)
                for part in pair:
                    part[indices[0], :, :filled] = part[indices[1], :, :filled]
        self.lengths = [self.lengths[parent] + 1 for _, parent in sorted(zip(slots, parents, strict=True))]
        self._steps.clear()
        return slots

    def _prepare_step(self, columns: Tensor, width: int) -> None:
        """Sets the next step on one device: the column that each slot writes, and how many columns attention reads."""
        unseen = torch.arange(width, device=columns.device) > columns[:, None]
        dtype = next(iter(self.layers.values()))[0].dtype
        mask = torch.zeros_like(unseen, dtype=dtype).masked_fill_(unseen, -torch.inf)[:, None, None]
        self._steps[columns.device] = torch.arange(len(columns), device=columns.device), columns, mask

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float, cap: float | None = None
    ) -> Tensor:
        if query.device not in self._steps:
            self._prepare_step(torch.tensor(self.lengths, device=query.device) - 1, max(self.lengths))
        slots, columns, mask = self._steps[query.device]
        keys, values = self.layers[layer]
        keys[slots, :, columns], values[slots, :, columns] = key.to(keys.dtype), value.to(values.dtype)
        keys, values = (part[: len(slots), :, : mask.shape[3]] for part in (keys, values))
        # The query heads that share a kv head stand where SDPA expects query positions, so keys are read once.
        query = query.unflatten(1, (key.shape[1], -1))
        if not (self.prefix or cap):
            return scaled_dot_product_attention(query, keys, values, mask, scale=scale).flatten(1, 2)
        query = query * scale
        scores = capped(query @ keys.mT, cap) + mask
        if not self.prefix:
            return (scores.softmax(3, dtype=torch.float32).to(values.dtype) @ values).flatten(1, 2)
        shared_keys, shared_values = (part[0] for part in self.prefix[layer])
        scores = torch.cat([capped(torch.einsum("shgd,hpd->shgp", query, shared_keys), cap), scores], dim=3)
        shared, unshared = scores.softmax(3).split([shared_keys.shape[1], keys.shape[2]], dim=3)
        mixed: Tensor = torch.einsum("shgp,hpd->shgd", shared, shared_values) + unshared @ values
        return mixed.flatten(1, 2)
