"""A training run as every process takes part in it, and recipe.json, by which a command knows its finished work."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors import SafetensorError
from torch.distributed.checkpoint.api import CheckpointException
from transformers import PreTrainedModel

from audit.analysis.lineage import NAMED_JUDGES
from audit.backends.base import RECIPE_FILE
from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Engine
from audit.backends.engine.batching import Budget, is_out_of_memory
from audit.backends.loading import Placement, load_model, release_memory
from audit.config import UnlearnSettings
from audit.errors import AuditError, BadInputError, BrokenModelError, first_line, require
from audit.progress import note, progress_bar
from audit.registry import METHODS
from audit.runtime.executor import Executor
from audit.storage import digest, write_json
from audit.training.trainable import TrainableModel
from unlearn_methods import DivergedError, Example, Method, Processes, Schedule, train
from unlearn_methods.parallel import reshard

_LORA_RATE = 10  # Times a method's own learning rate.
_LINES = 100  # About this many losses are printed, besides those at checks.
_ADVICE = "out of memory; try --micro-batch-size 1, --gradient-checkpointing, --lean, --lora, or --fsdp on more GPUs"
_POSITIVE, _WHOLE = ("beta", "answers", "c"), ("answers", "layer", "all_weights")

Recipe = dict[str, Any]


class Check(Protocol):
    @property
    def level(self) -> float: ...

    def forgetting(self, engine: Engine, executor: Executor, *, give_up_early: bool) -> float: ...


def method_parameters(name: str) -> dict[str, float | None]:
    """Their defaults. None is one that is fitted to the model."""
    parameters = {} if isinstance(entry := METHODS.get(name), Method) else signature(entry).parameters
    return {key: None if own.default is own.empty else own.default for key, own in parameters.items()}


def get_method(name: str, **parameters: float) -> Method:
    known = method_parameters(name)
    for key, value in parameters.items():
        require(key in known, f"--method {name} has no parameter {key}; it has {', '.join(known) or 'none'}")
        usable = value > 0 if key in _POSITIVE else value >= 0
        usable &= key not in _WHOLE or isinstance(value, int)
        require(usable or name not in METHODS.built_in, f"--method {name}'s {key} cannot be {value}")
    if isinstance(entry := METHODS.get(name), Method):
        return entry
    try:
        signature(entry).bind(**parameters)
    except TypeError as error:
        raise BadInputError(f"--method {name} is {error}; give it as a parameter") from error
    return entry(**parameters)


def method_of(settings: UnlearnSettings) -> Method:
    return get_method(settings.method, **settings.parameters)


def schedule_of(settings: UnlearnSettings, method: Method) -> Schedule:
    tuning = settings.tuning
    return Schedule(
        settings.learning_rate or method.learning_rate * (_LORA_RATE if tuning.rank else 1),
        settings.most_epochs,
        settings.batch_size,
        method.retain_weight if settings.retain_weight is None else settings.retain_weight,
        settings.seed,
        tuning.micro_batch_size,
        tuning.gradient_checkpointing,
        tuning.lean,
        settings.warm_up,
        settings.decay,
        settings.weight_decay,
        settings.asking.openunlearning,
    )


@dataclass(frozen=True)
class Training:
    """Leaves the checkpoint in `folder`/model, and returns what the recipe says of the outcome.

    `method` stands for one that the settings cannot name. No check is made before `least_steps`.
    """

    settings: UnlearnSettings
    checkpoint: Checkpoint
    forget: Sequence[Example]
    retain: Sequence[Example]
    check: Check | None
    folder: Path
    method: Method | None = None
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
        placement, settings = executor.model_pool.placement, self.settings
        weights = torch.bfloat16 if settings.tuning.lean else torch.float32
        processes = Processes(placement.device, executor.rank, executor.size, settings.fsdp, placement.dtype, weights)
        method = self.method or method_of(settings)
        try:
            trainable = TrainableModel(
                self.checkpoint, processes, settings.tuning.rank, settings.seed, runs_first=bool(method.fit)
            )
            if method.fit:
                method = replace(method.fit(trainable.model.eval(), self.forget, self.retain), fit=None)
            try:
                outcome = self._train(trainable.model, method, processes, executor)
            except DivergedError as error:
                if not error.good_steps:
                    kept = f"nothing was saved, since the last good weights are those of {self.checkpoint.source}"
                    raise AuditError(f"training diverged: {error}; {kept}; lower --learning-rate") from error
                outcome = {"steps": error.good_steps, "forgetting": None, "diverged": str(error)}
            trainable.save(self.folder / "model")
        except (OSError, SafetensorError, CheckpointException) as error:
            raise AuditError(f"cannot write in {self.folder}: {first_line(error)}") from error
        except ValueError as error:
            raise BadInputError(f"{settings.method} cannot train {self.checkpoint.source}: {error}") from error
        except RuntimeError as error:
            if is_out_of_memory(error):
                raise AuditError(_ADVICE) from error
            raise
        sizes = {"examples": len(self.forget), "retain_examples": len(self.retain)}
        return sizes | ({"fitted": dict(method.fitted)} if method.fitted else {}) | outcome

    def _train(
        self, model: PreTrainedModel, method: Method, processes: Processes, executor: Executor
    ) -> dict[str, object]:
        settings, check = self.settings, self.check
        schedule, forgetting, shown = schedule_of(settings, method), 0.0, 0
        placement = Placement(torch.device("cpu") if processes.fsdp else processes.device, processes.autocast)
        teacher = load_model(self.teacher, placement) if self.teacher else None
        total = self.most_steps or schedule.steps(len(self.forget))
        with progress_bar(f"Training: {settings.method}", total) as add:

            def stop(step: int, loss: float) -> bool:
                nonlocal forgetting, shown
                if step > 1 and not shown:
                    note(f"Resumed after step {step - 1}.")
                add(step - shown)
                shown = step
                if check and step >= self.least_steps and (step - self.least_steps) % settings.check_every == 0:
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

            snapshots = self.folder / "snapshots", settings.save_every
            steps = train(model, method, self.forget, self.retain, schedule, stop, processes, snapshots, teacher)
        if check and forgetting < check.level:
            forgetting = _measure(check, model, processes, executor, give_up_early=False)
        return {"steps": steps, "forgetting": forgetting if check else None}


def _measure(
    check: Check, model: PreTrainedModel, processes: Processes, executor: Executor, *, give_up_early: bool
) -> float:
    """Every process asks the same questions, because under FSDP they all take part in every pass."""
    # The engine packs only frozen weights, and sharded ones must not be packed.
    packs = not processes.shards_weights and processes.device.type == "cpu"
    trained = [weight for weight in model.parameters() if weight.requires_grad and packs]
    for weight in trained:
        weight.requires_grad_(False)
    try:
        with processes.precision():
            engine = Engine(model)
            if processes.shards_weights:  # All must cut the same batches, or they would wait for each other for ever.
                engine.budget = Budget(processes.first(engine.budget.memory), fixed=True)
            forgetting = check.forgetting(engine, executor, give_up_early=give_up_early)
    except BrokenModelError:  # The next step's loss will be NaN too, and the loop then goes back to good weights.
        forgetting = 0
    for weight in trained:
        weight.requires_grad_(True)
    reshard(model)
    return processes.first(forgetting)


def new_recipe(executor: Executor, settings: UnlearnSettings, method: Method, weights: str, *inputs: object) -> Recipe:
    """Its `key` covers all that the result depends on."""
    schedule, chosen = schedule_of(settings, method), ("answers", "until_forgotten", "check_every", "seed")
    recipe = {
        "method": settings.method,
        **{name: getattr(schedule, name) for name in ("learning_rate", "batch_size", "retain_weight")},
        **{name: getattr(settings, name) for name in chosen},
        "most_epochs": settings.most_epochs,
        "dtype": executor.model_pool.placement.precision,
        "from": weights,
    }
    require(
        not settings.tuning.lean or recipe["dtype"] == "bfloat16", "--lean trains in bfloat16; give --dtype bfloat16"
    )
    judge = settings.asking.judge
    optional = {
        "lora_rank": settings.tuning.rank,
        "lean": settings.tuning.lean,
        **{name: getattr(settings, name) for name in ("warm_up", "decay", "weight_decay")},
        "openunlearning": settings.asking.openunlearning,
        "parameters": dict(settings.parameters),
        # It decides where the training stops. A recipe is published, so it names no folder or server.
        "judge": settings.until_forgotten and (judge if judge in NAMED_JUDGES else "JUDGE"),
    }
    recipe |= {name: value for name, value in optional.items() if value}
    data = settings.asking.record(), *inputs
    return {**recipe, "data": digest(*data), "key": digest(recipe, *data)}


def finished_recipe(out: Path, recipe: Recipe) -> Recipe | None:
    if not (stored := out / RECIPE_FILE).is_file():
        return None
    try:
        finished = dict(json.loads(stored.read_bytes()))
    except (ValueError, TypeError):
        finished = {}
    require(finished.get("key") == recipe["key"], f"--out {out} holds another checkpoint; choose a new folder")
    require(
        finished.get("code") in (None, recipe.get("code")),
        f"--out {out} was trained before the code of {recipe['method']} changed; choose a new folder",
    )
    note(f"{out} is already trained.")
    return unless_diverged(finished, out)


def deliver(executor: Executor, training: Training, recipe: Recipe) -> Recipe:
    """Trains, and moves the checkpoint into place whole."""
    recipe, made, out = recipe | executor.together(training), training.folder / "model", training.settings.out
    write_json(made / RECIPE_FILE, recipe)
    try:
        (out / ".DS_Store").unlink(missing_ok=True)
        made.replace(out.resolve())
    except OSError as error:
        raise AuditError(f"cannot move {made} to {out}: {error.strerror}") from error
    return recipe


def unless_diverged(recipe: Recipe, out: Path) -> Recipe:
    if "diverged" in recipe:
        raise AuditError(
            f"training diverged: {recipe['diverged']}. The last good weights, after step {recipe['steps']}, are in "
            f"{out}; lower --learning-rate, and give a new --out"
        )
    return recipe
