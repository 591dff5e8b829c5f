"""Choosing how to train so that it fits in memory and on disk, from the model's configuration alone.

benchmarks/training_memory.py holds the estimate to the peak that is traced with fake tensors.
"""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import torch
from torch import nn

from audit.backends.base import RECIPE_FILE
from audit.backends.checkpoint import Checkpoint, find_checkpoint
from audit.backends.encoders import ENTAILMENT_MODEL
from audit.backends.pool import encoder_need, need_of, together
from audit.config import GUARDED
from audit.errors import BadInputError, require
from audit.progress import note, warn
from audit.runtime.directory import scratch_path
from audit.runtime.executor import Executor
from audit.scoring.choosing import local_llm
from audit.training.examples import ExampleSize
from audit.training.setup import TrainingSetup
from unlearn_methods import FINETUNE, Method
from unlearn_methods.guarded import PASS_TOKENS, STEP_TOKENS, matrix_of, output_projections

_FP32, _HALF = 4, 2
_ADAMW_STATE, _LEAN_STATE = 8, 3  # Bytes for each trained weight.
_LOGIT_BYTES, _REFERENCE_LOGIT_BYTES = 16, 12  # A logit's copies in fp32: its softmax, and their gradients.
_KEPT_IF_FROZEN = 0.5  # Of a layer's values: a frozen linear layer does not keep its input.
_MORE_PROCESSES = (2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Machine:
    """What each of the `processes` has: `memory` is the bytes for tensors, and `dtype` that of the forward pass."""

    device: str
    memory: float
    dtype: torch.dtype
    processes: int = 1

    @classmethod
    def of(cls, executor: Executor) -> "Machine":
        """The executor's machine. Its memory leaves room for the entailment model, which training keeps loaded."""
        placement = executor.model_pool.placement
        memory = max(executor.model_pool.memory - encoder_need(ENTAILMENT_MODEL).weights, 0)
        return cls(placement.device_name, memory, placement.dtype, executor.size)


@dataclass(frozen=True)
class ModelSize:
    """The counts that decide a model's memory in training.

    `weights` are all parameters, and `trained` those that the method changes if there is no adapter. `layer_values` is
    how many values a layer keeps of each token for the backward pass, in the `layers_kept` that gradients go through.
    """

    weights: int
    trained: int
    adapter_weights_per_rank: int
    layer_weights: int
    layers: int
    layers_kept: int
    layer_values: int
    width: int
    vocabulary: int
    has_adapter: bool = False

    @classmethod
    def of(cls, checkpoint: Checkpoint, method: Method) -> "ModelSize":
        """Reads the configuration only."""
        model = checkpoint.weightless_model().requires_grad_()
        config = model.config.get_text_config()
        if method.freeze:
            try:
                method.freeze(model)
            except ValueError as error:
                raise BadInputError(f"the method cannot train {checkpoint.source}: {error}") from error
        lists = [part for part in model.modules() if isinstance(part, nn.ModuleList)]
        layers = max(lists, key=_count)
        matrices = [weight for weight in layers.parameters() if weight.dim() > 1]
        # A linear layer keeps about its input and its output. A token meets only some of a mixture's stacked experts.
        experts_met = getattr(config, "num_experts_per_tok", None) or 1
        values = sum(sum(weight.shape[-2:]) * (experts_met if weight.dim() > 2 else 1) for weight in matrices)
        widest = max(max(weight.shape[-2:]) for weight in matrices)
        is_trained = [any(weight.requires_grad for weight in layer.parameters()) for layer in layers]
        return cls(
            weights=_count(model),
            trained=sum(weight.numel() for weight in model.parameters() if weight.requires_grad),
            adapter_weights_per_rank=sum(sum(weight.shape[-2:]) * weight.shape[:-2].numel() for weight in matrices),
            layer_weights=_count(layers) // len(layers),
            layers=len(layers),
            layers_kept=len(layers) - is_trained.index(True) if any(is_trained) else len(layers),
            layer_values=values // len(layers) + widest,
            width=config.hidden_size,
            vocabulary=config.vocab_size,
            has_adapter=checkpoint.base is not None,
        )


def _count(module: nn.Module) -> int:
    return sum(weight.numel() for weight in module.parameters())


@dataclass(frozen=True)
class Workload:
    """What is trained: the model, its longest example, and whether a retain set or a teacher goes with it.

    `judge_bytes` are what an LLM takes that judges the checks of forgetting.
    """

    model: ModelSize
    example: ExampleSize
    retains: bool
    has_teacher: bool = False
    judge_bytes: float = 0


@dataclass(frozen=True)
class Footprint:
    """In bytes: the most that a process's tensors take at once, and the size of a snapshot and of the checkpoint."""

    peak: float
    snapshot: int
    checkpoint: int


def footprint(work: Workload, setup: TrainingSetup, machine: Machine) -> Footprint:
    """Estimates what this way of training takes."""
    model, method, tuning = work.model, setup.method.build(), setup.tuning
    shards = machine.processes if setup.fsdp else 1
    compute = machine.dtype.itemsize
    saves_adapter = bool(tuning.rank) and not model.has_adapter

    trained = tuning.rank * model.adapter_weights_per_rank if tuning.rank else model.trained
    frozen = model.weights - (0 if tuning.rank else trained)
    precise = _HALF if tuning.lean else _FP32
    base = compute if saves_adapter and not setup.fsdp else precise
    weights = frozen * base + trained * precise
    gradients, state = trained * precise, trained * (_LEAN_STATE if tuning.lean else _ADAMW_STATE)
    resident = weights + state
    if work.has_teacher:
        resident += model.weights * compute
    elif method.runs_reference:  # A frozen copy shares the untrained weights, unless they are sharded.
        resident += weights if shards > 1 else trained * precise
    is_ddp = machine.processes > shards
    if method.extrapolation is not None:  # The first weights; and at a check a copy, which replaces freed gradients.
        resident += trained * precise * (2 if is_ddp else 1)

    # Whole matrices in passing: a layer's when they are gathered or cast, and the embeddings' gradients.
    embeddings = model.vocabulary * model.width
    trains_embeddings = not tuning.rank and trained > embeddings and model.layers_kept == model.layers
    if shards > 1:
        gathered = model.weights - (model.layers - 1) * model.layer_weights
        # Their gradients are reduced in fp32. Without gradients, gathering holds them twice for a moment.
        item_sizes = compute + (_FP32 if trains_embeddings else compute) + (compute if method.runs_reference else 0)
        in_passing = gathered * item_sizes
        casts = 0
    else:
        in_passing = embeddings * (precise + compute) if trains_embeddings else 0
        # Autocast copies fp32 weights. Frozen ones count twice: counted once, rmu came out under its traced peak.
        casts = (trained + (2 * frozen if base > compute else 0)) * compute if precise > compute else 0

    per_pass = tuning.micro_batch_size or setup.schedule.pass_size(machine.processes)
    forward = casts + _activations(work, setup, method, per_pass, compute, residual=base)
    # Gradients exist during a forward pass only if an earlier pass left them, or DDP holds their buffers.
    accumulates = is_ddp or per_pass * machine.processes < setup.schedule.batch_size
    step = forward + gradients / shards if accumulates else max(forward, gradients / shards)
    # A check comes between two steps, when only DDP still holds its gradients.
    check = work.judge_bytes + gradients * is_ddp
    return Footprint(
        peak=resident / shards + max(step + in_passing, check),
        snapshot=trained * precise + state,
        checkpoint=trained * _FP32 if saves_adapter else model.weights * compute,
    )


def _activations(
    work: Workload, setup: TrainingSetup, method: Method, per_pass: int, compute: int, residual: int
) -> int:
    """The bytes that one pass keeps for its backward pass, with its logits. `compute` and `residual` are item sizes."""
    model = work.model
    sequences = per_pass * (1 + (method.alternatives[1] if method.alternatives else 0) + work.retains)
    layer = model.layer_values * compute + 2 * model.width * (_FP32 + residual)  # With its two norms.
    layers = model.layers if setup.tuning.rank else model.layers_kept
    if setup.tuning.gradient_checkpointing:  # Each layer's input, and one layer again with its gradients.
        per_token = layers * model.width * residual + 2 * layer
    else:
        per_token = (layers + 1) * layer
    logits = sequences * _LOGIT_BYTES + (per_pass * _REFERENCE_LOGIT_BYTES if method.runs_reference else 0)
    return sequences * work.example.tokens * per_token + logits * work.example.scored * model.vocabulary


def _ways(setup: TrainingSetup, machine: Machine) -> Iterator[TrainingSetup]:
    """Each way to train that keeps what the user chose, the quickest first. Lean is last, as it changes the result."""
    tuning, whole = setup.tuning, setup.schedule.pass_size(machine.processes)
    may_be_lean = tuning.lean is None and not tuning.rank and machine.dtype == torch.bfloat16
    leanness = (False, True) if may_be_lean else (bool(tuning.lean),)
    sharding = (False, True) if machine.processes > 1 and not setup.fsdp else (setup.fsdp,)
    checkpointing = (False, True) if tuning.gradient_checkpointing is None else (tuning.gradient_checkpointing,)
    halves = [whole >> times for times in range(1, whole.bit_length())]
    passes = [tuning.micro_batch_size] if tuning.micro_batch_size else [None, *halves]
    for lean, fsdp, recomputes, size in product(leanness, sharding, checkpointing, passes):
        chosen = replace(tuning, lean=lean, gradient_checkpointing=recomputes, micro_batch_size=size)
        yield replace(setup, tuning=chosen, fsdp=fsdp)


def _first_fit(work: Workload, setup: TrainingSetup, machine: Machine) -> TrainingSetup | None:
    return next((way for way in _ways(setup, machine) if footprint(work, way, machine).peak <= machine.memory), None)


def fit_to_memory(work: Workload, setup: TrainingSetup, machine: Machine) -> TrainingSetup:
    """The quickest way to train that fits. If there is none, the error names the changes that would make one."""
    if fitting := _first_fit(work, setup, machine):
        return fitting
    tuning = setup.tuning
    unpinned = replace(setup, tuning=replace(tuning, lean=None, gradient_checkpointing=None, micro_batch_size=None))
    adapted = replace(unpinned, tuning=replace(unpinned.tuning, lora=True))
    halved = replace(machine, dtype=torch.bfloat16)
    changes = {
        "leave out --micro-batch-size, --no-lean and --no-gradient-checkpointing": (unpinned, machine),
        "give --dtype bfloat16": (setup, halved),
        "train an adapter with --lora": (adapted, machine),
    }
    advice = [text for text, change in changes.items() if _first_fit(work, *change)]
    if not advice and _first_fit(work, adapted, halved):
        advice.append("give --lora and --dtype bfloat16")
    if machine.device not in ("cpu", "mps"):
        enough = (count for count in _MORE_PROCESSES if _first_fit(work, setup, replace(machine, processes=count)))
        if count := next(enough, None):
            advice.append(f"start it on {count} such GPUs with `accelerate launch`")
    least = min(footprint(work, way, machine).peak for way in _ways(setup, machine))
    raise BadInputError(
        f"this training needs at least {_gigabytes(least)} in each process, and {machine.device} has "
        f"{_gigabytes(machine.memory)} for it; {', or '.join(advice) or 'use a device with more memory'}"
    )


def plan_training(executor: Executor, work: Workload, setup: TrainingSetup, out: Path) -> TrainingSetup:
    """Fits a training to the memory and to the disk under `out`, and says how it will run, or refuses it."""
    machine = Machine.of(executor)
    setup = fit_to_memory(work, setup, machine)
    if (out / RECIPE_FILE).is_file():  # Nothing will be trained.
        return setup
    needs = footprint(work, setup, machine)
    spare = spare_disk(out, needs.checkpoint)
    memory = f"about {_gigabytes(needs.peak)} of {_gigabytes(machine.memory)} on {machine.device}"
    note(f"Training {_described(setup)}: {memory}.")
    if 2 * needs.snapshot <= spare:  # The earlier one goes only once the next is whole.
        return setup
    warn(
        f"Snapshots need {_gigabytes(2 * needs.snapshot)} beside {out}, and the disk has {_gigabytes(spare)} to spare. "
        "None is taken, so a training that is stopped will not resume."
    )
    return replace(setup, save_every=None)


def judge_bytes(executor: Executor, judge: str) -> float:
    """What the judge of this name needs of the device, if it has an LLM that runs there."""
    if not (llm := local_llm(judge)):
        return 0
    return together([need_of(find_checkpoint(llm), executor.model_pool.placement)])


def editing_peak(checkpoint: Checkpoint, example: ExampleSize, layers: int, compute: int, judge: float = 0) -> float:
    """The most bytes that the guarded method takes with this many `layers`. `compute` is the weights' item size."""
    model = ModelSize.of(checkpoint, FINETUNE)
    try:
        shapes = [matrix_of(part).shape for part in output_projections(checkpoint.weightless_model(), layers)]
    except ValueError as error:
        raise BadInputError(f"{GUARDED} cannot train {checkpoint.source}: {error}; name another --method") from error
    # Each projection has its two factors, and its weights in fp32.
    resident = model.weights * compute + sum(rows**2 + columns**2 + rows * columns for rows, columns in shapes) * _FP32
    factoring = max(columns for _, columns in shapes) ** 2 * _FP32
    tokens, per_row = max(PASS_TOKENS, example.tokens), sum(map(sum, shapes)) * _FP32
    layer = model.layer_values * compute * _KEPT_IF_FROZEN + 2 * model.width * _FP32
    one_pass = tokens * (model.layers * layer + model.vocabulary * _LOGIT_BYTES)
    rows = (STEP_TOKENS + example.tokens) * per_row
    return float(resident + max(factoring, rows + max(one_pass, rows), judge))


def fit_layers(checkpoint: Checkpoint, example: ExampleSize, most: int, machine: Machine, judge: float = 0) -> int:
    """The most layers, up to `most`, with which the guarded method fits. If none does, the error says what would."""
    for layers in range(most, 0, -1):
        if (peak := editing_peak(checkpoint, example, layers, machine.dtype.itemsize, judge)) <= machine.memory:
            return layers
    fits_halved = editing_peak(checkpoint, example, 1, _HALF, judge) <= machine.memory
    advice = "give --dtype bfloat16" if fits_halved else "use a device with more memory, or --method npo with --lora"
    raise BadInputError(
        f"{GUARDED} needs at least {_gigabytes(peak)} on one device, and {machine.device} has "
        f"{_gigabytes(machine.memory)} for it; {advice}"
    )


def plan_editing(
    executor: Executor, checkpoint: Checkpoint, example: ExampleSize, most: int, out: Path, judge: float
) -> int:
    """As `plan_training`, for the guarded method. Returns how many layers it may change."""
    machine = Machine.of(executor)
    layers = fit_layers(checkpoint, example, most, machine, judge)
    if not (out / RECIPE_FILE).is_file():
        spare_disk(out, checkpoint.parameter_count * machine.dtype.itemsize)
        peak = editing_peak(checkpoint, example, layers, machine.dtype.itemsize, judge)
        fewer = f", since {most} would not fit" * (layers < most)
        memory = f"about {_gigabytes(peak)} of {_gigabytes(machine.memory)} on {machine.device}"
        note(f"Editing up to {layers} layers{fewer}: {memory}.")
    return layers


def spare_disk(out: Path, needed: int) -> int:
    """The bytes left on the disk once `needed` are written to `out`. Refuses a disk that is too full for that."""
    existing = next(folder for folder in (out.resolve(), *out.resolve().parents) if folder.exists())
    replaced = sum(file.stat().st_size for file in scratch_path(out).glob("*/snapshots/*/*"))
    free = shutil.disk_usage(existing).free
    require(
        needed <= free,
        f"--out {out}: the weights need {_gigabytes(needed)}, and its disk has {_gigabytes(free)} free; "
        "free some, or choose another",
    )
    return free + replaced - needed


def _described(setup: TrainingSetup) -> str:
    tuning = setup.tuning
    way = "in bfloat16 with the lean optimiser" if tuning.lean else "with AdamW"
    parts = {
        "a LoRA adapter" if tuning.rank else way: True,
        "sharded over the processes": setup.fsdp,
        f"in micro-batches of {tuning.micro_batch_size}": tuning.micro_batch_size,
        "with gradient checkpointing": tuning.gradient_checkpointing,
    }
    return ", ".join(text for text, applies in parts.items() if applies)


def _gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB"
