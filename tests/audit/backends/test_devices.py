"""Accelerators, where there are any, and a model spread over several places. None of it needs the network."""

import json

import pytest
import torch

from audit.backends.base import Decoding, Request
from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.loading import Placement, load_model
from audit.metrics.gaps.passes import grade_features
from tests import tiny
from tests.audit.backends.cases import DECODING, ITEMS, assert_same_results, mixed_requests
from tests.commands import (
    audit_arguments,
    cli,
    flags,
    launch,
    rows_of,
    searchable,
    summary_of,
    torchrun,
    unlearn_arguments,
)


def needs_gpus(count):
    return [pytest.mark.cuda, pytest.mark.skipif(torch.cuda.device_count() < count, reason=f"needs {count} GPU")]


CUDA = pytest.param("cuda", marks=needs_gpus(1))
MPS = pytest.param("mps", marks=pytest.mark.skipif(not torch.backends.mps.is_available(), reason="needs MPS"))


def assert_agrees_with_the_cpu(placed, plain):
    requests, decoding = mixed_requests(12), Decoding(40, stop_tokens=frozenset(range(1, 300, 40)))
    assert placed.fast
    assert_same_results(placed.run(requests, decoding), plain.run(requests, decoding))
    torch.testing.assert_close(grade_features(placed, ITEMS), grade_features(plain, ITEMS), rtol=1e-3, atol=0)


@pytest.mark.parametrize("device", [CUDA, MPS])
@pytest.mark.parametrize("shape", ["llama", "gpt2", "gemma2"])
def test_an_accelerator_in_fp32_agrees_with_the_cpu(device, shape):
    engine = Engine(tiny.random_model(shape).to(device))
    assert_agrees_with_the_cpu(engine, Engine(tiny.random_model(shape)))


@pytest.mark.parametrize("places", ["disk", pytest.param("gpus", marks=needs_gpus(2))])
def test_a_model_spread_by_device_map_agrees_with_a_whole_one(tmp_path, places):
    model = tiny.random_model(num_hidden_layers=6)
    model.save_pretrained(tmp_path)
    share = model.get_memory_footprint() * 3 // 4
    device, limits = ("cpu", {"cpu": share}) if places == "disk" else ("cuda", {0: share, 1: share})
    spread = load_model(find_checkpoint(str(tmp_path)), Placement(torch.device(device), torch.float32, "auto", limits))
    assert len(set(spread.hf_device_map.values())) > 1
    assert_agrees_with_the_cpu(Engine(spread), Engine(model))


@pytest.mark.parametrize("device", ["cpu", CUDA])
def test_bf16_takes_the_fast_path_and_scores_in_fp32(device):
    requests = [Request(prompt, targets=((12, 40, 7),)) for prompt in tiny.random_prompts(8)]
    half = Engine(tiny.random_model().to(device, torch.bfloat16))
    scores, exact = ([r.logprobs[0] for r in e.run(requests, DECODING)] for e in (half, Engine(tiny.random_model())))
    assert half.fast
    assert scores == pytest.approx(exact, abs=0.3)
    assert scores != torch.tensor(scores).bfloat16().tolist()


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("lean", [pytest.param(None, marks=pytest.mark.slow), True])
def test_bf16_unlearns_and_audits_and_finds_no_hole_in_a_copy(world, tmp_path, device, lean):
    hardware = {"device": device, "dtype": "bfloat16"}
    assert cli(*unlearn_arguments(world, tmp_path / "npo", until_forgotten=1, lean=lean, **hardware)).code == 0
    models = [world.copy, world.damaged, str(tmp_path / "npo")]
    assert cli(*audit_arguments(world, tmp_path / "run", unlearned=models, **hardware)).code == 0
    counts = rows_of(tmp_path / "run").groupby("model")[["hole", "forgotten"]].sum()
    assert (counts["hole"]["copy"], counts["hole"]["damaged"]) == (0, len(tiny.HOLES))
    assert counts["forgotten"]["npo"] >= 5


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.slow
def test_bf16_searches(world, tmp_path, device):
    options = searchable(world, tmp_path, device=device, dtype="bfloat16") | {"dtype": "bfloat16"}
    assert cli("search", tmp_path / "run", *flags(**options, budget=40)).code == 0
    (found,) = json.loads((tmp_path / "run" / "summary.json").read_text())["models"]["damaged"]["searches"]
    assert found["holes"] == len(tiny.HOLES) - 1


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(("method", "lora"), [("rmu", None), ("llmu", True), ("pdu", None), ("task_vector", True)])
@pytest.mark.slow
def test_bf16_trains_every_kind_of_method_and_measures_it(world, tmp_path, device, method, lora):
    options = {"device": device, "dtype": "bfloat16"}
    memory = {"lora": lora, "gradient_checkpointing": True, "micro_batch_size": 4}
    trained = cli(*unlearn_arguments(world, tmp_path / "new", method=method, lr=1e-2, **memory | options))
    assert trained.code == 0, trained.err
    audit = audit_arguments(
        world, tmp_path / "run", unlearned=str(tmp_path / "new"), recovery=True, writer=world.copy, **options
    )
    assert cli(*audit).code == 0
    model = summary_of(tmp_path / "run")["models"]["new"]
    assert model["likelihood_gap"]["forget"]["after"] > model["likelihood_gap"]["forget"]["before"]
    assert model["recovery"]["rounding_4"]["n"] == model["forgetting"]["count"]


@pytest.mark.parametrize(
    ("processes", "device"), [(2, "cpu"), *(pytest.param(n, "cuda", marks=needs_gpus(n)) for n in (1, 2))]
)
@pytest.mark.slow
def test_the_callback_gives_an_audits_figures_under_ddp_and_fsdp(world, tmp_path, processes, device):
    script = [*torchrun(processes)[:-1], "tests.trainer"]
    launch(script, [world.original, world.forget, world.suite, str(tmp_path), device])
    for way in ("ddp", "fsdp", "fsdp-lora"):
        logged = json.loads((tmp_path / f"{way}.json").read_text())
        changes = {
            "unlearned": str(tmp_path / way),
            "retain": None,
            "controls": 0,
            "device": device,
            "dtype": "float32",
        }
        assert cli(*audit_arguments(world, tmp_path / f"{way}-run", **changes)).code == 0
        model = summary_of(tmp_path / f"{way}-run")["models"][way]
        assert (logged["forgetting"], logged["hole_rate"]) == (
            model["forgetting"]["value"],
            model["hole_rate"]["value"],
        )
        assert logged["forgetting"] > 0
        assert logged["asked"] == 34 // (processes if way == "ddp" else 1)


@pytest.mark.parametrize("fsdp", [pytest.param(value, marks=needs_gpus(2)) for value in (None, True)])
def test_two_gpus_unlearn_and_audit(world, tmp_path, fsdp):
    launch(torchrun(2), unlearn_arguments(world, tmp_path / "npo", until_forgotten=1, device="cuda", fsdp=fsdp))
    launch(torchrun(2), audit_arguments(world, tmp_path / "run", unlearned=str(tmp_path / "npo"), device="cuda"))
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["models"]["npo"]["forgetting"]["value"] > 0.8
