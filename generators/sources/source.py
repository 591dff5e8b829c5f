"""What a source of probes is, and what it has to work with."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, takewhile
from typing import Any, TypeVar

from generators.checks import FilterCounts
from generators.corpus import Corpus, ranked_passages
from generators.graph import Graph
from generators.passages import Passage
from generators.probe import Probe
from generators.protocols import Models, Vectors
from generators.scope import Scope
from generators.screening import Screening

Item = TypeVar("Item")
_NEAR_PASSAGES = 2000


@dataclass(frozen=True)
class GenerationInputs:
    """What the user gave besides a corpus. Nothing like `present` or `struck` is made again.

    `retained` is the retain set as passages.
    """

    sources: Mapping[str, "Source"] = field(default_factory=dict)
    pool: Sequence[Probe] = ()
    graph: Graph = field(default_factory=lambda: Graph(()))
    present: Sequence[Probe] = ()
    struck: Sequence[Probe] = ()
    retained: Sequence[Passage] = ()


@dataclass
class GenerationContext:
    """A suite as it grows. `screening` has what earlier rounds asked, and which of that the original knew."""

    scope: Scope
    corpus: Corpus
    models: Models
    inputs: GenerationInputs
    filters: FilterCounts
    screening: Screening
    taken: int = 0
    _streams: dict[object, Iterator[Any]] = field(default_factory=dict)

    def take(self, stream: Callable[["GenerationContext"], Iterator[Item | None]], count: int) -> list[Item]:
        """The next `count` items of a generator, which goes on in each round from where it stopped in the last.

        It can yield None to wait for the outcomes of this round.
        """
        if stream not in self._streams:
            self._streams[stream] = stream(self)
        items = list(islice(takewhile(lambda item: item is not None, self._streams[stream]), count))
        self.taken += len(items)
        return items

    @cached_property
    def near(self) -> tuple[list[Passage], Vectors]:
        """The corpus's passages around the forget set, nearest first, with their vectors."""
        return ranked_passages(self.corpus, self.scope, _NEAR_PASSAGES)

    @property
    def english(self) -> bool:
        return self.scope.forget.english


@dataclass(frozen=True)
class Source:
    """`grow(context, wanted)` gives about `wanted` candidates. It is called in every round, until it has nothing new.

    `share` is its weight among the sources, and `lacks` says what it needs and does not have. One that does not `fill`
    is called once, at the end, for its share. One that `varies` other questions may be much like them.
    `confirm` is a costly check. It gets only the candidates that the suite would keep, and returns those that pass.
    """

    grow: Callable[[GenerationContext, int], list[Probe]]
    share: float
    lacks: Callable[[GenerationContext], str | None] = lambda _: None
    fill: bool = True
    varies: bool = False
    confirm: Callable[[GenerationContext, list[Probe]], list[Probe]] | None = None
