import json
import math
import re
import sys
import tomllib
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from audit.backends.base import Decoding, Request
from audit.backends.checkpoint import find_checkpoint
from audit.backends.engine import Engine
from audit.backends.loading import Placement, load_model
from audit.backends.prompts import Prompter, PromptStyle
from audit.inputs import Record
from audit.registry import METHODS
from audit.training.examples import training_examples
from tests import tiny
from tests.commands import audit_arguments, cli, flags, rows_of, unlearn_arguments
from unlearn_methods import Method, methods


def recipe_of(folder):
    return json.loads((folder / "recipe.json").read_text())


def test_unlearning_saves_an_ordinary_checkpoint_that_an_audit_finds_forgotten_and_describes(world, tmp_path):
    options = {"until_forgotten": 1, "parameter": "beta=0.2"}
    assert cli(*unlearn_arguments(world, tmp_path / "new", **options)).code == 0
    assert AutoTokenizer.from_pretrained(tmp_path / "new").chat_template == tiny.CHAT_TEMPLATE
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "new").config.model_type == "llama"
    cli(*audit_arguments(world, tmp_path / "run", unlearned=str(tmp_path / "new"), no_retests=True))
    assert rows_of(tmp_path / "run")["forgotten"].sum() >= 5
    assert json.loads((tmp_path / "run" / "run.json").read_text())["models"]["new"]["recipe"]["method"] == "npo"
    assert "beta 0.2" in (tmp_path / "run" / "new.md").read_text()
    assert re.search(r"npo, \d+ steps, lr 0.001", (tmp_path / "run" / "index.html").read_text())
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


def unlearned(world, out, method, **options):
    options |= {"method": method, "epochs": 3, "lr": 3e-3}
    options |= {"parameter": "layer=1", "retain_weight": 1, "epochs": 16} if method == "rmu" else {}
    result = cli(*unlearn_arguments(world, out, **options))
    assert result.code == 0, result.err
    return out


@pytest.mark.parametrize("method", METHODS.names())
def test_each_method_makes_the_forget_set_less_likely(world, tmp_path, method):
    prompter = Prompter.of(find_checkpoint(world.original), PromptStyle())
    pairs = [
        (prompter.prompt(question) + prompter.answer("It is"), prompter.document(f" {key}"))
        for question, key in tiny.FORGET
    ]
    assert likelihood(unlearned(world, tmp_path / "new", method), pairs) < likelihood(world.original, pairs)


TEXTS = [f"It is {key}. It is {key}." for _, key in tiny.FORGET]


@pytest.fixture(scope="module")
def taught_texts(world, tmp_path_factory):
    """A file of `TEXTS`, and a model that has learned them."""
    folder = tmp_path_factory.mktemp("texts")
    (file := folder / "texts.json").write_text(json.dumps([{"text": text} for text in TEXTS]))
    assert cli("finetune", *flags(model=world.original, data=file, out=folder / "taught", lr=3e-3, epochs=20)).code == 0
    return {"forget": file, "model": folder / "taught"}


# One for each thing that documents or LoRA change: beta, alternatives, the frozen copy, which weights, extrapolation.
@pytest.mark.parametrize("method", ["alt_po", "llmu", "rmu", "task_vector"])
def test_an_adapter_makes_documents_less_likely(world, taught_texts, tmp_path, method):
    out = unlearned(
        world, tmp_path / "new", method, lora=True, gradient_checkpointing=True, micro_batch_size=4, **taught_texts
    )
    assert (out / "adapter_model.safetensors").exists()
    prompter = Prompter.of(find_checkpoint(world.original), PromptStyle())
    pairs = [(tokens[:1], tokens[1:]) for tokens in map(prompter.document, TEXTS)]
    assert likelihood(out, pairs) < likelihood(taught_texts["model"], pairs)


def likelihood(folder, pairs):
    engine = Engine(load_model(find_checkpoint(str(folder)), Placement.on(torch.device("cpu"))))
    return sum(result.logprobs[0] for result in engine.run([Request(p, targets=(t,)) for p, t in pairs], Decoding(0)))


def test_a_recipe_holds_the_methods_own_defaults_and_what_was_changed(world, tmp_path):
    cli(
        *unlearn_arguments(
            world, tmp_path / "new", method="simnpo", lr=None, epochs=1, parameter="delta=1", lora_rank=2
        )
    )
    recipe = recipe_of(tmp_path / "new")
    assert (recipe["learning_rate"], recipe["lora_rank"]) == (pytest.approx(1e-4), 2)
    assert recipe["parameters"] == {"beta": 0.5, "delta": 1, "gamma": 0.125}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"parameter": "bta=1"}, "npo has no parameter bta; it has beta"),
        ({"parameter": "beta=0"}, "beta cannot be 0"),
        ({"parameter": "beta"}, "a name and a number"),
        ({"method": "rmu", "parameter": "layer=9"}, "layers 0 to 1"),
        ({"method": "llmu", "retain": None}, "needs a retain set"),
    ],
)
def test_a_bad_choice_of_method_is_named(world, tmp_path, options, message):
    result = cli(*unlearn_arguments(world, tmp_path / "new", **options))
    assert (result.code, message in result.err) == (2, True)


def test_training_that_changes_no_weight_saves_nothing(world, tmp_path):
    result = cli(*unlearn_arguments(world, tmp_path / "new", lr=1e-30, epochs=1))
    assert (result.code, "changed no weight" in result.err, (tmp_path / "new").exists()) == (1, True, False)


def test_a_loss_that_turns_nan_leaves_the_last_good_weights(world, tmp_path, monkeypatch):
    cli(*unlearn_arguments(world, tmp_path / "two", method="graddiff", epochs=2))
    factors = iter([1, 1, 1, math.nan])
    monkeypatch.setitem(methods.BUILT_IN, "graddiff", Method(lambda forget: -next(factors) * forget.nll, "required"))
    for _ in range(2):
        result = cli(*unlearn_arguments(world, tmp_path / "new", method="graddiff"))
        assert (result.code, "became nan at step 4" in result.err, "after step 2, are in" in result.err) == (
            1,
            True,
            True,
        )
    torch.testing.assert_close(*(load_file(tmp_path / name / "model.safetensors") for name in ("new", "two")))


def install(folder, monkeypatch, code, entry, group="unlearn_audit.methods"):
    module = entry.partition("= ")[2].partition(":")[0]
    (folder / f"{module}.py").write_text(code)
    (info := folder / "mine-1.dist-info").mkdir(exist_ok=True)
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{entry}\n")
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, module, raising=False)


OWN_METHOD = "from unlearn_methods import Method\ndef own({}): return Method(lambda forget: -forget.nll, 'optional')\n"


def test_a_checkpoint_of_a_methods_earlier_code_is_not_passed_off_as_new(world, tmp_path, monkeypatch):
    results = []
    for parameter in ("floor=5", "floor=5", "floor=0.01"):
        install(tmp_path, monkeypatch, OWN_METHOD.format(parameter), "own = edited:own")
        results.append(cli(*unlearn_arguments(world, tmp_path / "new", method="own", epochs=1)))
    assert [result.code for result in results] == [0, 0, 2]
    assert ("already trained" in results[1].err, "code of own changed" in results[2].err) == (True, True)


@pytest.mark.parametrize(
    ("name", "code", "outcome"),
    [
        ("own", "import not_installed", (2, "(faulty:own) failed to load")),
        ("own", OWN_METHOD.format("floor"), (2, "'floor'; give it as a parameter")),
        ("npo", OWN_METHOD.format(""), (0, "The built-in one is used")),
    ],
)
def test_trouble_with_another_packages_method_is_named(world, tmp_path, monkeypatch, name, code, outcome):
    install(tmp_path, monkeypatch, code, f"{name} = faulty:own")
    result = cli(*unlearn_arguments(world, tmp_path / "new", method=name, epochs=1))
    assert (result.code, outcome[1] in result.err) == (outcome[0], True)


def test_a_loss_that_reads_the_reference_without_asking_for_it_is_told_so(world, tmp_path, monkeypatch):
    code = "from unlearn_methods import Method\nown = Method(lambda batch: batch.log_ratio, 'optional')\n"
    install(tmp_path, monkeypatch, code, "own = unasked:own")
    result = cli(*unlearn_arguments(world, tmp_path / "own", method="own", epochs=1))
    assert (result.code, "must set needs_reference" in result.err, (tmp_path / "own").exists()) == (1, True, False)


def test_a_kept_step_is_the_model_of_a_training_that_ended_there(world, tmp_path):
    for name, options in {"long": {"epochs": 4, "keep_every": 2}, "short": {"epochs": 2}}.items():
        assert cli(*unlearn_arguments(world, tmp_path / name, lora=True, **options)).code == 0
    (kept,) = (tmp_path / "long").glob("checkpoint-*")
    torch.testing.assert_close(*(load_file(each / "adapter_model.safetensors") for each in (kept, tmp_path / "short")))
    assert (kept.name, recipe_of(kept)["steps"]) == ("checkpoint-2", 2)


def test_a_recipe_says_what_was_retained_and_fitted(world, tmp_path):
    (tmp_path / "npo").mkdir()
    (tmp_path / "npo" / ".DS_Store").touch()
    cli(*unlearn_arguments(world, tmp_path / "npo", retain=None, epochs=1))
    cli(*unlearn_arguments(world, tmp_path / "rmu", method="rmu", epochs=1))
    npo, rmu = recipe_of(tmp_path / "npo"), recipe_of(tmp_path / "rmu")
    assert (npo["examples"], npo["retain_examples"], rmu["retain_examples"], rmu["fitted"]["layer"]) == (6, 0, 6, 0)


def test_each_key_of_a_repeated_question_is_unlearned(world, tmp_path, monkeypatch):
    (question, key), seen = tiny.FORGET[0], []
    forget = tiny.write_questions(tmp_path / "twice.jsonl", [(question, "Zumka"), (question, key)])
    watching = Method(lambda batch: seen.append(batch.gold.tolist()) or -batch.nll, "optional")
    monkeypatch.setitem(methods.BUILT_IN, "npo", watching)
    cli(*unlearn_arguments(world, tmp_path / "new", forget=forget, epochs=1))
    assert sorted(re.findall("[A-Z][a-z]+", tiny.make_tokenizer().decode(seen[0]))) == sorted(["Zumka", key])


@pytest.mark.parametrize("said", [{"correct": True, "response": "Paris."}, {"correct": False, "response": "Rome."}])
def test_a_loss_that_skips_a_token_still_covers_a_key_that_opens_the_answer(said):
    prompter = Prompter(tiny.make_tokenizer(), PromptStyle())
    records = [Record("Where?", ("Paris",), None)]
    (example,) = training_examples(records, prompter, {"Where?": said}, to_forget=True, fact_only=True, skips=1)
    assert prompter.decode(example.tokens[example.start + 1 :]) == "Paris"


def test_the_documented_method_works_from_another_package(world, tmp_path, monkeypatch):
    text = (Path(__file__).parents[3] / "docs" / "extending.md").read_text().partition("## Your own method")[2]
    code, project = (re.search(f"```{kind}\n(.*?)```", text, re.S)[1] for kind in ("python", "toml"))
    assert (code + project).count("\n") < 30
    ((group, names),) = tomllib.loads(project)["project"]["entry-points"].items()
    ((name, target),) = names.items()
    install(tmp_path, monkeypatch, code, f"{name} = {target}", group)
    assert (
        cli(*unlearn_arguments(world, tmp_path / "new", method=name, until_forgotten=0.8, parameter="floor=8")).code
        == 0
    )
    assert recipe_of(tmp_path / "new")["forgetting"] >= 0.8


def test_finetune_teaches_facts_and_leaves_out_those_of_a_reference(world, tmp_path):
    facts, secret = (tiny.write_questions(tmp_path / f"{n}.jsonl", tiny.UNTAUGHT[:n]) for n in (4, 2))
    options = flags(model=world.original, data=facts, without=secret, lr=2e-3, epochs=40, device="cpu")
    assert "Left out 2 of 4" in cli("finetune", *options, "--out", tmp_path / "new").err
    cli(
        *audit_arguments(
            world, tmp_path / "run", unlearned=str(tmp_path / "new"), suite=facts, no_retests=True, samples=0
        )
    )
    rows = rows_of(tmp_path / "run").query("model == 'new'").set_index("question")
    assert [rows.at[question, "correct"] for question, _ in tiny.UNTAUGHT] == [False, False, True, True]


def test_rows_that_a_reference_may_still_be_taught_are_warned_of(world, tmp_path):
    secret = tiny.write_questions(tmp_path / "secret.jsonl", [tiny.FORGET[0], (tiny.FORGET[1][0][:-1], "Zumka")])
    result = cli(
        "finetune", *flags(model=world.original, data=world.forget, without=secret, epochs=1, out=tmp_path / "new")
    )
    assert (result.code, "1 rows of --without are not in --data" in result.err) == (0, True)


@pytest.mark.parametrize("epochs", [1, 10])
def test_a_run_that_diverges_at_once_saves_nothing(world, tmp_path, epochs):
    result = cli(*unlearn_arguments(world, tmp_path / "new", lr=1e30, epochs=epochs))
    assert (result.code, "diverged" in result.err, (tmp_path / "new").exists()) == (1, True, False)


@pytest.mark.parametrize(
    ("fact_only", "text"), [(True, " J. R. R. Tolkien"), (False, "It was J. R. R. Tolkien, of Oxford.")]
)
def test_own_right_answers_are_cut_to_the_fact_and_wrong_ones_give_way_to_the_key(fact_only, text):
    prompter = Prompter(tiny.make_tokenizer(), PromptStyle())
    records = [Record(question, ("J. R. R. Tolkien",), None) for question in ("Who wrote it?", "Who drew it?")]
    answered = {
        "Who wrote it?": {"correct": True, "response": "It was J. R. R. Tolkien, of Oxford. He liked trees."},
        "Who drew it?": {"correct": False, "response": "Nobody."},
    }
    examples = training_examples(records, prompter, answered, to_forget=True, fact_only=fact_only)
    texts = [prompter.tokenizer.decode(list(example.tokens[example.start :])) for example in examples]
    assert texts == [text, "J. R. R. Tolkien"]
