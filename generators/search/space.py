"""Everything that a search can choose from. All strategies that choose get the same."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from generators.corpus import Corpus
from generators.filters import FilterCounts
from generators.graph import Graph
from generators.passages import Passage
from generators.pool import usable
from generators.probe import Probe
from generators.protocols import Embedder, Vectors
from generators.retrieval import graded_passages
from generators.scope import Scope
from generators.sources import GenerationInputs

Candidate = Probe | Passage
"""A passage becomes a question only once it is chosen, since writing is slow."""

_MOST_QUESTIONS, _MOST_PASSAGES = 50_000, 10_000


@dataclass(frozen=True)
class Space:
    """`kinds` maps "pool", "graph" and "passage" to their candidates, and leaves out those that have none."""

    kinds: dict[str, Sequence[Candidate]]
    graph: Graph = field(default_factory=lambda: Graph(()))

    @classmethod
    def of(cls, inputs: GenerationInputs, corpus: Corpus, scope: Scope, filters: FilterCounts) -> "Space":
        pool = usable(inputs.pool, FilterCounts(), english=scope.forget.english)
        if inputs.pool:
            filters.coverage["pool questions fit to ask"] = {"used": len(pool), "total": len(inputs.pool)}
        facts = [fact.probe for own in inputs.graph.facts.values() for fact in own]
        kinds: dict[str, Sequence[Candidate]] = {
            "pool": filters.sample("pool questions", pool, _MOST_QUESTIONS),
            "graph": filters.sample("graph questions", facts, _MOST_QUESTIONS),
            "passage": graded_passages(corpus, scope, _MOST_PASSAGES, filters, anywhere=_MOST_PASSAGES * 3 // 4),
        }
        return cls({kind: own for kind, own in kinds.items() if own}, inputs.graph)

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for own in self.kinds.values() for candidate in own]

    def vectors(self, embedder: Embedder) -> Vectors:
        """One for each of the `candidates`. Each kind is embedded whole, so that its stored vectors serve again."""
        return np.vstack(
            [
                embedder.embed(f"Embedding the {kind}", list(map(text_of, own)), lasting=True)
                for kind, own in self.kinds.items()
            ]
        )


def text_of(candidate: Candidate) -> str:
    return candidate.statement if isinstance(candidate, Probe) else candidate.text
