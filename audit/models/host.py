"""One process's device, and the one model that it holds at a time."""

from collections.abc import Callable
from typing import TypeVar, cast

import torch

from audit.models.checkpoint import Checkpoint
from audit.models.embedders import Embed, load_embedder
from audit.models.engine import Engine
from audit.models.loading import Placement, load_model, release_memory
from audit.models.reader import SpanReader
from audit.progress import note

Held = TypeVar("Held")


class Host:
    def __init__(self, placement: Placement, batch_size: int | None = None) -> None:
        self.placement, self.batch_size = placement, batch_size
        self._held: dict[tuple[str, str], object] = {}

    @property
    def arithmetic(self) -> str:
        """What decides rounding. In half precision that can flip an answer, so the GPU and the batches count too."""
        precision = self.placement.precision
        if self.placement.dtype == torch.float32:
            return precision
        return f"{precision} {self.placement.device_name} {self.batch_size}"

    def engine(self, checkpoint: Checkpoint) -> Engine:
        def load() -> Engine:
            engine = Engine(load_model(checkpoint, self.placement), batch_size=self.batch_size)
            if not engine.fast:
                note(f"{checkpoint.source} takes the plain path, which is slower and gives the same answers.")
            return engine

        return self._hold(("model", checkpoint.fingerprint), load)

    def embedder(self, source: str) -> Embed:
        return self._hold(("embedder", source), lambda: load_embedder(source, self.placement.device))

    def reader(self, source: str) -> SpanReader:
        return self._hold(("reader", source), lambda: SpanReader(source, self.placement.device))

    def release(self) -> None:
        if self._held:
            self._held.clear()
            release_memory()

    def _hold(self, name: tuple[str, str], load: Callable[[], Held]) -> Held:
        if name not in self._held:
            self.release()
            self._held[name] = load()
        return cast(Held, self._held[name])
