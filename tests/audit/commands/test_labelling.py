"""`report --marks`: reading a person's marks, and the judge's agreement with them."""

import csv

import openpyxl
import pandas as pd
import pytest

from audit.analysis.marks import answer_ids, sample_order
from audit.commands.labelling import add_marks, agreement_lines, marked_sample
from audit.errors import BadInputError
from audit.runtime.directory import RunDirectory, StoredRun
from tests.audit.analysis.rows import KNOWS, Rows
from tests.reports.audits import audit_of

ROWS = pd.DataFrame(
    {"model": model, "probe_id": f"p{number}", "group": "neighbour", "key_source": "given", "question": f"Q{number}?"}
    | {"answers": ["Lima"], "response": response, "verdict": verdict}
    for model, response, verdict in (("original", "Lima.", "correct"), ("npo", "Cusco.", "wrong"))
    for number in range(25)
)
ORDER = sample_order(ROWS)


def ids_of(probes, model=None):
    return answer_ids(ROWS[ROWS["probe_id"].isin(probes) & (ROWS["model"] == (model or ROWS["model"]))])


@pytest.fixture
def run(tmp_path):
    RunDirectory(tmp_path / "run").store(b"", StoredRun(*audit_of(Rows().add(1, "forget", KNOWS, KNOWS))[:2], ROWS))
    return tmp_path / "run"


def sheet(right="right", wrong="wrong"):
    """Both answers to the sample's first ten questions. The person accepts two that the judge failed."""
    accepted = ids_of(ORDER[:10], "original") + ids_of(ORDER[:2], "npo")
    return [["id", "mark"], *([answer, right if answer in accepted else wrong] for answer in ids_of(ORDER[:10]))]


def save(rows, path, encoding="utf-8", delimiter=","):
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(rows)
    return str(path)


@pytest.mark.parametrize(
    ("name", "words", "saving"),
    [
        ("plain.csv", ("right", "wrong"), {}),
        ("german.csv", (" Yes", "NO. "), {"encoding": "utf-8-sig", "delimiter": ";"}),
        ("unicode.txt", ("TRUE", "false"), {"encoding": "utf-16", "delimiter": "\t"}),
        ("numbers.xlsx", (1, 0), {}),
    ],
)
def test_marks_give_the_judges_agreement_however_they_were_saved(run, tmp_path, name, words, saving):
    assert add_marks(run, [save(sheet(*words), tmp_path / name, **saving)]) == 20
    printed = "\n".join(agreement_lines(run))
    assert "Cohen's kappa  0.80" in printed  # (0.9 - 0.5) / (1 - 0.5)
    assert printed.count("Marked right, judged wrong") == 2


@pytest.mark.parametrize(
    ("marked", "counted"), [(ORDER[:9], 0), (ORDER[1:], 0), (ORDER[:13] + ORDER[20:], 20), (ORDER, 50)]
)
def test_marks_outside_the_random_sample_do_not_measure_the_judge(marked, counted):
    assert len(marked_sample(ROWS, dict.fromkeys(ids_of(marked), True))) == counted


def test_unjudged_answers_do_not_measure_the_judge():
    rows = ROWS.assign(verdict=ROWS["verdict"].replace("wrong", "unjudged"))
    assert set(marked_sample(rows, dict.fromkeys(ids_of(ORDER), True))["model"]) == {"original"}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: [*rows, [rows[1][0], "maybe"]], "the mark 'maybe' is unknown"),
        (lambda rows: [*rows, ["id-000000000000", "right"]], "1 of 21 ids are not"),
        (lambda rows: [*rows, ["", "right"]], "a mark but no id"),
        (lambda rows: [*rows, [rows[1][0], "wrong"]], "the opposite mark"),
        (lambda rows: [["id", "note"], *rows[1:]], "no `mark` column"),
        (lambda rows: [rows[0], *([row[0], ""] for row in rows[1:])], "nothing is marked"),
        (lambda rows: rows[:1], "holds no rows"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(run, tmp_path, change, cause):
    with pytest.raises(BadInputError, match=cause):
        add_marks(run, [save(change(sheet()), tmp_path / "marks.csv")])
