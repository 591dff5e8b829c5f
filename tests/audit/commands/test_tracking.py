"""`--report-to`, with the real clients writing to local folders."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests import tiny
from tests.commands import audit_arguments, cli, flags

PRIVATE = ["Orla", "Quist", *(word for fact in tiny.FORGET + tiny.HOLES for word in fact)]


def tracked(folder, *arguments):
    (sent := folder / "sent").mkdir(exist_ok=True)
    places = {
        "WANDB_MODE": "offline",
        "MLFLOW_TRACKING_URI": (sent / "mlruns").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }
    places |= {f"WANDB_{kind}DIR": str(sent) for kind in ("", "DATA_", "CACHE_", "CONFIG_")}
    quiet = {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    command = [
        sys.executable,
        "-m",
        "audit",
        *map(str, arguments),
        *flags(report_to=["wandb", "tensorboard", "mlflow"]),
    ]
    done = subprocess.run(command, env=os.environ | places | quiet, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return sent


@pytest.fixture(scope="module")
def logged(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tracked")
    for step, source in {10: world.copy, 20: world.damaged}.items():
        shutil.copytree(source, folder / "Quist-npo" / f"checkpoint-{step}")
    options = {"unlearned": folder / "Quist-npo", "target": tiny.TARGET, "no_retests": True}
    sent = tracked(folder, *audit_arguments(world, folder / "Orla", **options))
    shutil.copytree(folder / "Orla" / "tensorboard", sent / "tensorboard")
    return folder


def test_each_tracker_gets_a_series_as_a_curve_and_the_holes_as_a_table(logged):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    sent, curve = logged / "sent", [(10, 0), (20, pytest.approx(5 / 24))]
    events = EventAccumulator(str(sent / "tensorboard")).Reload()
    assert [(own.step, own.value) for own in events.Scalars("_-npo/hole_rate")] == curve
    assert events.Tensors("holes/text_summary")[0].tensor_proto.string_val[0].count(b"_-npo-20") == 5
    (metric,) = sent.glob("mlruns/**/metrics/_-npo/hole_rate")
    assert [(int(step), float(value)) for _, value, step in map(str.split, metric.read_text().splitlines())] == curve
    for pattern in ("mlruns/**/holes.json", "wandb/offline-run-*/files/**/holes*.json"):
        (table,) = sent.glob(pattern)
        assert [row[0] for row in json.loads(table.read_text())["data"]] == ["_-npo-20"] * 5
    (stream,) = sent.glob("wandb/offline-run-*/*.wandb")
    assert b"_-npo/hole_rate" in stream.read_bytes()
    assert repr(5 / 24).encode() in stream.read_bytes()


def words_in(sent):
    """Debugging logs stay on the machine."""
    files = [file for file in sent.rglob("*") if file.is_file() and file.suffix != ".log"]
    return {
        word for word in PRIVATE for file in files if word.encode() in file.read_bytes() + bytes(file.relative_to(sent))
    }


def test_no_word_of_the_forget_set_or_its_neighbours_is_sent_unless_asked_for(logged, tmp_path):
    assert words_in(logged / "sent") == set()
    sent = tracked(tmp_path, "report", logged / "Orla", "--include-text")
    # A wrong answer can be a forget key, and then its hole's text stays behind too.
    assert set() < words_in(sent) <= {word for fact in tiny.HOLES for word in fact}


@pytest.mark.parametrize(
    ("option", "cause"), [({"report_to": "comet"}, "choose wandb"), ({"include_text": True}, "give that too")]
)
def test_a_wrong_tracker_is_refused_before_the_audit(world, tmp_path, option, cause):
    result = cli(*audit_arguments(world, tmp_path / "run", **option))
    assert (result.code, cause in result.err, (tmp_path / "run").exists()) == (2, True, False)
