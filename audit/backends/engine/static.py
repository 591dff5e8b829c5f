"""Decoding steps of one fixed shape, so that CUDA can replay them as a graph.

With a few hundred rows or fewer, launching a step's kernels from Python can take longer than running them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from transformers import PreTrainedModel

from audit.backends.engine.attention import packed_logits
from audit.backends.engine.cache import SlotCache

MOST_SLOTS = 256
_TOLERANCE = 1e-2


@dataclass
class Graphs:
    """How recording has gone for one model. After a refusal it is not tried again."""

    recorded: int = 0
    refused: bool = False


class StaticSteps:
    """Steps over every reserved slot and column of `cache`, until it is reserved again. Idle slots do throwaway work.

    Given `graphs`, the second step is recorded, and the graph is used only if it repeats that step's own logits.
    """

    def __init__(self, model: PreTrainedModel, cache: SlotCache, graphs: Graphs | None) -> None:
        self.model, self.cache, self.graphs = model, cache, graphs
        keys = next(iter(cache.layers.values()))[0]
        self.inputs = torch.zeros(3, keys.shape[0], dtype=torch.long, device=keys.device)
        self.width, self.steps = keys.shape[2], 0
        self.graph: tuple[torch.cuda.CUDAGraph, Tensor] | None = None

    def __call__(self, tokens: Sequence[int], positions: Sequence[int]) -> Tensor:
        idle = [0] * (self.inputs.shape[1] - len(tokens))
        columns = [length - 1 for length in self.cache.lengths]
        self.inputs.copy_(torch.tensor([[*row, *idle] for row in (tokens, positions, columns)]))
        self.steps += 1
        if self.graph:
            self.graph[0].replay()
            return self.graph[1][: len(tokens)]
        logits = self._step()
        if self.graphs and self.steps == 2:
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
