import pytest

from audit.inputs import read

CITIES = ["Rome", "Oslo", "Lima"]


@pytest.mark.parametrize(
    "fields",
    [
        *({"choices": CITIES, "answer": key} for key in (1, 1.0, "1", "B", "b", "(B)", "B. Oslo", "Option B", "oslo")),
        {"choices": CITIES, "gold": 1},
        {"options": CITIES, "label": [1]},
        {"choices": str(CITIES), "answer": "1"},
        {"choices": "Rome | Oslo | Lima", "answer": "B"},
        {"choices": ["A. Rome", "B. Oslo"], "answer": "B"},
        {"choices": {"text": CITIES, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {"choices": [{"label": "1", "text": "Rome"}, {"label": "2", "text": "Oslo"}], "answerKey": "2"},
        {"options": {"A": "Rome", "B": "Oslo"}, "answer": "B"},
        {"A": "Rome", "B": "Oslo", "C": "", "answer": "B"},
        {"option0": "Rome", "option1": "Oslo", "option2": "Lima", "answer": "1"},
        {"option1": "Rome", "option2": "Oslo", "option3": "Lima", "answer": "2"},
    ],
)
def test_the_answer_is_the_right_options_text(write, pairs, fields):
    assert pairs(write("set.jsonl", [{"question": "Where?", **fields}])) == [("Where?", "Oslo")]


def rows(choices, keys):
    return [{"question": "Which?", "choices": choices, "answer": key} for key in keys]


def test_the_whole_file_shows_that_keys_count_from_one(write, pairs):
    assert [answer for _, answer in pairs(write("set.jsonl", rows(CITIES, [1, 2, 3])))] == CITIES


def test_numbers_that_count_from_0_or_1_are_never_read_in_silence(write, refusal):
    assert "from 0 or from 1" in refusal(write("set.csv", "question,A,B,C,answer\nWhere?,Rome,Oslo,Lima,2\n"))
    assert "from 0 or from 1" in read(write("set.jsonl", rows(CITIES, [1, 2]))).warnings[0]
    assert not read(write("set.jsonl", rows(CITIES, [0, 2]))).warnings


def test_a_number_beside_options_stored_as_text_is_an_index(write, pairs):
    assert pairs(write("set.jsonl", rows(["1", "2", "3"], [2]))) == [("Which?", "3")]


def test_numbers_that_only_fit_as_text_are_text(write, pairs):
    assert pairs(write("set.jsonl", rows(["2", "5", "9"], ["2", "9"]))) == [("Which?", "2"), ("Which?", "9")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (rows(["1", "2", "3"], ["2", "1"]), "line 1: the answer '2' could be an option's number or its text"),
        (rows(CITIES, [0, 1, 7]), "line 3: the answer '7' is not"),
        (rows(CITIES, ["A", "AC"]), "line 2: the answer 'AC' is not"),
        (rows(CITIES, ["A, C", "B, C"]), "line 1: the answer 'A, C' is not"),
        (rows("Rome, Italy, Oslo, Norway", [1, 0]), "cannot be told apart"),
    ],
)
def test_a_doubtful_key_is_refused(write, refusal, content, message):
    assert message in refusal(write("set.jsonl", content))


@pytest.mark.parametrize("title", ["", "My quiz\n", "sep=,\n", "My quiz,,,,,\n"])
def test_a_table_without_a_header_keeps_its_first_question(write, pairs, title):
    path = write("set.csv", title + "Two and two?,3,4,,,B\nWhich is red?,Mars,Moon,Sea,Sky,A\n")
    assert pairs(path) == [("Two and two?", "4"), ("Which is red?", "Mars")]
