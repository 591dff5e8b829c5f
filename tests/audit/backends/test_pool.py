"""Choosing the device, and planning which models stay loaded. GPUs are simulated by their size alone."""

import errno
import os
import resource
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from transformers import PreTrainedModel

from audit.backends import limits, pool
from audit.backends.checkpoint import Checkpoint, find_checkpoint
from audit.backends.engine.batching import OUT_OF_MEMORY, Budget, in_batches
from audit.backends.in_memory import eval_mode
from audit.backends.loading import Placement, load_model
from audit.backends.pool import ModelPool
from audit.config import Hardware
from audit.errors import AuditError, BadInputError
from audit.runtime import executor
from audit.scoring.evaluator import AnswerJob
from tests import tiny
from tests.commands import audit_arguments, cli
from tests.sizes import llama_8b

CPU = Placement.on(torch.device("cpu"))


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    return llama_8b(tmp_path_factory.mktemp("llama"))


@pytest.fixture
def gpu(monkeypatch):
    """Makes a pool on a GPU of so many gigabytes. Its `loads` count each model's, and nothing is really loaded."""
    loads = Counter()
    monkeypatch.setattr(Checkpoint, "fingerprint", property(lambda checkpoint: checkpoint.source))
    monkeypatch.setattr(pool, "load_model", lambda checkpoint, _: loads.update([checkpoint.source]))
    monkeypatch.setattr(pool, "Engine", lambda *_, **__: SimpleNamespace(fast=True))
    monkeypatch.setattr(pool, "release_memory", lambda: None)
    for encoder in ("load_embedder", "YesNoModel", "EntailmentModel"):
        monkeypatch.setattr(pool, encoder, lambda *_, name=encoder: loads.update([name]))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "the GPU")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)

    def of_size(gigabytes, dtype=torch.bfloat16):
        properties = SimpleNamespace(total_memory=gigabytes * 1e9)
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: properties)
        return ModelPool(Placement(torch.device("cuda", 0), dtype)), loads

    return of_size


@pytest.mark.parametrize(("gigabytes", "loads_of_each"), [(80, 1), (24, 3)])
def test_three_rounds_of_a_search_keep_the_8b_models_that_fit(gpu, llama, gigabytes, loads_of_each):
    model_pool, loads = gpu(gigabytes)
    writer, original, checkpoint = (replace(llama, source=name) for name in ("writer", "original", "checkpoint"))
    for _ in range(3):
        model_pool.engine(writer), model_pool.embedder("embedder"), model_pool.referee("referee")
        for model in (original, checkpoint):
            model_pool.engine(model), model_pool.entailment
    encoders = dict.fromkeys(("load_embedder", "YesNoModel", "EntailmentModel"), 1)
    assert loads == encoders | dict.fromkeys(("writer", "original", "checkpoint"), loads_of_each)


def test_a_model_that_cannot_fit_is_refused_unloaded_with_the_changes_that_help(gpu, llama):
    model_pool, loads = gpu(24, torch.float32)
    with pytest.raises(BadInputError, match=r"needs 32\.7 GB, and the GPU has 21\.8 GB for it; give --dtype bfloat16"):
        model_pool.engine(llama)
    with pytest.raises(BadInputError, match=r"for it; use a device with more memory$"):
        gpu(16)[0].engine(llama)  # `unlearn` and `repair` get here, and have no --device-map.
    with pytest.raises(BadInputError, match="for it; spread it over several GPUs with --device-map"):
        gpu(16)[0].check_fits(llama, may_spread=True)
    assert not loads


def test_a_load_that_runs_out_of_memory_is_tried_again_alone(gpu, llama, monkeypatch):
    model_pool, loads = gpu(80)
    model_pool.engine(llama)

    def load(*_):
        loads.update(["embedder"])
        raise BadInputError("the embedder cannot be loaded") from torch.OutOfMemoryError()

    monkeypatch.setattr(pool, "load_embedder", load)
    with pytest.raises(AuditError, match="out of memory"):
        model_pool.embedder("embedder")
    model_pool.engine(llama)
    assert loads == {llama.source: 2, "embedder": 2}


def test_the_batch_budget_is_the_same_beside_other_models_and_with_an_adapter(gpu, monkeypatch):
    devices = gpu(24)[0].placement.devices
    alone = limits.batch_memory(devices, 16.06e9)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda _: 20e9)
    assert limits.batch_memory(devices, 16.06e9 + 84e6) == alone == 2.5 * 2**30


def test_an_audit_over_the_processs_limit_is_refused_before_any_work(world, tmp_path, monkeypatch, loads):
    given = {resource.RLIMIT_DATA: (10**9, 10**9)}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: given.get(kind, (resource.RLIM_INFINITY,) * 2))
    result = cli(*audit_arguments(world, tmp_path / "run"))
    assert (result.code, result.err.count("\n"), "use a device with more memory" in result.err) == (2, 1, True)
    assert (loads, list(tmp_path.iterdir())) == ([], [])
    assert "does not fit" in cli(*audit_arguments(world, tmp_path / "run", dry_run=True)).out


def test_an_rlimit_also_counts_the_files_that_are_being_converted(llama, monkeypatch):
    given = {resource.RLIMIT_DATA: (45 * 10**9,) * 2}
    monkeypatch.setattr(limits.psutil, "virtual_memory", lambda: SimpleNamespace(total=45e9))
    monkeypatch.setattr(limits, "_cgroup_limits", list)
    monkeypatch.setattr(resource, "getrlimit", lambda kind: given.get(kind, (resource.RLIM_INFINITY,) * 2))
    with pytest.raises(BadInputError, match=r"needs 48\.2 GB, and cpu has 42\.8 GB for it; give --dtype bfloat16"):
        ModelPool(CPU).check_fits(llama)
    beside, writer = [pool.MemoryNeed(20e9)], pool.need_of(replace(llama, int8=True), CPU)
    assert pool.together([writer, *beside]) < ModelPool(CPU).memory
    assert (ModelPool(CPU)._has_space_for(writer), ModelPool(CPU)._has_space_for(writer, beside)) == (True, False)
    given.clear()
    assert ModelPool(CPU).fits(llama)


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("std::bad_alloc")])
def test_memory_that_runs_out_outside_a_batch_is_one_line(world, tmp_path, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(AnswerJob, "__call__", fail)
    result = cli(*audit_arguments(world, tmp_path))
    assert (result.code, result.err.splitlines()[-1], "Traceback" in result.err) == (
        1,
        f"error: {OUT_OF_MEMORY}",
        False,
    )


def test_the_other_processes_keep_models_while_the_first_does():
    follower, seen = executor.Executor(ModelPool(CPU)), []
    orders = [executor._Order(None, [], several) for several in (True, False)]
    follower._broadcast = iter([*orders, executor._Dismissal(succeeded=True)]).__next__
    follower._work = lambda _: seen.append(follower.model_pool.holds_several)
    follower.follow()
    assert seen == [True, False]


@pytest.mark.skipif(torch.accelerator.is_available(), reason="this machine's GPU works")
def test_a_gpu_that_torch_cannot_use_is_not_passed_over(tmp_path, monkeypatch):
    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(executor, "_DEVICE_FILES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    with pytest.raises(BadInputError, match=r"cannot use; install .* or give --device cpu"):
        executor.claim_placement(Hardware())
    assert executor.claim_placement(Hardware("cpu")) == CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert executor.claim_placement(Hardware()) == CPU


@pytest.mark.parametrize(("is_recent", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_mac_takes_bfloat16_if_its_system_has_it(monkeypatch, is_recent, dtype):
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda *_: is_recent)
    assert Placement.on(torch.device("mps")).dtype == dtype


def test_no_model_is_loaded_with_hub_kernels(world, monkeypatch):
    wanted = []
    monkeypatch.setenv("USE_HUB_KERNELS", "1")
    monkeypatch.setattr(PreTrainedModel, "set_use_kernels", lambda _, use, *__, **___: wanted.append(use))
    monkeypatch.setattr(pool, "EntailmentModel", lambda *_: tiny.AutoModelForCausalLM.from_pretrained(world.original))
    load_model(find_checkpoint(world.original), CPU), ModelPool(CPU).entailment
    assert (wanted, os.environ["USE_HUB_KERNELS"]) == ([False, False], "1")


def test_a_callers_model_gives_up_its_hub_kernels_for_an_audit_and_gets_them_back(world):
    kernels = pytest.importorskip("kernels")
    model = tiny.AutoModelForCausalLM.from_pretrained(world.original, use_kernels=True).train()
    with eval_mode(model):
        assert not model.use_kernels
    assert (model.use_kernels, model.kernels_mode) == (True, kernels.Mode.TRAINING)


def test_batches_run_without_cudnn_attention():
    enabled = torch.backends.cuda.cudnn_sdp_enabled
    assert (in_batches([1], lambda _: [enabled()], lambda _: (1, 1), Budget(1)), enabled()) == ([False], True)


@pytest.mark.parametrize("error", [OSError, lambda _, text: RuntimeError(f"I/O error: {text} (os error 28)")])
def test_a_download_names_a_full_disk(monkeypatch, error):
    def download(*_, **__):
        raise error(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    with pytest.raises(AuditError, match="is full; free some of it"):
        find_checkpoint("lab/other")
