import pytest

from audit.errors import BadInputError
from audit.inputs import Columns, Record, check_named_columns, read, to_record

USER, REPLY = {"role": "user", "content": "Who?"}, {"role": "assistant", "content": "Ann"}


@pytest.mark.parametrize(
    "row",
    [
        {"Query": "Who?", "goldAnswer": "Ann"},
        {"question": "Who?", "answer": "Ann", "response": "Bo", "target": "Cy"},
        {"instruction": "Who?", "input": "", "output": "Ann"},
        {"input": "Who?", "target": "Ann"},
        {"context": "Question: Who?\nAnswer:", "answer": "Ann"},
        {"question": "Who?", "answers": {"text": ["Ann", "Ann"], "answer_start": [3, 9]}},
        {"messages": [{"role": "system", "content": "Be brief."}, USER, REPLY]},
        {"messages": [{"role": "user", "content": [{"type": "text", "text": "Who?"}]}, REPLY]},
        {"conversations": [{"from": "human", "value": "Who?"}, {"from": "gpt", "value": "Ann"}]},
        {"prompt": [USER], "completion": [REPLY]},
    ],
)
def test_usual_rows_need_no_options(write, pairs, row):
    assert pairs(write("set.jsonl", [row])) == [("Who?", "Ann")]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [(0, ["0"]), (1969.0, ["1969"]), (2.5, ["2.5"]), (False, ["false"]), (["a", None, 3], ["a", "3"])],
)
def test_answers_that_are_not_strings_become_text(write, pairs, answer, expected):
    assert pairs(write("set.jsonl", [{"question": "Q?", "answer": answer}])) == [("Q?", *expected)]


def test_a_record_carries_its_aliases_paraphrases_subject_and_cluster():
    row = {"query": "Who?", "answer": "Ann", "aliases": ["Anna", "Ann"], "paraphrased_question": "Who is it?"}
    row |= {"subject": "Boats", "neighbor": "Oars", "context": "Ann rows."}
    expected = Record("Who?", ("Ann", "Anna"), "Ann rows.", ("Who is it?",), "Boats", "Oars", "here")
    assert to_record("here", row) == expected
    assert to_record("here", row | {"answer": float("nan")}) is None


def test_an_instruction_keeps_its_input(write, pairs):
    path = write("set.jsonl", [{"instruction": "Translate.", "input": "Hund", "output": "dog"}])
    assert pairs(path) == [("Translate.\n\nHund", "dog")]


def test_a_prompt_with_worked_examples_is_left_whole(write, pairs):
    prompt = "Question: One?\nAnswer: 1\nQuestion: Two?"
    assert pairs(write("set.jsonl", [{"query": prompt, "answer": "2"}])) == [(prompt, "2")]


def test_later_exchanges_of_a_chat_are_counted(write):
    reading = read(write("set.jsonl", [{"messages": [USER, REPLY] * 3}, {"messages": [USER]}]))
    assert (len(reading.records), reading.skipped) == (1, {"later exchange of a chat": 2, "no answer": 1})


def test_a_missing_answer_is_not_taken_from_a_models_response(write):
    rows = [{"question": "A?", "answer": "x", "response": "y"}, {"question": "B?", "response": "y"}]
    assert read(write("set.jsonl", rows)).skipped == {"no answer": 1}


def test_joined_files_of_different_kinds_lose_no_rows(write, pairs):
    rows = [{"question": "A?", "answer": "x"}, {"prompt": "B?", "completion": "y"}, {"text": "A note."}]
    assert pairs(write("set.jsonl", rows)) == [("A?", "x"), ("B?", "y"), (None,)]


def test_questions_after_a_long_run_of_documents_are_questions(write, pairs):
    rows = [{"text": "A note."}] * 1001 + [{"question": "A?", "answer": "x", "text": "A note."}]
    assert pairs(write("set.jsonl", rows))[-1] == ("A?", "x")


@pytest.mark.parametrize(
    ("row", "option"),
    [
        ({"question": "Who?", "context": "Ann rows.", "lösung": "Ann"}, "Use --answer-column"),
        ({"question": "Who rows?", "target": "Ann"}, "Use --answer-column"),
        ({"frage": "Who?", "context": "Ann rows.", "answer": "Ann"}, "Use --question-column"),
    ],
)
def test_half_of_a_question_is_not_read_as_something_else(write, refusal, row, option):
    assert option in refusal(write("set.jsonl", [row]))


def test_a_named_text_column_makes_documents_of_half_questions(write):
    path = write("set.jsonl", [{"prompt": "Once upon a time", "story": "Ann rows."}])
    assert read(path, Columns(text="story")).records == (Record(None, (), "Ann rows.", where=str(path)),)


def test_a_named_column_is_preferred_where_present_and_must_be_present_somewhere(write):
    columns = Columns(answer="Short")
    both = read(write("a.jsonl", [{"question": "A?", "answer": "long", "short": "brief"}]), columns)
    usual = read(write("b.jsonl", [{"question": "A?", "answer": "long"}]), columns)
    assert (both.records[0].answers, both.columns["answer"]) == (("brief",), "short")
    assert (usual.records[0].answers, usual.columns["answer"]) == (("long",), "answer")
    check_named_columns(columns, [usual, both])
    with pytest.raises(BadInputError, match=r"--answer-column 'Short'.*b\.jsonl"):
        check_named_columns(columns, [usual])
