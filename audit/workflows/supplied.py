"""What --suite and --add name: suite files, and any other files of questions, which may be open."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from audit.errors import BadInputError
from audit.inputs import Reading, Record, read
from audit.inputs.problems import listed
from audit.runtime.suite_file import SuiteLine, is_suite, read_suite
from audit.settings import SuiteSettings


@dataclass(frozen=True)
class Supplied:
    readings: tuple[Reading, ...]
    lines: tuple[SuiteLine, ...]
    warnings: tuple[str, ...]


def read_supplied(settings: SuiteSettings) -> Supplied:
    readings: list[Reading] = []
    lines: list[SuiteLine] = []
    warnings = []
    for source in (*settings.suite, *settings.add):
        if is_suite(source):
            lines += read_suite(source)
            continue
        readings.append(reading := listed_questions(read(source, settings.columns, open_questions=True)))
        require_questions(reading)
        if count := sum(map(_is_open, reading.records)):
            hint = "".join(_hint(reading.unread))
            warnings.append(f"{count} questions of {source} have no answer, and are asked as open questions.{hint}")
    return Supplied(tuple(readings), tuple(lines), tuple(warnings))


def require_questions(reading: Reading) -> None:
    if not any(record.question for record in reading.records):
        raise BadInputError(
            f"{reading.source}: it holds documents, and questions with answers are needed here; "
            "name the columns with --question-column and --answer-column"
        )


def _is_open(record: Record) -> bool:
    return bool(record.question) and not record.answers


def _hint(unread: Sequence[str]) -> Iterator[str]:
    if unread:
        yield f" If the answers are in one of {listed(unread)}, name it with --answer-column."


def listed_questions(reading: Reading) -> Reading:
    """Plain text in which every line ends with a question mark is a list of questions."""
    lines = [line.strip() for record in reading.records for line in (record.text or "").splitlines() if line.strip()]
    marks = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")
    if any(record.question for record in reading.records) or not all(line.endswith(marks) for line in lines):
        return reading
    return replace(reading, records=tuple(Record(line, (), None) for line in lines))
