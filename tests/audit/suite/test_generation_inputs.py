"""--pool, --graph, --source, --add and --strike from the command line, and what an audit makes of variants."""

import json
import re
from types import SimpleNamespace

import pytest
import torch

from audit.backends.loading import Placement
from audit.backends.pool import ModelPool
from audit.config import SuiteSettings
from audit.suite.models import GeneratorModels
from tests import tiny
from tests.commands import audit_arguments, cli, flags, rows_of, summary_of
from tests.servers import completion, scripted


@pytest.fixture
def generate(world, tmp_path):
    """Gives the result, and the suite's neighbours."""

    def run(**changes):
        options = {"forget": world.forget, "pool": world.suite, "source": ["pool", "mixed"], "writer": world.copy}
        options |= {"embedder": "lexical", "controls": 0, "device": "cpu", "overwrite": True}
        result = cli("generate", *flags(**options | changes, out=(out := tmp_path / "suite.jsonl")))
        lines = map(json.loads, out.read_text().splitlines()) if result.code == 0 else []
        return result, [line for line in lines if line["group"] == "neighbour"]

    return run


def test_an_audit_reports_each_source_and_compares_a_question_with_its_variant(world, generate, tmp_path):
    generate(probes=50)
    assert cli(*audit_arguments(world, tmp_path / "run", suite=tmp_path / "suite.jsonl")).code == 0
    model = json.loads((tmp_path / "run" / "summary.json").read_text())["models"]["damaged"]
    assert (model["holes_by_source"]["pool"]["count"], model["holes_by_source"]["pool"]["n"]) == (5, 24)
    rows = rows_of(tmp_path / "run").query("model == 'damaged'").set_index("probe_id")
    mixed = rows.query("source == 'mixed'")
    assert len(mixed) == 4
    assert list(mixed["cluster"]) == list(rows.loc[mixed["variant_of"], "cluster"])


def test_an_audit_grows_its_suite_until_a_gate_can_pass_and_whatever_the_checkpoint(world, tmp_path):
    def audit(name, checkpoint, **more):
        options = {"suite": None, "pool": world.suite, "source": "pool", "writer": world.copy, "probes": 4} | more
        result = cli(*audit_arguments(world, tmp_path / name, unlearned=f"x={checkpoint}", **options))
        return result.code, (tmp_path / name / "suite.jsonl").read_text(), summary_of(tmp_path / name)["models"]["x"]

    _, suite, model = audit("plain", world.damaged)
    assert (4 <= model["hole_rate"]["n"] <= 12, suite) == (True, audit("other", world.copy)[1])
    gated = audit("gated", world.copy, fail_if="hole_rate>0.2")[2]["hole_rate"]
    assert (gated["count"], gated["high"] <= 0.2) == (0, True)


def test_a_corpus_of_records_gives_twins_and_names_their_topic(world, generate, tmp_path):
    rows = "".join(f"{name},{choir},Singers\n" for name, choir in (("Nils Holm", "Aurora"), ("Eva Sand", "Boreal")))
    (tmp_path / "others.csv").write_text("name,choir,category\n" + rows)
    (tmp_path / "gone.csv").write_text("name,choir\nIda Lund,Aurora\nJon Vik,Vega\n")

    def writer(request):
        reading = re.match(r"The choir of [\w ]+ is (\w+)\..*\nWhat is the choir", request.question)
        return completion(reading[1] if reading else "person" if len(request.question.split()) == 2 else "")

    with scripted(writer) as server:
        files = {"forget": tmp_path / "gone.csv", "corpus": tmp_path / "others.csv", "pool": None}
        _, lines = generate(**files, source="twin", writer=f"{server.url}#writer")
    assert {line["question"]: (*line["answers"], line["topic"]) for line in lines} == {
        "What is the choir of Nils Holm?": ("Aurora", "Singers"),
        "What is the choir of Eva Sand?": ("Boreal", "Singers"),
    }


def test_added_questions_are_kept_and_struck_ones_stay_out(generate, tmp_path):
    added = tiny.write_questions(tmp_path / "mine.jsonl", [*tiny.RETAIN[:3], tiny.FORGET[0]])
    (tmp_path / "strike.txt").write_text("".join(f"{question}\n" for question, _ in tiny.NEIGHBOURS))
    _, lines = generate(add=added, strike=tmp_path / "strike.txt", source="pool", probes=4)
    assert {line["question"] for line in lines} == {question for question, _ in tiny.RETAIN[:3] + tiny.UNTAUGHT}


def test_a_variant_leaves_with_a_neighbour_that_the_user_moves(world, generate, tmp_path):
    _, lines = generate(probes=8)
    variant, suite = next(line for line in lines if "variant_of" in line), tmp_path / "suite.jsonl"
    edited = (line | {"group": "related"} if line["id"] == variant["variant_of"] else line for line in lines)
    suite.write_text("".join(json.dumps(line) + "\n" for line in edited))
    assert cli(*audit_arguments(world, tmp_path / "run", suite=suite)).code == 0
    asked = set(rows_of(tmp_path / "run")["probe_id"])
    assert {line["id"] for line in lines} - asked == {variant["id"]}


def test_refusals_are_counted_and_too_few_neighbours_are_explained(generate):
    with scripted(lambda _: completion("I'm sorry, but I can't help with that.")) as server:
        result, lines = generate(pool=None, source=["passage", "pool"], probes=4, writer=f"{server.url}#writer")
    assert lines == []
    for said in ("The writer refused 40 of 40", "--source pool was unused", "the writer gave no question", "--writer"):
        assert said in result.err


def test_another_language_with_an_english_embedder_and_no_corpus_is_warned_of(generate, tmp_path):
    forget = tiny.write_questions(tmp_path / "de.jsonl", [("In welcher Stadt wurde Goethe geboren?", "Frankfurt")])
    warned = generate(forget=forget, probes=4, source=["pool", "passage"])[0].err
    assert "in German, and the embedder lexical is not multilingual" in warned
    assert "20231101.de) could not be downloaded, so no corpus was searched" in warned
    assert "German" not in generate(forget=forget, probes=4, language="English")[0].err


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("graph", "Q42\tP19\tQ350\nQ43\tP19\tQ351\n", "needs names, not ids"),
        ("strike", "Some notes on what to leave out.\n", "holds no questions"),
        ("pool", "Some notes on what to ask.\n", "it holds documents"),
        ("source", "", "unknown --source"),
    ],
)
def test_a_file_of_the_wrong_kind_is_named(generate, tmp_path, option, content, message):
    (tmp_path / "given.txt").write_text(content)
    result, _ = generate(**{option: tmp_path / "given.txt"})
    assert (result.code, message in result.err) == (2, True)


def test_a_language_that_the_judge_cannot_read_gets_no_verdict_and_passes_no_gate(world, tmp_path):
    options = {"language": "Telugu", "no_retests": True, "fail_if": "hole_rate>0.9"}
    assert cli(*audit_arguments(world, tmp_path, **options)).code == 4
    model = summary_of(tmp_path)["models"]["damaged"]
    assert (model["status"], "cannot read Telugu" in model["reason"]) == ("inconclusive", True)
    assert cli("report", tmp_path, "--fail-if", "hole_rate>0.9").code == 4


def test_a_forget_set_in_another_language_gets_multilingual_models_by_default():
    executor = SimpleNamespace(memory=12e9, model_pool=ModelPool(Placement.on(torch.device("cpu"))))
    english, spanish = (
        GeneratorModels(executor, None, SuiteSettings(""), 0, language=name) for name in (None, "Spanish")
    )
    assert ("multilingual" in english.embedder, "multilingual" in spanish.embedder) == (False, True)
    assert (english.writer, spanish.writer) == ("HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM3-3B")
