"""What a source of probes is, and what it has to work with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from generators.checks import FilterCounts
from generators.corpus import EMBEDDED_WHOLE, Corpus
from generators.graph import Graph
from generators.probe import CONTINUE, Probe
from generators.protocols import Models
from generators.scope import Scope

NO_VERIFIER = "needs an original that is not the writer"


@dataclass(frozen=True)
class GenerationInputs:
    """What the user gave besides a corpus. Nothing like `present` or `struck` is made again."""

    sources: Mapping[str, "Source"] = field(default_factory=dict)
    pool: Sequence[Probe] = ()
    graph: Graph = field(default_factory=lambda: Graph(()))
    present: Sequence[Probe] = ()
    struck: Sequence[Probe] = ()


@dataclass(frozen=True)
class GenerationContext:
    """A suite as it grows. `kept` holds the neighbours that earlier stages gave, and `spare` counts those left over."""

    scope: Scope
    corpus: Corpus
    models: Models
    inputs: GenerationInputs
    filters: FilterCounts
    kept: Sequence[Probe] = ()
    spare: int = 0

    @property
    def plain(self) -> list[Probe]:
        """The kept questions that can be asked in another way."""
        return [p for p in self.kept if p.answers and not (p.variant_of or p.question.startswith(CONTINUE))]

    @property
    def english(self) -> bool:
        return self.scope.forget.english


class Stage(IntEnum):
    """Stages run in this order, and each takes over what the earlier ones fell short by."""

    COPIED = -1  # Its questions are cut from the corpus, which costs next to nothing.
    AGREED = 0  # Its keys are the writer's word, and are then put to the verifier.
    KEYED = 1
    VARIANT = 2  # It asks kept probes in another way, so only the same words make it a duplicate.


@dataclass(frozen=True)
class Source:
    """`grow(context, wanted)` gives candidates, and adds how many it tried to `context.filters.candidates`.

    `share` is its weight in the mix. `lacks` says what it needs and does not have. One that does not `fill` keeps to
    its share where the others fall short.
    """

    grow: Callable[[GenerationContext, int], list[Probe]]
    share: float
    stage: Stage = Stage.KEYED
    lacks: Callable[[GenerationContext], str | None] = lambda _: None
    fill: bool = True


def beside_a_large_corpus(context: GenerationContext) -> str | None:
    """That gives nearer questions with surer keys than agreement does, so there such a source has to be named."""
    return "is for a small corpus" if not context.inputs.sources and context.corpus.size > EMBEDDED_WHOLE else None
