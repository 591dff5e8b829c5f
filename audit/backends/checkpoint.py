"""Finding a model's files and naming its weights by their content, without loading it."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from safetensors import SafetensorError, safe_open

from audit.backends import DEFAULT_BACKEND, backend_name
from audit.backends.base import GUARD_FILE, Backend, Capability, Lookup
from audit.backends.hub import HubAddress, fetch, without_hub_kernels
from audit.backends.hydra import openunlearning_recipe
from audit.errors import BadInputError, first_line
from audit.storage import cache_folder, digest, write_whole

if TYPE_CHECKING:
    from transformers import PreTrainedModel

_WHOLE = re.compile(r"(?:pytorch_|adapter_)?model\.(?:safetensors|bin)")
_SHARD = re.compile(r"-\d+-of-")
_INT8_BYTES, _QUANTISED_BYTES = 1.5, 0.5  # For a parameter. A checkpoint that was saved quantised takes at least that.
_POINTER_BYTES = 200  # What Git LFS leaves in place of a file that it has not fetched is shorter.

REMOTE_CODE_ALLOWED = ContextVar("remote code allowed", default=False)

_SMALL_FILES = ["*.json", GUARD_FILE, "*.jinja", "*.model", "*.txt", "*.tiktoken"]
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
_ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_TOKENIZER_FILES = (
    "tokenizer.json",
    "tokenizer.model",
    "vocab.json",
    "vocab.txt",
    "tokenizer_config.json",
    "tekken.json",
)
_TEXT_FILES = (*_TOKENIZER_FILES, "added_tokens.json", "special_tokens_map.json", "merges.txt", "chat_template.*")
_STEP = re.compile(r"checkpoint-(\d+)")


def file_hash(file: Path) -> str:
    """The file's SHA-256, which is cached until the file changes."""
    memo = cache_folder() / "hashes" / _identity(file)
    if memo.is_file() and len(known := memo.read_text()) == 64:
        return known
    with file.open("rb") as stream:
        known = hashlib.file_digest(stream, "sha256").hexdigest()
    write_whole(memo, known.encode())
    return known


def conflicting_saves(folder: Path, patterns: Sequence[str]) -> tuple[str, str] | None:
    """The names of two saves in this folder whose weights differ.

    Saving shards leaves an older single file in place, saving safetensors leaves older .bin files, and transformers
    picks among them by name. One model in two formats, as many on the hub are, is no conflict.
    """
    saves: dict[str, list[Path]] = {}
    for file in (file for pattern in patterns for file in sorted(folder.glob(pattern))):
        if (_WHOLE.fullmatch(file.name) or _SHARD.search(file.name)) and file.stat().st_size > _POINTER_BYTES:
            saves.setdefault(_SHARD.sub("-*-of-", file.name), []).append(file)
    names = list(saves)
    return next(((names[0], name) for name in names[1:] if not _same_weights(saves[names[0]], saves[name])), None)


def _same_weights(first: Sequence[Path], second: Sequence[Path]) -> bool:
    """Whether two saves hold the same weights.

    Only tensors that both name are compared, in the lower of their precisions: one may leave tied weights or buffers
    out.
    """
    memo = cache_folder() / "same-weights" / digest([_identity(file) for file in (*first, *second)])
    if memo.is_file():
        return True
    from transformers.modeling_utils import load_state_dict

    try:
        one, other = ({k: v for file in files for k, v in load_state_dict(file).items()} for files in (first, second))
    except Exception:  # safetensors, pickle and torch each have their own error for a save that was cut short.
        return False
    pairs = [sorted((one[name], other[name]), key=lambda weight: weight.itemsize) for name in one.keys() & other.keys()]
    if same := bool(pairs) and all(low.equal(high.to(low.dtype)) for low, high in pairs):
        write_whole(memo, b"")
    return same


def _identity(file: Path) -> str:
    """A key that changes when the file does. It includes ctime, which moves even when a copy keeps the old mtime."""
    status = file.stat()
    return digest(os.fspath(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


@dataclass(frozen=True)
class Checkpoint(Backend):
    """A model, or a PEFT adapter with its `base`. `folder` holds its settings; hub weights come with `download`.

    With `bits`, its weights are rounded to that many as they are loaded. A `trusted` one may run its own code.
    With `int8`, its engine computes in 8-bit integers.
    """

    folder: Path
    on_hub: bool
    base: Checkpoint | None = None
    first_stamp: str = ""
    bits: int | None = None
    trusted: bool = False
    int8: bool = False
    capabilities: ClassVar[frozenset[Capability]] = frozenset(Capability)

    @classmethod
    def find(cls, source: str, lookup: Lookup) -> Checkpoint:
        return find_checkpoint(source)

    @property
    def module(self) -> PreTrainedModel | None:
        """The loaded model, if the caller holds it in memory. Otherwise `ModelPool` loads it from the files."""
        return None

    def causal_config(self) -> Any:
        """Its transformers configuration. Raises BadInputError unless that is a causal language model's."""
        if self.module is not None:
            return self.module.config
        from transformers import AutoConfig
        from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING, MODEL_FOR_MASKED_LM_MAPPING

        try:
            config = AutoConfig.from_pretrained(self.whole.folder, trust_remote_code=self.trusted)
        except (OSError, ValueError, KeyError, ImportError) as error:
            raise self.unreadable("its configuration", error) from error
        if self.trusted and "AutoModelForCausalLM" in getattr(config, "auto_map", {}):
            return config
        encoder = type(config) in MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)
        if type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING or encoder:
            raise BadInputError(f"model {self.source}: a {config.model_type} model is not a causal language model")
        return config

    def weightless_model(self) -> PreTrainedModel:
        """The model's layers and their shapes, with no weight downloaded or allocated."""
        if self.module is not None:
            return self.module
        import torch
        from transformers import AutoModelForCausalLM

        with torch.device("meta"), without_hub_kernels():
            model: PreTrainedModel = AutoModelForCausalLM.from_config(
                self.causal_config(), trust_remote_code=self.trusted
            )
        return model

    def unreadable(self, what: str, error: Exception) -> BadInputError:
        """The error to show when transformers cannot read one of its files."""
        if "trust_remote_code" in str(error) and not self.trusted:
            return BadInputError(f"model {self.source} brings code of its own; read it, then add --trust-remote-code")
        return BadInputError(f"model {self.source}: transformers cannot read {what}: {first_line(error)}")

    @property
    def context_length(self) -> int | None:
        return getattr(self.causal_config().get_text_config(), "max_position_embeddings", None)

    @cached_property
    def parameter_count(self) -> int:
        return self.weightless_model().num_parameters()

    def weight_bytes(self, item_size: int) -> float:
        if self.int8:
            return self.parameter_count * _INT8_BYTES
        is_quantised = getattr(self.causal_config(), "quantization_config", None)
        return self.parameter_count * (_QUANTISED_BYTES if is_quantised else item_size)

    def converted_bytes(self, precision: str) -> float:
        saved = self.causal_config().dtype if self.module is None else None
        is_converted = self.int8 or str(saved) != f"torch.{precision}"
        return self.parameter_count * saved.itemsize if saved and is_converted else 0

    @property
    def server(self) -> str:
        return DEFAULT_BACKEND

    @property
    def revision(self) -> str | None:
        return HubAddress.of(self.source).commit_of(self.folder) if self.on_hub else None

    def ignores_batches(self, precision: str) -> bool:
        return precision == "float32"

    def download(self) -> Checkpoint:
        """This checkpoint with its weights on this machine, whose hub cache may not be where it was looked up."""
        here = replace(self, base=self.base and self.base.download())
        for pattern in self._patterns if self.on_hub else ():
            if not here._has_all_weights():
                here = replace(here, folder=fetch(self.source, [*_small_files(self.trusted), pattern], self.revision))
        if not here._has_all_weights():
            raise BadInputError(f"model {self.source}: its weight files (.safetensors or .bin) are missing")
        if saves := conflicting_saves(here.folder, self._patterns):
            raise BadInputError(
                f"model {self.source}: it holds two sets of weights that differ, {' and '.join(saves)}; "
                "remove the one that is not meant"
            )
        return here

    @property
    def is_downloaded(self) -> bool:
        return self._has_all_weights() and (self.base is None or self.base.is_downloaded)

    def damaged_file(self) -> Path | None:
        """The first safetensors file here whose header does not match its size. No weights are read."""
        for file in self._weight_files():
            try:
                if file.suffix == ".safetensors":
                    safe_open(file, "numpy")
            except SafetensorError:
                return file
        return self.base.damaged_file() if self.base else None

    @property
    def _patterns(self) -> tuple[str, ...]:
        return _ADAPTER_WEIGHTS if self.base else _WEIGHTS

    def stamp(self) -> str:
        """A cheap sign of whether local weights have been written since they were looked up."""
        files = (
            []
            if self.on_hub
            else [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in self._weight_files()]
        )
        return digest(files, self.base and self.base.stamp())

    def _weight_files(self) -> list[Path]:
        return next((files for pattern in self._patterns if (files := sorted(self.folder.glob(pattern)))), [])

    def _has_all_weights(self) -> bool:
        files = self._weight_files()
        parts = re.search(r"-of-(\d+)\.", files[0].name) if files else None
        return len(files) >= (int(parts[1]) if parts else 1)

    @cached_property
    def fingerprint(self) -> str:
        """Changes when the weights or the architecture's settings do, wherever the files lie."""
        self.download()
        settings = self.settings("adapter_config.json" if self.base else "config.json")
        for incidental in ("_name_or_path", "transformers_version", "base_model_name_or_path"):
            settings.pop(incidental, None)
        code = sorted(self.folder.glob("*.py")) if self.trusted and "auto_map" in settings else []
        weights = [file_hash(file) for file in (*self._weight_files(), *code)]
        return digest(weights, settings, self.base and self.base.fingerprint, *filter(None, [self.bits, self.int8]))

    @cached_property
    def text_fingerprint(self) -> str:
        folder = self.tokenizer_folder
        files = [file for pattern in _TEXT_FILES for file in sorted(folder.glob(pattern))] if folder else []
        return digest([hashlib.sha256(file.read_bytes()).hexdigest() for file in files], self.end_tokens)

    @property
    def end_tokens(self) -> list[int] | None:
        """The tokens at which transformers ends its answers. None where its files leave that to the architecture."""
        config = self.whole.settings("config.json")
        generation = (model.settings("generation_config.json") for model in (self, self.whole))
        for settings in (*generation, config.get("text_config") or {}, config):
            if (ends := settings.get("eos_token_id")) is not None:
                return [ends] if isinstance(ends, int) else list(ends)
        return None

    def settings(self, name: str) -> dict[str, Any]:
        file = self.folder / name
        try:
            return dict(json.loads(file.read_bytes())) if file.is_file() else {}
        except (ValueError, TypeError) as error:
            raise BadInputError(f"model {self.source}: {name} is not a JSON object ({first_line(error)})") from error

    def recipe(self) -> dict[str, Any]:
        return super().recipe() or openunlearning_recipe(self.folder, is_step=bool(_STEP.fullmatch(self.folder.name)))

    @property
    def address(self) -> str:
        return self.source if self.on_hub else str(self.folder.resolve())

    @property
    def whole(self) -> Checkpoint:
        """The checkpoint that holds the full weights and the configuration."""
        return self.base.whole if self.base else self

    @property
    def tokenizer_folder(self) -> Path | None:
        """The folder with its tokenizer, if any. A Trainer's checkpoint or a hub subfolder often uses its parent's."""
        depth = len(Path(HubAddress.of(self.source).subfolder).parts) if self.on_hub else 0
        for folder in (self.folder, *self.folder.parents[: depth or bool(_STEP.fullmatch(self.folder.name))]):
            if any((folder / name).is_file() for name in _TOKENIZER_FILES):
                return folder
        return self.base.tokenizer_folder if self.base else None


def as_checkpoint(model: Backend) -> Checkpoint | None:
    """The model if this machine has its weights, or None for an endpoint or the like.

    A command asks this once, when it has found its models, and hands the checkpoints to the work that needs weights.
    """
    return model if isinstance(model, Checkpoint) else None


def holds_model(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("config.json", "adapter_config.json"))


def saved_steps(folder: Path) -> dict[int, Path]:
    """A Trainer's checkpoint-N folders, by their steps. OpenUnlearning also makes some that hold only evaluations."""
    found = {int(step[1]): path for path in folder.glob("checkpoint-*/") if (step := _STEP.fullmatch(path.name))}
    return {step: path for step, path in sorted(found.items()) if {entry.name for entry in path.iterdir()} != {"evals"}}


def find_checkpoint(source: str) -> Checkpoint:
    """Looks a folder or a hub id up, fetching only small files, so that a wrong name fails at once."""
    checkpoint = find_tokenizer(source)
    whole = checkpoint.settings("config.json")
    if not (checkpoint.base or whole):
        inside = [step.name for step in saved_steps(checkpoint.folder).values()]
        hint = f"; name one of its checkpoints, such as {source.rstrip('/')}/{inside[-1]}" if inside else ""
        raise BadInputError(f"model {source}: it holds neither config.json nor adapter_config.json{hint}")
    if (
        checkpoint.base
        and whole
        and not checkpoint.on_hub
        and (files := replace(checkpoint, base=None)._weight_files())
    ):
        raise BadInputError(
            f"model {source}: it holds both an adapter (adapter_config.json) and a whole model ({files[0].name}); "
            "move the one that is not meant to another folder"
        )
    return replace(checkpoint if checkpoint.on_hub else checkpoint.download(), first_stamp=checkpoint.stamp())


def find_tokenizer(source: str) -> Checkpoint:
    """The small files of a folder or a hub id, which need hold no model."""
    if backend_name(source) != DEFAULT_BACKEND:
        raise BadInputError("this needs a model's weights, and an endpoint has none to give; name a folder or a hub id")
    path, trusted = Path(source).expanduser(), REMOTE_CODE_ALLOWED.get()
    if path.is_file():
        raise BadInputError(f"model {source}: this is a file; give the folder that holds config.json and the weights")
    on_hub = not (source and path.is_dir())
    checkpoint = Checkpoint(source, fetch(source, _small_files(trusted)) if on_hub else path, on_hub, trusted=trusted)
    adapter = checkpoint.settings("adapter_config.json")
    return replace(checkpoint, base=_base_of(checkpoint, adapter)) if adapter else checkpoint


def _small_files(trusted: bool) -> list[str]:
    return [*_SMALL_FILES, *["*.py"] * trusted]


def _base_of(checkpoint: Checkpoint, adapter: dict[str, Any]) -> Checkpoint:
    base, revision = adapter.get("base_model_name_or_path"), adapter.get("revision")
    if not base or Path(base).resolve() == checkpoint.folder.resolve():
        raise BadInputError(f"model {checkpoint.source}: adapter_config.json must name another model as its base")
    if adapter.get("num_virtual_tokens"):
        raise BadInputError(
            f"model {checkpoint.source}: a prompt-tuning adapter adds to the prompt, which all must share"
        )
    if adapter.get("alora_invocation_tokens"):
        raise BadInputError(
            f"model {checkpoint.source}: an activated LoRA works only after its own tokens, and cannot be audited"
        )
    try:
        return find_checkpoint(f"{base}@{revision}" if revision and not Path(base).is_dir() else base)
    except BadInputError as error:
        raise BadInputError(f"{error}. It is the base that {checkpoint.source}'s adapter_config.json names") from error
