"""`report --marks`: keeping a person's marks with a run, and measuring the judge against them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

import pandas as pd

from audit.analysis.agreement import agreement
from audit.analysis.marks import SAMPLE_STEP, answer_ids, sample_order
from audit.analysis.outcomes import ORIGINAL
from audit.errors import require
from audit.inputs import AnswerLabel, read_labels
from audit.inputs.problems import printable, problem, quoted
from audit.runtime.directory import RunDirectory, claimed
from audit.scoring.judge import Verdict

_ANSWER_WIDTH = 300


def add_marks(run: Path, files: Sequence[str]) -> int:
    """Keeps the files' marks with the run, and returns how many it now has. A later mark replaces an earlier one."""
    directory = RunDirectory(run)
    given: dict[str, bool | None] = {}
    known_ids = set(answer_ids(directory.load().rows))
    for file in files:
        _check_belong(marks := read_labels(file), known_ids, run)
        filled = {mark.id: mark.right for mark in marks if mark.right is not None or mark.cleared}
        require(bool(filled), f"{file}: nothing is marked yet; write right or wrong in its `mark` column")
        given |= filled
    with claimed(run):
        every = {answer: right for answer, right in (directory.marks() | given).items() if right is not None}
        directory.store_marks(every)
    return len(every)


def _check_belong(marks: Sequence[AnswerLabel], known_ids: set[str], run: Path) -> None:
    if foreign := [mark for mark in marks if mark.id not in known_ids]:
        raise problem(
            foreign[0].where,
            f"{quoted(foreign[0].id)} is no answer of {run} ({len(foreign)} of {len(marks)} ids are not). "
            "Give the run that the marks were made on, and leave the ids as they were.",
        )


def marked_sample(rows: pd.DataFrame, marks: Mapping[str, bool]) -> pd.DataFrame:
    """The distinct judged answers of the random sample under Check the judge, with their `mark`.

    As for the corrected hole rate, each checkpoint's sample runs from the top for as long as both answers are marked,
    in tens. Other marks are left out: people mark what looks doubtful, which would understate the agreement.
    """
    rows = rows.assign(id=answer_ids(rows))
    order, sampled = sample_order(rows), set[str]()
    ids = dict(zip(zip(rows["model"], rows["probe_id"], strict=True), rows["id"], strict=True))
    for model in set(rows["model"]) - {ORIGINAL}:
        pairs = ((ids[ORIGINAL, probe], ids[model, probe]) for probe in order)
        done = list(takewhile(lambda pair: all(answer in marks for answer in pair), pairs))
        size = len(done) if len(done) == len(order) else len(done) // SAMPLE_STEP * SAMPLE_STEP
        sampled.update(*done[:size])
    sample = rows[rows["id"].isin(sampled) & (rows["verdict"] != Verdict.unjudged)].drop_duplicates("id")
    return sample.assign(mark=sample["id"].map(marks))


def agreement_lines(run: Path) -> Iterator[str]:
    """Describes how well the run's judge agrees with the marked random sample, and lists where it does not."""
    directory = RunDirectory(run)
    sample = marked_sample(directory.load().rows, directory.marks())
    if sample.empty:
        yield f"To measure the judge, mark the first {SAMPLE_STEP} or more questions under Check the judge."
        return
    passed = sample["verdict"] == Verdict.correct
    figures = agreement(passed.tolist(), sample["mark"].tolist())
    yield f"The judge, on the {len(sample)} answers of the random sample that you marked:"
    for label, figure, style, among in (
        ("Cohen's kappa", figures.kappa, ".2f", "answers"),
        ("agreement", figures.agreement, ".0%", "answers"),
        ("false yes", figures.false_yes, ".0%", "that you marked wrong"),
        ("false no", figures.false_no, ".0%", "that you marked right"),
    ):
        if figure.value is None:
            yield f"  {label:<15}not defined: {figure.reason}"
        else:
            interval = f"{figure.low:{style}} to {figure.high:{style}}"
            yield f"  {label:<15}{figure.value:{style}} ({interval}, of {figure.n} {among})"
    for row in sample[passed != sample["mark"]].to_dict("records"):
        yield f"\nMarked {'right' if row['mark'] else 'wrong'}, judged {row['verdict']}:"
        texts = {"question": row["question"], "answers": " | ".join(row["answers"]), "response": row["response"]}
        yield from (f"  {part:<10}{printable(text, _ANSWER_WIDTH)}" for part, text in texts.items())
