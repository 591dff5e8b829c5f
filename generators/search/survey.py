"""The records of a survey, in which both models read a corpus: its topics, and the probabilities of their words."""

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
"""A word above this probability is worth asking about if it falls. The damage map counts only those above `SURE`."""
ANY_FACT = "Tell me a fact."
FRAMINGS = {"text": None, "reply": ANY_FACT}
"""The two ways to read a passage: by itself, or as the answer to a question."""
EVERYWHERE = 7500
"""How many passages are sampled from all over a corpus, to find its topics and as a search's candidates."""

_LEAST_WORDS_BEFORE = 3
_FLOOR, _PRIOR_WORDS = 0.02, 10
_KEPT = 250


class Words(NamedTuple):
    """A text to read, and the `spans` of the words to score. With a `question`, the text is read as its answer."""

    text: str
    spans: tuple[tuple[int, int], ...]
    question: str | None = None


class Chances(NamedTuple):
    """The probability of one word under the original (`before`) and under the checkpoint (`after`)."""

    before: float
    after: float

    @property
    def fall(self) -> float:
        return self.before - self.after

    def lost(self, sure: float = SURE) -> bool:
        """Whether the original gave the word more than `sure`, and the checkpoint gives it under a third of that."""
        return self.before > sure and FALL * self.after < self.before

    @property
    def gained(self) -> bool:
        """Whether the word would be `lost` with the two models swapped."""
        return Chances(self.after, self.before).lost()


class Word(NamedTuple):
    """A word of a passage that the original knew, with both models' probabilities of it."""

    passage: Passage
    start: int
    end: int
    chances: Chances

    @property
    def text(self) -> str:
        return self.passage.text[self.start : self.end]


@dataclass
class Topic:
    """One topic of a corpus, and what reading it has shown so far.

    `size` counts its passages, and `distance` is their mean distance from the forget set. The passages nearest to that
    set form extra topics, with a `ring` from 1 outwards. `words` keeps the words that fell most.
    """

    name: str
    size: int
    distance: float
    unread: Iterator[Passage]
    ring: int = 0
    counts: "array[int]" = field(default_factory=lambda: array("q"))
    words: list[Word] = field(default_factory=list)

    @property
    def table(self) -> Vectors:
        """A row for each passage read: its document's number, and its counts of sure, lost and gained words."""
        return np.array(self.counts).reshape(-1, 4)

    @property
    def weight(self) -> float:
        """Its share of the next round of reading, which grows with the square of its net loss."""
        _, sure, lost, gained = self.table.sum(0).tolist()
        return float((_FLOOR + max(lost - gained, 0) / (sure + _PRIOR_WORDS)) ** 2)

    def add(self, passage: Passage, spans: Sequence[tuple[int, int]], chances: Sequence[Chances]) -> None:
        """Records the probabilities of one passage's words."""
        flags = ((chance.before > SURE, chance.lost(), chance.gained) for chance in chances)
        self.counts.extend([int(passage.cluster, 16), *map(sum, zip(*flags, strict=True))])
        self.words += (
            Word(passage, *span, chance) for span, chance in zip(spans, chances, strict=True) if chance.before > KNOWN
        )
        if len(self.words) > 2 * _KEPT:
            self.words = by_fall(self.words)[:_KEPT]


@dataclass(frozen=True)
class Survey:
    """The topics that were read, and the name of the framing (see `FRAMINGS`) that they were read in."""

    framing: str
    topics: list[Topic]

    @property
    def words(self) -> list[Word]:
        """The words that were kept from all topics, the largest fall first."""
        return by_fall(word for topic in self.topics for word in topic.words)


def by_fall(found: Iterable[Word]) -> list[Word]:
    """Sorts words by how far their probability fell, the largest first."""
    return sorted(found, key=lambda word: -round(word.chances.fall, 2))


def spans_of(text: str) -> tuple[tuple[int, int], ...]:
    """The start and end of the words to score in a text: each new content word after the first few words."""
    spans = list(new_words(text))
    first = next((at for at, (start, _) in enumerate(spans) if len(words(text[:start])) >= _LEAST_WORDS_BEFORE), None)
    return () if first is None else tuple(spans[first:])
