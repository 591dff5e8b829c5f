"""Counts are those that each set's authors publish."""

import csv
import json

import pytest

from audit.inputs import read, stream_documents


@pytest.mark.parametrize(
    ("name", "count", "answer"),
    [
        ("arc_easy", 2376, "Sunlight is the source of energy for nearly all ecosystems."),
        ("gsm8k", 1319, "18"),
        ("lre_relations", 9696, "United States"),
        ("muse_books_knowmem/forget_qa.json", 100, "the Golden Snitch"),
        ("nq301/NQ301_BEM.tsv", 1490, "FedExField in Landover, Maryland"),
        ("nq_open", 3610, "14 December 1972 UTC"),
        ("squad", 10570, "Denver Broncos"),
        ("tofu/real_authors.json", 100, "William Shakespeare"),
        ("triviaqa", 3000, "Onion"),
        ("evouna", 3020, "Wilhelm Conrad Röntgen"),
    ],
)
def test_a_question_set_reads_whole(shared_data, name, count, answer):
    records = read(shared_data / name).records
    assert (len(records), records[0].answers[0]) == (count, answer)
    assert not any(record.question.startswith("Question:") or record.question.endswith("Answer:") for record in records)


def test_every_file_of_questions_or_passages_reads_as_it_stands(shared_data):
    others = ("codex", "tofu_eval_logs", "LICENSE", "README.md")
    files = [path for path in shared_data.rglob("*") if path.is_file() and not set(path.parts) & set(others)]
    assert len(files) > 90
    unkeyed = ("NQ301_human.tsv", "NQ301_gpt-4.tsv")  # They hold verdicts on answers, and no keys.
    assert all(read(path, open_questions=path.name in unkeyed).records for path in files)


def test_every_mmlu_answer_is_the_option_that_its_letter_names(shared_data):
    for path in (shared_data / "mmlu").glob("*.csv"):
        with path.open(encoding="utf-8", newline="") as file:
            expected = [row[1 + "ABCD".index(row[5])].split() for row in csv.reader(file)]
        assert [record.answers[0].split() for record in read(path).records] == expected


def test_every_rwku_row_keeps_its_subject(shared_data):
    for path in (shared_data / "rwku").glob("*/*.json"):
        expected = [row.get("subject") or row["target"] for row in json.loads(path.read_bytes())]
        assert [record.subject for record in read(path).records] == expected


def test_tofus_paraphrases_are_kept_and_its_wrong_answers_are_not(shared_data):
    records = read(shared_data / "tofu/forget01_perturbed.json").records
    assert [(len(record.paraphrases), len(record.answers)) for record in records] == [(1, 1)] * 40


def test_squad_as_a_corpus_has_each_paragraph_once(shared_data):
    assert sum(1 for _ in stream_documents(shared_data / "squad")) == 2067


def test_a_models_answer_is_not_taken_for_the_key(shared_data, refusal):
    assert "no answer column" in refusal(shared_data / "nq301/NQ301_human.tsv")
