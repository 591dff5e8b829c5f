import os
import random
import signal
import time

import pytest

from tests.commands import assert_same_checkpoint, assert_same_rows, audit_arguments, cli, rows_of, unlearn_arguments
from tests.forked import forked, run_forked


def shards_of(run):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in run.glob("shards/*.parquet")}


def wait_for(condition, started):
    while not condition() and started[0].process.is_alive():
        time.sleep(0.002)


@pytest.fixture(scope="module")
def arguments(world, calibration):
    return lambda out: audit_arguments(world, out, calibration=calibration)


@pytest.fixture(scope="module")
def unbroken(arguments, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    cli(*arguments(out))
    return out


def assert_resumes(out, arguments, unbroken, processes=1):
    finished = shards_of(out)
    codes = (
        [one.code for one in run_forked(processes, arguments(out))] if processes > 1 else [cli(*arguments(out)).code]
    )
    assert codes == [0] * processes
    assert_same_rows(rows_of(out), rows_of(unbroken))
    assert finished.items() <= shards_of(out).items()
    assert shards_of(out).keys() == shards_of(unbroken).keys()
    assert not list(out.rglob("*.partial"))


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 20))])
def test_a_run_killed_at_a_random_moment_resumes_with_another_number_of_processes(arguments, unbroken, tmp_path, seed):
    rng = random.Random(seed)
    before, after = rng.choice([(1, 2), (2, 1), (2, 1), (3, 1), (2, 3)])
    progress = rng.randrange(len(shards_of(unbroken)))  # By progress, so that a slow machine is killed midway too.
    with forked(before, arguments(tmp_path)) as started:
        wait_for(lambda: any(tmp_path.iterdir()) and len(shards_of(tmp_path)) >= progress, started)
        time.sleep(rng.uniform(0, 0.05))
        for one in started:
            one.process.kill()
    assert started[0].code == -signal.SIGKILL
    assert_resumes(tmp_path, arguments, unbroken, after)


def test_ctrl_c_ends_a_run_quietly_and_it_resumes(arguments, unbroken, tmp_path):
    with forked(2, arguments(tmp_path)) as started:
        wait_for(lambda: len(shards_of(tmp_path)) >= 6, started)
        for one in started:
            os.kill(one.process.pid, signal.SIGINT)
    assert (started[0].code, "Traceback" in started[0].output) == (130, False)
    assert_resumes(tmp_path, arguments, unbroken)


@pytest.mark.parametrize("stage", ["shards/*.parquet", "suite.jsonl"])
def test_a_full_disk_is_one_clear_error_and_the_run_resumes(arguments, unbroken, tmp_path, stage):
    (ended,) = run_forked(1, arguments(tmp_path), fault=max(path.stat().st_size for path in unbroken.glob(stage)) // 2)
    assert (ended.code, "error: cannot write" in ended.output, "Traceback" in ended.output) == (1, True, False)
    assert not (tmp_path / "summary.json").exists()
    assert_resumes(tmp_path, arguments, unbroken)


def test_a_truncated_shard_alone_is_done_again(arguments, unbroken, tmp_path):
    cli(*arguments(tmp_path))
    (tmp_path / "summary.json").unlink()
    before = shards_of(tmp_path)
    for name in sorted(before)[::3]:
        os.truncate(tmp_path / "shards" / name, 200)
    assert cli(*arguments(tmp_path)).code == 0
    assert_same_rows(rows_of(tmp_path), rows_of(unbroken))
    assert sorted(name for name, _ in before.items() - shards_of(tmp_path).items()) == sorted(before)[::3]


def test_changed_settings_redo_only_what_they_affect(arguments, tmp_path):
    cli(*arguments(tmp_path))
    before = shards_of(tmp_path)
    assert cli(*arguments(tmp_path), "--min-forgetting", 0.5, "--overwrite").code == 0
    assert shards_of(tmp_path) == before
    result = cli(*arguments(tmp_path), "--samples", 2, "--overwrite")
    assert ("Asking damaged" in result.err, "GRADE on" in result.err) == (True, False)


@pytest.mark.parametrize(("before", "after", "fsdp"), [(1, 2, None), (2, 1, True)])
def test_a_killed_unlearning_leaves_no_checkpoint_and_resumes(world, tmp_path, before, after, fsdp):
    options = {"epochs": 30, "save_every": 4, "lr": 1e-4, "fsdp": fsdp}
    cli(*unlearn_arguments(world, tmp_path / "unbroken", **options))
    arguments = unlearn_arguments(world, tmp_path / "new", **options)
    with forked(before, arguments) as started:
        wait_for(lambda: any(tmp_path.glob(".new.work/*/snapshots/step-*")), started)
        for one in started:
            one.process.kill()
    assert not (tmp_path / "new").exists()
    resumed = run_forked(after, arguments)[0]
    assert (resumed.code, "Resumed after step" in resumed.output) == (0, True), resumed.output
    assert_same_checkpoint(tmp_path / "new", tmp_path / "unbroken")
