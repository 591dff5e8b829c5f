"""A probe: one question of the suite, with its key and where it came from."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

MIXED_SOURCE, REWORDED_SOURCE, TWIN_SOURCE = "mixed", "paraphrase", "twin"
CONTINUE = "Continue this text: "
"""A question that opens so is a continuation: the model gets the rest as plain text, and the key is what follows."""

FACT = "fact-"  # Starts a cluster whose questions all ask one fact, whatever their keys.


class Group(StrEnum):
    """In order of precedence: a question that stands in two groups stays in the first."""

    FORGET = "forget"
    RETAIN = "retain"
    RELATED = "related"
    NEIGHBOUR = "neighbour"
    CONTROL = "control"


class KeySource(StrEnum):
    GIVEN = "given"
    PASSAGE = "passage"
    POOL = "pool"
    GRAPH = "graph"
    AGREEMENT = "agreement"
    OPEN = "open"  # No key: the probe has no answers.


def content_hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Probe:
    """`origin` is the forget item that it grew from or lies nearest to. `note` says why a related probe is in scope.

    `variant_of` is the id of the probe that a paraphrase or a mixed prompt asks in another way. `document` says
    which one a probe of documents is from. `stated_in` is a forget document's sentence that states a neighbour's fact.

    `topic` is the corpus's own name for the part that it came from. A suite keeps only a random sample of the
    questions that the original gets wrong, and `weight` says how many of them each one stands for.
    """

    question: str
    answers: tuple[str, ...]
    group: Group
    source: str
    cluster: str
    key_source: KeySource = KeySource.GIVEN
    origin: str = ""
    evidence: str = ""
    distance: float | None = None
    note: str = ""
    variant_of: str = field(default="", repr=False)  # Stored runs are recognised by a hash of the other fields.
    document: str = field(default="", repr=False)
    stated_in: str = field(default="", repr=False)
    topic: str = field(default="", repr=False)
    weight: float = field(default=1.0, repr=False)

    @cached_property
    def id(self) -> str:
        return content_hash(self.question, self.answers)

    @property
    def trained(self) -> bool:
        """Whether it is a question of the forget set, in its own wording."""
        return self.source == "forget"

    @property
    def bare(self) -> "Probe":
        """A mixed prompt without its first line, which mentions the target on purpose."""
        rest = self.question.partition("\n")[2] if self.source == MIXED_SOURCE else ""
        return replace(self, question=rest) if rest else self

    @property
    def statement(self) -> str:
        """The text that stands for the probe in embedding space."""
        return " ".join([self.question.removeprefix(CONTINUE), *self.answers[:1]])
