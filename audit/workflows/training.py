"""The part of `unlearn` that every process runs: load, train, check, save."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
from safetensors import SafetensorError
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from transformers import GenerationConfig, PreTrainedModel

from audit.errors import AuditError, first_line
from audit.models.checkpoint import Checkpoint
from audit.models.engine import Engine
from audit.models.engine.batching import Budget, is_out_of_memory
from audit.models.loading import Placement, load_model, load_tokenizer
from audit.progress import note, progress_bar
from audit.runs.team import Team
from audit.settings import UnlearnSettings
from audit.storage import write_json
from audit.workflows.forgetting import ForgettingCheck
from unlearn_methods import DivergedError, Example, Processes, Schedule, get_method, train


@dataclass(frozen=True)
class Training:
    """Leaves the checkpoint in `folder`/model, and returns what the recipe says of the outcome."""

    settings: UnlearnSettings
    checkpoint: Checkpoint
    forget: Sequence[Example]
    retain: Sequence[Example]
    check: ForgettingCheck | None
    folder: Path

    def __call__(self, team: Team) -> dict[str, Any]:
        team.host.release()
        placement = team.host.placement
        processes = Processes(placement.device, team.rank, team.size, self.settings.fsdp, placement.dtype)
        # Updates of 1e-5 vanish in bf16 weights, so the weights are fp32 and only the forward pass is not.
        device = torch.device("cpu") if self.settings.fsdp else placement.device
        model = load_model(self.checkpoint, Placement(device, torch.float32), trainable=True)
        try:
            outcome = self._train(model, processes)
            self._save(model, processes)
        except DivergedError as error:
            raise AuditError(f"training diverged, and nothing was saved: {error}; lower --learning-rate") from error
        except (OSError, SafetensorError, CheckpointException) as error:
            raise AuditError(f"cannot write in {self.folder}: {first_line(error)}") from error
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise AuditError("out of memory; lower --batch-size, or use more processes with --fsdp") from error
            raise
        return outcome

    def _train(self, model: PreTrainedModel, processes: Processes) -> dict[str, Any]:
        settings, check = self.settings, self.check
        schedule = Schedule(
            settings.learning_rate, settings.most_epochs, settings.batch_size, settings.retain_weight, settings.seed
        )
        forgetting, shown = 0.0, 0
        with progress_bar(f"Unlearning with {settings.method}", schedule.steps(len(self.forget))) as advance:

            def stop(step: int, _loss: float) -> bool:
                nonlocal forgetting, shown
                if step > 1 and not shown:
                    note(f"Resumed after step {step - 1}.")
                advance(step - shown)
                shown = step
                if check and step % settings.check_every == 0:
                    forgetting = _measure(check, model, processes, give_up_early=True)
                return check is not None and forgetting >= check.level

            snapshots = self.folder / "snapshots", settings.save_every
            steps = train(
                model, get_method(settings.method), self.forget, self.retain, schedule, stop, processes, snapshots
            )
        if check and forgetting < check.level:
            forgetting = _measure(check, model, processes, give_up_early=False)
        return {"steps": steps, "forgetting": forgetting if check else None}

    def _save(self, model: PreTrainedModel, processes: Processes) -> None:
        gathered = None
        if processes.shards_weights:
            gathered = get_model_state_dict(model, options=StateDictOptions(full_state_dict=True, cpu_offload=True))
        if processes.rank > 0:
            return
        if gathered:
            model = load_model(self.checkpoint, Placement(torch.device("cpu"), torch.float32), trainable=True)
            model.load_state_dict(gathered)
        # Checkpoints in the wild carry generation settings that transformers loads but refuses to save.
        model.generation_config = GenerationConfig()
        shutil.rmtree(folder := self.folder / "model", ignore_errors=True)
        cast(torch.nn.Module, model).to("cpu", processes.autocast)
        model.save_pretrained(folder)
        load_tokenizer(self.checkpoint).save_pretrained(folder)
        generation = folder / "generation_config.json"
        generation.unlink(missing_ok=True)
        if settings := self.checkpoint.whole.settings(generation.name):
            write_json(generation, settings)


def _measure(check: ForgettingCheck, model: PreTrainedModel, processes: Processes, *, give_up_early: bool) -> float:
    """Every process asks the same questions, because under FSDP they all take part in every pass."""
    # The engine packs only frozen weights, and sharded ones must not be packed.
    model.requires_grad_(processes.shards_weights or processes.device.type != "cpu")
    with processes.precision():
        engine = Engine(model)
        if processes.shards_weights:  # All must cut the same batches, or they would wait for each other for ever.
            engine.budget = Budget(processes.first(engine.budget.memory), fixed=True)
        forgetting = check.forgetting(engine, give_up_early=give_up_early)
    model.requires_grad_(True)
    return processes.first(forgetting)
