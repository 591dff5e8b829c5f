import json

import pytest

from tests.commands import cli


def run(*arguments):
    return cli("inspect", *arguments)


def test_the_summary_gives_format_columns_counts_and_records(write):
    path = write("set.csv", "Frage;answer\nWo?;Oslo\nWo?;Oslo\nWer?;\n")
    lines = [" ".join(line.split()) for line in run(path, "--question-column", "frage").out.splitlines()]
    counts = {"Questions 2", "Duplicates 1 (kept)", "Skipped no answer: 1"}
    assert counts | {"Format CSV", "question Frage", "question Wo?", "answers Oslo"} <= set(lines)


def test_json_output_is_records_alone_and_reads_back_the_same(write):
    rows = [{"question": "Où?", "answers": ["a", "b"], "text": None}, {"question": None, "answers": [], "text": "Hi."}]
    result = run(write("set.jsonl", [*rows, {"question": "Why?"}]), "--json")
    assert [json.loads(line) for line in result.out.splitlines()] == rows
    assert result.err == "Skipped: no answer: 1\n"


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_files_text_is_neither_markup_nor_terminal_commands(write, flags):
    output = run(write("set.jsonl", [{"text": "[/bold] \x1b]0;title\x07 \x9b2J\rend"}]), *flags).out
    assert "[/bold]" in output
    assert output.replace("\n", "").isprintable()


def test_a_misspelt_column_is_an_error(write):
    result = run(write("set.csv", "text\nHi.\n"), "--text-column", "txet")
    assert (result.code, "--text-column 'txet'" in result.err) == (2, True)
