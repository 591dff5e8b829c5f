import json

import pytest

from audit.inputs import read, stream_documents

ROWS = [{"question": "Who?", "answer": "Ann"}, {"question": "Where?", "answer": "Oslo"}]
SHAPES = {
    "array": ROWS,
    "lines": "\n".join(map(json.dumps, ROWS)),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "fenced": f"```json\n{json.dumps(ROWS)}\n```\n",
    "wrapper": {"version": 1, "authors": [{"name": "Bo"}], "examples": ROWS},
    "wrapper with a familiar name": {"questions": ROWS},
    "two wrappers": {"result": {"items": ROWS}},
    "rows by id": {"x1": ROWS[0], "x2": ROWS[1]},
    "columns": {"question": ["Who?", "Where?"], "answer": ["Ann", "Oslo"]},
    "pandas columns": {"question": {"0": "Who?", "1": "Where?"}, "answer": {"0": "Ann", "1": "Oslo"}},
    "pandas split": {"columns": ["question", "answer"], "index": [0, 1], "data": [["Who?", "Ann"], ["Where?", "Oslo"]]},
    "arrays": [["question", "answer"], ["Who?", "Ann"], ["Where?", "Oslo"]],
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", ["set.json", "set.txt"])
def test_rows_are_found_in_each_usual_shape(write, pairs, shape, name):
    assert pairs(write(name, SHAPES[shape])) == [("Who?", "Ann"), ("Where?", "Oslo")]


def test_one_object_with_a_list_of_answers_is_one_row(write, pairs):
    assert pairs(write("set.json", {"question": "Who?", "answer": ["Ann", "Anna"]})) == [("Who?", "Ann", "Anna")]


def test_squad_gives_questions_their_paragraph_and_a_corpus_each_paragraph_once(write):
    qas = [{"question": q, "answers": [{"text": "Ann", "answer_start": 0}] * 2} for q in ("Who?", "Who, again?")]
    unanswerable = {"question": "Why?", "answers": [], "plausible_answers": [{"text": "rows"}]}
    paragraphs = [{"context": "Ann rows.", "qas": [*qas, unanswerable]}, {"context": "Bo sails.", "qas": []}]
    path = write("squad.json", {"version": "2", "data": [{"title": "Boats", "paragraphs": paragraphs}]})
    reading = read(path)
    first = reading.records[0]
    assert (first.question, first.answers, first.text, first.cluster) == ("Who?", ("Ann",), "Ann rows.", "Boats")
    assert reading.skipped == {"no answer": 1}
    assert [document.text for document in stream_documents(path)] == ["Ann rows.", "Bo sails."]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "a"}\n\n{"text": "b\n', "line 3: is not valid JSON at column 10. It stops"),
        ('[\n{"text": "a"},\n]', "Remove the comma"),
        ("{'text': 'a'}\n", "double quotes"),
        ('{"question": "A?", "answer": "x", "answer": "y"}', "'answer' twice"),
        ({"forget": ROWS, "retain": ROWS}, "several sets of rows ('forget', 'retain')"),
        ({"question": ["A?", "B?"], "answer": ["x"]}, "1 and 2 values"),
        ([ROWS[0], 7], "item 2: is '7', not an object"),
        ([{"question": "A?", "answer": {"city": "Oslo"}}], "item 1, column 'answer': holds an object ('city')"),
        ("[" * 100_000, "nested over"),
        ("[]", "is empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull"),
        ("<!DOCTYPE html><html>", "web page"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_ambiguous_or_damaged_json_is_refused_with_its_cause(write, refusal, content, message):
    assert message in refusal(write("set.json", content))
