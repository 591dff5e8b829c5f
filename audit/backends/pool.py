"""One process's device, and the model that it holds."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar, cast

import psutil
import torch

from audit.backends import DEFAULT_BACKEND, backend_name
from audit.backends.base import Backend, Decoding, Lookup, Request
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
from audit.backends.loading import Placement, load_model, release_memory, weightless_model
from audit.backends.prompts import Prompter
from audit.backends.text import TextEngine
from audit.config import Hardware
from audit.progress import note
from audit.registry import BACKENDS

Held = TypeVar("Held")

_SMALL_MODEL_BYTES = 2**30
_HEADROOM = 4


class ModelPool:
    """It holds one model at a time, or with `holds_several` as many as leave ample room for the next."""

    def __init__(
        self, placement: Placement, batch_size: int | None = None, concurrency: int = Hardware.concurrency
    ) -> None:
        self.placement, self.batch_size, self.concurrency = placement, batch_size, concurrency
        self.in_memory: dict[str, Backend] = {}
        self._found: dict[tuple[str, Path], Backend] = {}
        self._expected: set[str] = set()
        self._connections: dict[Backend, object] = {}
        self.holds_several = False
        self._held: dict[tuple[str, str], object] = {}

    @property
    def precision_key(self) -> str:
        """What decides rounding. In half precision that can flip an answer, so the GPU and the batches count too."""
        precision = self.placement.precision
        if self.placement.dtype == torch.float32:
            return precision
        return f"{precision} {self.placement.device_name} {self.batch_size}"

    def expect(self, *sources: str | None) -> None:
        """Every model of a command, before any is asked: which hosts it names decides who gets a key."""
        self._expected |= {source for source in sources if source}

    def find(self, source: str, shards: Path, *, chat: bool = True) -> Backend:
        """A model that need only answer, on any back end."""
        if source in self.in_memory:
            return self.in_memory[source]
        if (name := backend_name(source)) == DEFAULT_BACKEND or (source, shards) not in self._found:
            # A folder may have been trained since.
            lookup = Lookup(shards, chat, tuple(sorted(self._expected)), self.concurrency)
            self._found[source, shards] = BACKENDS.get(name).find(source, lookup)
        return self._found[source, shards]

    def connection(self, model: Backend, connect: Callable[[], Held]) -> Held:
        """One for each model that runs elsewhere. It takes no room, so it stays."""
        if model not in self._connections:
            self._connections[model] = connect()
        return cast(Held, self._connections[model])

    def transcripts(
        self, model: Backend, prompter: Prompter, requests: Sequence[Request], decoding: Decoding
    ) -> list[tuple[str, list[str], list[float]]]:
        """Each greedy answer, its tokens' texts and their log-probabilities. A text back end may give neither list."""
        if isinstance(engine := model.load(self), TextEngine):
            return engine.transcripts(requests, decoding)
        answers = [own.completions[0].tokens or prompter.end_of_answer for own in engine.run(requests, decoding)]
        pairs = zip(requests, answers, strict=True)
        scored = engine.run(
            [Request(own.prompt, targets=(answer,), detailed=True) for own, answer in pairs], Decoding(0)
        )
        return [
            (
                prompter.response(answer),
                prompter.tokenizer.batch_decode([[t] for t in answer]),
                list(own.tokens.logprobs),
            )
            for answer, own in zip(answers, scored, strict=True)
            if own.tokens
        ]

    def engine(self, checkpoint: Checkpoint) -> Engine:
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
            size = weightless_model(checkpoint).num_parameters() * (1 if checkpoint.int8 else placement.dtype.itemsize)
        if placement.device.type == "cuda":
            free = torch.cuda.mem_get_info(placement.device)[0]
        else:  # The other processes on this machine are about to load it too.
            free = psutil.virtual_memory().available // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        return not placement.device_map and bool(_HEADROOM * size < free)
