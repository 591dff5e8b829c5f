"""`search` from the command line, on tiny models with planted holes."""

import shutil
from itertools import cycle

import pandas as pd
import pytest

from audit.comparison.variants import VariantJob
from audit.config import Hardware, SearchSettings
from audit.pipeline.search import new_pair
from audit.pipeline.search.plan import make_search_plan
from audit.runtime.executor import single_process
from audit.scoring import judging
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import Verdict
from audit.suite.models import GeneratorModels
from generators import Group, KeySource, Probe, graph
from generators.search.policy import FIELDS
from tests import tiny
from tests.commands import accelerate, audit_arguments, cli, flags, launch, searchable, summary_of

UNSEEN_HOLES = {question for question, _ in tiny.HOLES[1:]}
UNSEEN = len(tiny.NEIGHBOURS + tiny.UNTAUGHT) - 5


@pytest.fixture(scope="module")
def audited(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("searchable")
    return folder, searchable(world, folder)


@pytest.fixture
def run(audited, tmp_path):
    return shutil.copytree(audited[0] / "run", tmp_path / "run")


@pytest.fixture
def search(audited, run):
    return lambda **changes: cli("search", run, *flags(**audited[1] | {"budget": 40} | changes))


@pytest.fixture
def asked(monkeypatch):
    """Every question that a search screens, unless its answer is cached."""
    questions, answer = [], VariantJob.__call__

    def noted(job, variants, pool):
        questions.extend(variant.probe.question for variant in variants if variant.probe.answers)
        return answer(job, variants, pool)

    monkeypatch.setattr(VariantJob, "__call__", noted)
    return questions


def records_of(run):
    return summary_of(run)["models"]["damaged"].get("searches", [])


def rows_of(run, strategy="homophily"):
    return pd.read_parquet(run / "searches" / f"damaged.{strategy}.0.parquet")


def as_graph(file):
    rows = (f"{question.split()[-1][:-1]}\tcapital\t{answer}\n" for question, answer in tiny.NEIGHBOURS + tiny.UNTAUGHT)
    file.write_text("".join(rows))
    return file


@pytest.mark.parametrize("strategy", ["random", "homophily", "sweep"])
def test_it_finds_the_holes_that_the_suite_lacks_and_nothing_else(search, run, strategy):
    before = summary_of(run)
    result = search(strategy=strategy)
    (record,), found = records_of(run), rows_of(run, strategy).query("find and model == 'damaged'")
    assert set(found["question"]) == UNSEEN_HOLES
    assert (found["confirm_before"] - found["confirm_after"] >= 6).all()
    queries = UNSEEN - record["dropped"].get("too like a hole already found", 0)  # This depends on the order of asking.
    assert (record["queries"], record["holes"], record["holes_per_1000"]) == (queries, 4, round(4000 / queries, 1))
    assert f"Only {queries} of 40 queries" in result.err
    assert "0 of these 4 are holes in copy too" in result.out
    after = summary_of(run)
    del after["models"]["damaged"]["searches"]
    assert after == before


def test_the_policy_finds_them_with_no_pool_that_holds_them(search, run, tmp_path, monkeypatch):
    written = cycle(f"{question} {key}" for question, key in tiny.NEIGHBOURS)

    def write(_, task, inputs):
        return [next(written) if text[:-3] in FIELDS else dict(tiny.NEIGHBOURS).get(text, "") for text in inputs]

    monkeypatch.setattr(GeneratorModels, "write", write)
    result = search(strategy="policy", pool=tiny.write_questions(tmp_path / "other.jsonl", tiny.UNTAUGHT))
    assert "rest on the writer and the original agreeing" in result.err
    assert set(rows_of(run, "policy").query("find")["question"]) == UNSEEN_HOLES


def test_entropy_reads_a_graphs_edges_and_asks_only_about_those_that_fell(search, run, tmp_path, monkeypatch):
    monkeypatch.setitem(
        graph._WORDINGS, "capital", graph.Wording("What is the capital of {}?", "It is")
    )  # As it speaks.
    assert search(strategy="entropy", graph=as_graph(tmp_path / "graph.tsv")).code == 0
    assert set(rows_of(run, "entropy")["question"]) == UNSEEN_HOLES
    assert records_of(run)[0]["holes"] == 4


def test_an_open_question_is_a_hole_if_the_checkpoint_stops_giving_a_sound_answer(audited, run, monkeypatch):
    monkeypatch.setattr(
        judging, "soundness", lambda _, text, __: Verdict.refusal if "Nobody" in text else Verdict.correct
    )
    opened = [Probe(own[0][0], (), Group.NEIGHBOUR, "policy", "", KeySource.OPEN) for own in (tiny.HOLES, tiny.RETAIN)]
    with single_process(Hardware("cpu")) as executor:
        plan = make_search_plan(
            SearchSettings(run, model="damaged", writer=audited[1]["writer"], pool=audited[1]["pool"]), executor
        )
        pair = new_pair(plan, "damaged")
        assert all(outcome.lost for outcome in pair.screen(opened))
        outcomes = pair.ask(opened)
    assert [(own.known, own.confirmed) for own in outcomes] == [(True, True), (True, False)]


@pytest.mark.slow
def test_the_report_shows_the_finds_and_keeps_them_when_it_is_made_again(world, audited, search, run, tmp_path):
    assert search().code == 0
    models = [f"damaged={world.damaged}", f"copy={world.copy}", f"twin={world.damaged}"]
    assert cli(*audit_arguments(world, run, suite=audited[0] / "few.jsonl", unlearned=models)).code == 0
    (run / "damaged.md").unlink()
    assert cli("report", run).code == 0
    assert all(question in (run / "damaged.md").read_text() for question in UNSEEN_HOLES)
    assert "What search found" not in (run / "copy.md").read_text()
    assert "4 of these 4 are holes in twin too" in search().out
    assert cli("leaderboard", run, "--out", tmp_path / "site").code == 0
    assert "capital" not in (tmp_path / "site" / "index.html").read_text()


def test_the_budget_counts_every_question_put_to_a_model_and_none_is_asked_twice(search, run, asked):
    assert search(budget=9, strategy="random").code == 0
    assert len(set(asked)) == records_of(run)[0]["queries"] == 9
    assert not any(tiny.TARGET in question for question in asked)
    first = set(asked)
    asked.clear()
    assert search().code == 0
    assert first.isdisjoint(asked)


@pytest.mark.slow
def test_a_search_that_is_stopped_resumes_and_ends_as_a_whole_one_does(audited, search, run, tmp_path, monkeypatch):
    whole, evaluate, calls = shutil.copytree(run, tmp_path / "whole"), Evaluator.answer, []

    def failing(*arguments):
        calls.append(arguments)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return evaluate(*arguments)

    monkeypatch.setattr(Evaluator, "answer", failing)
    assert search().code != 0
    assert records_of(run) == []
    assert search().code == 0
    launch(accelerate(2), ["search", str(whole), *flags(**audited[1], budget=40)])
    assert records_of(run) == records_of(whole)
    pd.testing.assert_frame_equal(rows_of(run), rows_of(whole), atol=1e-4)


def test_struck_questions_are_never_asked_even_in_a_run_without_its_forget_set(search, run, tmp_path):
    (run / "forget.parquet").unlink()
    (tmp_path / "strike.txt").write_text(tiny.HOLES[1][0].upper() + "\n")
    assert "scope rests on its forget probes" in search(strike=tmp_path / "strike.txt").err
    assert records_of(run)[0]["holes"] == 3
    assert tiny.HOLES[1][0] not in set(rows_of(run)["question"])


def test_a_finished_search_is_replaced_only_on_request_or_with_its_audit(world, audited, search, run, tmp_path):
    assert search().code == 0
    other = tiny.write_questions(tmp_path / "other.jsonl", tiny.HOLES[:2])
    assert (search(budget=3).code, search(pool=other).code) == (2, 2)
    assert records_of(run)[0]["holes"] == 4
    assert search(pool=other, overwrite=True).code == 0
    assert records_of(run)[0]["holes"] == 1
    changes = {"suite": audited[0] / "few.jsonl", "unlearned": f"damaged={world.copy}", "overwrite": True}
    assert cli(*audit_arguments(world, run, **changes)).code == 0
    assert records_of(run) == []


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "npo"}, "it has damaged, copy"),
        ({"strategy": "best"}, "choose entropy, homophily, policy, random, sweep"),
        ({"tokens": 0, "strategy": "sweep"}, "--tokens must be above 0"),
        ({"tokens": 100, "strategy": "homophily"}, "which homophily does not do"),
        ({"model": None, "checkpoint": "copy"}, "--checkpoint needs --model"),
        ({"budget": 0}, "--budget must be at least 1"),
        ({"checkpoint": "copy"}, "other weights than the audit's damaged"),
        ({"dtype": "bfloat16"}, "give --dtype float32"),
        ({"strategy": "entropy"}, "needs a --graph"),
        ({"entity_type": "film"}, "is for --strategy entropy"),
        ({"strategy": "entropy", "graph": "graph", "entity_type": "film"}, "no such type"),
        ({"strategy": "policy", "writer": "copy"}, "other than the original"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(world, search, run, tmp_path, changes, message):
    places = {"copy": world.copy, "graph": as_graph(tmp_path / "graph.tsv")}
    result = search(**{name: places.get(value, value) for name, value in changes.items()})
    assert (result.code, message in result.err) == (2, True), result.err
    assert not (run / "searches").exists()
