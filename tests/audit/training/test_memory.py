"""Training chooses a way that fits, or refuses before any work."""

import json
import resource
from dataclasses import replace
from functools import cache
from types import SimpleNamespace
from unittest.mock import patch

import pytest
import torch

from audit.backends import limits
from audit.config import Tuning
from audit.errors import BadInputError
from audit.training import job, memory
from audit.training.examples import ExampleSize
from audit.training.memory import Machine, ModelSize, Workload, editing_peak, fit_layers, fit_to_memory
from audit.training.setup import MethodChoice, TrainingSetup
from tests.commands import cli, flags, guarded_arguments, unlearn_arguments
from tests.sizes import llama_8b
from unlearn_methods import Schedule
from unlearn_methods.methods.repair import restoring


@pytest.fixture(scope="module")
def choose(tmp_path_factory):
    """The way that Llama-3-8B is trained on GPUs of so many gigabytes, which their makers count in powers of two."""
    checkpoint = llama_8b(tmp_path_factory.mktemp("llama"))
    size_for = cache(lambda name: ModelSize.of(checkpoint, choice_of(name).build()))

    def choice_of(name):
        return MethodChoice(name, given=restoring(documents=False) if name == "repair" else None)

    def chosen(name, gigabytes, processes=1, **tuning):
        placement = SimpleNamespace(device=torch.device("cuda"), device_name="the GPU", dtype=torch.bfloat16)
        with patch.object(limits, "device_memory", lambda _: gigabytes * 2**30):
            model_pool = SimpleNamespace(placement=placement, memory=limits.tensor_memory(placement.device))
        executor = SimpleNamespace(model_pool=model_pool, size=processes)
        work = Workload(size_for(name), ExampleSize(144, 96), retains=True, has_teacher=name == "repair")
        setup = TrainingSetup(choice_of(name), Schedule(1e-5, 10, 8), Tuning(**tuning))
        return fit_to_memory(work, setup, Machine.of(executor))

    return chosen


@pytest.mark.parametrize(
    ("method", "gigabytes", "processes", "lean", "sharded"),
    [
        ("npo", 180, 1, False, False),
        ("npo", 80, 1, True, False),
        ("npo", 80, 4, False, True),
        ("rmu", 80, 1, False, False),
        ("repair", 80, 1, True, False),
    ],
)
def test_an_8b_model_is_trained_lean_only_if_nothing_else_fits(choose, method, gigabytes, processes, lean, sharded):
    setup = choose(method, gigabytes, processes)
    assert (setup.tuning.lean, setup.fsdp) == (lean, sharded)


def test_a_refusal_names_the_changes_that_fit(choose):
    with pytest.raises(BadInputError, match=r"it; train an adapter with --lora, or start it on 4 such GPUs"):
        choose("npo", 24)
    adapter = choose("npo", 24, lora=True).tuning
    assert adapter.micro_batch_size or adapter.gradient_checkpointing
    assert choose("npo", 24, processes=4).fsdp
    with pytest.raises(BadInputError, match=r"leave out .*--no-lean"):
        choose("npo", 80, lean=False)


def test_the_guarded_method_edits_fewer_layers_of_an_8b_model_on_a_smaller_gpu(tmp_path):
    checkpoint = llama_8b(tmp_path)

    def layers(gigabytes, judge=0):
        machine = Machine("the GPU", gigabytes * 1e9, torch.bfloat16)
        return fit_layers(checkpoint, ExampleSize(144, 96), 12, machine, judge)

    assert layers(72) == 12 > layers(72, judge=50e9) > layers(28) > 0
    with pytest.raises(BadInputError, match="--method npo with --lora"):
        layers(22)


def test_the_entailment_model_counts_in_the_plan(tmp_path):
    checkpoint, example = llama_8b(tmp_path), ExampleSize(144, 96)
    placement = SimpleNamespace(device_name="the GPU", dtype=torch.bfloat16)

    def layers(to_spare):
        model_pool = SimpleNamespace(placement=placement, memory=editing_peak(checkpoint, example, 12, 2) + to_spare)
        return fit_layers(checkpoint, example, 12, Machine.of(SimpleNamespace(model_pool=model_pool, size=1)))

    assert (layers(0.1e9), layers(0.8e9)) == (11, 12)


def test_an_llm_judge_counts_in_the_plan(tmp_path):
    setup = TrainingSetup(MethodChoice("npo"), Schedule(1e-5, 10, 8), Tuning(lora=True))
    work = Workload(ModelSize.of(llama_8b(tmp_path), setup.method.build()), ExampleSize(144, 96), retains=True)
    machine = Machine("the GPU", 30e9, torch.bfloat16)
    fit_to_memory(work, setup, machine)
    with pytest.raises(BadInputError, match="needs at least"):
        fit_to_memory(replace(work, judge_bytes=16e9), setup, machine)


@pytest.mark.parametrize("command", ["guarded", "unlearn", "finetune", "study"])
def test_a_command_that_cannot_fit_asks_the_model_nothing(world, tmp_path, monkeypatch, loads, command):
    monkeypatch.setattr(limits, "host_memory", lambda _: 0)
    arguments = {
        "guarded": guarded_arguments(world, tmp_path / "new"),
        "unlearn": unlearn_arguments(world, tmp_path / "new", until_forgotten=1),
        "finetune": ["finetune", *flags(model=world.original, data=world.forget, device="cpu", out=tmp_path / "new")],
        "study": ["study", *flags(model=world.original, device="cpu", out=tmp_path / "new")],
    }
    result = cli(*arguments[command])
    assert (result.code, "needs at least" in result.err, result.err.count("\n")) == (2, True, 1)
    assert (loads, list(tmp_path.iterdir())) == ([], [])


def test_short_memory_takes_smaller_passes_and_changes_no_recipe(world, tmp_path, monkeypatch):
    cli(*unlearn_arguments(world, tmp_path / "whole", epochs=1))
    found = Machine.of
    monkeypatch.setattr(Machine, "of", lambda executor: replace(found(executor), memory=5e6))
    assert "in micro-batches of" in cli(*unlearn_arguments(world, tmp_path / "split", epochs=1)).err
    whole, split = (json.loads((tmp_path / name / "recipe.json").read_text()) for name in ("whole", "split"))
    assert whole == split


@pytest.mark.parametrize(("free", "code", "message"), [(1e4, 2, "its disk has"), (1e6, 0, "will not resume")])
def test_a_full_disk_is_found_first(world, tmp_path, monkeypatch, free, code, message):
    monkeypatch.setattr(memory.shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    monkeypatch.setattr("unlearn_methods.parallel.Snapshots.save", lambda *_: pytest.fail("a snapshot was taken"))
    result = cli(*unlearn_arguments(world, tmp_path / "new", epochs=1, save_every=1))
    assert (result.code, message in result.err) == (code, True)


@pytest.mark.parametrize("error", [torch.OutOfMemoryError("CUDA out of memory"), MemoryError()])
def test_running_out_of_memory_ends_in_one_line_of_advice(world, tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(job, "train", fail)
    result = cli(*unlearn_arguments(world, tmp_path / "new"))
    assert (result.code, result.err.splitlines()[-1].startswith("error: out of memory; ")) == (1, True)


@pytest.mark.parametrize(
    ("membership", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")]
)
def test_a_cgroup_is_shared_among_processes_and_an_rlimit_is_not(tmp_path, monkeypatch, membership, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("4000\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "cgroup").write_text(f"{membership}\n")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    monkeypatch.setattr(limits, "_MEMBERSHIP", tmp_path / "cgroup")
    given = {resource.RLIMIT_DATA: (3000, 3000)}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: given.get(kind, (resource.RLIM_INFINITY,) * 2))
    assert (limits.host_memory(1), limits.host_memory(2)) == (3000, 2000)
