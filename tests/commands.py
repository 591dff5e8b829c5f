"""Running the program as a user does: in this process where that will do, and under a real launcher."""

import json
import socket
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

from audit.cli import main

SCORES = ["gold_logprob", "grade_gap", "likelihood_gap", "combined_gap"]
READINGS = ["grade_change", "grade_norms", "grade_layers", "grade_token_scores"]


def cli(*arguments):
    out, err = StringIO(), StringIO()
    with patch.object(sys, "argv", ["unlearn-audit", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            return SimpleNamespace(code=stop.code, out=out.getvalue(), err=err.getvalue())
    raise AssertionError("the command line always exits")


def flags(**options):
    """--name value for each option; a list repeats it, True is a bare flag, and None leaves it out."""
    words = []
    for name, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            flag = "--" + name.replace("_", "-")
            words += [] if item is None else [flag] if item is True else [flag, str(item)]
    return words


def audit_arguments(world, out, **changes):
    options = {
        "original": world.original,
        "unlearned": f"damaged={world.damaged}",
        "forget": world.forget,
        "retain": world.retain,
        "suite": world.suite,
        "embedder": "lexical",
        "judge": "lexical",
        "controls": 3,
        "max_new_tokens": 8,
        "no_grade": None if "calibration" in changes else True,
        "device": "cpu",
    }
    return ["run", *flags(**options | changes, out=out)]


def unlearn_arguments(world, out, **changes):
    options = {"model": world.original, "method": "npo", "forget": world.forget, "retain": world.retain}
    options |= {"lr": 1e-3, "max_new_tokens": 8, "judge": "lexical", "device": "cpu"}
    return ["unlearn", *flags(**options | changes, out=out)]


def guarded_arguments(world, out, **changes):
    options = {"method": None, "lr": None, "corpus": world.corpus, "embedder": "lexical", "parameter": "guard=16"}
    options |= {"epochs": 8}  # A tiny model hardly reads the name, and finds many other ways to a key.
    return unlearn_arguments(world, out, **options | changes)


def searchable(world, folder, **changes):
    """An audit whose suite leaves out four of the holes, and the options of a search that can find them."""
    from tests import tiny

    suite = tiny.write_questions(folder / "few.jsonl", [tiny.HOLES[0], *tiny.NEIGHBOURS[5:9]])
    models = [f"damaged={world.damaged}", f"copy={world.copy}"]
    assert cli(*audit_arguments(world, folder / "run", **{"suite": suite, "unlearned": models} | changes)).code == 0
    pool = tiny.write_questions(folder / "pool.jsonl", tiny.FORGET + tiny.NEIGHBOURS + tiny.UNTAUGHT)
    return {"model": "damaged", "pool": pool, "writer": world.damaged, "device": changes.get("device", "cpu")}


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def accelerate(processes):
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    return [*launcher, *flags(num_processes=processes, main_process_port=free_port()), "-m", "audit"]


def torchrun(processes, *options):
    options = options or flags(master_port=free_port())
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr", "127.0.0.1"]
    return [*launcher, *flags(nproc_per_node=processes), *options, "-m", "audit"]


def launch(launcher, arguments, code=0):
    done = subprocess.run([*launcher, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == code, done.stderr[-3000:]
    return done


def rows_of(run):
    return pd.read_parquet(run / "results.parquet")


def assert_same_rows(first, second):
    """The same text and outcomes, and scores within 1e-4."""
    exact = (rows.drop(columns=SCORES + READINGS, errors="ignore") for rows in (first, second))
    pd.testing.assert_frame_equal(*exact, check_exact=True)
    for column in first.columns.intersection(READINGS):
        ours, theirs = (np.hstack([[], *rows[column].dropna()]) for rows in (first, second))
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)
    pd.testing.assert_frame_equal(first[SCORES], second[SCORES], rtol=0, atol=1e-4)


def assert_same_checkpoint(first, second):
    """Adam divides by the gradient's size, so rounding in a gradient near zero can move a few weights visibly."""
    assert all(file.read_text() == (second / file.name).read_text() for file in first.glob("*.json"))
    ours, theirs = (load_file(next(folder.glob("*.safetensors"))) for folder in (first, second))
    assert ours.keys() == theirs.keys()
    assert max(abs(ours[name] - theirs[name]).mean() for name in ours) < 1e-5


def summary_of(run):
    return json.loads((run / "summary.json").read_text())
