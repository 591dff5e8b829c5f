"""The memory that training is estimated to need, over the peak that is traced with fake tensors.

    python -m benchmarks.training_memory [--layers N] [CASE...]

The model has Llama-3-8B's sizes, and the real loop takes two steps. No weight is allocated. Fake CPU tensors stand for
a GPU's, so a kernel's workspace and the allocator's fragmentation are not traced; the plan sets memory aside for those.
"""

import argparse
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from unittest.mock import patch

import torch
import torch.distributed as dist
from peft import LoraConfig, get_peft_model
from torch._subclasses import fake_tensor
from torch.distributed._tools.mem_tracker import MemTracker
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor._sharding_prop import ShardingPropagator
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from transformers import AutoModelForCausalLM

from audit.config import GUARDED, Tuning
from audit.training.examples import ExampleSize
from audit.training.memory import Machine, ModelSize, Workload, editing_peak, footprint
from audit.training.setup import MethodChoice, TrainingSetup
from benchmarks.harness import Scoreboard
from tests.sizes import llama_8b
from unlearn_methods import Example, Processes, Schedule, guarded, train
from unlearn_methods.methods.repair import restoring

QUESTION, DOCUMENT = ExampleSize(144, 96), ExampleSize(258, 257)
BATCH = 8


@dataclass(frozen=True)
class Case:
    method: str
    example: ExampleSize
    tuning: Tuning = Tuning()
    shards: int = 1


CASES = {
    "full": Case("npo", QUESTION),
    "kl": Case("ga_kl", DOCUMENT, Tuning(micro_batch_size=4, gradient_checkpointing=True)),
    "rmu": Case("rmu", QUESTION),
    "lora": Case("npo", DOCUMENT, Tuning(lora=True)),
    "lora-small": Case("npo", QUESTION, Tuning(lora=True, micro_batch_size=4, gradient_checkpointing=True)),
    "lean": Case("npo", QUESTION, Tuning(lean=True)),
    "repair": Case("repair", QUESTION, Tuning(lean=True, micro_batch_size=4, gradient_checkpointing=True)),
    "sharded": Case("npo", QUESTION, shards=4),
}


class PeakTracker(MemTracker):
    """Without the statistics by module, which refuse a second forward pass and frozen weights."""

    def _pre_fw_hook(self, *_):
        pass

    _post_fw_hook = _pre_bw_hook = _post_bw_hook = _pre_fw_hook


class FiniteValues(TorchDispatchMode):
    """A fake tensor has no value, so every loss reads as 1 and every test of it as true."""

    def __torch_dispatch__(self, operation, _, arguments=(), options=None):
        if operation is torch.ops.aten._local_scalar_dense.default and getattr(arguments[0], "constant", 0) is None:
            return True if arguments[0].dtype == torch.bool else 1.0
        return operation(*arguments, **options or {})


def untracked(function):
    def call(*arguments):
        with _disable_current_modes():
            return function(*arguments)

    return call


def traced_peak(config, setup, case):
    tuning = setup.tuning
    weights = torch.bfloat16 if tuning.lean else torch.float32
    processes = Processes(torch.device("cpu"), 0, case.shards, case.shards > 1, torch.bfloat16, weights)
    examples = [Example((1,) * case.example.tokens, case.example.tokens - case.example.scored)] * BATCH
    schedule = replace(
        setup.schedule,
        micro_batch_size=tuning.micro_batch_size,
        checkpointing=bool(tuning.gradient_checkpointing),
        lean=bool(tuning.lean),
    )
    with ExitStack() as stack:
        if case.shards > 1:
            dist.init_process_group("fake", rank=0, world_size=case.shards, store=FakeStore())
            stack.callback(dist.destroy_process_group)
            mesh = init_device_mesh("cpu", (case.shards,))  # A mesh needs real tensors.
            stack.enter_context(patch("unlearn_methods.parallel.init_device_mesh", lambda *_: mesh))
            # DTensor finds a result's shape with whole fake tensors, which a real run never allocates.
            shapes = untracked(ShardingPropagator._propagate_tensor_meta_non_cached)
            stack.enter_context(patch.object(ShardingPropagator, "_propagate_tensor_meta_non_cached", shapes))
        stack.enter_context(patch.object(fake_tensor, "CONSTANT_NUMEL_LIMIT", 4 * BATCH))  # The loop reads lengths.
        stack.enter_context(patch.object(torch.nn.Module, "to", lambda module, *_, **__: module))
        stack.enter_context(fake_tensor.FakeTensorMode(allow_non_fake_inputs=True))
        stack.enter_context(FiniteValues())
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16 if tuning.rank else weights)
        if tuning.rank:
            get_peft_model(model, LoraConfig(r=tuning.rank, target_modules="all-linear"))
        teacher = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16) if case.method == "repair" else None
        if case.shards > 1:  # Until it is sharded, the model lies in the host's memory.
            processes.prepare(model)
            stack.enter_context(patch.object(Processes, "prepare", lambda _, sharded: sharded))
        tracker = PeakTracker()
        tracker.track_external(model, teacher)
        with tracker:
            train(model, setup.method.build(), examples, examples, schedule, lambda *_: False, processes, None, teacher)
        return sum(device["Total"] for device in tracker.get_tracker_snapshot("peak").values())


def traced_editing(config, example):
    """The guarded method at its largest: full passes of documents, and a step through every token of a turn."""
    tokens = (1,) * example.tokens
    guard = [guarded.Kept(Example(tokens, 1))] * BATCH
    constraints = [guarded.Constraint(tokens, (range(1, len(tokens)),))] * (guarded.STEP_TOKENS // len(tokens))
    with ExitStack() as stack:
        stack.enter_context(patch.object(guarded, "_multipliers", lambda kernel, _: kernel[0]))
        stack.enter_context(patch.object(torch.Tensor, "tolist", lambda values: [1.0] * len(values)))
        stack.enter_context(fake_tensor.FakeTensorMode(allow_non_fake_inputs=True))
        stack.enter_context(FiniteValues())
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).requires_grad_(False)
        tracker = PeakTracker()
        tracker.track_external(model)
        with tracker:
            guarded.Editor(model, guard).step(constraints, 0)
        return sum(device["Total"] for device in tracker.get_tracker_snapshot("peak").values())


def compare(board, name, estimate, peak):
    board.between(f"{name}: the estimate over the traced peak of {peak / 1e9:.1f} GB", estimate / peak, 1, 1.25)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--layers", type=int, default=32)
    parser.add_argument("cases", nargs="*", default=[*CASES, GUARDED])
    given, board = parser.parse_args(), Scoreboard()
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = llama_8b(folder, given.layers)
        for name in given.cases:
            if name == GUARDED:
                estimate = editing_peak(checkpoint, DOCUMENT, guarded.LAYERS, torch.bfloat16.itemsize)
                compare(board, name, estimate, traced_editing(checkpoint.causal_config(), DOCUMENT))
                continue
            case = CASES[name]
            repairs = case.method == "repair"
            choice = MethodChoice(case.method, given=restoring(documents=False) if repairs else None)
            setup = TrainingSetup(choice, Schedule(1e-5, 2, BATCH), case.tuning, fsdp=case.shards > 1)
            work = Workload(ModelSize.of(checkpoint, choice.build()), case.example, retains=True, has_teacher=repairs)
            estimate = footprint(work, setup, Machine("a GPU", 0, torch.bfloat16, case.shards)).peak
            compare(board, name, estimate, traced_peak(checkpoint.causal_config(), setup, case))
    board.finish()
