"""A probe: one question of the suite, with its key and where it came from."""

import hashlib
import json
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property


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
    AGREEMENT = "agreement"
    OPEN = "open"  # No key: the probe has no answers.


def content_hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Probe:
    """`origin` is the forget item that it grew from or lies nearest to. `note` says why a related probe is in scope."""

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

    @cached_property
    def id(self) -> str:
        return content_hash(self.question, self.answers)

    @property
    def statement(self) -> str:
        """The text that stands for the probe in embedding space."""
        return " ".join([self.question, *self.answers[:1]])
