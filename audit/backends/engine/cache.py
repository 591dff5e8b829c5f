"""The key-value cache while decoding, and steps of one fixed shape over it that CUDA can replay as a graph.

With a thousand rows or fewer, launching a step's kernels from Python can take longer than running them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers import PreTrainedModel

from audit.backends.engine.attention import KeysValues, after_prefix, capped, packed_logits

STATIC_ROWS = (128, 256, 512, 768, 1024)
_TOLERANCE = 1e-2


class SlotCache:
    """A `Layout`. Slots in use are always the first ones, so attention reads them in place.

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
        """Makes room for this many slots, each `new_tokens` longer than the longest is now."""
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

    def fix_step(self, columns: Tensor, width: int) -> None:
        """Sets the next step on one device: the column that each slot writes, and how many columns attention reads."""
        unseen = torch.arange(width, device=columns.device) > columns[:, None]
        dtype = next(iter(self.layers.values()))[0].dtype
        mask = torch.zeros_like(unseen, dtype=dtype).masked_fill_(unseen, -torch.inf)[:, None, None]
        self._steps[columns.device] = torch.arange(len(columns), device=columns.device), columns, mask

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float, cap: float | None = None
    ) -> Tensor:
        if query.device not in self._steps:
            self.fix_step(torch.tensor(self.lengths, device=query.device) - 1, max(self.lengths))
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
        shared, own = scores.softmax(3).split([shared_keys.shape[1], keys.shape[2]], dim=3)
        mixed: Tensor = torch.einsum("shgp,hpd->shgd", shared, shared_values) + own @ values
        return mixed.flatten(1, 2)


@dataclass
class Graphs:
    """How recording has gone for one model. After a refusal it is not tried again."""

    recorded: int = 0
    refused: bool = False


class StaticSteps:
    """Steps over every column of `cache`, until it is reserved again, and over the fewest `STATIC_ROWS` that do.

    Idle slots do throwaway work. Given `graphs`, the second step of each size is recorded, and the graph is used only
    if it repeats that step's own logits.
    """

    def __init__(self, model: PreTrainedModel, cache: SlotCache, graphs: Graphs | None) -> None:
        self.model, self.cache, self.graphs = model, cache, graphs
        keys = next(iter(cache.layers.values()))[0]
        self.inputs = torch.zeros(3, 0, dtype=torch.long, device=keys.device)
        self.slots, self.width, self.steps = keys.shape[0], keys.shape[2], 0
        self.graph: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self, tokens: Sequence[int], positions: Sequence[int]) -> Tensor:
        rows = min(next((size for size in STATIC_ROWS if size >= len(tokens)), len(tokens)), self.slots)
        if rows != self.inputs.shape[1]:
            self.inputs, self.steps, self.graph = self.inputs.new_zeros(3, rows), 0, None
        idle = [0] * (rows - len(tokens))
        columns = [length - 1 for length in self.cache.lengths]
        self.inputs.copy_(torch.tensor([[*row, *idle] for row in (tokens, positions, columns)]))
        self.steps += 1
        if self.graph:
            self.graph[0].replay()
            return self.graph[1][: len(tokens)]
        logits = self._step()
        if self.graphs and not self.graphs.refused and self.steps == 2 and rows <= STATIC_ROWS[-1]:
            self._record(logits, self.graphs)
        return logits[: len(tokens)]

    def _step(self) -> Tensor:
        """Running it twice on the same inputs leaves the cache as running it once does."""
        self.cache.fix_step(self.inputs[2], self.width)
        return packed_logits(self.model, self.cache, self.inputs[0], self.inputs[1], None)

    def _record(self, expected: Tensor, graphs: Graphs) -> None:
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.current_stream()
        try:
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                logits = self._step()
            graph.replay()
            graphs.refused = not (logits.float() - expected.float()).norm() <= _TOLERANCE * expected.float().norm()
        except RuntimeError:  # Routing to experts, for one, waits for the host.
            graphs.refused = True
            torch.cuda.set_stream(stream)  # A failed recording leaves its own stream current.
        if graphs.refused:
            self._step()
        else:
            self.graph = graph, logits
            graphs.recorded += 1
