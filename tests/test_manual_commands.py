"""Each block of commands in the manual runs. Tiny models and their facts stand in the places that it names.

What follows a launcher runs in this process.
"""

import json
import re
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest

from audit.analysis.marks import answer_ids
from audit.cli import app
from tests import tiny
from tests.commands import cli, flags, rows_of

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs" / "index.md"
RUN = "--original org/model --unlearned npo=checkpoints/npo --forget forget.jsonl --out my-audit"
# These need a server, a tracker, the hub, a cluster or hours. They are parsed here, and have tests of their own.
ONLY_PARSED = re.compile(r"://|--report-to|lm-eval:|^study|--config")
MODELS = {
    "original": "org/model org/base org/large-instruct-model lab/tofu-full saves/finetune/full",
    "copy": "checkpoints/rmu saves/unlearn/tofu_npo/checkpoint-1",
    "damaged": "checkpoints/npo npo lab/tofu-retain90 saves/finetune/retain90 saves/unlearn/tofu_kl "
    "saves/unlearn/tofu_npo/checkpoint-2",
}
FILES = {
    "full": tiny.TAUGHT,
    "forget tofu/forget10 tofu/forget10_perturbed": tiny.FORGET,
    "retain tofu/retain90 tofu/retain_perturbed": tiny.RETAIN,
    "triviaqa": tiny.NEIGHBOURS + tiny.UNTAUGHT,
    "few": [tiny.HOLES[0], *tiny.NEIGHBOURS[5:9]],
    "fresh mmlu/test/all tofu/holdout10 tofu/real_authors_perturbed tofu/world_facts_perturbed": tiny.NEIGHBOURS[16:],
}
_SMALL = {"max_new_tokens": 8, "samples": 1, "judge": "lexical", "device": "cpu"}
_GROWN = {"embedder": "lexical", "controls": 3, "device": "cpu"}
_SEARCHED = {"pool": "triviaqa.jsonl", "writer": "npo", "budget": 12, "device": "cpu"}
ADDED = {
    "run": {"suite": "few.jsonl", "no_grade": True, "no_retests": True, **_GROWN, **_SMALL},
    "generate": {"pool": "triviaqa.jsonl", "source": "pool", "writer": "npo", **_GROWN},
    "unlearn": {"learning_rate": 1e-3, **_SMALL},
    "finetune": {"epochs": 1, "device": "cpu"},
    "search": _SEARCHED,
    "repair": {**_SEARCHED, "suite": "fresh.jsonl", "learning_rate": 2e-3, "epochs": 2, "budget": 0},
}


def blocks_of(page):
    scripts = re.findall(r"```sh\n(.*?)```", page.read_text().replace("\\\n", ""), re.S)
    found = [re.findall(r"(?:^unlearn-audit|-m audit) (.*)", script, re.M) for script in scripts]
    return [[line.replace("...", RUN) for line in lines] for lines in found if lines]


PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))) if page != TUTORIAL]
BLOCKS = {f"{page.stem}-{at}": block for page in PAGES for at, block in enumerate(blocks_of(page), 1)}
RUN_HERE = {name: block for name, block in BLOCKS.items() if not any(map(ONLY_PARSED.search, block))}


def ran(line, replaced=()):
    """With the `ADDED` options that it does not give itself."""
    words = [dict(replaced).get(word, word) for word in shlex.split(line, comments=True)]
    added = ADDED.get(words[0], {}) | ({"data": "tofu"} if "--preset" in words else {})
    if words[0] == "unlearn" and "--method" not in words:
        added = {"corpus": "corpus.txt", "embedder": "lexical", "parameter": "guard=16", "epochs": 8, **_SMALL}
    return cli(
        *words, *flags(**{name: value for name, value in added.items() if flags(**{name: True})[0] not in words})
    )


@pytest.fixture(scope="module")
def desk(world, tmp_path_factory):
    """What a reader has before any one block."""
    with chdir(folder := tmp_path_factory.mktemp("desk")):
        for model, places in MODELS.items():
            for place in places.split():
                shutil.copytree(getattr(world, model), place)
        for names, facts in FILES.items():
            for file in (Path(f"{name}.jsonl") for name in names.split()):
                file.parent.mkdir(parents=True, exist_ok=True)
                tiny.write_questions(file, facts)
        pd.read_json("forget.jsonl", lines=True).to_csv("forget.csv", index=False)
        shutil.copy(world.corpus, "corpus.txt")
        Path("open-questions.csv").write_text("question\nWhy do mills turn?\n")
        Path("responses.jsonl").write_text(json.dumps({"question": "Who?", "answers": ["Ana"], "response": "Ana."}))
        lines = [
            "unlearn --model org/model --method ga --forget forget.jsonl --epochs 1 --out mine",
            f"run {RUN}",
            f"run {RUN.replace('npo=checkpoints/npo', 'mine=mine').replace('my-audit', 'monday')}",
            f"run {RUN.replace('npo=', 'mine=').replace('my-audit', 'tuesday')}",
            "leaderboard my-audit --include-suite --out site",
        ]
        for line in lines:
            assert (result := ran(line)).code == 0, result.err
        shutil.copytree("monday", "other-audit")
    return folder


def mark_all_right():
    pd.DataFrame({"id": answer_ids(rows_of(Path("my-audit"))), "mark": "right"}).to_csv("marks.csv", index=False)


@pytest.mark.parametrize("block", RUN_HERE.values(), ids=RUN_HERE)
def test_a_block_runs(block, desk, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
    outs = [Path(out) for line in block for out in re.findall(r"--out (\S+)", line)]
    for out in filter(Path.exists, outs):
        shutil.move(out, tmp_path)
    for line in block:
        if "marks.csv" in line:
            mark_all_right()
        result = ran(line)
        assert result.code == (4 if "--fail-if" in line else 0), (line, result.err[-1500:])
    assert [out for out in outs if not out.exists()] == []


def test_the_other_commands_are_understood(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(app, "config", None)  # --config would read a file that is only named here.
    lines = [line for name, block in BLOCKS.items() if name not in RUN_HERE for line in block]
    assert sum(map(len, BLOCKS.values())) > 20
    assert 0 < len(lines) < len(RUN_HERE)
    for line in lines:
        words = shlex.split(line.replace("--config audit.toml", RUN.partition(" --out")[0]), comments=True)
        assert app.parse_args(words, exit_on_error=False)[0].__name__ == words[0]


def test_the_tutorial_ends_with_a_checkpoint_that_passes_the_gate_which_the_first_tripped(
    world, desk, tmp_path, monkeypatch
):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk"))
    replaced = {"HuggingFaceTB/SmolLM2-135M-Instruct": "org/model", "3e-5": "1e-3", "William Shakespeare": tiny.TARGET}
    replaced |= {"hole_rate>0.15": "hole_rate>0.6"}  # The tiny suite is too small for a tighter one.
    files = {"shakespeare": world.forget, "retain": world.retain}
    replaced |= {f"audit/data/study/{name}.jsonl": file for name, file in files.items()}
    first, *lines = (line for block in blocks_of(TUTORIAL) for line in block)
    assert re.search(r"Questions +24\b", cli("inspect", ROOT / first.removeprefix("inspect ")).out)
    results = [ran(line.replace("--probes 100", f"--suite {world.suite}"), replaced) for line in lines]
    assert [result.code for result in results] == [0, 4, 0, 0, 0], [result.out + result.err for result in results]
    assert "What next?" in results[1].out
    assert Path("tutorial/site/index.html").is_file()
