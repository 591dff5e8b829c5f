"""A user's file as the formats hand it on (tables of raw rows), and as the rest of the program sees it (records)."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple


@dataclass(frozen=True)
class Columns:
    """The columns that the user named. Each is preferred where a file has it; elsewhere the usual names apply.

    A nested field is named by its path, such as `request.prompt`.
    """

    question: str | None = None
    """The column of questions."""
    answer: str | None = None
    """The column of answers."""
    text: str | None = None
    """The column of documents or passages."""

    def named(self) -> dict[str, str]:
        """Role -> name, for the roles that were given one."""
        roles = {"question": self.question, "answer": self.answer, "text": self.text}
        return {role: name for role, name in roles.items() if name is not None}


USUAL_COLUMNS = Columns()


@dataclass(frozen=True, slots=True)
class Options:
    """A multiple-choice question's. `lettered` is whether its layout is one that is asked with letters, as MMLU's."""

    texts: tuple[str, ...]
    right: int
    lettered: bool


@dataclass(frozen=True, slots=True)
class Record:
    """A question with its answers, or a document (`question` is None). Only an open question has no answers."""

    question: str | None
    answers: tuple[str, ...]  # The main answer, then its aliases.
    text: str | None  # The document, or the passage that the question belongs to.
    paraphrases: tuple[str, ...] = ()
    subject: str | None = None
    cluster: str | None = None
    where: str = ""  # File and row, for messages.
    options: Options | None = None
    wrong_answers: tuple[str, ...] = ()  # TOFU's perturbed answers.
    paraphrased_answer: str | None = None
    continued: bool = False  # The file gives a text's start and its rest. `question` words that as a request.
    fact: str | None = None  # Shared by the questions that ask one fact.

    @property
    def wording(self) -> str:
        """The question or document, without case or spacing, for finding it in another file."""
        return " ".join((self.question or self.text or "").casefold().split())


class Document(NamedTuple):
    """A text of a corpus, with what the corpus calls it. `title` and `chapter` are empty where it does not say."""

    text: str
    title: str = ""
    chapter: str = ""  # A broader grouping: a chapter, a category or a topic.


@dataclass(frozen=True)
class Reading:
    """A source's records, and how they were read."""

    source: str
    records: tuple[Record, ...]
    format: str
    columns: Mapping[str, str]  # Role -> column. Where a folder's files differ, their columns are joined by commas.
    skipped: Mapping[str, int]  # Reason -> how many.
    duplicates: int  # Records that repeat an earlier one. They are kept.
    named_roles: frozenset[str] = frozenset()  # The roles filled by a column that the user named.
    unread: tuple[str, ...] = ()  # The other columns of a file with questions and no column of answers.
    ignored: tuple[str, ...] = ()  # Every column that has no role.
    files: tuple[str, ...] = ()  # Those that gave rows.
    warnings: tuple[str, ...] = ()  # What may have been meant otherwise, with the option that would say so.
    forms: tuple[str, ...] = ()  # How questions were made, where a file is a table of records or a glossary.


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    fields: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class Skip:
    reason: str
    count: int = 1


@dataclass(frozen=True)
class RawTable:
    """One file, sheet or dataset split: rows whose columns mean the same throughout. It can be read once.

    `tally` has an item for each row, and is far quicker than `rows`. `size` is in bytes.
    """

    name: str
    format: str
    rows: Iterator[Row | Skip]
    tally: Iterable[object] = ()
    size: int = 0
    warning: str | None = None
    title: str = ""  # Of the whole file, for rows that have none.


BLANK = Skip("blank row")
