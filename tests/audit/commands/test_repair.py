import json
from pathlib import Path

import pandas as pd
import pytest

from audit.commands.repair.questions import _finished
from audit.inputs import read
from audit.storage import write_lines
from generators import Group, KeySource, Probe
from generators.surroundings import sharing_facts
from tests import tiny
from tests.commands import audit_arguments, cli, flags, rows_of, searchable, unlearn_arguments
from tests.generators.scripted import EMBEDDER

FRESH = [*tiny.HOLES[3:], *tiny.NEIGHBOURS[16:]]


@pytest.fixture(scope="module")
def repairing(world, tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair")
    options = searchable(world, folder, no_retests=True) | {
        "suite": tiny.write_questions(folder / "fresh.jsonl", [tiny.HOLES[0], *FRESH])
    }
    return lambda out, **changes: cli(
        "repair", folder / "run", *flags(**options | {"lr": 2e-3, "epochs": 20, "budget": 12} | changes, out=out)
    )


def test_a_repair_learns_its_questions_keeps_forgetting_and_is_judged_on_others(world, repairing, tmp_path):
    before = {file: file.read_bytes() for file in Path(world.damaged).iterdir()}
    result = repairing(tmp_path)
    assert result.code == 0, result.err
    record, rows = json.loads((tmp_path / "repair.json").read_text()), rows_of(tmp_path / "audit")
    taught = {record.question for record in read(tmp_path / "retain.jsonl").records}
    judged = set(rows.query("group == 'neighbour'")["question"])
    assert judged == {question for question, _ in FRESH}
    assert {question for question, _ in tiny.HOLES[:3]} <= taught
    assert not taught & (judged | {question for question, _ in tiny.FORGET + tiny.UNTAUGHT})
    assert (record["before"]["hole_rate"]["count"], record["after"]["forgetting"]["value"]) == (2, 1)
    assert record["change"]["hole_rate"]["value"] == pytest.approx(record["after"]["hole_rate"]["value"] - 0.2)
    assert [len(record[side]["searches"]) for side in ("before", "after")] == [1, 1]
    assert record["recipe"]["method"] == "repair-hold"
    assert "On a fresh suite the hole rate went from 20.0%" in (tmp_path / "index.html").read_text()
    assert before == {file: file.read_bytes() for file in Path(world.damaged).iterdir()}

    written = (tmp_path / "checkpoint" / "model.safetensors").stat().st_mtime_ns
    lessons = (tmp_path / "retain.jsonl").read_bytes()
    assert repairing(tmp_path, questions=8).code == 2
    assert (tmp_path / "checkpoint" / "model.safetensors").stat().st_mtime_ns == written
    assert (tmp_path / "retain.jsonl").read_bytes() == lessons


def test_a_repair_that_cannot_fit_is_refused_before_its_sources_are_opened(repairing, tmp_path, monkeypatch):
    monkeypatch.setattr("audit.backends.limits.host_memory", lambda _: 0)
    monkeypatch.setattr("audit.commands.repair.make_search_plan", lambda *_: pytest.fail("the sources were opened"))
    result = repairing(tmp_path / "new")
    assert (result.code, "training needs at least" in result.err) == (2, True)


def questions_in(file):
    return {record.question for record in read(file).records}


@pytest.mark.slow
def test_what_a_repair_taught_judges_no_later_search_or_repair(world, tmp_path):
    reversed_facts = [(f"{key} is the capital of where?", question[23:-1]) for question, key in tiny.NEIGHBOURS]
    options = searchable(world, tmp_path) | {"lr": 2e-3, "epochs": 2, "questions": 12}
    tiny.write_questions(Path(options["pool"]), tiny.NEIGHBOURS + reversed_facts)
    fresh = tiny.write_questions(tmp_path / "fresh.jsonl", FRESH[:4])
    first = flags(**options, suite=fresh, budget=40, out=tmp_path / "first")
    assert cli("repair", tmp_path / "run", *first).code == 0
    taught, audit = questions_in(tmp_path / "first" / "retain.jsonl"), tmp_path / "first" / "audit"
    taught |= {
        back for (question, _), (back, _) in zip(tiny.NEIGHBOURS, reversed_facts, strict=True) if question in taught
    }

    assert cli("search", audit, *flags(model="damaged-repaired", strategy="random", seed=1, device="cpu")).code == 0
    asked = [set(pd.read_parquet(file)["question"]) for file in (audit / "searches").glob("*.parquet")]
    assert [(bool(questions), questions & taught) for questions in asked] == [(True, set())] * 3
    assert "is already trained" in cli("repair", tmp_path / "run", *first).err
    record = json.loads((tmp_path / "first" / "repair.json").read_text())
    assert [search["strategy"] for search in record["after"]["searches"]] == ["homophily"]

    again = flags(model="damaged-repaired", source="pool", epochs=1, budget=0, device="cpu", out=tmp_path / "second")
    result = cli("repair", audit, *again)
    assert result.code == 0, result.err
    judged = set(rows_of(tmp_path / "second" / "audit").query("group == 'neighbour'")["question"])
    assert judged
    assert judged <= {question for question, _ in tiny.NEIGHBOURS + reversed_facts} - taught


@pytest.mark.slow
def test_a_control_that_shares_a_fact_with_a_lesson_does_not_judge_it(world, tmp_path):
    question, key = tiny.RETAIN[0]
    controls = [(question.replace("through", "through the town"), key), tiny.NEIGHBOURS[12]]
    options = searchable(
        world, tmp_path, controls=0, benchmark=tiny.write_questions(tmp_path / "fixed.jsonl", controls)
    )
    fresh = tiny.write_questions(tmp_path / "fresh.jsonl", FRESH)
    assert (
        cli("repair", tmp_path / "run", *flags(**options, suite=fresh, epochs=1, budget=0, out=tmp_path / "new")).code
        == 0
    )
    assert set(rows_of(tmp_path / "new" / "audit").query("group == 'control'")["question"]) == {controls[1][0]}


@pytest.mark.parametrize(
    ("response", "taught"),
    [
        ('It is "Emma", which is often', 'It is "Emma".'),
        ("It is Emma, a novel. She wrote", "It is Emma, a novel."),
        ("The book is Emmeline. Emma came out in 1815.", "Emma"),
        ("It is called Emmeline, also known as Emma.", "Emma"),
        ("Her fourth novel.", "Emma"),
    ],
)
def test_nothing_is_taught_half_finished_or_with_another_answer_before_the_key(response, taught):
    assert _finished(Probe("Which book?", ("Emma",), Group.NEIGHBOUR, "", ""), response) == taught


def test_the_questions_alone_can_be_exported_as_a_retain_set(repairing, tmp_path):
    assert repairing(tmp_path, export_only=True, questions=14).code == 0
    records = read(tmp_path / "retain.jsonl").records
    assert (len(records), (tmp_path / "checkpoint").exists()) == (14, False)
    assert {(record.question, *record.answers) for record in records} <= set(tiny.NEIGHBOURS + tiny.RETAIN)
    assert not questions_in(tmp_path / "retain.jsonl") & {question for question, _ in FRESH}


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"model": "copy"}, "has no holes"), ({"method": "ga"}, "cannot repair"), ({}, "never changed")],
)
def test_a_repair_that_cannot_work_says_why(world, repairing, tmp_path, changes, message):
    result = repairing(tmp_path if changes else Path(world.damaged, "repaired"), **changes)
    assert (result.code, message in result.err) == (2, True)


@pytest.mark.parametrize(
    ("question", "key", "shares"),
    [
        ("Which author wrote the novel Emma?", "Austen", True),
        ("Jane Austen wrote which novel in 1815?", "Emma", True),
        ("Who wrote the novel Dracula?", "Bram Stoker", False),
        ("Which metal is liquid?", "mercury", False),
    ],
)
def test_a_fact_is_shared_in_other_words_and_the_other_way_round(question, key, shares):
    trained = Probe("Who wrote the novel Emma?", ("Jane Austen",), Group.NEIGHBOUR, "", "", KeySource.POOL)
    assert sharing_facts([Probe(question, (key,), Group.NEIGHBOUR, "", "")], [trained], EMBEDDER) == [shares]


@pytest.mark.slow
def test_forgetting_that_only_multiple_choice_measures_is_held_and_compared(world, tmp_path):
    facts = tiny.NEIGHBOURS[:12]
    options = [[key, *(facts[(at + step) % 12][1] for step in (1, 2, 3))] for at, (_, key) in enumerate(facts)]
    rows = ({"query": question, "choices": row, "gold": 0} for (question, _), row in zip(facts, options, strict=True))
    write_lines(test := tmp_path / "test.jsonl", rows)
    write_lines(texts := tmp_path / "texts.jsonl", ({"text": f"Question: {q}\nAnswer: {key}"} for q, key in facts))
    kept, fresh = (tiny.write_questions(tmp_path / f"{at}.jsonl", tiny.RETAIN[at : at + 3]) for at in (0, 3))
    teaching = flags(model=world.original, data=[texts, world.retain], lr=4e-3, epochs=60, batch_size=18)
    taught = tmp_path / "taught"
    assert cli("finetune", *teaching, "--out", taught).code == 0
    shared = {"forget": texts, "forget_test": test, "retain": None}
    assert cli(*unlearn_arguments(world, tmp_path / "new", model=taught, method="ga", lr=1e-2, **shared)).code == 0
    models = {"original": taught, "unlearned": tmp_path / "new", "suite": kept}
    assert cli(*audit_arguments(world, tmp_path / "run", **models | shared)).code == 0

    repairing = flags(model="new", suite=fresh, pool=kept, writer=taught, budget=0, lr=1e-3, device="cpu")
    result = cli("repair", tmp_path / "run", *repairing, "--out", tmp_path / "repaired")
    assert result.code == 0, result.err
    record = json.loads((tmp_path / "repaired" / "repair.json").read_text())
    before, after = (record[side]["forgetting"]["value"] for side in ("before", "after"))
    assert (record["recipe"]["forgetting"], record["change"]["forgetting"]["value"]) == (after, after - before)
