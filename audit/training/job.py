"""One training run, in every process: load the model, train it until it is time to stop, and save it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import torch
from safetensors import SafetensorError
from torch.distributed.checkpoint.api import CheckpointException
from transformers import PreTrainedModel

from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Engine
from audit.backends.engine.batching import Budget, is_out_of_memory
from audit.backends.loading import Placement, load_model, release_memory
from audit.errors import AuditError, BadInputError, BrokenModelError, first_line
from audit.progress import note, progress_bar
from audit.runtime.executor import Executor
from audit.training.setup import TrainingSetup
from audit.training.trainable import TrainableModel
from unlearn_methods import DivergedError, Example, Method, Processes, train
from unlearn_methods.parallel import reshard

_LINES = 100  # About this many losses are printed, besides those at checks.
STEPS_FOLDER = "steps"
"""Where the steps of --keep-every wait, in the folder of a training."""
_ADVICE = "end other work on the device, or try --micro-batch-size 1 --gradient-checkpointing, or --lora"


class Check(Protocol):
    """Measures how much a model in training has forgotten. Training stops once that reaches `level`."""

    @property
    def level(self) -> float: ...

    def forgetting(self, engine: Engine, executor: Executor, *, give_up_early: bool) -> float: ...


@dataclass(frozen=True)
class Training:
    """A training run, for `Executor.together`. It saves to `folder`/model, and returns the outcome for the recipe.

    No check is made before `least_steps`, and `most_steps` cuts the schedule short. A `teacher` is the reference in
    place of the starting model.
    """

    setup: TrainingSetup
    checkpoint: Checkpoint
    forget: Sequence[Example]
    retain: Sequence[Example]
    folder: Path
    check: Check | None = None
    least_steps: int = 0
    most_steps: int | None = None
    teacher: Checkpoint | None = None

    def __call__(self, executor: Executor) -> dict[str, object]:
        executor.model_pool.release()
        try:
            return self._train_and_save(executor)
        finally:
            release_memory()

    def _train_and_save(self, executor: Executor) -> dict[str, object]:
        placement, setup = executor.model_pool.placement, self.setup
        weights = torch.bfloat16 if setup.tuning.lean else torch.float32
        processes = Processes(placement.device, executor.rank, executor.size, setup.fsdp, placement.dtype, weights)
        method = setup.method.build()
        with training_errors(setup.method.name, self.checkpoint, self.folder, _ADVICE):
            trainable = TrainableModel(
                self.checkpoint, processes, setup.tuning.rank, setup.schedule.seed, runs_first=bool(method.fit)
            )
            if method.fit:
                method = replace(method.fit(trainable.model.eval(), self.forget, self.retain), fit=None)
            try:
                outcome = self._train(trainable, method, processes, executor)
            except DivergedError as error:
                if not error.good_steps:
                    kept = f"nothing was saved, since the last good weights are those of {self.checkpoint.source}"
                    raise AuditError(f"training diverged: {error}; {kept}; lower --learning-rate") from error
                outcome = {"steps": error.good_steps, "forgetting": None, "diverged": str(error)}
            trainable.save(self.folder / "model")
        sizes = {"examples": len(self.forget), "retain_examples": len(self.retain)}
        return sizes | ({"fitted": dict(method.fitted)} if method.fitted else {}) | outcome

    def _train(
        self, trainable: TrainableModel, method: Method, processes: Processes, executor: Executor
    ) -> dict[str, object]:
        model, setup, check, forgetting, shown = trainable.model, self.setup, self.check, 0.0, 0
        schedule = replace(
            setup.schedule,
            micro_batch_size=setup.tuning.micro_batch_size,
            checkpointing=bool(setup.tuning.gradient_checkpointing),
            lean=bool(setup.tuning.lean),
        )
        placement = Placement(torch.device("cpu") if processes.fsdp else processes.device, processes.autocast)
        teacher = load_model(self.teacher, placement) if self.teacher else None
        total = self.most_steps or schedule.steps(len(self.forget))
        with progress_bar(f"Training: {setup.method.name}", total) as add:

            def stop(step: int, loss: float) -> bool:
                nonlocal forgetting, shown
                if step > 1 and not shown:
                    note(f"Resumed after step {step - 1}.")
                add(step - shown)
                shown = step
                if setup.keep_every and step % setup.keep_every == 0:
                    trainable.save_copy(self.folder / STEPS_FOLDER / f"checkpoint-{step}")
                if check and step >= self.least_steps and (step - self.least_steps) % setup.check_every == 0:
                    forgetting = _measure(check, model, processes, executor, give_up_early=True)
                    bound = "at most " * (forgetting < check.level)
                    note(
                        f"Step {step}: loss {loss:.4g}; {bound}{forgetting:.0%} forgotten, of {check.level:.0%} wanted"
                    )
                    if forgetting >= check.level:
                        return True
                elif (step - 1) % max(total // _LINES, 1) == 0 or step == total:
                    note(f"Step {step}: loss {loss:.4g}")
                return step == self.most_steps

            snapshots = self.folder / "snapshots", setup.save_every
            steps = train(model, method, self.forget, self.retain, schedule, stop, processes, snapshots, teacher)
        if check and forgetting < check.level:
            forgetting = _measure(check, model, processes, executor, give_up_early=False)
        return {"steps": steps, "forgetting": forgetting if check else None}


@contextmanager
def training_errors(method: str, checkpoint: Checkpoint, folder: Path, memory_advice: str) -> Iterator[None]:
    """Words what goes wrong while a model is loaded, trained and saved in `folder` as one line for the user."""
    try:
        yield
    except (OSError, SafetensorError, CheckpointException) as error:
        raise AuditError(f"cannot write in {folder}: {first_line(error)}") from error
    except ValueError as error:
        raise BadInputError(f"{method} cannot train {checkpoint.source}: {error}") from error
    except DivergedError as error:
        raise AuditError(f"training diverged: {error}; nothing was saved") from error
    except (RuntimeError, MemoryError, AuditError) as error:
        # Loading and the engine word it as an audit's error, whose advice is no use in training.
        if is_out_of_memory(error):
            raise AuditError(f"out of memory; {memory_advice}") from error
        raise


def _measure(
    check: Check, model: PreTrainedModel, processes: Processes, executor: Executor, *, give_up_early: bool
) -> float:
    """Runs a check. Every process asks the same questions, because under FSDP they all take part in every pass."""
    # The engine packs only frozen weights, and sharded ones must not be packed.
    packs = not processes.shards_weights and processes.device.type == "cpu"
    trained = [weight for weight in model.parameters() if weight.requires_grad and packs]
    for weight in trained:
        weight.requires_grad_(False)
    try:
        with processes.precision():
            engine = Engine(model)
            if processes.shards_weights:
                engine.budget = Budget.in_step()
            forgetting = check.forgetting(engine, executor, give_up_early=give_up_early)
    except BrokenModelError:  # The next step's loss will be NaN too, and the loop then goes back to good weights.
        forgetting = 0
    for weight in trained:
        weight.requires_grad_(True)
    reshard(model)
    return processes.first(forgetting)
