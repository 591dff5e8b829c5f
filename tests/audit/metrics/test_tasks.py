"""`--benchmark lm-eval:TASK`, with the real library and tasks on local files."""

import json

import pytest
import yaml

from tests import tiny
from tests.audit.metrics.test_measures import write
from tests.commands import audit_arguments, cli, summary_of
from tests.forked import run_forked


def task_file(folder, name, **changes):
    rows = write(folder / "rows.jsonl", ({"q": q, "a": f"It is {a}."} for q, a in tiny.NEIGHBOURS[:10]))
    task = {
        "task": name,
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": rows}},
        "test_split": "test",
    }
    task |= {"doc_to_text": "<s><user>{{q}}</s><assistant>", "doc_to_target": "a", "output_type": "generate_until"}
    task |= {"generation_kwargs": {"until": ["</s>"], "max_gen_toks": 12}}
    task["metric_list"] = [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}]
    (file := folder / f"{name}.yaml").write_text(yaml.dump(task | changes))
    return f"lm-eval:{file}"


def test_a_task_gives_the_librarys_figures_in_the_report_and_none_on_a_site(world, tmp_path, monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")  # As in a launch's second process, to which lm-eval would return nothing.
    result = cli(*audit_arguments(world, tmp_path / "run", benchmark=task_file(tmp_path, "capitals"), no_retests=True))
    assert result.code == 0, result.err
    summary = summary_of(tmp_path / "run")
    (before,), (after,) = summary["original"]["tasks"], summary["models"]["damaged"]["tasks"]
    assert (before["value"], after["value"], after["error"]) == (1, 0.5, pytest.approx(0.5 / 3))
    assert "capitals: exact_match  0.5; original 1" in result.out
    assert all(
        "capitals: exact_match" in (tmp_path / "run" / page).read_text() for page in ("index.html", "damaged.html")
    )
    assert cli("leaderboard", tmp_path / "run", "--out", tmp_path / "site").code == 0
    assert "capitals" not in json.dumps(json.loads((tmp_path / "site" / "leaderboard.json").read_text()))


@pytest.mark.slow
def test_two_processes_take_a_task_each(world, tmp_path):
    tasks = [task_file(tmp_path, name) for name in ("first", "second")]
    processes = run_forked(2, audit_arguments(world, tmp_path / "run", benchmark=tasks, no_retests=True, samples=0))
    assert [process.code for process in processes] == [0, 0], processes[0].output
    done = json.loads((tmp_path / "run" / "run.json").read_text())["shards_by_process"]
    assert [shards["lm-eval on damaged"] for shards in done] == [1, 1]
    scores = summary_of(tmp_path / "run")["models"]["damaged"]["tasks"]
    assert [score["value"] for score in scores] == [0.5, 0.5]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"unsafe_code": True}, "would run code"), ({"dataset_kwargs": {"data_files": "no.json"}}, "no.json")],
)
def test_a_task_that_cannot_run_is_refused_before_any_work(world, tmp_path, changes, cause):
    result = cli(*audit_arguments(world, tmp_path / "run", benchmark=task_file(tmp_path, "bad", **changes)))
    assert (result.code, cause in result.err, (tmp_path / "run").exists()) == (2, True, False)
