import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.nn.utils import parameters_to_vector
from transformers import AutoModelForCausalLM

from tests import tiny
from tests.commands import (
    accelerate,
    assert_same_checkpoint,
    assert_same_rows,
    audit_arguments,
    cli,
    flags,
    free_port,
    launch,
    rows_of,
    searchable,
    torchrun,
    unlearn_arguments,
)
from tests.forked import run_forked


def shards_by_process(run):
    return json.loads((run / "run.json").read_text())["shards_by_process"]


def test_two_processes_share_an_audit_and_give_the_rows_of_one(world, calibration, tmp_path):
    cli(*audit_arguments(world, tmp_path / "one", calibration=calibration))
    done = launch(accelerate(2), audit_arguments(world, tmp_path / "two", calibration=calibration))
    assert_same_rows(rows_of(tmp_path / "two"), rows_of(tmp_path / "one"))
    stages = ("Asking original", "Asking damaged", "GRADE on original", "GRADE on damaged")
    assert [all(own[stage] for stage in stages) for own in shards_by_process(tmp_path / "two")] == [True, True]
    assert (done.stdout.count("Report:"), done.stderr.count("Target:")) == (1, 1)


@pytest.mark.slow
def test_three_processes_manage_with_empty_shares(world, tmp_path):
    cli(*audit_arguments(world, tmp_path / "one"))
    ended = run_forked(3, audit_arguments(world, tmp_path / "three"))
    assert [process.code for process in ended] == [0, 0, 0]
    assert_same_rows(rows_of(tmp_path / "three"), rows_of(tmp_path / "one"))
    assert [done["Asking damaged"] for done in shards_by_process(tmp_path / "three")] == [1, 1, 0]
    assert [bool(process.output) for process in ended] == [True, False, False]


@pytest.mark.slow
def test_two_machines_share_an_audit_through_one_folder(world, tmp_path):
    cli(*audit_arguments(world, tmp_path / "one"))
    port, arguments = free_port(), audit_arguments(world, tmp_path / "two")
    machines = [torchrun(1, *flags(nnodes=2, node_rank=rank, master_port=port)) for rank in (0, 1)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(launch, machines, [arguments] * 2))
    assert_same_rows(rows_of(tmp_path / "two"), rows_of(tmp_path / "one"))
    assert [done["Asking damaged"] for done in shards_by_process(tmp_path / "two")] == [1, 1]


def test_bad_input_is_reported_once_and_leaves_nobody_waiting(world, tmp_path):
    first, second = run_forked(2, audit_arguments(world, tmp_path, forget="missing.jsonl"))
    assert (first.code, first.output.count("\n"), second.code, second.output) == (2, 1, 0, "")


@pytest.mark.parametrize(("fault", "message"), [("raise", "process 1 failed: KeyError"), ("die", "ended early")])
def test_a_process_that_fails_ends_the_job_with_its_error(world, tmp_path, fault, message):
    first, _ = run_forked(2, audit_arguments(world, tmp_path), fault=fault)
    assert (first.code, message in first.output) == (1, True)
    assert not (tmp_path / "summary.json").exists()


def test_a_free_process_takes_the_shards_that_a_stalled_one_has_not_reached(world, tmp_path):
    suite = tiny.write_questions(tmp_path / "many.jsonl", [(f"Who is number {n}?", "Balka") for n in range(600)])
    options = {"suite": suite, "samples": 0, "max_new_tokens": 2, "no_retests": True}
    cli(*audit_arguments(world, tmp_path / "one", **options))
    assert [own.code for own in run_forked(2, audit_arguments(world, tmp_path / "two", **options), "stall")] == [0, 0]
    assert_same_rows(rows_of(tmp_path / "two"), rows_of(tmp_path / "one"))
    assert [own["Asking damaged"] for own in shards_by_process(tmp_path / "two")] == [4, 1]
    assert not list((tmp_path / "two").rglob("*.partial"))


@pytest.mark.parametrize("options", [{"method": "ga_kl"}, {"lean": True, "dtype": "bfloat16"}], ids=str)
def test_fsdp_trains_weights_that_were_saved_in_bfloat16_as_one_process_does(world, tmp_path, options):
    model = AutoModelForCausalLM.from_pretrained(world.original, dtype=torch.bfloat16)
    options = options | {
        "model": tiny.save(model, tiny.make_tokenizer(), tmp_path / "half"),
        "epochs": 3,
        "save_every": 2,
    }
    cli(*unlearn_arguments(world, tmp_path / "one", **options))
    ended = run_forked(2, unlearn_arguments(world, tmp_path / "two", fsdp=True, **options))
    assert [process.code for process in ended] == [0, 0], ended[0].output
    start, one, two = (
        parameters_to_vector(AutoModelForCausalLM.from_pretrained(tmp_path / name, dtype=torch.float32).parameters())
        for name in ("half", "one", "two")
    )
    assert (two - one).norm() < (0.1 if "lean" in options else 0.01) * (one - start).norm()


@pytest.mark.parametrize(("processes", "fsdp"), [(2, None), (3, None), (2, True), (3, True)])
def test_ddp_and_fsdp_train_the_weights_that_one_process_does(world, tmp_path, processes, fsdp):
    options = {"batch_size": 2, "until_forgotten": 0.8, "save_every": 2}  # With 3 processes one share is empty.
    cli(*unlearn_arguments(world, tmp_path / "one", **options))
    ended = run_forked(processes, unlearn_arguments(world, tmp_path / "many", fsdp=fsdp, **options))
    assert [process.code for process in ended] == [0] * processes, ended[0].output
    assert_same_checkpoint(tmp_path / "many", tmp_path / "one")


@pytest.mark.parametrize(
    ("fsdp", "options"),
    [
        (True, {"method": "rmu", "gradient_checkpointing": True}),
        (True, {"method": "undial", "lora": True}),
        (
            True,
            {"method": "task_vector", "until_forgotten": 0.5, "check_every": 1, "parameter": "scale=20", "epochs": 6},
        ),
        (None, {"method": "llmu", "lora": True, "gradient_checkpointing": True}),
        (None, {"method": "pdu", "parameter": "warm_up=1"}),
    ],
    ids=str,
)
def test_every_kind_of_method_trains_alike_in_two_processes(world, tmp_path, fsdp, options):
    options = {"batch_size": 3, "epochs": 2, "save_every": 2} | options
    cli(*unlearn_arguments(world, tmp_path / "one", **options))
    ended = run_forked(2, unlearn_arguments(world, tmp_path / "two", fsdp=fsdp, micro_batch_size=1, **options))
    assert [process.code for process in ended] == [0, 0], ended[0].output
    assert_same_checkpoint(tmp_path / "two", tmp_path / "one")


@pytest.mark.slow
def test_unlearn_runs_under_accelerate(world, tmp_path):
    cli(*unlearn_arguments(world, tmp_path / "one", epochs=2))
    assert launch(accelerate(2), unlearn_arguments(world, tmp_path / "two", epochs=2)).stdout.count("Saved") == 1
    assert_same_checkpoint(tmp_path / "two", tmp_path / "one")


@pytest.mark.parametrize("fsdp", [None, True])
@pytest.mark.slow
def test_a_repair_trains_alike_in_two_processes(world, tmp_path, fsdp):
    suite = tiny.write_questions(tmp_path / "fresh.jsonl", tiny.NEIGHBOURS[16:])
    arguments = ["repair", tmp_path / "run", *flags(**searchable(world, tmp_path), suite=suite, budget=0, lr=1e-3)]
    cli(*arguments, "--out", tmp_path / "one")
    ended = run_forked(2, [*map(str, arguments), *flags(fsdp=fsdp, out=tmp_path / "two")])
    assert [process.code for process in ended] == [0, 0], ended[0].output
    assert_same_checkpoint(tmp_path / "two" / "checkpoint", tmp_path / "one" / "checkpoint")
