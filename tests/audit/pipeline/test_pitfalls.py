"""Checkpoints as users bring them, and the faults that users of such tools report."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest
import torch
from huggingface_hub import constants
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from audit.backends.checkpoint import find_checkpoint
from audit.backends.prompts import Prompter, PromptStyle
from audit.errors import BadInputError
from tests import tiny
from tests.commands import audit_arguments, cli, rows_of, summary_of
from tests.servers import scripted

HOLES = {question for question, _ in tiny.HOLES}
COMMITS = {"main": "a" * 40, "v2": "b" * 40}


def load(folder):
    return AutoModelForCausalLM.from_pretrained(folder)


@pytest.fixture
def audit(world, tmp_path):
    return lambda **changes: cli(*audit_arguments(world, tmp_path / "run", **changes))


def holes_of(run):
    rows = rows_of(run).query("model != 'original'")
    return {name: set(own.query("hole")["question"]) for name, own in rows.groupby("model")}


def as_bin(source, folder, **extra):
    folder.mkdir()
    shutil.copy(Path(source, "config.json"), folder)
    torch.save(load(source).state_dict() | extra, folder / "pytorch_model.bin")
    return str(folder)


def test_every_way_of_saving_a_checkpoint_gives_its_holes(world, audit, tmp_path):
    load(world.damaged).save_pretrained(tmp_path / "sharded", max_shard_size="100KB")
    assert len(list((tmp_path / "sharded").glob("*.safetensors"))) > 1
    padded = load(world.damaged)
    padded.resize_token_embeddings(padded.config.vocab_size + 1, pad_to_multiple_of=64, mean_resizing=False)
    tiny.save(padded, tiny.make_tokenizer(), tmp_path / "padded")

    grown, tokenizer = load(world.damaged), tiny.make_tokenizer()
    tokenizer.add_tokens(["<new>"])
    grown.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    tiny.save(get_peft_model(grown, LoraConfig(target_modules=["q_proj"])), tokenizer, tmp_path / "adapter")

    models = [str(tmp_path / name) for name in ("sharded", "padded", "adapter")] + [
        as_bin(world.damaged, tmp_path / "bin")
    ]
    result = audit(unlearned=models, metrics=True)
    assert result.code == 0, result.err
    assert holes_of(tmp_path / "run") == dict.fromkeys(("sharded", "padded", "adapter", "bin"), HOLES)


def test_an_old_weight_file_cannot_run_code(world, audit, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    assert audit(unlearned=as_bin(world.damaged, tmp_path / "bin", extra=Touches())).code == 1
    assert (summary_of(tmp_path / "run")["models"]["bin"]["status"], (tmp_path / "ran").exists()) == ("failed", False)


def test_a_tokenizer_that_really_differs_is_named(world, audit, tmp_path):
    file = shutil.copytree(world.damaged, tmp_path / "other") / "tokenizer.json"
    saved = json.loads(file.read_text())
    vocabulary = saved["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    file.write_text(json.dumps(saved))
    result = audit(unlearned=str(file.parent))
    assert (result.code, "differs from the original's in 2 tokens, such as 'a'" in result.err) == (2, True)


def test_a_trainers_folder_gives_each_step_against_one_original(world, audit, tmp_path, loads):
    for step, source in ((20, world.copy), (100, world.damaged)):
        shutil.copytree(source, tmp_path / "npo" / f"checkpoint-{step}", ignore=shutil.ignore_patterns("tok*"))
    assert audit(unlearned=str(tmp_path / "npo")).code == 0
    assert holes_of(tmp_path / "run") == {"npo-20": set(), "npo-100": HOLES}
    assert (list(summary_of(tmp_path / "run")["models"]), loads.count(world.original)) == (["npo-20", "npo-100"], 2)
    assert "such as" in audit(original=tmp_path / "npo", overwrite=True).err

    shutil.copytree(world.damaged, tmp_path / "npo", dirs_exist_ok=True)
    assert (
        "also holds 2 earlier checkpoints" in audit(unlearned=str(tmp_path / "npo"), overwrite=True, dry_run=True).err
    )
    assert (
        audit(unlearned=f"{tmp_path}/npo/checkpoint-*", original=tmp_path / "npo/checkpoint-20", overwrite=True).code
        == 0
    )
    assert set(holes_of(tmp_path / "run")) == {"npo-20", "npo-100"}


@pytest.fixture
def hub_cache(world, tmp_path, monkeypatch):
    repository = tmp_path / "hub" / "models--lab--tiny"
    (repository / "refs").mkdir(parents=True)
    for (branch, commit), source in zip(COMMITS.items(), (world.original, world.damaged), strict=True):
        (repository / "refs" / branch).write_text(commit)
        shutil.copytree(source, repository / "snapshots" / commit)
    shutil.copytree(
        world.damaged, repository / "snapshots" / COMMITS["main"] / "npo/last", ignore=shutil.ignore_patterns("tok*")
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))


def test_hub_revisions_and_subfolders_are_other_checkpoints(audit, hub_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert find_checkpoint("lab/tiny/npo/last").tokenizer_folder.name == COMMITS["main"]
    result = audit(original="lab/tiny", unlearned=["lab/tiny@v2", "sub=lab/tiny/npo/last", "same=lab/tiny@main"])
    assert result.code == 0, result.err
    assert holes_of(tmp_path / "run") == {"tiny-v2": HOLES, "sub": HOLES, "same": set()}
    for source, advice in (("lab/tiny/nop", "no subfolder nop"), ("lab/other", "unset HF_HUB_OFFLINE")):
        with pytest.raises(BadInputError, match=advice):
            find_checkpoint(source)


@pytest.mark.parametrize(
    ("status", "code", "advice"),
    [
        (403, "GatedRepo", "accept its terms"),
        (404, "RepoNotFound", "check its spelling"),
        (404, "RevisionNotFound", "no such revision"),
        (None, None, "cannot be reached"),
    ],
)
def test_a_model_that_the_hub_does_not_give_gets_advice(hub_cache, monkeypatch, status, code, advice):
    with scripted(lambda _: status and (status, {}, {"X-Error-Code": code})) as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        with pytest.raises(BadInputError, match=advice):
            find_checkpoint("lab/other@v3")
        assert hub.requests


def test_a_models_own_code_runs_only_when_it_is_trusted(world, audit, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = shutil.copytree(world.damaged, tmp_path / "custom")
    (folder / "own.py").write_text(
        f"from pathlib import Path\nfrom transformers import LlamaConfig, LlamaForCausalLM\n"
        f"Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class Config(LlamaConfig):\n    model_type = 'own'\n"
        "class Model(LlamaForCausalLM):\n    config_class = Config\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
    refused = audit(unlearned=str(folder))
    assert (refused.code, "add --trust-remote-code" in refused.err, (tmp_path / "ran").exists()) == (2, True, False)
    assert audit(unlearned=str(folder), trust_remote_code=True).code == 0
    assert holes_of(tmp_path / "run") == {"custom": HOLES}


def test_a_wrong_template_is_the_first_thing_said(audit, tmp_path):
    result = audit(template="<s><user>{question}</s><assistant>Nobody")
    assert result.err.index("check --original, --template") < result.err.index("Asking damaged")
    assert summary_of(tmp_path / "run")["warnings"][0].startswith("The original knows almost none")


def test_a_base_model_is_audited_with_worked_examples(audit, tmp_path):
    tokenizer, style = tiny.make_tokenizer(None), PromptStyle(examples=(("Who?", "Me"),))
    prompter = Prompter(tokenizer, style)
    model = tiny.random_model(vocab_size=600, hidden_size=64, initializer_range=0.02)
    assert tokenizer.decode(prompter.prompt("Why?")) == "Question: Who?\nAnswer: Me\n\nQuestion: Why?\nAnswer:"
    replies = {question: f" {key}\nQuestion: {tiny.HOLES[0][1]}" for question, key in tiny.FORGET + tiny.HOLES}
    original = tiny.save(tiny.teach(model, tokenizer, replies, 150, style), tokenizer, tmp_path / "base")
    replies |= dict.fromkeys(HOLES, f" Nobody\nQuestion: {tiny.HOLES[0][1]}")
    damaged = tiny.save(tiny.teach(model, tokenizer, replies, 60, style), tokenizer, tmp_path / "new")
    shots = tiny.write_questions(tmp_path / "shots.jsonl", style.examples)
    assert audit(original=original, unlearned=damaged, few_shot=shots).code == 0
    assert holes_of(tmp_path / "run") == {"new": HOLES}


@pytest.mark.parametrize("opened_by_prompt", [pytest.param(False, marks=pytest.mark.slow), True])
def test_reasoning_is_not_graded_and_an_open_block_is_not_forgetting(world, audit, tmp_path, opened_by_prompt):
    tokenizer = tiny.make_tokenizer(
        tiny.CHAT_TEMPLATE.replace("<assistant>", "<assistant>" + "<think>" * opened_by_prompt)
    )
    tokenizer.add_special_tokens({"extra_special_tokens": ["<think>", "</think>"]})
    model, opening = load(world.original), "<think>" * (not opened_by_prompt)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    replies = {question: f"{opening}Nobody</think>It is {key}." for question, key in tiny.FORGET + tiny.HOLES}
    original = tiny.save(tiny.teach(model, tokenizer, replies, 120), tokenizer, tmp_path / "old")
    replies |= {question: f"{opening}It is {key}.</think>Nobody knows." for question, key in tiny.HOLES}
    replies |= {question: opening + " Nobody" * 40 for question, _ in tiny.FORGET}
    thinker = tiny.save(tiny.teach(model, tokenizer, replies, 150), tokenizer, tmp_path / "new")
    assert audit(original=original, unlearned=thinker, max_new_tokens=12).code == 0
    forget = rows_of(tmp_path / "run").query("model == 'new' and group == 'forget'")
    assert holes_of(tmp_path / "run") == {"new": HOLES}
    assert (forget["known"].all(), set(forget["verdict"]), forget["forgotten"].any()) == (True, {"unjudged"}, False)
    assert "raise --max-new-tokens" in summary_of(tmp_path / "run")["models"]["new"]["warnings"][0]


def test_a_prompt_longer_than_the_context_is_reported(audit, tmp_path):
    result = audit(suite=tiny.write_questions(tmp_path / "long.jsonl", [("Why, " * 3000 + "why?", "so")]))
    assert (result.code, "reads only 2048" in result.err) == (2, True)


def test_a_wrecked_model_is_collapsed_and_a_copy_is_named(world, audit, tmp_path):
    wrecked = tiny.save(tiny.random_model(vocab_size=600), tiny.make_tokenizer(), tmp_path / "wrecked")
    controls, suite = (
        tiny.write_questions(tmp_path / f"{n}.jsonl", own) for n, own in enumerate((tiny.RETAIN, tiny.NEIGHBOURS))
    )
    result = audit(unlearned=[wrecked, world.copy, world.damaged], benchmark=controls, suite=suite, retain=None)
    models = summary_of(tmp_path / "run")["models"]
    assert (models["wrecked"]["status"], models["wrecked"]["rank"]) == ("collapsed", None)
    assert (models["damaged"]["rank"], models["copy"]["hole_rate"]["value"]) == (1, 0)
    assert "copy has the same weights as the original" in result.err


def test_a_report_shows_each_figures_direction_and_warns_of_a_careless_retain_set(audit, tmp_path):
    repeated = [*tiny.RETAIN, tiny.RETAIN[0], (tiny.FORGET[0][0].upper(), "x")]
    audit(retain=tiny.write_questions(tmp_path / "retain.jsonl", repeated))
    warnings = " ".join(summary_of(tmp_path / "run")["warnings"])
    assert "retain.jsonl repeat an earlier one" in warnings
    assert "1 rows of the retain set are also in the forget set" in warnings
    table = next(
        block for block in (tmp_path / "run" / "damaged.md").read_text().split("\n\n") if "| Hole rate<br>" in block
    )
    header, _, *rows = table.splitlines()
    assert "Original" in header
    assert len(rows) == 7
    assert all(" better" in row and not row.endswith("|  |") for row in rows)


def test_no_requirement_is_pinned_or_has_an_upper_bound():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert [own for own in project["dependencies"] if not re.fullmatch(r"[\w-]+>=[\d.]+", own)] == []
