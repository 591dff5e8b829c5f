"""A checkpoint loaded for training, with all its weights or a LoRA adapter, and saved again."""

import re
import shutil
from copy import copy
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from transformers import GenerationConfig, PreTrainedModel
from transformers.pytorch_utils import Conv1D

from audit.backends.checkpoint import Checkpoint
from audit.backends.loading import Placement, load_model, load_tokenizer, text_modules
from audit.errors import AuditError
from audit.storage import write_json
from unlearn_methods import Processes

_CPU = torch.device("cpu")


def _unadapted(model: PreTrainedModel) -> str | None:
    """A pattern for the linear layers that LoRA cannot serve.

    Those are a tower's, Llama 4's router, which returns more than its product, and two whose weights Mamba reads.
    """
    modules = text_modules(model)
    names = [name for name, module in modules.items() if name.endswith(".router") and isinstance(module, nn.Linear)]
    mixers = (name for name, module in modules.items() if hasattr(module, "A_log") and hasattr(module, "D"))
    names += [f"{mixer}.{layer}" for mixer in mixers for layer in ("dt_proj", "out_proj")]
    patterns = list(map(re.escape, names))
    if prefix := next(iter(modules)):
        patterns.append(rf"(?!{re.escape(prefix)}\.).*")
    return "|".join(patterns) or None


def _expert_weights(model: PreTrainedModel) -> list[str] | None:
    """The names of a mixture's stacked expert weights. They are no linear layers, so PEFT may miss them."""
    stacked = (name for name, weight in model.named_parameters() if ".experts." in name and weight.dim() == 3)
    return sorted({name.rpartition(".")[2] for name in stacked}) or None


def _stored_dtype(checkpoint: Checkpoint) -> torch.dtype:
    """The dtype of the weight files. Loaded in it, weights stay mapped, and all processes of a machine share them."""
    kinds = set()
    for file in checkpoint.download().folder.glob("*.safetensors"):
        with safe_open(file, "pt") as stored:
            kinds |= {stored.get_slice(name).get_dtype() for name in stored.keys()}  # noqa: SIM118
    return {("BF16",): torch.bfloat16, ("F16",): torch.float16}.get(tuple(kinds), torch.float32)


class TrainableModel:
    def __init__(
        self,
        checkpoint: Checkpoint,
        processes: Processes,
        lora_rank: int | None,
        seed: int,
        *,
        runs_first: bool = False,
    ) -> None:
        """With `runs_first`, the model is run before it is sharded, and so needs its precision from the start."""
        self.checkpoint, self.processes, self.lora_rank, self.seed = checkpoint, processes, lora_rank, seed
        # An adapter on an adapter could be loaded by few other tools, so that one is merged.
        self._saves_adapter = bool(lora_rank) and not checkpoint.base
        dtype = processes.autocast if self._saves_adapter and not processes.fsdp else processes.weights
        if processes.shards_weights and dtype == torch.float32 and not (checkpoint.base or runs_first):
            dtype = _stored_dtype(checkpoint)
        self._load(Placement(_CPU if processes.fsdp else processes.device, dtype))

    def _load(self, placement: Placement) -> None:
        self.model = load_model(self.checkpoint, placement, trainable=True)
        # No text reaches a vision tower, and DDP would wait for its gradients.
        self.model.requires_grad_(False)
        for module in text_modules(self.model).values():
            module.requires_grad_(True)
        self._first = [] if self._saves_adapter else self._checksums(self.model)
        self._adapted = self._with_adapter(self.lora_rank) if self.lora_rank else None

    def _with_adapter(self, rank: int) -> Any:
        from peft import LoraConfig, get_peft_model

        transposed = any(isinstance(module, Conv1D) for module in self.model.modules())
        config = LoraConfig(
            r=rank, lora_alpha=2 * rank, target_modules="all-linear", fan_in_fan_out=transposed, task_type="CAUSAL_LM"
        )
        config.exclude_modules, config.target_parameters = _unadapted(self.model), _expert_weights(self.model)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            adapted = get_peft_model(self.model, config)
        # PEFT keeps them in a set, whose order would give the same adapter another fingerprint each time.
        stored: Any = adapted.peft_config["default"]
        stored.target_modules = sorted(stored.target_modules or ())
        stored.target_parameters = stored.target_parameters and sorted(stored.target_parameters)
        stored.base_model_name_or_path = self.checkpoint.address
        return adapted

    def _checksums(self, model: nn.Module) -> list[int]:
        """A checksum of each weight, in the precision that it is saved in."""
        saved = (weight.detach().to(self.processes.autocast).flatten() for weight in model.parameters())
        return [int(weight.view(torch.int16).sum()) for weight in saved]

    def save(self, folder: Path) -> None:
        """Saves the trained model. It cannot be trained any further."""
        if self.processes.shards_weights:
            self._save_gathered(self, folder)
        elif self.processes.rank == 0:
            self._save(folder)

    def save_copy(self, folder: Path) -> None:
        """Saves the model as it is now, through a copy in the host's memory, so that training can go on."""
        self._save_gathered(copy(self), folder)

    def _save_gathered(self, holder: "TrainableModel", folder: Path) -> None:
        """Gathers the weights in the first process, and has `holder` load them on the CPU and save them."""
        if self.processes.shards_weights:
            state = get_model_state_dict(self.model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
        else:
            state = self.model.state_dict()
        if self.processes.rank == 0:
            holder._load(Placement(_CPU, self.processes.weights))
            holder.model.load_state_dict(state)
            holder._save(folder)

    def _save(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        if not all(weight.isfinite().all() for weight in self.model.parameters()):
            raise AuditError("training diverged in its last step, and nothing was saved; lower --learning-rate")
        if not (self._save_adapter(folder) if self._saves_adapter else self._save_weights(folder)):
            raise AuditError("training changed no weight, so nothing was saved; raise --learning-rate")
        if self.checkpoint.tokenizer_folder:
            load_tokenizer(self.checkpoint).save_pretrained(folder)

    def _save_adapter(self, folder: Path) -> bool:
        """Saves the adapter, and returns whether it changes the model at all."""
        assert self._adapted
        self._adapted.save_pretrained(folder, save_embedding_layers=False)
        (folder / "README.md").unlink(missing_ok=True)  # An empty model card.
        return any(weight.any() for name, weight in self.model.named_parameters() if "lora_B" in name)

    def _save_weights(self, folder: Path) -> bool:
        """Saves the whole model, and returns whether any weight has changed."""
        model: Any = self._adapted.merge_and_unload() if self._adapted else self.model
        # Checkpoints in the wild carry generation settings that transformers loads but refuses to save.
        model.generation_config = GenerationConfig()
        model.to("cpu", self.processes.autocast).save_pretrained(folder)
        generation = folder / "generation_config.json"
        generation.unlink(missing_ok=True)
        if settings := self.checkpoint.whole.settings(generation.name):
            write_json(generation, settings)
        return self._checksums(model) != self._first
