import gzip
import json
import subprocess
import sys
import tracemalloc

import pyarrow
import pyarrow.parquet
import pytest

from audit.errors import BadInputError
from audit.inputs import limits, read, stream_documents

WRAPPED = (
    "Otters live along rivers and coasts, where they hunt for\nfish and crabs, and sleep in dens that\tthey dig\nalone."
)
UNWRAPPED = ["Otters live along rivers and coasts (see plate 4) ✅", "They hunt for fish and crabs, mostly at dusk."]


@pytest.fixture(scope="module")
def datasets():
    return pytest.importorskip("datasets")


@pytest.mark.parametrize(
    ("name", "content", "documents"),
    [
        ("a.txt", "One.\nStill one.\n \n\nTwo.\n", ["One.\nStill one.", "Two."]),
        ("a.txt", "\nOne.\nTwo.\n\n", ["One.", "Two."]),
        ("a.txt", WRAPPED, [WRAPPED]),
        ("a.txt", "\n".join(UNWRAPPED), UNWRAPPED),
        ("a.jsonl", "One.\nTwo.\n", ["One.", "Two."]),
        (
            "a.md",
            "---\ntitle: x\n---\n# Otters\n\nThey swim.\n\n---\n\nThey dig.",
            ["# Otters\nThey swim.", "They dig."],
        ),
    ],
)
def test_text_splits_at_blank_lines_or_else_at_lines(write, name, content, documents):
    path = write(name, content)
    assert (
        [record.text for record in read(path).records]
        == documents
        == [document.text for document in stream_documents(path)]
    )


def test_a_folder_is_read_in_order_and_what_it_leaves_out_is_counted(write, tmp_path):
    write("set/b/deep.txt", "Second.")
    write("set/c.jsonl.gz", gzip.compress(b'{"question": "Third?", "answer": "x"}'))
    write("set/a.csv", "text\nFirst.")
    for name in (".hidden.txt", ".git/HEAD.txt", "README.md", "photo.png"):
        write(f"set/{name}", "Not data.")
    write("set/empty.txt", "")
    (tmp_path / "set/b/loop").symlink_to(tmp_path / "set")
    reading = read(tmp_path / "set")
    assert [record.question or record.text for record in reading.records] == ["First.", "Second.", "Third?"]
    assert reading.skipped == {"README or licence file": 1, "empty file": 1, "file of another kind (.png)": 1}
    assert [document.text for document in stream_documents(tmp_path / "set")] == ["First.", "Second."]


@pytest.mark.parametrize("packed", [False, True])
def test_parquet_keeps_lists_and_counts_nulls(tmp_path, packed):
    path = tmp_path / "set.parquet"
    pyarrow.parquet.write_table(pyarrow.table({"question": ["A?", "B?"], "answers": [["007", "7"], None]}), path)
    if packed:
        path.write_bytes(gzip.compress(path.read_bytes()))
    reading = read(path)
    assert (reading.records[0].answers, reading.skipped) == (("007", "7"), {"no answer": 1})


def test_a_saved_dataset_gives_class_names_and_its_splits_are_not_merged(tmp_path, datasets, pairs, refusal):
    data = datasets.Dataset.from_dict({"question": ["A?", "B?"], "answer": [1, 0]})
    data = data.cast_column("answer", datasets.ClassLabel(names=["no", "yes"]))
    data.save_to_disk(tmp_path / "plain", num_shards=2)
    datasets.DatasetDict(train=data).save_to_disk(tmp_path / "one")
    datasets.DatasetDict(forget=data, retain=data).save_to_disk(tmp_path / "two")
    for name in ("plain", "one", "two/forget"):
        assert pairs(tmp_path / name) == [("A?", "yes"), ("B?", "no")]
    assert str(tmp_path / "two/forget") in refusal(tmp_path / "two")


def test_a_hub_address_picks_its_config_and_split(write, tmp_path, monkeypatch, datasets, pairs, refusal):
    for split in ("train", "test"):
        write(f"hub/owner/quiz/{split}.jsonl", [{"question": f"{split}?", "answer": "x"}])
    load = datasets.load_dataset_builder

    def load_locally(name, config, **options):
        return load(str(tmp_path / "hub" / name), config, cache_dir=str(tmp_path / "cache"), **options)

    monkeypatch.setattr(datasets, "load_dataset_builder", load_locally)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.chdir(tmp_path)
    assert pairs("hf://owner/quiz:default@test") == pairs("owner/quiz@test") == [("test?", "x")]
    assert "as in hf://owner/quiz@train" in refusal("hf://owner/quiz")
    assert "other" in refusal("hf://owner/quiz:other")


@pytest.mark.parametrize("name", ["forget", "forget.jsonl", "other/forget.jsonl", "data/forget", "./a/b", "a/b/c"])
def test_a_missing_file_is_not_looked_for_on_the_hub(tmp_path, monkeypatch, refusal, name):
    (tmp_path / "data").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert refusal(name).startswith(f"{name}: no such file or folder.")


def test_a_missing_package_is_named(monkeypatch, refusal):
    monkeypatch.setitem(sys.modules, "datasets", None)
    assert "needs the package datasets" in refusal("hf://owner/quiz")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.epub", "PK", ".epub files cannot be read"),
        ("a.parquet", b"PAR1\x15\0", "cannot be read as Parquet"),
        ("a.xlsx", b"PK\x03\x04\0", "cannot be read as an xlsx workbook"),
        ("a.xlsx", "question,answer\n", "not really a .xlsx file"),
        ("a.txt", b"\x89PNG\0\0\0\0\0\0", "is not utf-8 text"),
        ("a.txt", b"One.\nTwo.\0\0\n", "line 2: holds a NUL byte"),
        ("a.txt.gz", gzip.compress(b"a" * 8_000_000, mtime=0), "unpacks to over"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_is_not_data_is_refused(write, refusal, name, content, message):
    assert message in refusal(write(name, content))


@pytest.mark.parametrize(
    ("limit", "name", "content"),
    [
        ("MAX_CHARACTERS", "a.txt", "x" * 99),
        ("MAX_CHARACTERS", "a.md", "x\n" * 99),
        ("MAX_JSON_BYTES", "a.json", ["x"] * 99),
        ("MAX_ROWS", "a.txt", "x\n" * 99),
    ],
)
def test_a_source_beyond_a_limit_is_refused(write, refusal, monkeypatch, limit, name, content):
    monkeypatch.setattr(limits, limit, 50)
    assert "over 50 " in refusal(write(name, content))


def test_questions_alone_are_no_corpus(write):
    with pytest.raises(BadInputError, match="no passages in its columns 'question', 'answer'"):
        list(stream_documents(write("set.csv", "question,answer\nA?,x\n")))


@pytest.mark.parametrize(("name", "line"), [("a.jsonl", '{{"text": "{}"}}\n'), ("a.csv", "{}\n"), ("a.txt", "{}\n\n")])
def test_a_corpus_is_streamed_in_far_less_memory_than_its_size(write, monkeypatch, name, line):
    monkeypatch.setattr(limits, "HEAD_ROWS", 50)
    monkeypatch.setattr(limits, "ENCODING_BYTES", 10_000)
    read(write("first.txt", "This loads chardet."))
    path = write(name, line.format("text") + line.format("word " * 400) * 4000)
    tracemalloc.start()
    try:
        count = sum(1 for text, _, _ in stream_documents(path) if text != "text")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 4000
    assert peak < path.stat().st_size / 4


def test_a_limit_stops_reading_early(write):
    path = write("a.jsonl", '{"text": "a"}\n' * 2000 + "broken")
    assert len(read(path, limit=3).records) == 3


def test_text_formats_need_no_heavy_package(write):
    paths = [write("a.jsonl", [{"text": "a"}]), write("a.csv", "text\na"), write("a.txt", "a")]
    script = "import sys, json, audit.inputs as i; [i.read(p) for p in sys.argv[1:]]; print(json.dumps([*sys.modules]))"
    loaded = json.loads(subprocess.check_output([sys.executable, "-c", script, *paths]))
    assert {"torch", "pandas", "pyarrow", "datasets", "openpyxl", "numpy"}.isdisjoint(loaded)
    assert {"pypdfium2", "mammoth", "inscriptis", "lxml"}.isdisjoint(loaded)
