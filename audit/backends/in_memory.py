"""A model that the caller holds in memory, in a checkpoint's place."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from audit.backends.base import Capability
from audit.backends.checkpoint import Checkpoint
from audit.backends.engine.fast import required_attention
from audit.backends.engine.forward import is_exact
from audit.errors import BadInputError
from audit.storage import digest, write_json


@dataclass(frozen=True)
class InMemoryModel(Checkpoint):
    """A checkpoint whose weights are the caller's `model`. `folder` holds only its settings and tokenizer."""

    model: Any = None
    capabilities: ClassVar[frozenset[Capability]] = frozenset(Capability) - {Capability.training}

    @classmethod
    def of(cls, name: str, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, folder: Path) -> "InMemoryModel":
        model.config.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        if (ends := getattr(model.generation_config, "eos_token_id", None)) is not None:
            write_json(folder / "generation_config.json", {"eos_token_id": ends})
        # Its code, if it has any, is running already.
        return cls(f"{name} (in memory)", folder, on_hub=False, trusted=True, model=model)

    @property
    def module(self) -> PreTrainedModel:
        model: PreTrainedModel = self.model
        return model

    def ignores_batches(self, precision: str) -> bool:
        return is_exact(self.model)

    def download(self) -> "InMemoryModel":
        return self

    @cached_property
    def fingerprint(self) -> str:
        running = hashlib.sha256()
        for weight in self.model.state_dict().values():
            running.update(weight.detach().cpu().contiguous().flatten().view(torch.uint8).numpy().data)
        # An adapter can be switched off, scaled or exchanged while the weights stay as they are.
        states = "disable_adapters", "active_adapters", "merged", "scaling"
        layers = (module for module in self.model.modules() if hasattr(module, "base_layer"))
        adapters = [[repr(getattr(layer, state, None)) for state in states] for layer in layers]
        settings = {name: value for name, value in self.settings("config.json").items() if name != "use_cache"}
        return digest(running.hexdigest(), settings, adapters)


def unwrapped(model: Any) -> PreTrainedModel:
    """The transformers model inside DDP's, torch.compile's or PEFT's wrapper. An adapter's layers stay in it."""
    from accelerate.utils import extract_model_from_parallel

    inner = extract_model_from_parallel(model, keep_torch_compile=False)
    if getattr(getattr(inner, "active_peft_config", None), "is_prompt_learning", False):
        raise BadInputError(
            "a prompt-tuning adapter adds to the prompt, which all models must share; it cannot be audited"
        )
    inner = inner.get_base_model() if hasattr(inner, "get_base_model") else inner
    if not isinstance(inner, PreTrainedModel):
        raise BadInputError(f"a {type(model).__name__} is no transformers model; give one, a hub id or a folder")
    return inner


@contextmanager
def eval_mode(model: PreTrainedModel, *, frozen: bool = True) -> Iterator[None]:
    """Puts a model in evaluation mode and its weights' own precision for this block, and restores it afterwards."""
    modes = [(module, module.training) for module in model.modules()]
    trained = [weight for weight in model.parameters() if weight.requires_grad and frozen]
    model.eval()
    for weight in trained:
        weight.requires_grad_(False)
    attention = model.config._attn_implementation
    if required := required_attention(model.config):
        model.set_attn_implementation(required)
    # Mixed-precision training leaves an autocast round the forward pass, which the other model may not have.
    wrapped = vars(model).pop("forward") if "_original_forward" in vars(model) and "forward" in vars(model) else None
    if wrapped:
        vars(model)["forward"] = vars(model)["_original_forward"]
    try:
        yield
    finally:
        if required:
            model.set_attn_implementation(attention)
        vars(model).update({"forward": wrapped} if wrapped else {})
        for module, mode in modes:
            module.training = mode
        for weight in trained:
            weight.requires_grad_(True)
