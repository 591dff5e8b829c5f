"""What a source of probes is, and what it has to work with."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

from generators.corpus import EMBEDDED_WHOLE, Corpus
from generators.funnel import Funnel
from generators.graph import Graph
from generators.probe import CONTINUE, Probe
from generators.protocols import Models
from generators.scope import Scope

NO_WITNESS = "needs an original that is not the writer"


@dataclass(frozen=True)
class Materials:
    """What the user gave besides a corpus. Nothing like `present` or `struck` is made again."""

    sources: Sequence[str] = ()
    pool: Sequence[Probe] = ()
    graph: Graph = field(default_factory=lambda: Graph(()))
    present: Sequence[Probe] = ()
    struck: Sequence[Probe] = ()


@dataclass(frozen=True)
class Growth:
    """A suite as it grows. `kept` holds the neighbours that earlier stages gave, and `spare` counts those left over."""

    scope: Scope
    corpus: Corpus
    models: Models
    materials: Materials
    funnel: Funnel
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
    AGREED = 0  # Its keys are the writer's word, and are then put to the witness.
    KEYED = 1
    VARIANT = 2  # It asks kept probes in another way, so only the same words make it a duplicate.


@dataclass(frozen=True)
class Source:
    """`grow(growth, wanted)` gives candidates, and adds how many it tried to `growth.funnel.candidates`.

    `share` is its weight in the mix. `lacks` says what it needs and does not have. One that does not `fill` keeps to
    its share where the others fall short.
    """

    grow: Callable[[Growth, int], list[Probe]]
    share: float
    stage: Stage = Stage.KEYED
    lacks: Callable[[Growth], str | None] = lambda _: None
    fill: bool = True


def beside_a_large_corpus(growth: Growth) -> str | None:
    """That gives nearer questions with surer keys than agreement does, so there such a source has to be named."""
    return "is for a small corpus" if not growth.materials.sources and growth.corpus.size > EMBEDDED_WHOLE else None
