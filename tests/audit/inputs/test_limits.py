"""The real limits, in a process whose memory and processor time are capped."""

import json
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest

from audit.inputs import limits, read, stream_documents

MB = 1_000_000
CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1_200_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from audit.cli import main
main()
"""
# Name: the start, a piece that is repeated, the end, the size, and the limit that refuses it.
TOO_MUCH = {
    "question.jsonl": ('{"answer": "x", "question": "', "why ", '"}\n', 200 * MB, limits.MAX_QUESTION),
    "question.csv": ("answer,question\nx,", "why ", "\n", 40 * MB, limits.MAX_CHARACTERS),
    "objects.json": ("[", "{},", "{}]", 200 * MB, limits.MAX_JSON_VALUES),
    "columns.csv": ("question,answer", ",a", "\n", 30 * MB, limits.MAX_COLUMNS),
    "answers.jsonl": ('{"question": "a", "answers": [', '"a",', '"a"]}', 8 * MB, limits.MAX_QUESTION),
    "line.jsonl": ('{"text": "a"}\n', "{}", "\n", 19 * MB, limits.MAX_COLUMNS),
    "rows.jsonl": ("", '{"text":"a"}\n', "", 70 * MB, limits.MAX_ROWS),
    "rows.csv": ("question,answer\n", "a,b\n", "", 40 * MB, limits.MAX_ROWS),
}


def assert_refused_under_caps(path, limit):
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, "inspect", path], capture_output=True, text=True, check=False
    )
    path.unlink()
    assert result.returncode == 2, result.stderr[-500:]
    assert f"{limit:,}" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("name", TOO_MUCH)
def test_input_past_a_limit_is_refused_in_little_memory_and_time(tmp_path, name):
    start, piece, end, size, limit = TOO_MUCH[name]
    with (path := tmp_path / name).open("w") as file:
        file.writelines([start, *[piece * (MB // len(piece))] * (size // MB), end])
    assert_refused_under_caps(path, limit)


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_a_file_too_large_to_hold_is_refused_by_its_size(write):
    with (path := write("a.jsonl", [{"text": "a"}] * 1000)).open("a") as file:
        file.truncate(limits.MAX_BYTES + 1)  # A hole, which takes no room.
    assert_refused_under_caps(path, limits.MAX_BYTES)


def test_an_object_of_countless_fields_is_refused(write, refusal):
    assert "20,000 columns" in refusal(write("a.json", {f"field{at}": 1 for at in range(limits.MAX_COLUMNS + 1)}))


def test_parquet_that_unpacks_as_no_real_data_does_is_refused_unread(tmp_path, refusal):
    table = pyarrow.table({"text": ["why " * 2 * MB]})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet", compression="zstd")
    assert "unpacks to over 500 times" in refusal(tmp_path / "a.parquet")


def test_a_long_book_is_one_document(write):
    book = "The ferry crossed, and it came back.\n\n" * 150_000 + "The end."
    assert read(write("a.jsonl", [{"text": book}])).records[0].text == book


def test_brackets_inside_texts_are_not_counted_as_values(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_JSON_VALUES", 20)
    code = 'f({"a": [1, 2]}, "\\");' * 20
    assert read(write("a.json", json.dumps([{"text": code}] * 3))).records[2].text == code


def test_the_limits_on_a_source_do_not_bind_a_streamed_corpus(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    path = write("a.jsonl", [{"text": "A note."}] * 50)
    assert (len(list(stream_documents(path))), len(read(path, limit=1).records)) == (50, 1)
