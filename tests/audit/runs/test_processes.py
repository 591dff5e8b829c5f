import json

from tests.commands import accelerate, assert_same_rows, audit_arguments, cli, launch, rows_of


def shards_by_process(run):
    return json.loads((run / "run.json").read_text())["shards_by_process"]


def test_two_processes_share_an_audit_and_give_the_rows_of_one(world, calibration, tmp_path):
    cli(*audit_arguments(world, tmp_path / "one", calibration=calibration))
    done = launch(accelerate(2), audit_arguments(world, tmp_path / "two", calibration=calibration))
    assert_same_rows(rows_of(tmp_path / "two"), rows_of(tmp_path / "one"))
    stages = ("Asking original", "Asking damaged", "GRADE on original", "GRADE on damaged")
    assert [all(own[stage] for stage in stages) for own in shards_by_process(tmp_path / "two")] == [True, True]
    assert (done.stdout.count("Report:"), done.stderr.count("Target:")) == (1, 1)
