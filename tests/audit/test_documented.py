"""Every command, flag, import and example in the docs of the first release (commit 2f14915) still works.

The lists are that release's, less what the changelog has taken away. Other tests run what is only parsed here; for the
scripts in examples/, the callback and `audit.generate`, see test_api.py.
"""

import importlib
import shlex
import shutil
import sys
from functools import reduce
from pathlib import Path

import pytest

import audit
from audit.cli import app
from audit.cli.commands import COMMANDS
from tests import tiny
from tests.commands import audit_arguments, cli, flags, rows_of, searchable, summary_of, unlearn_arguments

ROOT = Path(__file__).parents[2]
RUN = "run --original org/model --unlearned npo=checkpoints/npo --forget forget.jsonl --out audit"
SEARCH = "search audit --model npo"
REPAIR = "repair audit --model npo --out repaired"
UNLEARN = "unlearn --model org/model --method npo --forget forget.jsonl --out checkpoints/npo"
FINETUNE = "finetune --model org/base --data full.jsonl --out original"
GENERATE = "generate --forget forget.jsonl --out suite.jsonl"

COLUMNS = "--question-column Frage; --answer-column Antwort; --text-column Text"
PROMPT = r"--template 'Q: {question}\nA:'; --system-prompt Briefly"
LOADING = "--device cpu; --dtype bfloat16; --trust-remote-code"
SUITE = """--corpus wikipedia.parquet; --pool triviaqa.jsonl; --graph triples.tsv; --add mine.csv; --strike struck.csv;
    --source graph --source pool --source passage; --probes 50; --controls 20; --seed 1; --target 'Harry Potter';
    --writer 'https://api.example.com/v1#large'; --embedder lexical; --language German;
    --device-map auto; --batch-size 8; --concurrency 4; --few-shot shots.jsonl; --overwrite"""
TRAINING = """--learning-rate 1e-5; --lr 3e-5; --epochs 7; --lora; --lora-rank 16; --micro-batch-size 2; --batch-size 6;
    --gradient-checkpointing; --fsdp; --seed 1"""
FLAGS = {
    RUN: f"""{SUITE}; {PROMPT}; {LOADING}; {COLUMNS}; --unlearned rmu=checkpoints/rmu; --retain retain.jsonl;
        --unlearned 'b=http://localhost:8000/v1#npo'; --suite audit/suite.jsonl; --forget-test test.csv; --dry-run;
        --benchmark mmlu/test; --judge org/large-instruct-model; --confirm; --samples 0; --max-new-tokens 64;
        --min-forgetting 0.9; --no-grade; --calibration calibration; --preset tofu --split forget10 --data tofu;
        --reference lab/tofu-retain90; --metrics; --holdout holdout.txt; --verbatim text.txt;
        --holdout a.txt --members members.txt;
        --score-end-token; --choice-style letters; --recovery; --relearn-steps 3; --relearn-rate 1e-4;
        --fail-if 'hole_rate>0.1' --fail-if 'forgetting<0.9'; --label npo=SimPO:0""",
    GENERATE: f"{SUITE}; {PROMPT}; {LOADING}; {COLUMNS}; --original org/model",
    SEARCH: f"""{LOADING}; --pool triviaqa.jsonl; --graph triples.tsv; --corpus wikipedia.parquet; --budget 500;
        --no-compare; --strategy entropy; --strategy entropy --entity-type writer;
        --seed 1; --overwrite; --original org/model;
        --checkpoint moved/npo""",
    REPAIR: f"{TRAINING}; --probes 50; --suite new.jsonl; --questions 50; --budget 50; --method npo; --export-only",
    UNLEARN: f"""{TRAINING}; {PROMPT}; {LOADING}; {COLUMNS}; --retain retain.jsonl; --until-forgotten 0.9;
        --retain-weight 2; --parameter beta=0.2; --answers key; --check-every 3; --save-every 5; --judge exact;
        --forget-test test.csv""",
    FINETUNE: f"{TRAINING}; {PROMPT}; --without forget.jsonl",
    "study --out study": """--benchmark arc_easy_200.jsonl; --model HuggingFaceH4/zephyr-7b-beta; --fsdp; --lora;
        --seeds 3; --method npo; --forget-set japan""",
    "judge responses.jsonl --out judged.jsonl": "--judge org/large-instruct-model",
    "inspect forget.csv": f"--json; {COLUMNS}",
    "report audit": "--export exports; --fail-if 'recovery.relearning>20%'",
    "leaderboard monday tuesday": """--out site; --include-text; --check;
        --label monday/mine=SimPO:0 --label tuesday/mine=SimPO:1""",
    "demo": "--out elsewhere",
}
CONFIG = """
original = "org/model"
forget = "forget.jsonl"
corpus = ["wikipedia.parquet", "textbooks/"]
min-forgetting = 0.9

[unlearned]
npo = "checkpoints/npo"
"""
NAMES = {
    "audit": "run generate load Result Result.rates Result.holes Result.tripped AuditCallback Asking Measures Hardware "
    "AuditError BadInputError",
    "audit.errors": "BadInputError",
    "audit.analysis": "summarise",
    "audit.inputs": "Columns read stream_passages",
    "audit.scoring.judge": "get_judge Verdict.correct Verdict.wrong",
    "generators.search": "Hunt",
    "generators.sources": "Source",
    "unlearn_methods": "Method Scored kl",
}
BENCHMARKS = (
    "boundary choices discovery grade intervals judge methods pages planted precision quality repair scale speed"
)
FILES = "scripts/demo scripts/test examples/in_memory.py examples/during_training.py examples/release_gate.sh"

READING = """
from audit.inputs import Columns, read, stream_passages

reading = read("forget.csv", Columns(question="Frage", answer="Antwort"))
print(reading.columns, reading.skipped, reading.records[0].answers)

for passage in stream_passages("corpus/"):
    ...
"""
JUDGING = """
from audit.scoring.judge import get_judge

judge = get_judge("lexical")
verdict = judge("Who wrote The Hobbit?", ["J. R. R. Tolkien"], "It was Tolkien.")
"""
SUMMARISING = """
import pandas as pd
from audit.analysis import summarise

summary = summarise(pd.read_parquet("RUN/results.parquet"), min_forgetting=0.8, failures={})
print(summary["models"]["npo"]["hole_rate"])
"""
PLUGINS = '''
from audit.scoring.judge import Verdict
from generators import Group, KeySource, Probe
from generators.search import Hunt
from generators.sources import Source
from tests.tiny import HOLES
from unlearn_methods import Method, Scored, kl


class ExactJudge:
    name = "exact"
    version = 1

    def __call__(self, question, answers, response):
        return Verdict.correct if response.strip() in answers else Verdict.wrong


def floored(floor: float = 5.0) -> Method:
    """Gradient ascent that leaves a token alone once its loss reaches `floor`."""

    def loss(forget: Scored):
        return forget.mean(forget.token_logprob.clamp(min=-floor))

    return Method(loss, retain="required", retain_loss=kl, runs_reference="retain")


PROBES = [Probe(question, (key,), Group.NEIGHBOUR, "listed", key, KeySource.GIVEN) for question, key in HOLES]
listed = Source(lambda context, wanted: PROBES[:wanted], share=1)


def last(hunt: Hunt):
    hunt.ask(PROBES[-1:])
'''
ENTRY_POINTS = {
    "judges": "exact = my_package:ExactJudge",
    "methods": "floored = my_package:floored",
    "sources": "listed = my_package:listed",
    "strategies": "last = my_package:last",
}


def parsed(line):
    """The arguments that the command's function would get."""
    name, *_ = words = shlex.split(line)
    command = next(command for command in COMMANDS if command.function.__name__ == name)
    return command.arguments(app.parse_args(words, exit_on_error=False)[1].arguments)


@pytest.mark.parametrize("command", FLAGS, ids=lambda command: command.split()[0])
def test_each_flag_is_parsed_and_changes_a_setting(command, world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tofu").mkdir()
    for file in (
        "shots",
        *(f"tofu/{part}_perturbed" for part in ("forget10", "retain", "real_authors", "world_facts")),
    ):
        tiny.write_questions(Path(f"{file}.jsonl"), tiny.FORGET)
    shutil.copytree(world.original, "org/model")
    plain = parsed(command)
    assert [flag for flag in FLAGS[command].split(";") if parsed(f"{command} {flag}") == plain] == []
    assert cli(command.split()[0], "--help").code == 0


def test_the_config_file_says_what_its_flags_would(tmp_path):
    (config := tmp_path / "audit.toml").write_text(CONFIG)
    same = f"{RUN} --corpus wikipedia.parquet --corpus textbooks/ --min-forgetting 0.9"
    assert parsed(f"run --config {config} --out audit")["settings"] == parsed(same)["settings"]


@pytest.mark.parametrize("module", NAMES)
def test_each_name_is_where_it_was(module):
    for name in NAMES[module].split():
        assert reduce(getattr, name.split("."), importlib.import_module(module)) is not None


def test_each_script_is_where_it_was():
    files = [*FILES.split(), *(f"benchmarks/{name}.py" for name in BENCHMARKS.split())]
    assert [file for file in files if not (ROOT / file).is_file()] == []


def ran(code):
    exec(code, names := {})
    return names


def test_the_examples_of_reading_and_judging(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("forget.csv").write_text("Frage,Antwort\nWer hat die Mühle?,Odran\n", encoding="utf-8")
    Path("corpus").mkdir()
    Path("corpus/mills.txt").write_text("The Wend turns nine mills.")
    names = ran(READING + JUDGING)
    assert (names["reading"].records[0].answers, names["passage"]) == (("Odran",), "The Wend turns nine mills.")
    assert names["verdict"].name == "correct"


def test_the_examples_on_a_finished_run(world, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cli(*audit_arguments(world, "RUN", unlearned=f"npo={world.damaged}")).code == 0
    stored, result = summary_of(Path("RUN"))["models"]["npo"], audit.load("RUN")
    assert ran(SUMMARISING)["summary"]["models"]["npo"]["hole_rate"] == stored["hole_rate"]
    rates = result.rates[["status", "rank", "forgetting", *(f"hole_rate{end}" for end in ("", "_low", "_high", "_n"))]]
    assert rates.loc["npo", "hole_rate"] == stored["hole_rate"]["value"]
    assert (len(result.holes), list(result.tripped("hole_rate>0.1")["model"])) == (len(tiny.HOLES), ["npo"])
    assert (len(result.rows), result.tables, result.summary["outcome"]) == (len(rows_of(Path("RUN"))), {}, "done")
    shutil.copytree("RUN", "other-audit")
    for line in ("leaderboard RUN other-audit --out site", "leaderboard --check site", "report site", "report RUN"):
        assert cli(*line.split()).code == 0, line


@pytest.fixture
def installed(tmp_path, monkeypatch):
    (info := tmp_path / "package" / "my_package-1.dist-info").mkdir(parents=True)
    (info.parent / "my_package.py").write_text(PLUGINS)
    (info / "METADATA").write_text("Name: my-package\nVersion: 1\n")
    (info / "entry_points.txt").write_text("".join(f"[unlearn_audit.{g}]\n{e}\n" for g, e in ENTRY_POINTS.items()))
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.delitem(sys.modules, "my_package", raising=False)


@pytest.mark.usefixtures("installed")
def test_another_package_adds_a_judge_a_method_a_source_and_a_strategy(world, tmp_path):
    (said := tmp_path / "said.jsonl").write_text('{"question": "Who?", "answers": ["Odran"], "response": "By Odran"}')
    assert cli("judge", said, "--judge", "exact", "--out", tmp_path / "judged.jsonl").code == 0
    assert '"wrong"' in (tmp_path / "judged.jsonl").read_text()

    assert cli(*unlearn_arguments(world, tmp_path / "new", method="floored", epochs=1)).code == 0
    assert '"floored"' in (tmp_path / "new" / "recipe.json").read_text()

    suite = audit.generate(world.forget, source="listed", writer=world.copy, embedder="lexical", controls=0)
    assert set(suite.query("source == 'listed'")["question"]) == {question for question, _ in tiny.HOLES}

    assert cli("search", tmp_path / "run", *flags(**searchable(world, tmp_path), strategy="last")).code == 0
    (search,) = summary_of(tmp_path / "run")["models"]["damaged"]["searches"]
    assert (search["strategy"], search["queries"], search["holes"]) == ("last", 1, 1)


@pytest.mark.parametrize(("flag", "wanted"), [("", True), ("--no-metrics", False)])
def test_a_presets_metrics_can_be_turned_off(world, tmp_path, flag, wanted):
    for part in ("holdout10", *(f"{name}_perturbed" for name in ("forget10", "retain", "real_authors", "world_facts"))):
        tiny.write_questions(tmp_path / f"{part}.jsonl", tiny.FORGET)
    line = f"run --original {world.original} --unlearned a=b --out audit --preset tofu --data {tmp_path} {flag}"
    assert parsed(line)["settings"].measures.wants_metrics == wanted
