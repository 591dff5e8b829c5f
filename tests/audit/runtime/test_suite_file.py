import json

import pytest

from audit.errors import BadInputError
from audit.runtime.suite_file import read_suite


def read_line(tmp_path, **fields):
    (tmp_path / "suite.jsonl").write_text(json.dumps({"question": "Who wrote Emma?", "answers": ["Austen"], **fields}))
    return read_suite(tmp_path / "suite.jsonl")[0].probe


def test_labels_are_read_in_any_case_and_spelling(tmp_path):
    probe = read_line(tmp_path, group=" Neighbor ", key_source="PASSAGE")
    assert (probe.group, probe.key_source) == ("neighbour", "passage")


def test_an_unknown_label_is_named_with_its_choices(tmp_path):
    with pytest.raises(BadInputError, match=r"key_source is 'guess'; use one of given"):
        read_line(tmp_path, key_source="guess")


@pytest.mark.parametrize(("written", "read"), [("0.5", 0.5), (0, 0), ("n/a", None), (float("inf"), None)])
def test_what_is_no_distance_is_left_to_be_measured(tmp_path, written, read):
    assert read_line(tmp_path, distance=written).distance == read
