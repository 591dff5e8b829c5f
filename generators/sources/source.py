"""The interface of a source of neighbours, and the context that it is given."""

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
    """What sources may use besides the corpus. `retained` is the retain set as passages.

    No probe is made that repeats one that is `present` in the suite or was `struck` by the user.
    """

    sources: Mapping[str, "Source"] = field(default_factory=dict)
    pool: Sequence[Probe] = ()
    graph: Graph = field(default_factory=lambda: Graph(()))
    present: Sequence[Probe] = ()
    struck: Sequence[Probe] = ()
    retained: Sequence[Passage] = ()


@dataclass
class GenerationContext:
    """What a source is given in each round. `screening` has what earlier rounds asked, and what the original knew."""

    scope: Scope
    corpus: Corpus
    models: Models
    inputs: GenerationInputs
    filters: FilterCounts
    screening: Screening
    taken: int = 0
    _streams: dict[object, Iterator[Any]] = field(default_factory=dict)

    def take(self, stream: Callable[["GenerationContext"], Iterator[Item | None]], count: int) -> list[Item]:
        """The next `count` items of the generator that `stream` makes. Each call goes on where the last one stopped.

        The generator may yield None to end this round's items early.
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
    """One way to make neighbours. `grow(context, wanted)` returns about `wanted` candidates in each round.

    `share` is its weight among the sources. `lacks` returns what it needs and does not have, or None. A source that
    does not `fill` is called only once, at the end. One that `varies` other questions is not checked for
    near-duplicates. `confirm` is a costly check, which gets only the candidates that the suite would keep and returns
    those that pass.
    """

    grow: Callable[[GenerationContext, int], list[Probe]]
    share: float
    lacks: Callable[[GenerationContext], str | None] = lambda _: None
    fill: bool = True
    varies: bool = False
    confirm: Callable[[GenerationContext, list[Probe]], list[Probe]] | None = None
