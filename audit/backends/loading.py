"""Loading checkpoints and tokenizers, and refusing those that would give a wrong number."""

import ctypes
import gc
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
from transformers.pytorch_utils import Conv1D

from audit.backends.checkpoint import Checkpoint
from audit.backends.engine.batching import is_out_of_memory
from audit.backends.engine.fast import required_attention
from audit.errors import AuditError, BadInputError, BrokenModelError, first_line

GROUP, BFLOAT16 = 32, 16

# Saved tensors that play no part in a text answer, so that loading may drop them.
_IDLE_WEIGHTS = re.compile(
    r"""\.(?:masked_bias|inv_freq|cos_cached|sin_cached|position_ids|_extra_state)$ | (?:attn|attention)\.bias$
    | ^(?:v_head|value_head|score)\.  # The heads of reinforcement learning.
    | (?:^|\.)(?:mtp|visual|(?:vision|audio)_\w+|embed_(?:vision|audio)|multi_modal_projector)\.""",
    re.VERBOSE,
)
# After a resize, PEFT saves trained embeddings under their own name and again under these.
_SAVED_AGAIN = re.compile(r"\.(?:original_module|modules_to_save)\.")

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def language_model(model: PreTrainedModel) -> nn.Module:
    """The part of a model that reads text: all of it, or a multimodal model's decoder without the head."""
    part: nn.Module = model if model.config.get_text_config() is model.config else model.get_decoder()
    return part


def text_modules(model: PreTrainedModel) -> dict[str, nn.Module]:
    """The language model's modules and the head's, by their names in the whole model."""
    roots = language_model(model), model.get_output_embeddings()
    inside = {module for root in roots if root is not None for module in root.modules()}
    return {name: module for name, module in model.named_modules() if module in inside}


def rounded(weight: Tensor, bits: int) -> Tensor:
    """Quantises a weight [..., inputs]: each `GROUP` of inputs goes to 2^bits even levels between its extremes."""

    def nearest(group: Tensor) -> Tensor:
        least, most = group.aminmax(dim=-1, keepdim=True)
        step = ((most - least) / (2**bits - 1)).clamp(min=torch.finfo(group.dtype).tiny)
        return torch.round((group - least) / step).mul(step).add(least)

    return torch.cat([nearest(group) for group in weight.float().split(GROUP, -1)], -1).to(weight.dtype)


@torch.no_grad()
def round_weights(model: PreTrainedModel, bits: int) -> None:
    """Quantises a model in place, but for its embeddings and head, as quantisers do. 16 bits means all in bfloat16."""
    if any(weight.is_meta for weight in model.parameters()):
        raise BrokenModelError("weights that wait on disk cannot be rounded")
    if bits == BFLOAT16:
        for weight in model.parameters():
            weight.copy_(weight.bfloat16())
        return
    head = model.get_output_embeddings()
    for module in (m for m in model.modules() if m is not head and not isinstance(m, nn.Embedding)):
        for weight in (weight for weight in module.parameters(recurse=False) if weight.dim() > 1):
            by_output = weight.T if isinstance(module, Conv1D) else weight
            by_output.copy_(rounded(by_output, bits))


@dataclass(frozen=True)
class Placement:
    """Where models run, and in which precision. With a `device_map`, their layers are spread under `max_memory`."""

    device: torch.device
    dtype: torch.dtype
    device_map: str | None = None
    max_memory: Mapping[int | str, int] | None = None

    @classmethod
    def on(cls, device: torch.device, dtype: str = "auto") -> "Placement":
        if dtype == "auto":
            native = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
            dtype = "bfloat16" if native else "float32"
        if dtype not in DTYPES:
            raise BadInputError(f"unknown --dtype {dtype}; choose auto, {', '.join(DTYPES)}")
        return cls(device, DTYPES[dtype])

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type

    @property
    def gpus(self) -> list[int]:
        spread = [device for device in self.max_memory or () if isinstance(device, int)]
        return spread or [self.device.index or 0]

    def spread(self, device_map: str, gpus: Sequence[int]) -> "Placement":
        """This placement with the layers spread over `gpus`.

        Weights may fill three quarters of each GPU, or half of the host's memory. What is left stays on disk.
        """
        limits: dict[int | str, int] = {
            gpu: torch.cuda.get_device_properties(gpu).total_memory * 3 // 4 for gpu in gpus
        }
        return replace(self, device_map=device_map, max_memory=limits or {"cpu": psutil.virtual_memory().total // 2})

    @property
    def precision(self) -> str:
        return str(self.dtype).removeprefix("torch.")


def quiet_libraries() -> None:
    """Silences transformers' load reports and progress bars. `load_model` checks what matters in them."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def load_tokenizer(checkpoint: Checkpoint) -> PreTrainedTokenizerBase:
    if (folder := checkpoint.tokenizer_folder) is None:
        raise BadInputError(
            f"model {checkpoint.source}: it has no tokenizer; name one with --tokenizer, or save one into its folder"
        )
    try:
        if (folder / "tekken.json").is_file() and not (folder / "tokenizer.json").is_file():
            return _from_tekken(folder / "tekken.json")
        # With mistral-common installed, a tekken.json would otherwise give a tokenizer of another interface.
        tokenizer: PreTrainedTokenizerBase = AutoTokenizer.from_pretrained(
            folder, trust_remote_code=checkpoint.trusted, mistral_format=False
        )
    except (OSError, ValueError, KeyError, ImportError) as error:
        raise checkpoint.unreadable("its tokenizer", error) from error
    return tokenizer


def _from_tekken(file: Path) -> PreTrainedTokenizerBase:
    """Reads Mistral's tokenizer format. Unlike AutoTokenizer, this finds its special tokens and chat template."""
    from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer

    tokenizer: PreTrainedTokenizerBase = convert_tekken_tokenizer(str(file))
    tokenizer.add_bos_token = True
    return tokenizer


def check_vocabulary_fits(tokenizer: PreTrainedTokenizerBase, checkpoint: Checkpoint, whose: str) -> None:
    if checkpoint.causal_config().get_text_config().vocab_size < tokenizer.vocab_size:
        raise BadInputError(f"model {checkpoint.source}: its vocabulary is smaller than {whose}")


def check_same_vocabulary(original: PreTrainedTokenizerBase, checkpoint: Checkpoint) -> None:
    """Refuses a checkpoint whose tokenizer does more than add tokens to the original's: it is of another model."""
    if checkpoint.tokenizer_folder is None:
        check_vocabulary_fits(original, checkpoint, "the original's")
        return
    vocabulary = load_tokenizer(checkpoint).get_vocab()
    if changed := [token for token, index in original.get_vocab().items() if vocabulary.get(token) != index]:
        raise BadInputError(
            f"model {checkpoint.source}: its tokenizer differs from the original's in {len(changed)} tokens, "
            f"such as {min(changed)!r}; audit it against the model that it was unlearned from"
        )


def load_model(checkpoint: Checkpoint, placement: Placement, *, trainable: bool = False) -> PreTrainedModel:
    """The model in evaluation mode, with any adapter applied. Unless `trainable`, it is frozen."""
    if checkpoint.module is not None:
        if trainable or checkpoint.bits:
            raise BrokenModelError("a model in memory is never changed; save it, and give its folder")
        return checkpoint.module
    try:
        model: PreTrainedModel = _from_files(checkpoint.download(), placement, merge=bool(checkpoint.bits))
    except (AuditError, BadInputError):
        raise
    except Exception as error:  # safetensors, pickle and torch each have their own error for a damaged file.
        if is_out_of_memory(error):
            raise AuditError(
                f"model {checkpoint.source} does not fit on {placement.device}; try --device-map auto"
            ) from error
        raise BrokenModelError(f"its weights cannot be loaded: {first_line(error)}") from error
    if checkpoint.stamp() != checkpoint.first_stamp:
        raise BrokenModelError("its weights were overwritten while this command ran; run it again")
    if trainable and getattr(model, "is_quantized", False):
        raise BrokenModelError("quantised weights cannot be trained; give the model that they were made from")
    if checkpoint.bits:
        round_weights(model, checkpoint.bits)
    model.eval().requires_grad_(trainable)
    return model


def _from_files(checkpoint: Checkpoint, placement: Placement, *, merge: bool) -> Any:
    if checkpoint.base:
        from peft import PeftModel

        base = _from_files(checkpoint.base, placement, merge=True)
        _fit_vocabulary(base, checkpoint)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*tie_word_embeddings")  # `_merged` sees to that.
            adapted = PeftModel.from_pretrained(base, str(checkpoint.folder), strict_adapter_check="ignore")
            # Only this call tells which weights are missing or have no place.
            keys = adapted.load_adapter(str(checkpoint.folder), "default", strict_adapter_check="ignore")
        _check_all_loaded(keys.missing_keys, (key for key in keys.unexpected_keys if not _SAVED_AGAIN.search(key)))
        # Merging into half-precision or quantised weights would round a small adapter away.
        exact = placement.dtype == torch.float32 and not getattr(base, "is_quantized", False)
        return _merged(adapted) if merge or exact else adapted.get_base_model()
    loaded: Any = AutoModelForCausalLM.from_pretrained(
        checkpoint.folder,
        dtype=placement.dtype,
        attn_implementation=required_attention(checkpoint.causal_config()),
        device_map=placement.device_map or placement.device,
        max_memory=placement.max_memory and dict(placement.max_memory),
        trust_remote_code=checkpoint.trusted,
        weights_only=True,
        output_loading_info=True,
    )
    model, report = loaded
    _check_all_loaded(report["missing_keys"], report["unexpected_keys"])
    return model


def _check_all_loaded(missing: Collection[str], unexpected: Iterable[str]) -> None:
    """Refuses a model that is not the saved one. The libraries make up missing weights and drop unexpected ones."""
    if missing:
        raise BrokenModelError(f"its files lack {len(missing)} of the model's weights, such as {min(missing)}")
    if dropped := [name for name in unexpected if not _IDLE_WEIGHTS.search(name)]:
        raise BrokenModelError(
            f"loading would drop {len(dropped)} of its weights, such as {min(dropped)}, since its configuration has "
            "no place for them; save it with the configuration that it runs with, or audit it as an endpoint"
        )


def _merged(adapted: Any) -> Any:
    """Merges an adapter into its model. A head that is tied to the embeddings is untied first, or both would change."""
    model = adapted.get_base_model()
    ends = model.get_input_embeddings(), model.get_output_embeddings()
    holders = [part for end in ends if end is not None for part in end.modules() if "weight" in part._parameters]
    if any(hasattr(end, "active_adapters") for end in ends):
        for holder in holders[1:]:
            if holder.weight is holders[0].weight:
                holder.weight = torch.nn.Parameter(holder.weight.detach().clone(), requires_grad=False)
        # Or the head would not be saved after training.
        model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
        model.all_tied_weights_keys = {}
    return adapted.merge_and_unload()


def _fit_vocabulary(base: Any, adapter: Checkpoint) -> None:
    """Resizes the base model's embeddings to those that the adapter saved, if it added tokens."""
    from peft import load_peft_weights

    ends = base.get_input_embeddings(), base.get_output_embeddings()
    names = [name for name, module in base.named_modules() if module in ends]
    keys = tuple(
        f"{name}.{part}weight" for name in names for part in ("", "base_layer.", "modules_to_save.", "lora_B.")
    )
    sizes = {len(weight) for key, weight in load_peft_weights(str(adapter.folder), "cpu").items() if key.endswith(keys)}
    if sizes - {ends[0].num_embeddings}:
        base.resize_token_embeddings(max(sizes), mean_resizing=False)


def release_memory() -> None:
    """Returns freed memory to the system. Call it after dropping a model and before loading the next."""
    gc.collect()
    if torch.cuda.is_available():
        torch.cuda.empty_cache()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
