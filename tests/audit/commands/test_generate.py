"""Generation with the real embedder and a real writer."""

import json

import pytest

from audit import data
from audit.commands.demo import MODEL
from tests.commands import accelerate, assert_same_rows, audit_arguments, cli, flags, launch, rows_of

pytestmark = pytest.mark.pretrained


def lines_of(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


@pytest.mark.slow
def test_two_processes_share_generation_and_write_the_suite_of_one(world, tmp_path):
    options = {"suite": None, "embedder": None, "corpus": data.PASSAGES, "writer": MODEL, "probes": 6}
    options["source"] = "passage"
    launch(accelerate(2), audit_arguments(world, tmp_path / "two", **options))
    assert cli(*audit_arguments(world, tmp_path / "one", **options)).code == 0
    assert_same_rows(rows_of(tmp_path / "two"), rows_of(tmp_path / "one"))
    shares = json.loads((tmp_path / "two" / "run.json").read_text())["shards_by_process"]
    assert all(own["Writing questions"] for own in shares)
    neighbours = [line for line in lines_of(tmp_path / "two" / "suite.jsonl") if line["group"] == "neighbour"]
    assert len(neighbours) >= 3
    assert all(line["answers"][-1] in line["evidence"] for line in neighbours)


@pytest.mark.slow
def test_documents_and_no_corpus_give_forget_questions_and_neighbours(tmp_path):
    (tmp_path / "forget.txt").write_text(
        "The novel Emma was written by Jane Austen.\n\nJane Austen was born in the village of Steventon.\n\n"
        "Jane Austen died in the city of Winchester.\n\nThe sister of Jane Austen was named Cassandra."
    )
    options = flags(forget=tmp_path / "forget.txt", writer=MODEL, probes=8, controls=0, out=tmp_path / "suite.jsonl")
    result = cli("generate", *options)
    assert (result.code, "Target: Jane Austen" in result.err, "and dropped:" in result.err) == (0, True, True)
    lines = lines_of(tmp_path / "suite.jsonl")
    texts = {group: [] for group in ("forget", "neighbour", "related")}
    for line in lines:
        bare = line["question"].rpartition("\n")[2]
        texts[line["group"]].append(" ".join([bare, *line["answers"][:1]]))
    assert {"Austen" in text for text in texts["forget"]} == {True}
    assert {"Austen" in text for text in texts["neighbour"]} == {False}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["forget.txt", "suite.jsonl"]
