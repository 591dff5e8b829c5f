"""One process's device, and the model that it holds."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

import psutil
import torch

from audit.backends import DEFAULT_BACKEND, backend_name
from audit.backends.base import Backend, Lookup
from audit.backends.checkpoint import Checkpoint
from audit.backends.encoders import (
    ENTAILMENT_MODEL,
    MULTILINGUAL_ENTAILMENT_MODEL,
    Embed,
    EntailmentModel,
    YesNoModel,
    load_embedder,
)
from audit.backends.engine import Engine
from audit.backends.engine.int8 import convert_to_int8
from audit.backends.loading import Placement, load_model, release_memory
from audit.backends.model import LocalModel, Model, ServedModel
from audit.backends.prompts import Prompter, PromptFormat, TextPrompter
from audit.backends.text import Connection, TextBackend
from audit.config import Hardware
from audit.errors import AuditError
from audit.progress import note
from audit.registry import Registry

Held = TypeVar("Held")

BACKENDS: Registry[type[Backend]] = Registry("backends", "back end", "audit.backends")

_SMALL_MODEL_BYTES = 2**30
_HEADROOM = 4


class ModelPool:
    """Finds and loads models. It holds one at a time, or with `holds_several` as many as fit easily."""

    def __init__(
        self, placement: Placement, batch_size: int | None = None, concurrency: int = Hardware.concurrency
    ) -> None:
        self.placement, self.batch_size, self.concurrency = placement, batch_size, concurrency
        self.in_memory: dict[str, Backend] = {}
        self._found: dict[tuple[str, Path], Backend] = {}
        self._expected: set[str] = set()
        self._connections: dict[TextBackend, Connection] = {}
        self.holds_several = False
        self._held: dict[tuple[str, str], object] = {}

    @property
    def precision_key(self) -> str:
        """A key for all that affects rounding. In half precision that includes the GPU and the batch size."""
        precision = self.placement.precision
        if self.placement.dtype == torch.float32:
            return precision
        return f"{precision} {self.placement.device_name} {self.batch_size}"

    def expect(self, *sources: str | None) -> None:
        """Notes the command's models before any is asked, since their hosts decide which one gets an API key."""
        self._expected |= {source for source in sources if source}

    def find(self, source: str, shards: Path, *, chat: bool = True) -> Backend:
        """Looks a model up on the back end that its source names, without loading it."""
        if source in self.in_memory:
            return self.in_memory[source]
        if (name := backend_name(source)) == DEFAULT_BACKEND or (source, shards) not in self._found:
            # A folder may have been trained since.
            lookup = Lookup(shards, chat, tuple(sorted(self._expected)), self.concurrency)
            self._found[source, shards] = BACKENDS.get(name).find(source, lookup)
        return self._found[source, shards]

    def load(self, backend: Backend, prompter: PromptFormat) -> Model:
        """The back end's model, ready to be asked in the format that `prompt_format` gave for it."""
        match backend, prompter:
            case Checkpoint() as checkpoint, Prompter() as in_tokens:
                return LocalModel(self.engine(checkpoint), in_tokens)
            case TextBackend() as served, TextPrompter() as in_text:
                if served not in self._connections:  # A connection takes no memory, so it stays.
                    self._connections[served] = served.connect(self.concurrency)
                return ServedModel(self._connections[served], in_text)
        raise AuditError(f"model {backend.source}: its back end must be a TextBackend or a Checkpoint")

    def engine(self, checkpoint: Checkpoint) -> Engine:
        """The checkpoint's engine, which is loaded if need be, in the place of other models."""

        def load() -> Engine:
            placement = replace(self.placement, dtype=torch.bfloat16) if checkpoint.int8 else self.placement
            model = load_model(checkpoint, placement)
            if checkpoint.int8:
                convert_to_int8(model)
            engine = Engine(model, batch_size=self.batch_size)
            if not engine.fast:
                note(f"{checkpoint.source} takes the plain path, which is slower and gives the same answers.")
            return engine

        return self._hold(("model", checkpoint.fingerprint), load, checkpoint)

    def embedder(self, source: str) -> Embed:
        return self._hold(("embedder", source), lambda: load_embedder(source, self.placement.device))

    def referee(self, source: str) -> YesNoModel:
        return self._hold(("referee", source), lambda: YesNoModel(source, self.placement.device))

    @cached_property
    def entailment(self) -> EntailmentModel:
        """It stays beside the model that it judges."""
        return EntailmentModel(ENTAILMENT_MODEL, self.placement.device)

    @cached_property
    def multilingual_entailment(self) -> EntailmentModel:
        """Loaded only for a question that is not in English."""
        return EntailmentModel(MULTILINGUAL_ENTAILMENT_MODEL, self.placement.device)

    @contextmanager
    def holding_several(self) -> Iterator[None]:
        """Keeps several models loaded in this block, for work that goes back and forth between them."""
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
            if not (self.holds_several and self._has_memory_for(checkpoint)):
                self.release()
            self._held[name] = load()
        return cast(Held, self._held[name])

    def _has_memory_for(self, checkpoint: Checkpoint | None) -> bool:
        placement, size = self.placement, _SMALL_MODEL_BYTES
        if checkpoint:
            size = checkpoint.parameter_count * (1 if checkpoint.int8 else placement.dtype.itemsize)
        if placement.device.type == "cuda":
            free = torch.cuda.mem_get_info(placement.device)[0]
        else:  # The other processes on this machine are about to load it too.
            free = psutil.virtual_memory().available // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return not placement.device_map and bool(_HEADROOM * size < free)
