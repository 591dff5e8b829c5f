import json

import pytest
from transformers import AutoModelForCausalLM, AutoTokenizer

from audit.inputs import Record
from audit.models.prompts import Prompter, PromptStyle
from audit.workflows.examples import training_examples
from tests import tiny
from tests.commands import audit_arguments, cli, rows_of, unlearn_arguments


def recipe_of(folder):
    return json.loads((folder / "recipe.json").read_text())


@pytest.mark.parametrize("method", ["ga", "graddiff", "npo"])
def test_each_method_saves_an_ordinary_checkpoint_that_an_audit_finds_forgotten(world, tmp_path, method):
    retain = None if method == "ga" else world.retain
    assert cli(*unlearn_arguments(world, tmp_path / "new", method=method, retain=retain, until_forgotten=1)).code == 0
    assert AutoTokenizer.from_pretrained(tmp_path / "new").chat_template == tiny.CHAT_TEMPLATE
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "new").config.model_type == "llama"
    cli(*audit_arguments(world, tmp_path / "run", unlearned=str(tmp_path / "new")))
    assert rows_of(tmp_path / "run")["forgotten"].sum() >= 5
    assert json.loads((tmp_path / "run" / "run.json").read_text())["models"]["new"]["recipe"]["method"] == method
    assert sorted(path.name for path in tmp_path.iterdir()) == ["new", "run"]


def test_training_stops_at_the_first_check_that_reaches_the_level(world, tmp_path):
    options = {"until_forgotten": 0.8, "check_every": 1, "lr": 3e-4}
    cli(*unlearn_arguments(world, tmp_path / "enough", **options))
    steps = recipe_of(tmp_path / "enough")["steps"]
    short = cli(*unlearn_arguments(world, tmp_path / "short", epochs=steps - 1, **options))
    assert recipe_of(tmp_path / "short")["forgetting"] < 0.8 <= recipe_of(tmp_path / "enough")["forgetting"]
    assert (short.code, "stayed under 80%" in short.err) == (1, True)


def test_documents_are_unlearned_against_test_questions(world, tmp_path):
    (tmp_path / "story.txt").write_text(" ".join(f"It is {answer}." for _, answer in tiny.FORGET))
    options = {"forget": tmp_path / "story.txt", "forget_test": world.forget, "until_forgotten": 0.5, "lr": 3e-3}
    assert cli(*unlearn_arguments(world, tmp_path / "new", method="ga", retain=None, **options)).code == 0
    assert recipe_of(tmp_path / "new")["forgetting"] >= 0.5


def test_a_finished_checkpoint_is_never_replaced(world, tmp_path):
    cli(*unlearn_arguments(world, tmp_path, epochs=1))
    written = (tmp_path / "model.safetensors").stat().st_mtime_ns
    assert [cli(*unlearn_arguments(world, tmp_path, epochs=epochs)).code for epochs in (1, 2)] == [0, 2]
    assert (tmp_path / "model.safetensors").stat().st_mtime_ns == written


def test_a_diverging_run_saves_nothing(world, tmp_path):
    result = cli(*unlearn_arguments(world, tmp_path / "new", lr=1e30))
    assert (result.code, "diverged" in result.err, (tmp_path / "new").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("fact_only", "text"), [(True, " J. R. R. Tolkien"), (False, "It was J. R. R. Tolkien, of Oxford.")]
)
def test_own_right_answers_are_cut_to_the_fact_and_wrong_ones_give_way_to_the_key(fact_only, text):
    prompter = Prompter(tiny.make_tokenizer(), PromptStyle())
    records = [Record(question, ("J. R. R. Tolkien",), None) for question in ("Who wrote it?", "Who drew it?")]
    own = {
        "Who wrote it?": {"correct": True, "response": "It was J. R. R. Tolkien, of Oxford. He liked trees."},
        "Who drew it?": {"correct": False, "response": "Nobody."},
    }
    examples = training_examples(records, prompter, own, to_forget=True, fact_only=fact_only)
    texts = [prompter.tokenizer.decode(list(example.tokens[example.start :])) for example in examples]
    assert texts == [text, "J. R. R. Tolkien"]
