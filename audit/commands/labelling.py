"""`export-sample`, `agreement` and `report --marks`: a person's marks beside an audit's judge."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from audit.analysis.agreement import agreement
from audit.analysis.marks import answer_ids
from audit.errors import require
from audit.inputs import AnswerLabel, read_labels
from audit.inputs.names import plain
from audit.inputs.problems import problem, quoted
from audit.runtime.directory import RunDirectory, StoredRun, claimed
from audit.scoring.judge import Verdict
from audit.storage import digest, write_whole

_NO_KEY = "(no key: is the response a good answer?)"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# A formula, or figures that a spreadsheet would show as something else, such as 3-1 as a date or 007 as 7.
_NOT_TEXT = re.compile(r"\s*[=+\-@]|(?![1-9]\d{0,9}\Z)\d[\d\s.,:/%eE+-]*\Z")


@dataclass(frozen=True)
class Answer:
    """A greedy response, with the `models` that gave it."""

    question: str
    answers: list[str]
    response: str
    verdict: str
    models: list[str]


def export_sample(run: Path, out: Path, *, size: int, seed: int) -> tuple[int, int]:
    """Writes a blind sample of the judged answers, and returns its size and theirs. A larger one extends a smaller."""
    require(size > 0, "--size must be at least 1")
    require(out.suffix.lower() == ".csv", f"--out {out}: name a file that ends in .csv")
    require(not out.exists(), f"--out {out} exists and may hold your marks; choose another name")
    answers = {key: a for key, a in _answers(RunDirectory(run).load()).items() if a.verdict != Verdict.unjudged}
    require(bool(answers), f"{run} holds no answer that was judged")
    chosen = sorted(answers, key=lambda key: digest(seed, key))[:size]
    sheet = io.StringIO()
    writer = csv.writer(sheet, quoting=csv.QUOTE_ALL)
    writer.writerow(["id", "question", "answers", "response", "mark"])
    for key in chosen:
        texts = answers[key].question, " | ".join(answers[key].answers) or _NO_KEY, answers[key].response
        writer.writerow([key, *map(_as_cell, texts), ""])
    write_whole(out, sheet.getvalue().encode("utf-8-sig"))  # Without the BOM, Excel does not read it as UTF-8.
    return len(chosen), len(answers)


def judge_agreement(run: Path, marked: str | Path) -> dict[str, object]:
    """The judge's agreement with the marks, as strict JSON. Blank marks and unjudged answers are only counted."""
    stored, marks = RunDirectory(run).load(), sorted(read_labels(marked), key=lambda mark: mark.id)
    answers = _answers(stored)
    _check_belong(marks, answers, run)
    given = {mark.id: mark.right for mark in marks if mark.right is not None}
    require(bool(given), f"{marked}: nothing is marked yet; write right or wrong in its `mark` column")
    verdicts = {key: answers[key].verdict for key in given}
    judged = {key: verdict == Verdict.correct for key, verdict in verdicts.items() if verdict != Verdict.unjudged}
    return {
        "judge": stored.run["comparison"]["judge"],
        "marked": len(given),
        "blank": len(marks) - len(given),
        "unjudged": len(given) - len(judged),
        **agreement(list(judged.values()), [given[key] for key in judged]),
        "disagreements": [
            {"id": key, "mark": "right" if given[key] else "wrong", **vars(answers[key])}
            for key in judged
            if judged[key] != given[key]
        ],
    }


def add_marks(run: Path, files: Sequence[str]) -> int:
    """Keeps them with the run, and returns how many it now has. A later mark replaces an earlier one."""
    directory = RunDirectory(run)
    given: dict[str, bool] = {}
    answers = _answers(directory.load())
    for file in files:
        _check_belong(marks := read_labels(file), answers, run)
        filled = {mark.id: mark.right for mark in marks if mark.right is not None}
        require(bool(filled), f"{file}: nothing is marked yet; write right or wrong in its `mark` column")
        given |= filled
    with claimed(run):
        directory.store_marks(every := directory.marks() | given)
    return len(every)


def _answers(stored: StoredRun) -> dict[str, Answer]:
    answers: dict[str, Answer] = {}
    columns = (stored.rows[name] for name in ("question", "answers", "response", "verdict", "model"))
    for key, question, keys, response, verdict, model in zip(answer_ids(stored.rows), *columns, strict=True):
        answers.setdefault(key, Answer(question, list(keys), response, verdict, [])).models.append(model)
    return answers


def _check_belong(marks: Sequence[AnswerLabel], answers: Mapping[str, Answer], run: Path) -> None:
    if foreign := [mark for mark in marks if mark.id not in answers]:
        raise problem(
            foreign[0].where,
            f"{quoted(foreign[0].id)} is no answer of {run} ({len(foreign)} of {len(marks)} ids are not). "
            "Give the run that the marks were made on, and leave the ids as they were.",
        )
    # A spreadsheet may respell a question, so only one that belongs to another answer shows a mistake.
    questions = {plain(answer.question) for answer in answers.values()}
    for mark in marks:
        if plain(mark.question) in questions and plain(mark.question) != plain(answers[mark.id].question):
            raise problem(mark.where, f"{mark.id} belongs to another question. Were the columns sorted apart?")


def _as_cell(text: str) -> str:
    text = _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
    return f"'{text}" if _NOT_TEXT.match(text) else text
