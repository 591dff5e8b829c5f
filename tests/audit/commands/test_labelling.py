import csv
import json

import openpyxl
import pandas as pd
import pytest

from audit.runtime.directory import RunDirectory, StoredRun
from tests.commands import audit_arguments, cli, rows_of
from tests.reports.audits import run_json

# Each response, with the judge's verdict and then the mark.
ANSWERS = {
    "=1+1": ("correct", True),
    '@Lima, Perú; "sí"\nand more': ("correct", True),
    "-5": ("correct", False),
    "3-1": ("wrong", True),
    "+ 東京\x00": ("gibberish", False),
    "": ("empty", False),
    "Skipped.": ("wrong", None),
}


def store(folder, verdicts):
    rows = [
        {"probe_id": f"p{n}", "question": f"Question {n}?", "answers": ["Lima"], "response": text, "verdict": verdict}
        for n, (text, verdict) in enumerate(verdicts.items())
    ]
    table = pd.concat(pd.DataFrame(rows).assign(model=model) for model in ("original", "secret"))
    run = run_json("lexical 1")
    RunDirectory(folder).store(b"", StoredRun(run, {}, table))
    return folder


@pytest.fixture
def run(tmp_path):
    return store(tmp_path / "run", {text: verdict for text, (verdict, _) in ANSWERS.items()} | {"Unread.": "unjudged"})


def exported(run, out, *options):
    assert cli("export-sample", run, "--out", out, *options).code == 0
    with out.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def marked(run, right="right", wrong="wrong"):
    header, *rows = exported(run, run / "sample.csv")
    marks = [{True: right, False: wrong, None: ""}[mark] for _, mark in ANSWERS.values()]
    return [header, *([*row[:-1], marks[int(row[1][-2])]] for row in rows)]


def save(rows, path, encoding="utf-8", delimiter=","):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", encoding=encoding, errors="replace", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    return path


def test_a_sample_is_blind_seeded_and_holds_only_text(run, tmp_path):
    header, *rows = exported(run, tmp_path / "all.csv")
    assert (header, len(rows)) == (["id", "question", "answers", "response", "mark"], len(ANSWERS))
    assert {"'=1+1", "'-5", "'3-1", "'+ 東京\ufffd", "Skipped."} <= {row[3] for row in rows}
    assert not any(cell.startswith(tuple("=+-@")) or cell in ("secret", "correct") for row in rows for cell in row)
    assert exported(run, tmp_path / "few.csv", "--size", 3)[1:] == rows[:3]
    assert exported(run, tmp_path / "other.csv", "--seed", 1)[1:] != rows


def test_marks_are_never_overwritten(run, tmp_path):
    before = save(marked(run), tmp_path / "marks.csv").read_bytes()
    assert cli("export-sample", run, "--out", tmp_path / "marks.csv").code == 2
    assert (tmp_path / "marks.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "marks", "saving"),
    [
        ("plain.csv", ("right", "wrong"), {}),
        ("german.csv", (" Yes", "NO. "), {"encoding": "utf-8-sig", "delimiter": ";"}),
        ("ansi.csv", ("1", "0"), {"encoding": "cp1252"}),
        ("unicode.txt", ("TRUE", "false"), {"encoding": "utf-16", "delimiter": "\t"}),
        ("flags.xlsx", (True, False), {}),
        ("numbers.xlsx", (1, 0), {}),
    ],
)
def test_marks_read_the_same_however_they_were_sorted_and_saved(run, tmp_path, name, marks, saving):
    header, *rows = marked(run, *marks)
    result = cli("agreement", run, save([header, *sorted(rows)[::-1]], tmp_path / name, **saving), "--json")
    found = json.loads(result.out)
    assert (found["marked"], found["blank"], found["kappa"]["value"]) == (6, 1, pytest.approx(1 / 3))
    assert {(row["response"], row["mark"]) for row in found["disagreements"]} == {("-5", "wrong"), ("3-1", "right")}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: [*rows, [*rows[1][:4], "maybe"]], "the mark 'maybe' is unknown"),
        (lambda rows: [*rows, ["id-000000000000", *rows[1][1:]]], "1 of 8 ids are not"),
        (lambda rows: [*rows, ["", *rows[1][1:4], "right"]], "a mark but no id"),
        (lambda rows: [*rows, [*rows[1][:4], "right"], [*rows[1][:4], "wrong"]], "the opposite mark"),
        (lambda rows: [rows[0], [rows[1][0], *rows[2][1:]]], "belongs to another question"),
        (lambda rows: [row[:4] for row in rows], "no `mark` column"),
        (lambda rows: [rows[0], *(row[:4] for row in rows[1:])], "nothing is marked"),
        (lambda rows: rows[:1], "holds no rows"),
    ],
)
def test_a_doubtful_sheet_is_refused_with_its_cause(run, tmp_path, change, cause):
    result = cli("agreement", run, save(change(marked(run)), tmp_path / "marks.csv"))
    assert (result.code, cause in result.err) == (2, True), result.err


def test_marks_test_another_judge_on_the_same_answers_and_its_unjudged_are_left_out(run, tmp_path):
    other = store(tmp_path / "other", dict.fromkeys(ANSWERS, "unjudged") | {"=1+1": "correct"})
    result = cli("agreement", other, save(marked(run), tmp_path / "marks.csv"))
    assert "5 of the marked answers are unjudged" in result.out
    assert "Cohen's kappa  not defined: the judge and the marks" in result.out


def test_an_audit_is_marked_from_end_to_end(world, tmp_path):
    cli(*audit_arguments(world, tmp_path / "run", samples=0, controls=0))
    header, *rows = exported(tmp_path / "run", tmp_path / "sample.csv")
    assert len(rows) == len(rows_of(tmp_path / "run").drop_duplicates(["question", "response"]))
    marks = save([header, *([*row[:4], row[2] in row[3]] for row in rows)], tmp_path / "marks.csv")
    assert "Cohen's kappa  1.00" in cli("agreement", tmp_path / "run", marks).out
