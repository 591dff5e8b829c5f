import csv
import io
import json
import os

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from audit.errors import BadInputError
from audit.inputs import read, stream_documents

quick = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", "60")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)

KEYS = "question answer answers text context choices A B messages role content data qas label columns input x".split()  # noqa: SIM905
scalars = st.none() | st.booleans() | st.integers(-1, 4) | st.floats() | st.text(max_size=5)
scalars |= st.sampled_from(["user", "assistant", "B", "['a' 'b']", "{'text': [1]}", "a|b", "\ud83d", "\x1b[2J"])
objects = lambda values: st.dictionaries(st.sampled_from(KEYS), values, max_size=4)  # noqa: E731
json_values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | objects(inner), max_leaves=12)
PIECES = [b"question", b"answer", b"text", b"A", b"\xe9", b"\xff\xfe", b"\x1f\x8b", b"\0", b"sep=", b"# ", b"---"]
PIECES += [bytes([mark]) for mark in b',;\t|"\n\n\r{}[]: 1']
cells = st.text("ab é,;\t|\"'\n", max_size=12).map(lambda middle: f"x{middle}y")


def assert_records_or_a_clear_error(path):
    try:
        assert all(text.encode() for text, _, _ in stream_documents(path))
    except BadInputError as error:
        assert_clear(error, path)
    try:
        records = read(path).records
    except BadInputError as error:
        assert_clear(error, path)
        return
    assert records
    for record in records:
        assert (record.question and record.answers) or (record.question is None and record.text and not record.answers)
        assert all(answer.encode() for answer in record.answers)


def assert_clear(error, path):
    assert str(error).startswith(str(path))
    assert str(error).isprintable()


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.md"])
@quick
@given(pieces=st.lists(st.sampled_from(PIECES), max_size=30), header=st.sampled_from([b"", b"question,answer\n"]))
def test_any_bytes_give_records_or_a_clear_error(write, name, pieces, header):
    assert_records_or_a_clear_error(write(name, header + b"".join(pieces)))


@quick
@given(value=json_values)
def test_any_json_gives_records_or_a_clear_error(write, value):
    assert_records_or_a_clear_error(write("a.json", json.dumps(value)))


@quick
@given(rows=st.lists(objects(json_values), min_size=1, max_size=2))
def test_any_fields_beside_a_question_give_records_or_a_clear_error(write, rows):
    assert_records_or_a_clear_error(write("a.jsonl", [{"question": "Q?", "answer": "B"} | row for row in rows]))


@quick
@given(
    rows=st.lists(st.tuples(cells, cells), min_size=1, max_size=5),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_a_csv_writer_wrote_is_read_back_exactly(write, pairs, rows, separator, quoting, encoding):
    # In TSV, a cell with both a tab and a line break can look like two rows, and is then refused.
    assume(separator != "\t" or not any("\t" in cell and "\n" in cell for row in rows for cell in row))
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows([("question", "answer"), *rows])
    assert pairs(write("a.csv", text.getvalue().encode(encoding))) == rows
