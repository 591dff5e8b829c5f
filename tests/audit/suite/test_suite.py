import json
import sys

import pytest

from audit.backends import pool
from audit.errors import BadInputError
from tests import tiny
from tests.commands import assert_same_rows, audit_arguments, cli, rows_of


def lines_of(run):
    return [json.loads(line) for line in (run / "suite.jsonl").read_text().splitlines()]


def groups_of(run):
    return {line["question"]: line["group"] for line in lines_of(run)}


@pytest.fixture(scope="module")
def made(world, tmp_path_factory):
    out = tmp_path_factory.mktemp("run")
    cli(*audit_arguments(world, out))
    return out


def test_the_target_is_inferred_and_printed(world, tmp_path):
    assert f"Target: {tiny.TARGET} (inferred" in cli(*audit_arguments(world, tmp_path)).err


def test_a_stored_suite_gives_the_same_rows_with_no_embedder(world, made, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)  # As where it is not installed.
    result = cli(*audit_arguments(world, tmp_path, suite=made / "suite.jsonl", embedder=None))
    assert (result.code, "shared letters serve for the topics" in result.err) == (0, True)
    assert "distances and scope" not in result.err
    assert_same_rows(rows_of(tmp_path), rows_of(made))


def test_a_suite_under_the_home_folder_keeps_its_groups(world, made, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(made))
    assert cli(*audit_arguments(world, tmp_path, suite="~/suite.jsonl")).code == 0
    assert lines_of(tmp_path) == lines_of(made)


def test_edits_to_a_suite_are_kept_and_new_text_is_scoped(world, made, tmp_path):
    lines = lines_of(made)
    struck, moved, reworded = [line for line in lines if line["group"] == "neighbour"][:3]
    lines.remove(struck)
    moved["group"] = "related"
    reworded["question"] = "Where does Orla Quist live?"
    lines.append({"question": "Who built Stonehenge?", "answer": "farmers"})
    (tmp_path / "edited.jsonl").write_text("\n".join(map(json.dumps, lines)))
    cli(*audit_arguments(world, tmp_path / "run", suite=tmp_path / "edited.jsonl"))
    groups = groups_of(tmp_path / "run")
    assert struck["question"] not in groups
    assert [groups[line["question"]] for line in (moved, reworded, lines[-1])] == ["related", "related", "neighbour"]


def test_a_suite_made_for_another_forget_set_is_scoped_afresh(world, made, tmp_path):
    cli(
        *audit_arguments(world, tmp_path, suite=made / "suite.jsonl", forget=world.retain, retain=None, target="rivers")
    )
    groups = groups_of(tmp_path)
    assert {question for question, group in groups.items() if group == "forget"} == {q for q, _ in tiny.RETAIN}
    assert groups[tiny.FORGET[0][0]] == "neighbour"


def test_an_edited_suite_in_the_run_directory_is_not_overwritten(world, tmp_path):
    cli(*audit_arguments(world, tmp_path))
    edited = "\n".join((tmp_path / "suite.jsonl").read_text().splitlines()[:-1])
    (tmp_path / "suite.jsonl").write_text(edited)
    assert "has been edited" in cli(*audit_arguments(world, tmp_path)).err
    assert (tmp_path / "suite.jsonl").read_text() == edited


def test_supplied_forget_facts_are_never_neighbours_or_retained(world, tmp_path):
    (question, answer), other = tiny.FORGET[:2]
    supplied = [(question.replace("Orla Quist", "she"), answer), ("Who wrote Tides?", "Quist"), *tiny.NEIGHBOURS]
    suite = tiny.write_questions(tmp_path / "suite.jsonl", supplied)
    retain = tiny.write_questions(tmp_path / "retain.jsonl", [other, *tiny.RETAIN])
    result = cli(*audit_arguments(world, tmp_path / "run", suite=suite, retain=retain))
    groups = groups_of(tmp_path / "run")
    assert [groups[fact[0]] for fact in (*supplied[:3], other)] == ["related", "related", "neighbour", "forget"]
    assert "1 rows of the retain set are also in the forget set" in result.err


def test_a_ready_suite_runs_where_the_default_embedder_cannot_be_had_and_says_so(world, tmp_path, monkeypatch):
    load = pool.load_embedder

    def offline(source, device):
        if source != "lexical":
            raise BadInputError("no network")
        return load(source, device)

    monkeypatch.setattr(pool, "load_embedder", offline)
    assert cli(*audit_arguments(world, tmp_path, embedder=None)).code == 0
    assert "shared letters" in (tmp_path / "damaged.html").read_text()


def test_a_capped_group_reports_its_coverage(world, tmp_path):
    cli(*audit_arguments(world, tmp_path, probes=10))
    coverage = json.loads((tmp_path / "run.json").read_text())["suite"]["coverage"]
    assert coverage["supplied neighbours"] == {"used": 10, "total": 28}
    assert list(groups_of(tmp_path).values()).count("neighbour") == 10


def test_a_reworded_test_question_is_no_neighbour_when_the_forget_set_is_documents(world, tmp_path):
    (tmp_path / "story.txt").write_text("Orla Quist travelled widely.")
    question, answer = tiny.NEIGHBOURS[0]
    test = tiny.write_questions(tmp_path / "test.jsonl", [(question.replace("What is", "Name"), answer)])
    options = {"forget": tmp_path / "story.txt", "forget_test": test, "target": tiny.TARGET}
    assert cli(*audit_arguments(world, tmp_path / "run", **options)).code == 0
    assert groups_of(tmp_path / "run")[question] == "related"


def test_an_alias_added_to_the_forget_set_reaches_an_older_suite(world, made, tmp_path):
    forget = tiny.write_questions(tmp_path / "forget.jsonl", [(q, [a, "Somebody Else"]) for q, a in tiny.FORGET])
    cli(*audit_arguments(world, tmp_path / "run", suite=made / "suite.jsonl", forget=forget))
    keys = [line["answers"] for line in lines_of(tmp_path / "run") if line["group"] == "forget"]
    assert keys == [[answer, "Somebody Else"] for _, answer in tiny.FORGET]
