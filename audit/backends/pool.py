"""One process's device, and the models that it keeps loaded."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar, cast

import torch

from audit.backends import DEFAULT_BACKEND, backend_name
from audit.backends.base import Backend, Lookup
from audit.backends.checkpoint import Checkpoint
from audit.backends.encoders import (
    ENTAILMENT_MODEL,
    LEXICAL_EMBEDDER,
    MULTILINGUAL_ENTAILMENT_MODEL,
    REFEREE,
    Embed,
    EntailmentModel,
    YesNoModel,
    load_embedder,
)
from audit.backends.engine import Engine
from audit.backends.engine.batching import OUT_OF_MEMORY, is_out_of_memory
from audit.backends.engine.int8 import convert_to_int8
from audit.backends.engine.packing import is_worth_packing
from audit.backends.hub import without_hub_kernels
from audit.backends.limits import LEAST_BATCH, batch_memory, loading_memory, local_size, tensor_memory
from audit.backends.loading import Placement, load_model, release_memory
from audit.backends.model import LocalModel, Model, ServedModel
from audit.backends.prompts import Prompter, PromptFormat, TextPrompter
from audit.backends.text import Connection, TextBackend
from audit.config import DEFAULT_EMBEDDER, Hardware
from audit.errors import AuditError, BadInputError
from audit.progress import note
from audit.registry import Registry

Held = TypeVar("Held")

BACKENDS: Registry[type[Backend]] = Registry("backends", "back end", "audit.backends")

_ENCODER_BYTES = {
    LEXICAL_EMBEDDER: 0,
    DEFAULT_EMBEDDER: 0.1e9,
    REFEREE: 1e9,
    ENTAILMENT_MODEL: 0.75e9,
    MULTILINGUAL_ENTAILMENT_MODEL: 1.15e9,
}
_OTHER_ENCODER_BYTES = 0.5e9


@dataclass(frozen=True)
class MemoryNeed:
    """The bytes of a loaded model, the bytes of one batch, and those of the files mapped to load it."""

    weights: float
    batch: float = LEAST_BATCH
    files: float = 0


def encoder_need(source: str) -> MemoryNeed:
    """What an embedder, the referee or an entailment model needs. One that is not listed is taken to be small."""
    return MemoryNeed(_ENCODER_BYTES.get(source, _OTHER_ENCODER_BYTES))


def together(needs: Iterable[MemoryNeed]) -> float:
    """The bytes that these models take when all are loaded. Only one of them works at a time."""
    listed = list(needs)
    return sum(need.weights for need in listed) + max((need.batch for need in listed), default=0)


def need_of(model: Backend, placement: Placement) -> MemoryNeed:
    """What a model takes of the device's memory, by its configuration alone. An endpoint takes none."""
    if not (weights := model.weight_bytes(placement.dtype.itemsize)):
        return MemoryNeed(0, 0)
    is_packed = placement.kind == "cpu" and weights == 4 * model.parameter_count and is_worth_packing(weights)
    files = model.converted_bytes(placement.precision) if placement.kind == "cpu" else 0
    return MemoryNeed(weights * (2 if is_packed else 1), batch_memory(placement.devices, weights), files)


@dataclass(frozen=True)
class _Loaded:
    model: object
    need: MemoryNeed


class ModelPool:
    """Finds and loads models, and keeps those that fit in `memory` together.

    A GPU always keeps what fits. A CPU shares its memory with the user's other work, so it keeps several models only
    while it `holds_several`, and otherwise one beside the judge's.
    """

    def __init__(
        self, placement: Placement, batch_size: int | None = None, concurrency: int = Hardware.concurrency
    ) -> None:
        self.placement, self.batch_size, self.concurrency = placement, batch_size, concurrency
        self.in_memory: dict[str, Backend] = {}
        self._found: dict[tuple[str, Path], Backend] = {}
        self._expected: set[str] = set()
        self._connections: dict[TextBackend, Connection] = {}
        self.holds_several = False
        self._held: dict[tuple[str, str], _Loaded] = {}  # By kind and name. The one that was used last comes last.

    @property
    def memory(self) -> float:
        """The bytes that this process has for weights and batches."""
        return sum(map(tensor_memory, self.placement.devices))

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
        """The checkpoint's engine, which is loaded if need be. Other models may have to go for it."""

        def load() -> Engine:
            placement = replace(self.placement, dtype=torch.bfloat16) if checkpoint.int8 else self.placement
            model = load_model(checkpoint, placement)
            if checkpoint.int8:
                convert_to_int8(model)
            engine = Engine(model, batch_size=self.batch_size)
            if not engine.fast:
                note(f"{checkpoint.source} takes the plain path, which is slower and gives the same answers.")
            return engine

        return self._hold(("model", checkpoint.fingerprint), load, lambda: self.check_fits(checkpoint))

    def embedder(self, source: str) -> Embed:
        return self._encoder("embedder", source, load_embedder)

    def referee(self, source: str) -> YesNoModel:
        return self._encoder("referee", source, YesNoModel)

    @property
    def entailment(self) -> EntailmentModel:
        return self._encoder("judge", ENTAILMENT_MODEL, EntailmentModel)

    @property
    def multilingual_entailment(self) -> EntailmentModel:
        """Loaded only for a question that is not in English."""
        return self._encoder("judge", MULTILINGUAL_ENTAILMENT_MODEL, EntailmentModel)

    def fits(self, checkpoint: Backend, placement: Placement | None = None) -> bool:
        """Whether the checkpoint fits alone. Under a device map any does, since what is left over waits on disk."""
        placement = placement or self.placement
        return bool(placement.device_map) or self._has_space_for(need_of(checkpoint, placement))

    def _has_space_for(self, new: MemoryNeed, held: Sequence[MemoryNeed] = ()) -> bool:
        needed, available = self._needed_and_available(new, held)
        return needed <= available

    def _needed_and_available(self, new: MemoryNeed, held: Sequence[MemoryNeed] = ()) -> tuple[float, float]:
        """The bytes needed and available with a new model beside `held`, at the worse of loading and running it."""
        stages = [(together([new, *held]), self.memory)]
        if new.files:
            stages.append((sum(need.weights for need in (new, *held)) + new.files, loading_memory()))
        return min(stages, key=lambda stage: stage[1] - stage[0])

    def check_fits(self, checkpoint: Backend, *, may_spread: bool = False) -> MemoryNeed:
        """Returns what a checkpoint needs, or refuses one that cannot fit alone.

        With `may_spread`, the command has --device-map, so the advice can name it.
        """
        need, placement = need_of(checkpoint, self.placement), self.placement
        if self.fits(checkpoint):
            return need
        changes = {
            "give --dtype bfloat16": self.fits(checkpoint, replace(placement, dtype=torch.bfloat16)),
            "spread it over several GPUs with --device-map auto": may_spread and placement.kind == "gpu",
            "start fewer processes": local_size() > 1 and placement.kind != "gpu",
            "use a device with more memory": True,
        }
        needed, available = self._needed_and_available(need)
        raise BadInputError(
            f"model {checkpoint.source} needs {needed / 1e9:,.1f} GB, and {placement.device_name} has "
            f"{available / 1e9:,.1f} GB for it; {', or '.join(text for text, helps in changes.items() if helps)}"
        )

    @contextmanager
    def holding_several(self) -> Iterator[None]:
        """Makes a CPU keep what fits in this block too, for work that goes back and forth between them."""
        before, self.holds_several = self.holds_several, True
        try:
            yield
        finally:
            self.holds_several = before

    def release(self) -> None:
        """Drops every model but the judge's, which is small, and which a training needs again at each check."""
        self._drop([name for name in self._held if name[0] != "judge"])

    def _encoder(self, kind: str, source: str, load: Callable[[str, torch.device], Held]) -> Held:
        return self._hold((kind, source), lambda: load(source, self.placement.device), lambda: encoder_need(source))

    def _hold(self, name: tuple[str, str], load: Callable[[], Held], planned: Callable[[], MemoryNeed]) -> Held:
        keeps_several = (self.holds_several or self.placement.kind == "gpu") and not self.placement.device_map
        if not keeps_several and name[0] != "judge":
            self._drop([other for other in self._held if other != name and other[0] != "judge"])
        if name not in self._held:
            self._free_memory_for(need := planned())
            self._held[name] = _Loaded(self._loaded(load), need)
        self._held[name] = self._held.pop(name)
        return cast(Held, self._held[name].model)

    def _free_memory_for(self, need: MemoryNeed) -> None:
        """Drops models until one more fits: language models before the small encoders, and the longest unused first."""
        if self._held:
            release_memory()  # What their last batches left with the allocator.
        while self._held and not self._has_space_for(need, [held.need for held in self._held.values()]):
            self._drop([min(self._held, key=lambda name: name[0] != "model")])

    def _loaded(self, load: Callable[[], Held]) -> Held:
        """Loads a model. If memory runs out, as it can when another program holds some, all others go first."""
        while True:
            try:
                with without_hub_kernels():
                    return load()
            except (RuntimeError, MemoryError, BadInputError) as error:
                if not is_out_of_memory(error):
                    raise
                if not self._held:
                    raise AuditError(OUT_OF_MEMORY) from error
            self._drop(list(self._held))

    def _drop(self, names: list[tuple[str, str]]) -> None:
        for name in names:
            del self._held[name]
        if names:
            release_memory()
