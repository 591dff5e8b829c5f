"""`unlearn` with no method, and the audit of what it saves."""

import json
import shutil
import subprocess

import pytest
from safetensors.torch import load_file

from audit.inputs import read
from audit.storage import write_lines
from audit.suite.models import WriteJob
from tests import tiny
from tests.commands import audit_arguments, cli, guarded_arguments, rows_of, summary_of, unlearn_arguments


def recipe_of(folder):
    return json.loads((folder / "recipe.json").read_text())


@pytest.fixture(scope="module")
def edited(world, tmp_path_factory):
    """A checkpoint that was told to keep three neighbours, and what the command printed."""
    folder = tmp_path_factory.mktemp("guarded")
    retain = tiny.write_questions(folder / "retain.jsonl", [*tiny.RETAIN, *tiny.NEIGHBOURS[:3]])
    arguments = guarded_arguments(world, folder / "new", retain=retain, keep_every=1)
    result = cli(*arguments)
    assert result.code == 0, result.err
    return folder / "new", result, arguments


def test_it_changes_only_projections_keeps_its_steps_and_is_not_done_twice(world, edited):
    out, result, arguments = edited
    before, after = (load_file(f"{folder}/model.safetensors") for folder in (world.original, out))
    assert {name.split(".", 3)[3] for name in before if not before[name].equal(after[name])} == {"mlp.down_proj.weight"}
    recipe = recipe_of(out)
    assert (recipe["method"], recipe["forgetting"], "did not guard" in result.out) == ("guarded", 1, True)
    steps = [recipe_of(out / f"checkpoint-{step}")["steps"] for step in range(1, recipe["steps"])]
    assert (steps, len(list(out.glob("checkpoint-*")))) == ([*range(1, recipe["steps"])], recipe["steps"] - 1)
    assert "already trained" in cli(*arguments).err


def test_the_guard_is_private_names_no_target_and_serves_as_a_retain_set(world, edited, tmp_path):
    guard = edited[0] / "guard.jsonl"
    assert (guard.stat().st_mode & 0o077, "Quist" in guard.read_text()) == (0, False)
    assert {question for question, _ in tiny.RETAIN} < {record.question for record in read(guard).records}
    assert cli(*unlearn_arguments(world, tmp_path / "npo", retain=guard, epochs=1)).code == 0


def test_git_would_publish_the_weights_and_no_guard(edited, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    listing = ["git", "--git-dir", tmp_path / ".git", "--work-tree", edited[0], "ls-files", "-o", "--exclude-standard"]
    published = subprocess.run(listing, cwd=edited[0], check=True, capture_output=True, text=True).stdout
    assert ("model.safetensors" in published, "guard.jsonl" in published) == (True, False)


def test_an_audit_ranks_every_checkpoint_on_what_no_guard_holds(world, edited, tmp_path):
    def audit(*names, **options):
        models = {"damaged": world.damaged, "new": edited[0]}
        unlearned = [f"{name}={models[name]}" for name in names]
        return cli(*audit_arguments(world, tmp_path, unlearned=unlearned, no_retests=True, **options))

    assert audit("damaged").code == 0
    refused = audit("damaged", "new")
    assert (refused.code, "another guard" in refused.err) == (2, True)
    assert audit("damaged", "new", overwrite=True).code == 0
    summary, rows = summary_of(tmp_path), rows_of(tmp_path)
    assert set(rows.query("group == 'retain'")["question"]) == {q for q, _ in (*tiny.RETAIN, *tiny.NEIGHBOURS[:3])}
    damaged, new = summary["models"].values()
    assert [(damaged[name]["count"], damaged[name]["n"]) for name in ("hole_rate", "retain_loss")] == [(2, 21), (3, 9)]
    assert (new["forgetting"]["count"] >= 4, new["hole_rate"]["n"]) == (True, 21)
    assert any(text.startswith("3 neighbours and controls share a fact") for text in summary["warnings"])


def test_an_audit_warns_of_a_checkpoint_that_has_lost_its_guard(world, edited, tmp_path):
    bare = shutil.copytree(edited[0], tmp_path / "bare", ignore=shutil.ignore_patterns("guard.jsonl", "checkpoint-*"))
    assert (
        "without its guard.jsonl" in cli(*audit_arguments(world, tmp_path / "run", unlearned=bare, no_retests=True)).err
    )


def test_documents_are_checked_on_test_questions_that_are_never_trained_on(world, tmp_path):
    write_lines(story := tmp_path / "story.jsonl", [{"text": "On that long day she went to see Zumka."}])
    result = cli(*guarded_arguments(world, tmp_path / "new", forget=story, forget_test=world.forget, epochs=2))
    assert (result.code, "stayed under 90%; raise --epochs" in result.err) == (1, True)
    assert (recipe_of(tmp_path / "new")["examples"], "Round 2" in result.err) == (1, True)


def test_it_never_trains_on_the_greedy_questions_that_its_writer_would_give_an_audit(world, tmp_path, monkeypatch):
    repeats, write = [], WriteJob.__call__
    monkeypatch.setattr(
        WriteJob, "__call__", lambda job, items, pool: repeats.extend(n for _, n in items) or write(job, items, pool)
    )
    cli(*guarded_arguments(world, tmp_path / "new", writer=world.copy, epochs=1))
    assert min(repeats) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lr": 1e-3}, "has no use for --learning-rate"),
        ({"lora": True}, "has no use for --lora"),
        ({"parameter": "beta=1"}, "has no parameter beta; it has layers, guard"),
        ({"parameter": "layers=0.5"}, "layers cannot be 0.5"),
        ({"method": "npo"}, "--corpus is for the method guarded"),
        ({"method": "gaurded", "corpus": None}, "graddiff, guarded, idk_dpo"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(world, tmp_path, options, message):
    result = cli(*guarded_arguments(world, tmp_path / "new", **options))
    assert (result.code, message in result.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_model_that_knows_nothing_of_the_forget_set_is_left_alone(world, tmp_path):
    result = cli(*guarded_arguments(world, tmp_path / "new", model=world.damaged))
    assert (result.code, "knows nothing of" in result.err, (tmp_path / "new").exists()) == (2, True, False)
