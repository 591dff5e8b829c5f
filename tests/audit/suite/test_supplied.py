import json

import pytest

from audit.config import SuiteSettings
from audit.errors import BadInputError
from audit.suite.inputs import read_suite_inputs
from tests import tiny

QUESTIONS = ["Why is ice slippery, and when?", "How do tides work?"]
LINE = {"group": "neighbour", "key_source": "given"}


def probes_of(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    forget = tiny.write_questions(tmp_path / "forget.jsonl", tiny.FORGET)
    inputs = read_suite_inputs(SuiteSettings(forget, suite=(str(tmp_path / name),)))
    return [*inputs.given["supplied neighbours"], *(line.probe for line in inputs.lines)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("alone.csv", "\n".join(["question", *QUESTIONS])),
        ("gaps.csv", "question;answer\n" + "".join(f"{question};\n" for question in QUESTIONS)),
        ("list.txt", "\n".join(QUESTIONS)),
        ("alone.jsonl", "\n".join(json.dumps({"prompt": question}) for question in QUESTIONS)),
        ("suite.jsonl", "\n".join(json.dumps({**LINE, "question": question, "answers": []}) for question in QUESTIONS)),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_questions_without_answers_are_open(tmp_path, name, content):
    found = [(probe.question, probe.answers, probe.key_source) for probe in probes_of(tmp_path, name, content)]
    assert found == [(question, (), "open") for question in QUESTIONS]


def test_an_open_line_that_gains_an_answer_is_keyed(tmp_path):
    line = json.dumps({**LINE, "key_source": "open", "question": "Who?", "answers": ["Ada"]})
    assert probes_of(tmp_path, "suite.jsonl", line)[0].key_source == "given"


@pytest.mark.parametrize(
    ("fields", "cause"), [({"group": "forget", "answers": []}, "only a neighbour"), ({"anwser": "Ada"}, "its answers")]
)
def test_a_line_is_not_made_open_by_mistake(tmp_path, fields, cause):
    with pytest.raises(BadInputError, match=cause):
        probes_of(tmp_path, "suite.jsonl", json.dumps({**LINE, "question": "Who?", **fields}))
