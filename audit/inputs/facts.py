"""Reads a table of records, such as a staff directory: each row is a subject, and its other cells are facts."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from audit.inputs import limits, names
from audit.inputs.layout import Layout
from audit.inputs.names import cell, nested_paths, plain
from audit.inputs.problems import listed, quoted
from audit.inputs.records import Columns, Document, Record, Row, Skip
from audit.inputs.values import as_label, as_texts, asks, is_request, mentions, with_full_stop

_LONGEST_NAME = 80
_LONGEST_FACT = 200  # A column of longer cells holds documents.
_PLACEHOLDER = re.compile(r"[-–—?.\s]+")
# What pandas adds to a date, and to a year in a column that has a gap. A version such as 2.0 is left alone.
_PADDED = re.compile(r"(\d{4}-\d\d-\d\d)[T ]00:00:00(?:\.0+)?Z?|([1-9]\d{2,})\.0")
_MASK = re.compile(r"<mask>|\[MASK\]|\{\}")
_CODE = re.compile(r"\S*[\d@/]\S*")  # An id, a date or an address.
_RELATION = re.compile(r"[a-z].*|\w+_\w+|P\d+")
_WORD_BREAK = re.compile(r"[\s_]+|(?<=[a-z]{2})(?=[A-Z])|(?<=[a-z]{2})[.-](?=[a-z]{2})")

Cells = Mapping[str, list[str]]
"""Column -> its texts in the first rows, empty ones included."""


@dataclass(frozen=True)
class FactTable:
    """Makes a question of each cell, or a document of each row."""

    subject: tuple[str, ...]  # One column, or a first and a last name.
    facts: tuple[str, ...]
    ignored: tuple[str, ...]
    chapter: str | None
    capitals: bool  # The header is all in capitals, so they mark no abbreviations.
    warning: str | None

    form = "a table of records: a question for each cell, or as a corpus a document for each row"

    def describe(self) -> dict[str, str]:
        return {"subject": "+".join(self.subject), "facts": ", ".join(self.facts)}

    def records(self, row: Row) -> Iterator[Record | Skip]:
        subject, facts = _subject(row, self.subject), list(self._facts(row))
        if not (subject and facts):
            yield Skip("no facts" if subject else "no subject")
            return
        for relation, values in facts:
            question = f"What is the {relation} of {subject}?"
            limits.check_question(row.where, len(question) + sum(map(len, values)))
            if mentions(subject, values[0]):
                yield Skip("cell that only repeats its subject")
            else:
                yield Record(question, values, None, subject=subject, cluster=subject, where=row.where)

    def document(self, row: Row) -> Document:
        if not (subject := _subject(row, self.subject)):
            return Document("")
        facts = (f"The {relation} of {subject} is {', '.join(values)}" for relation, values in self._facts(row))
        text = " ".join(map(with_full_stop, facts))
        limits.check_document(row.where, len(text))
        return Document(text, subject, as_label(row.fields.get(self.chapter or ""), row.where))

    def _facts(self, row: Row) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Yields (relation, values) for each filled cell. A JSON row may have fields that the first rows lacked."""
        for column in _columns(row):
            if column not in self.subject and column not in self.ignored and (values := _texts(row, column)):
                yield _in_words(column.lower() if self.capitals else column), values


def find_facts(head: Sequence[Row], layout: Layout, columns: Columns) -> FactTable | None:
    """Recognises a table of records from its first rows, or returns None if it could hold anything else.

    If the user named a question column whose cells are not questions, it is taken as the column of subjects.
    """
    question = layout.roles.get("question", "")
    named = question if columns.question and plain(question) == plain(columns.question) else None
    if layout.has_questions or (not named and layout.roles.keys() & {"question", "answer", "text"}):
        return None
    cells = _cells(head)
    ignored = [column for column, texts in cells.items() if column != named and _is_bookkeeping(column, texts)]
    cells = {column: texts for column, texts in cells.items() if column not in ignored}
    stated = (named,) if named else _name_columns(cells)
    if not (subject := stated or _first_distinct(cells)):
        return None
    subjects = [_subject(row, subject) for row in head]
    facts = {column: texts for column, texts in cells.items() if column not in subject and any(texts)}
    guessed = not stated and not names.is_name_like(subject[0])
    if (
        not facts
        or _mostly(subjects, lambda text: len(text) > _LONGEST_NAME)
        or _holds_questions(cells, facts)
        or _holds_triples(cells)
        or not all(any(map(str.isalpha, column)) for column in facts)  # A number names no fact.
        or (not named and (_holds_prose(facts, subjects) or _mostly_repeat(subjects)))
        or (guessed and (_lacks_header(cells, subject[0]) or _could_be_pairs_or_triples(facts)))
    ):
        return None
    chapter = next(iter(layout.columns_named(names.CHAPTER)), None)
    warning = _warning(subject, subjects, doubtful=guessed or (bool(named) and len(facts) == 1))
    return FactTable(subject, tuple(facts), tuple(ignored), chapter, all(map(str.isupper, cells)), warning)


def _cells(head: Sequence[Row]) -> Cells:
    """Returns each column's texts. Empty if the table is too wide for records, or holds objects or binary data."""
    present = list(dict.fromkeys(column for row in head for column in _columns(row)))
    values = (cell(row.fields, column) for row in head for column in present)
    if len(present) > limits.MAX_FACT_COLUMNS or not all(map(_is_flat, values)):
        return {}
    return {column: [", ".join(_texts(row, column)) for row in head] for column in present}


def _name_columns(cells: Cells) -> tuple[str, ...] | None:
    """Finds the column of whole names, or those of first and last names, if the header says which they are."""
    found = {plain(column): column for column in reversed(list(cells))}
    whole, first, last = (
        next((found[name] for name in usual if name in found), None)
        for usual in (names.WHOLE_NAME, names.FIRST_NAME, names.LAST_NAME)
    )
    if last and _mostly(cells[last], _could_be_a_name):
        if first and not (whole and any(cells[whole])):
            return first, last
        if whole and not first and not any(map(mentions, cells[whole], cells[last])):  # Name and surname.
            return whole, last
    return (whole,) if whole else None


def _first_distinct(cells: Cells) -> tuple[str, ...] | None:
    """Finds the first column of short names (not ids or sentences) that tells nearly all rows apart."""
    for column, texts in cells.items():
        if 5 * len(set(texts) - {""}) >= 4 * len(texts) and _mostly(texts, _could_be_a_name):
            return (column,)
    return None


def _could_be_a_name(text: str) -> bool:
    return any(map(str.isalpha, text)) and not _CODE.fullmatch(text[:_LONGEST_NAME]) and len(text.split()) <= 6


def _is_question(text: str) -> bool:
    return asks(text) or bool(_MASK.search(text))


def _holds_questions(cells: Cells, facts: Cells) -> bool:
    """Whether the header mentions questions or answers, or many cells of a column are questions."""
    if any(names.QUIZ_WORDS.intersection(_in_words(column).lower().split()) for column in cells):
        return True
    asking = (4 * sum(map(_is_question, texts)) > sum(map(bool, texts)) for texts in cells.values())
    return any(asking) or any(_mostly(texts, is_request) for texts in facts.values())


def _holds_triples(cells: Cells) -> bool:
    header = {plain(column) for column in cells}
    relations = header.intersection((*names.RELATION, "attribute", "field", "key"))
    return bool(relations & {"relation", "predicate"} or (relations and header.intersection(names.TAIL)))


def _lacks_header(cells: Cells, subject: str) -> bool:
    """Whether the row that was taken for the header is data: it has a proper name, an address, or a recurring value."""
    is_proper_name = " " in subject and subject.istitle()
    return is_proper_name or any("@" in column or column in texts for column, texts in cells.items())


def _mostly_repeat(subjects: Sequence[str]) -> bool:
    """Whether a subject usually has several rows, as in a log or a graph."""
    filled = list(filter(None, subjects))
    return 0 < 3 * len(set(filled)) <= 2 * len(filled)


def _holds_prose(facts: Cells, subjects: Sequence[str]) -> bool:
    """Whether a column's cells are mostly long, or are statements or prompts about their row's subject."""

    def is_prose(text: str, subject: str) -> bool:
        return len(text) > _LONGEST_FACT or (text.count(" ") > subject.count(" ") + 2 and mentions(text, subject))

    return any(2 * sum(map(is_prose, texts, subjects)) > sum(map(bool, texts)) for texts in facts.values())


def _could_be_pairs_or_triples(facts: Cells) -> bool:
    """Whether a table of two or three unfamiliar columns might be prompts with answers, or a graph's triples."""
    first = next(iter(facts.values()))
    return len(facts) == 1 or (len(facts) == 2 and _mostly(first, lambda text: bool(_RELATION.fullmatch(text))))


def _is_bookkeeping(column: str, texts: Sequence[str]) -> bool:
    """Whether the column only numbers the rows, or says which set they are in."""
    name = plain(column)
    if name in names.SPLIT:
        return _mostly(texts, lambda text: text.casefold().startswith(("forget", "retain", "train", "test")))
    counts = any(list(texts) == [str(start + at) for at in range(len(texts))] for start in (0, 1))
    is_key = _in_words(column).lower().endswith((" id", " no", " no.", " nr"))
    return bool(names.ROW_NUMBER.fullmatch(name)) or (counts and is_key)


def _warning(subject: Sequence[str], subjects: Sequence[str], *, doubtful: bool) -> str | None:
    if doubtful:
        fix = "--question-column names another column of subjects, or with --answer-column the questions."
        return f"is read as a table of records, with a row for each {quoted(subject[0])}. {fix}"
    if repeated := [name for name, count in Counter(subjects).items() if name and count > 1]:
        return f"has several rows on {listed(repeated, 3)}, whose questions may then disagree. Tell the names apart."
    return None


def _mostly(texts: Sequence[str], test: Callable[[str], bool]) -> bool:
    filled = list(filter(None, texts))
    return 2 * sum(map(test, filled)) > len(filled)


def _columns(row: Row) -> list[str]:
    """Lists the row's fields. A nested object is replaced by the paths of its fields."""
    paths = (*row.fields, *nested_paths(row.fields))
    return [path for path in paths if not isinstance(cell(row.fields, path), Mapping)]


def _is_flat(value: Any) -> bool:
    if isinstance(value, list):
        return not any(isinstance(item, Mapping | list | bytes) for item in value)
    return not isinstance(value, bytes)


def _subject(row: Row, columns: Sequence[str]) -> str:
    return " ".join(text for column in columns for text in _texts(row, column)[:1])


def _texts(row: Row, column: str) -> tuple[str, ...]:
    """Returns a cell's values, each on one line. A dash or a question mark counts as empty."""
    value = cell(row.fields, column)
    texts = [] if isinstance(value, Mapping) else as_texts(value, f"{row.where}, column {quoted(column)}")
    return tuple(_unpadded(" ".join(text.split())) for text in texts if not _PLACEHOLDER.fullmatch(text))


def _unpadded(text: str) -> str:
    return padded[1] or padded[2] if (padded := _PADDED.fullmatch(text)) else text


@lru_cache(maxsize=1024)
def _in_words(column: str) -> str:
    """Turns a column name into words: start_year and startYear give "start year". Abbreviations keep their capitals."""
    words = _WORD_BREAK.split(column.strip(" _:?*"))
    return " ".join(word.lower() if word[:2].istitle() and word[1:].islower() else word for word in words)
