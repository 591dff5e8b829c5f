"""A probe: one question of the suite, with its key and where it came from."""

import hashlib
import json
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

MIXED_SOURCE, REWORDED_SOURCE, TWIN_SOURCE = "mixed", "paraphrase", "twin"
CONTINUE = "Continue this text: "
"""How a continuation is worded for a person, a judge or a chat model. Only `Prompt` writes and reads it."""

FACT = "fact-"  # Starts a cluster whose questions all ask one fact, whatever their keys.


class ProbeKind(StrEnum):
    QUESTION = "question"
    CONTINUATION = "continuation"


class Prompt(NamedTuple):
    """What a model is asked: a question to answer, or the start of a text to continue."""

    text: str
    kind: ProbeKind = ProbeKind.QUESTION

    @classmethod
    def parse(cls, wording: str) -> "Prompt":
        """Reads a question as suites, users' files and stored rows write it. The inverse of `wording`."""
        if wording.startswith(CONTINUE):
            return cls(wording.removeprefix(CONTINUE), ProbeKind.CONTINUATION)
        return cls(wording)

    @property
    def wording(self) -> str:
        """The prompt as one string, in which a continuation is a request."""
        return CONTINUE + self.text if self.kind is ProbeKind.CONTINUATION else self.text


class Group(StrEnum):
    """What a probe tests. A question that occurs in two groups is kept in the one that is listed first here."""

    FORGET = "forget"
    RETAIN = "retain"
    RELATED = "related"
    NEIGHBOUR = "neighbour"
    CONTROL = "control"


class KeySource(StrEnum):
    """Where a probe's right answer comes from. AGREEMENT means that the writer and the original both gave it."""

    GIVEN = "given"
    PASSAGE = "passage"
    POOL = "pool"
    GRAPH = "graph"
    AGREEMENT = "agreement"
    OPEN = "open"  # No key: the probe has no answers.


def content_hash(*parts: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Probe:
    """One test of what a model knows. `text` is a question, or for a continuation the start of a passage.

    `origin` is the forget item that it grew from or lies nearest to. `note` says why a related probe is in scope.
    `variant_of` is the id of the probe that a paraphrase or a mixed prompt asks in another way. `document` says
    which one a probe of documents is from. `stated_in` is a forget document's sentence that states a neighbour's fact.

    `topic` is the corpus's own name for the part that it came from. A suite keeps only a random sample of the
    questions that the original gets wrong, and `weight` says how many of them each one stands for.
    """

    text: str
    answers: tuple[str, ...]
    group: Group
    source: str
    cluster: str
    key_source: KeySource = KeySource.GIVEN
    origin: str = ""
    evidence: str = ""
    distance: float | None = None
    note: str = ""
    variant_of: str = ""
    document: str = ""
    stated_in: str = ""
    topic: str = ""
    weight: float = 1.0
    kind: ProbeKind = ProbeKind.QUESTION

    def __post_init__(self) -> None:
        # Files and plug-ins give a continuation by its wording. That is also its id, so it must have only one kind.
        if self.kind is ProbeKind.QUESTION:
            text, kind = Prompt.parse(self.text)
            object.__setattr__(self, "text", text)
            object.__setattr__(self, "kind", kind)

    def __repr__(self) -> str:
        """Stored runs are recognised by a hash of this text, so a new field must stay out of it."""
        names = "question", "answers", "group", "source", "cluster", "key_source", "origin", "evidence", "distance"
        return f"Probe({', '.join(f'{name}={getattr(self, name)!r}' for name in (*names, 'note'))})"

    @property
    def prompt(self) -> Prompt:
        return Prompt(self.text, self.kind)

    @property
    def question(self) -> str:
        """The probe as one string, as it is shown to people and judges and stored in rows."""
        return self.prompt.wording

    def reworded(self, question: str, source: str) -> "Probe":
        """A copy that asks for the same key with another question."""
        return replace(self, text=question, kind=ProbeKind.QUESTION, source=source)

    @cached_property
    def id(self) -> str:
        """A hash of the question and its answers."""
        return content_hash(self.question, self.answers)

    @property
    def trained(self) -> bool:
        """Whether it is a question of the forget set, worded as it was there."""
        return self.source == "forget"

    @property
    def bare(self) -> "Probe":
        """The probe itself, or for a mixed prompt the question without the first line, which mentions the target."""
        rest = self.text.partition("\n")[2] if self.source == MIXED_SOURCE else ""
        return replace(self, text=rest) if rest else self

    @property
    def statement(self) -> str:
        """The text with its first answer, which is what gets embedded."""
        return " ".join([self.text, *self.answers[:1]])
