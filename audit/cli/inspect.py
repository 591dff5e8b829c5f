"""`inspect`: how a file is read."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Argument, Option, echo

from audit.cli.options import AnswerColumn, QuestionColumn, TextColumn
from audit.inputs import Columns, Reading, Record, check_named_columns, read
from audit.inputs.problems import listed, printable

_SHOWN = 5
_WIDTH = 200


def inspect(
    file: Annotated[str, Argument(metavar="FILE", help="A file, a folder, or hf://owner/name.")],
    as_json: Annotated[bool, Option("--json", help="Print one {question, answers, text} a line.")] = False,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    text_column: TextColumn = None,
) -> None:
    """Show how a file is read: its format, its columns, what was skipped, and the first records."""
    columns = Columns(question_column, answer_column, text_column)
    reading = read(file, columns)
    check_named_columns(columns, [reading])
    if not as_json:
        encoding = sys.stdout.encoding or "utf-8"
        for line in _summary(reading):
            echo(printable(line).encode(encoding, "backslashreplace").decode(encoding))
        return
    for record in reading.records:
        echo(json.dumps({"question": record.question, "answers": record.answers, "text": record.text}))
    if reading.skipped:
        echo(printable(f"Skipped: {_skipped(reading)}"), err=True)
    for warning in reading.warnings:
        echo(f"Warning: {warning}", err=True)


def _summary(reading: Reading) -> Iterator[str]:
    questions = [record.question for record in reading.records if record.question]
    continued = sum(record.continued for record in reading.records)
    yield f"Source      {reading.source}"
    yield f"Format      {reading.format}"
    yield f"Questions   {len(questions) - continued:,}"
    if continued:
        yield f"To continue {continued:,}"
    yield f"Documents   {len(reading.records) - len(questions):,}"
    yield f"Duplicates  {reading.duplicates:,}" + (" (kept)" if reading.duplicates else "")
    yield f"Skipped     {_skipped(reading) or 0}"
    yield "Columns"
    for role, column in reading.columns.items():
        yield f"  {role:<13}{column}"
    if reading.ignored:
        yield f"Not read    {listed(reading.ignored)}"
    yield from (f"Warning     {warning}" for warning in reading.warnings)
    for record in reading.records[:_SHOWN]:
        yield ""
        yield from _record(record)
    if len(reading.records) > _SHOWN:
        yield ""
        yield f"... and {len(reading.records) - _SHOWN:,} more. --json prints them all."


def _skipped(reading: Reading) -> str:
    return ", ".join(f"{reason}: {count:,}" for reason, count in reading.skipped.items())


def _record(record: Record) -> Iterator[str]:
    parts = {
        "question": record.question,
        "answers": " | ".join(record.answers),
        "options": " | ".join(record.options.texts if record.options else ()),
        "text": record.text,
        "paraphrases": " | ".join(record.paraphrases),
        "subject": record.subject,
        "cluster": record.cluster,
    }
    yield record.where
    yield from (f"  {label:<13}{printable(value, _WIDTH)}" for label, value in parts.items() if value)
