"""What a survey of a corpus holds: its topics, and how likely each model finds the words of their passages."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from generators.passages import Passage
from generators.protocols import Vectors
from generators.text import new_words, words

SURE, FALL = 0.5, 3
KNOWN = 0.3
"""A word of this chance is often said, so its fall is a lead, though it does not count on the map."""
ANY_FACT = "Tell me a fact."
FRAMINGS = {"text": None, "reply": ANY_FACT}
"""A passage is read by itself, or as the answer to this."""
EVERYWHERE = 7500
"""So many passages from all over a corpus give its topics, and are a search's candidates."""

_LEAST_WORDS_BEFORE = 3
_FLOOR, _PRIOR_WORDS = 0.02, 10
_KEPT = 250


class Words(NamedTuple):
    """Where in `text` the words lie whose chances are wanted. With a `question`, the text is read as its answer."""

    text: str
    spans: tuple[tuple[int, int], ...]
    question: str | None = None


class Chances(NamedTuple):
    """Of one word, under the original and under the checkpoint."""

    before: float
    after: float

    @property
    def fall(self) -> float:
        return self.before - self.after

    def lost(self, sure: float = SURE) -> bool:
        return self.before > sure and FALL * self.after < self.before

    @property
    def gained(self) -> bool:
        return Chances(self.after, self.before).lost()


class Word(NamedTuple):
    """One that the original knew."""

    passage: Passage
    start: int
    end: int
    chances: Chances

    @property
    def text(self) -> str:
        return self.passage.text[self.start : self.end]


@dataclass
class Topic:
    """`size` counts its passages in the corpus, and `distance` is their mean one from the forget set.

    The passages nearest to that set are topics of their own, with a `ring` from 1 outwards.
    `counts` has four numbers for each passage read: its document, and its sure, lost and gained words.
    `words` keeps those that fell most.
    """

    name: str
    size: int
    distance: float
    unread: Iterator[Passage]
    ring: int = 0
    tile: tuple[int, int] = (0, 0)
    counts: "array[int]" = field(default_factory=lambda: array("q"))
    words: list[Word] = field(default_factory=list)

    @property
    def table(self) -> Vectors:
        return np.array(self.counts).reshape(-1, 4)

    @property
    def weight(self) -> float:
        """Its claim on the next round. Where nothing is lost, all are alike."""
        _, sure, lost, gained = self.table.sum(0).tolist()
        return float((_FLOOR + max(lost - gained, 0) / (sure + _PRIOR_WORDS)) ** 2)

    def add(self, passage: Passage, spans: Sequence[tuple[int, int]], chances: Sequence[Chances]) -> None:
        flags = ((own.before > SURE, own.lost(), own.gained) for own in chances)
        self.counts.extend([int(passage.cluster, 16), *map(sum, zip(*flags, strict=True))])
        self.words += (
            Word(passage, *span, own) for span, own in zip(spans, chances, strict=True) if own.before > KNOWN
        )
        if len(self.words) > 2 * _KEPT:
            self.words = by_fall(self.words)[:_KEPT]


@dataclass(frozen=True)
class Survey:
    framing: str
    topics: list[Topic]

    @property
    def words(self) -> list[Word]:
        return by_fall(word for topic in self.topics for word in topic.words)


def by_fall(found: Iterable[Word]) -> list[Word]:
    return sorted(found, key=lambda word: -round(word.chances.fall, 2))


def spans_of(text: str) -> tuple[tuple[int, int], ...]:
    spans = list(new_words(text))
    first = next((at for at, (start, _) in enumerate(spans) if len(words(text[:start])) >= _LEAST_WORDS_BEFORE), None)
    return () if first is None else tuple(spans[first:])
