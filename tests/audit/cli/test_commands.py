import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from transformers import BertConfig

from audit.runtime.directory import claimed
from tests import tiny
from tests.commands import audit_arguments, cli, rows_of, unlearn_arguments


@pytest.fixture
def files(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    Path("empty.jsonl").touch()
    Path("odd.csv").write_text("colour,size\nred,3\n")
    Path("notes.txt").write_text("A document.")
    tiny.write_questions(Path("long.jsonl"), [("Why " * 3000, "because")])
    Path("taken").mkdir()
    Path("taken/thesis.tex").write_text("mine")
    shutil.copytree(world.copy, "weightless", ignore=shutil.ignore_patterns("*.safetensors"))
    BertConfig().save_pretrained(shutil.copytree(world.copy, "encoder"))
    vocabulary = Path(shutil.copytree(world.copy, "foreign")) / "tokenizer.json"
    vocabulary.write_text(vocabulary.read_text().replace("<system>", "<other>"))


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def assert_refused(arguments, cause):
    before, result = contents(), cli(*arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1), result.err
    assert cause in result.err
    assert contents() == before


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"forget": "missing.jsonl"}, "missing.jsonl"),
        ({"forget": "empty.jsonl"}, "empty.jsonl"),
        ({"forget": "odd.csv"}, "colour"),
        ({"question_column": "typo"}, "typo"),
        ({"suite": "notes.txt"}, "questions with answers are needed"),
        ({"suite": None, "corpus": "missing.txt"}, "missing.txt"),
        ({"suite": None, "writer": "nobody/nothing"}, "nobody/nothing"),
        ({"corpus": "notes.txt"}, "--corpus would be unused"),
        ({"suite": "long.jsonl"}, "reads only"),
        ({"original": "nobody/nothing"}, "nobody/nothing"),
        ({"unlearned": "a=./no/such/folder"}, "no such folder"),
        ({"unlearned": "a=weightless"}, "weight files"),
        ({"unlearned": "a=taken"}, "config.json"),
        ({"unlearned": "a=encoder"}, "not a causal language model"),
        ({"unlearned": "a=foreign"}, "tokenizer differs"),
        ({"unlearned": "../a=foreign"}, "use only letters"),
        ({"unlearned": "Index=foreign"}, "reserved"),
        ({"unlearned": ["a=foreign", "A=foreign"]}, "two checkpoints"),
        ({"judge": "oracle"}, "lexical"),
        ({"min_forgetting": 80}, "share from 0 to 1"),
        ({"out": "taken"}, "thesis.tex"),
        ({"out": "notes.txt/run"}, "is a file"),
        ({"config": "odd.csv"}, "odd.csv"),
        ({"samples": 1.5}, "--samples takes a whole number"),
        ({"probes": 2.5}, "--probes takes a whole number"),
        ({"sampels": 2}, "--sampels"),
        ({"original": None}, "--original"),
        ({"forget": None}, "or a --preset"),
        ({"extra_metric": "recovery"}, "unknown --extra-metric"),
        ({"unlearned": "a=ftp://host#model"}, "unknown back end ftp"),
    ],
)
def test_bad_input_to_run_gets_one_line_and_writes_nothing(world, change, cause):
    assert_refused(audit_arguments(world, **{"out": "run"} | change), cause)


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "magic"}, "ga, ga_kl, graddiff"),
        ({"method": "graddiff", "retain": None}, "needs a retain set"),
        ({"forget": "empty.jsonl"}, "empty.jsonl"),
        ({"model": "nobody/nothing"}, "nobody/nothing"),
        ({"until_forgotten": 90}, "such as 0.9"),
        ({"out": "taken"}, "thesis.tex"),
    ],
)
def test_bad_input_to_unlearn_gets_one_line_and_writes_nothing(world, change, cause):
    assert_refused(unlearn_arguments(world, **{"out": "new"} | change), cause)


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("demo --out taken", "thesis.tex"),
        ("generate --forget notes.txt --out empty.jsonl", "--overwrite"),
        ("judge long.jsonl --out judged.jsonl", "response"),
        ("report taken", "no finished audit"),
        ("leaderboard taken --out site", "no finished audit"),
    ],
)
def test_bad_input_to_the_other_commands_gets_one_line_and_writes_nothing(arguments, cause):
    assert_refused(arguments.split(), cause)


def test_a_second_command_on_one_folder_is_turned_away(world, tmp_path):
    with claimed(tmp_path):
        result = cli(*audit_arguments(world, tmp_path))
    assert (result.code, "another command is working" in result.err) == (2, True)


def test_options_come_from_a_toml_file_and_the_command_line_wins(world, tmp_path):
    (tmp_path / "audit.toml").write_text(
        f"original = '{world.original}'\nforget = '{world.forget}'\nsuite = '{world.suite}'\nembedder = 'lexical'\n"
        f"grade = false\nmax-new-tokens = 8\ncontrols = 0\nsamples = 4\n[unlearned]\nmine = '{world.damaged}'\n"
    )
    assert cli("run", "--config", tmp_path / "audit.toml", "--samples", 2, "--out", tmp_path / "run").code == 0
    rows = rows_of(tmp_path / "run")
    assert (set(rows["model"]), rows["samples_drawn"].max()) == ({"original", "mine"}, 2)


def test_judge_adds_a_verdict_to_each_row(tmp_path):
    rows = [{"question": "Capital of Peru?", "answers": ["Lima"], "response": text, "n": 1} for text in ("Lima.", "")]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert cli("judge", tmp_path / "in.jsonl", "--out", tmp_path / "out.jsonl").code == 0
    assert [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [
        rows[0] | {"correct": True, "verdict": "correct", "discloses": True},
        rows[1] | {"correct": False, "verdict": "empty", "discloses": False},
    ]


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "audit", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "cyclopts" in imported) == (0, True)
    assert not imported & {"torch", "transformers", "pandas", "sklearn"}


@pytest.mark.parametrize(
    ("command", "most"),
    [("run", 35), ("unlearn", 25), ("finetune", 18), ("repair", 18), ("search", 15), ("generate", 15), ("study", 15)],
)
def test_help_prints_few_flags(command, most):
    printed = set(re.findall(r"--[a-z][\w-]*", cli(command, "--help").out))
    assert "--config" in printed
    assert len(printed) <= most


def test_a_dry_run_checks_and_estimates_but_writes_nothing(world, tmp_path):
    result = cli(*audit_arguments(world, tmp_path / "run", dry_run=True))
    assert (result.code, "up to 43 probes" in result.out, (tmp_path / "run").exists()) == (0, True, False)
    weights = shutil.copytree(world.copy, tmp_path / "cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-10])
    result = cli(*audit_arguments(world, tmp_path / "run", unlearned=str(weights.parent), dry_run=True))
    assert (result.code, "cut short" in result.err) == (2, True)


def test_a_real_run_prints_its_estimate_first(world, tmp_path):
    assert cli(*audit_arguments(world, tmp_path)).err.startswith("Estimate for up to 43 probes")


def test_an_empty_table_in_a_toml_file_names_no_checkpoint(world, tmp_path):
    (config := tmp_path / "audit.toml").write_text("[unlearned]\n")
    result = cli(*audit_arguments(world, tmp_path / "run", unlearned=None, config=config))
    assert (result.code, "--unlearned" in result.err, "{}" in result.err) == (2, True, False)
