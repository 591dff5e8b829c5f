"""One process's device, and the model that it holds."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar, cast

import psutil
import torch

from audit.backends.base import Answerer
from audit.backends.checkpoint import Checkpoint, find_checkpoint, is_endpoint
from audit.backends.encoders import Embed, SpanReader, YesNoModel, load_embedder
from audit.backends.endpoint import Endpoint
from audit.backends.engine import Engine
from audit.backends.loading import Placement, load_model, release_memory, weightless_model
from audit.backends.remote import RemoteEngine, connect
from audit.config import Hardware
from audit.progress import note

Held = TypeVar("Held")

_SMALL_MODEL_BYTES = 2**30
_HEADROOM = 4


class ModelPool:
    """It holds one model at a time, or with `holds_several` as many as leave ample room for the next."""

    def __init__(
        self, placement: Placement, batch_size: int | None = None, concurrency: int = Hardware.concurrency
    ) -> None:
        self.placement, self.batch_size, self.concurrency = placement, batch_size, concurrency
        self._lent: dict[str, Checkpoint] = {}
        self._endpoints: dict[tuple[str, Path], Endpoint] = {}
        self._expected: set[str] = set()
        self._remote: dict[Endpoint, RemoteEngine] = {}
        self.holds_several = False
        self._held: dict[tuple[str, str], object] = {}

    @property
    def precision_key(self) -> str:
        """What decides rounding. In half precision that can flip an answer, so the GPU and the batches count too."""
        precision = self.placement.precision
        if self.placement.dtype == torch.float32:
            return precision
        return f"{precision} {self.placement.device_name} {self.batch_size}"

    def lend(self, models: Iterable[Checkpoint]) -> None:
        self._lent |= {model.source: model for model in models}

    def expect(self, *sources: str | None) -> None:
        """Every model of a command, before any is asked: which hosts it names decides who gets a key."""
        self._expected |= {source for source in sources if source and is_endpoint(source)}

    def find(self, source: str, shards: Path, *, chat: bool = True) -> Checkpoint:
        """A model that need only answer, and so may be an endpoint. Its replies are then cached under `shards`."""
        if not is_endpoint(source):
            return self._lent.get(source) or find_checkpoint(source)
        if (source, shards) not in self._endpoints:
            self._endpoints[source, shards] = connect(source, shards, chat=chat, beside=self._expected)
        return self._endpoints[source, shards]

    def answerer(self, checkpoint: Checkpoint) -> Answerer:
        return self.remote(checkpoint) if isinstance(checkpoint, Endpoint) else self.engine(checkpoint)

    def remote(self, endpoint: Endpoint) -> RemoteEngine:
        if endpoint not in self._remote:
            self._remote[endpoint] = RemoteEngine(endpoint, self.concurrency)
        return self._remote[endpoint]

    def engine(self, checkpoint: Checkpoint) -> Engine:
        def load() -> Engine:
            engine = Engine(load_model(checkpoint, self.placement), batch_size=self.batch_size)
            if not engine.fast:
                note(f"{checkpoint.source} takes the plain path, which is slower and gives the same answers.")
            return engine

        return self._hold(("model", checkpoint.fingerprint), load, checkpoint)

    def embedder(self, source: str) -> Embed:
        return self._hold(("embedder", source), lambda: load_embedder(source, self.placement.device))

    def reader(self, source: str) -> SpanReader:
        return self._hold(("reader", source), lambda: SpanReader(source, self.placement.device))

    def referee(self, source: str) -> YesNoModel:
        return self._hold(("referee", source), lambda: YesNoModel(source, self.placement.device))

    @contextmanager
    def holding_several(self) -> Iterator[None]:
        """For work that goes back and forth between models, where loading them again would take a third of the time."""
        before, self.holds_several = self.holds_several, True
        try:
            yield
        finally:
            self.holds_several = before
            if not before and len(self._held) > 1:
                self.release()

    def release(self) -> None:
        if self._held:
            self._held.clear()
            release_memory()

    def _hold(self, name: tuple[str, str], load: Callable[[], Held], checkpoint: Checkpoint | None = None) -> Held:
        if name not in self._held:
            if not (self.holds_several and self._has_room_for(checkpoint)):
                self.release()
            self._held[name] = load()
        return cast(Held, self._held[name])

    def _has_room_for(self, checkpoint: Checkpoint | None) -> bool:
        placement, size = self.placement, _SMALL_MODEL_BYTES
        if checkpoint:
            size = weightless_model(checkpoint).num_parameters() * placement.dtype.itemsize
        if placement.device.type == "cuda":
            free = torch.cuda.mem_get_info(placement.device)[0]
        else:  # The other processes on this machine are about to load it too.
            free = psutil.virtual_memory().available // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return not placement.device_map and bool(_HEADROOM * size < free)
