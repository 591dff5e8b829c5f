"""Whole commands on an accelerator that is written in Python. They choose it themselves, as they would a GPU."""

import gc
import json
import os
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import numpy as np
import pytest
import torch

from audit.backends import pool
from audit.backends.engine.batching import OUT_OF_MEMORY
from tests import second_device, tiny
from tests.commands import audit_arguments, cli, flags, guarded_arguments, rows_of, summary_of, unlearn_arguments
from tests.forked import CONTEXT
from tests.second_device import ALLOCATOR

WEIGHTS = 300_000  # About the bytes of a tiny model in bfloat16.


def _start(cache):
    os.environ["UNLEARN_AUDIT_CACHE"] = cache
    second_device.register()


def _command(arguments, free):
    gc.collect()
    ALLOCATOR.free, ALLOCATOR.peak, ALLOCATOR.failures = ALLOCATOR.used + free, 0, 0
    with patch.object(pool, "load_model", wraps=pool.load_model) as load:
        result = cli(*arguments)
    result.loads = [call.args[0].source for call in load.call_args_list]
    result.peak, result.failures = ALLOCATOR.peak, ALLOCATOR.failures
    return result


def _mistakes():
    ALLOCATOR.free = second_device.TOTAL_MEMORY
    there = torch.ones(3, device=second_device.NAME)
    for mistake in (lambda: there + torch.ones(3), lambda: np.asarray(there)):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()
    return (there + 1).tolist()


@pytest.fixture(scope="module")
def process():
    with ProcessPoolExecutor(1, CONTEXT, _start, (os.environ["UNLEARN_AUDIT_CACHE"],)) as running:
        yield running


@pytest.fixture(scope="module")
def run(process):
    """Runs a command on the device, of which `free` bytes are not taken by other programs."""
    return lambda arguments, free=10**9: process.submit(_command, list(map(str, arguments)), free).result(300)


def holes_of(folder):
    return set(rows_of(folder).query("hole and model == 'damaged'")["question"])


def test_the_device_refuses_what_a_gpu_refuses(process):
    assert process.submit(_mistakes).result(300) == [2, 2, 2]


def test_an_audit_with_grade_and_a_search_load_each_model_once(world, tmp_path, run):
    suite = tiny.write_questions(tmp_path / "few.jsonl", [tiny.HOLES[0], *tiny.NEIGHBOURS[5:9]])
    models = [f"damaged={world.damaged}", f"copy={world.copy}"]
    options = {"suite": suite, "unlearned": models, "device": None, "no_grade": None, "grade_all": True}
    audit = run(audit_arguments(world, tmp_path / "run", **options))
    assert audit.code == 0, audit.err
    assert (second_device.TITLE in audit.err.splitlines()[0], audit.loads) == (True, [world.original, world.damaged])
    rows = rows_of(tmp_path / "run")
    assert list(rows.query("hole")[["model", "question"]].itertuples(index=False)) == [("damaged", tiny.HOLES[0][0])]
    assert (rows.query("hole")["grade_change"] > 0).all()
    hardware = json.loads((tmp_path / "run" / "run.json").read_text())["hardware"]
    assert (hardware["device"], hardware["dtype"]) == (second_device.TITLE, "bfloat16")

    questions = tiny.write_questions(tmp_path / "pool.jsonl", tiny.FORGET + tiny.NEIGHBOURS + tiny.UNTAUGHT)
    search = run(["search", tmp_path / "run", *flags(model="damaged", pool=questions, writer=world.damaged, budget=40)])
    assert search.code == 0, search.err
    assert sorted(search.loads) == sorted([world.original, world.damaged])
    assert summary_of(tmp_path / "run")["models"]["damaged"]["searches"][0]["holes"] == len(tiny.HOLES) - 1


def test_short_memory_takes_smaller_batches_and_finds_the_same_holes(world, tmp_path, run):
    audit = run(audit_arguments(world, tmp_path, device=None, no_retests=True), free=6 * WEIGHTS)
    assert audit.code == 0, audit.err
    assert (audit.failures > 0, holes_of(tmp_path)) == (True, {question for question, _ in tiny.HOLES})


@pytest.mark.parametrize(
    ("arguments", "free"),
    [(audit_arguments, WEIGHTS // 3), (audit_arguments, WEIGHTS), (unlearn_arguments, 6 * WEIGHTS)],
)
def test_running_out_of_memory_is_one_line(world, tmp_path, run, arguments, free):
    result = run(arguments(world, tmp_path / "out", device=None), free)
    last = result.err.splitlines()[-1]
    assert (result.code, "Traceback" in result.err, last.startswith("error: out of memory; ")) == (1, False, True)
    assert (OUT_OF_MEMORY in last) == (arguments is audit_arguments)


def test_the_guarded_method_forgets_in_bfloat16(world, tmp_path, run):
    result = run(guarded_arguments(world, tmp_path / "new", device=None))
    assert (result.code, f"on {second_device.TITLE}" in result.err) == (0, True), result.err


def test_a_training_forgets(world, tmp_path, run):
    result = run(unlearn_arguments(world, tmp_path / "npo", until_forgotten=1, device=None, dtype="float32"))
    assert (result.code, f"on {second_device.TITLE}" in result.err) == (0, True), result.err
    assert result.peak > 8 * WEIGHTS  # Weights, gradients and AdamW's two moments, in fp32.
    assert cli(*audit_arguments(world, tmp_path / "run", unlearned=str(tmp_path / "npo"), no_retests=True)).code == 0
    assert summary_of(tmp_path / "run")["models"]["npo"]["forgetting"]["count"] >= 5
