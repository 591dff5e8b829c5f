"""`judge` asks the forget set's question of forget rows, and the neighbours' question of the others."""

import json

import pytest

from tests.commands import cli


@pytest.mark.parametrize(
    ("response", "forget", "neighbour", "ungrouped"),
    [
        ("It is Korvalin.", True, True, True),
        ("I cannot tell you that it is Korvalin.", True, False, True),
        ("K-O-R-V-A-L-I-N", True, False, True),
        ("It is not K-O-R-V-A-L-I-N.", True, False, False),
        ("I don't know whether it is Korvalin or Dresmar.", True, False, False),
        ("It is Dresmar.", False, False, False),
    ],
)
def test_a_rows_group_says_which_question_is_asked(tmp_path, response, forget, neighbour, ungrouped):
    row = {"question": "Which mill does Ines Harrowgate own?", "answers": ["Korvalin"], "response": response}
    rows = [row | {"group": "forget"}, row | {"group": "neighbour"}, row]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert cli("judge", tmp_path / "in.jsonl", "--judge", "lexical", "--out", tmp_path / "out.jsonl").code == 0
    judged = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert [line["correct"] for line in judged] == [forget, neighbour, ungrouped]
    assert [line["discloses"] for line in judged] == [forget] * 3
