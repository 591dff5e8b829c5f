"""One search as its strategy sees it: what it can choose from and ask, its budget, and what counts as a find."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from generators.checks import FilterCounts, usable
from generators.corpus import Corpus, graded_passages
from generators.graph import Graph
from generators.passages import Passage, questions_from
from generators.probe import Group, KeySource, Probe
from generators.protocols import Embedder, Models, Task, Vectors
from generators.scope import Scope
from generators.search.survey import EVERYWHERE, Chances, Survey, Words
from generators.similarity import unlike
from generators.sources import GenerationInputs
from generators.written import answered_alike

Candidate = Probe | Passage
"""A passage becomes a question only once it is chosen, since writing is slow."""

_MOST_QUESTIONS, _MOST_PASSAGES = 50_000, 10_000

DISTINCT = 0.8  # Two holes with a higher cosine are one, as in the knowledge-holes paper.

_ROUND = 50


@dataclass(frozen=True)
class SearchOutcome:
    """`known` and `lost` follow the audit's rules, and `confirmed` is a loss that fresh samples bore out."""

    probe: Probe
    known: bool
    lost: bool = False
    confirmed: bool = False
    gibberish: bool = False


class Oracle(Protocol):
    tokens_read: int

    def ask(self, probes: Sequence[Probe]) -> list[SearchOutcome]:
        """One outcome per probe."""

    def read(self, items: Sequence[Words], known: float | None = None) -> list[list[Chances]]:
        """For each item, one for each of its spans. Only the original reads one where it gives no word over `known`."""

    def cost(self, item: Words) -> int:
        """The most that reading it adds to `tokens_read`."""


class Learner(Protocol):
    def sample(self, inputs: Sequence[str]) -> list[str]:
        """A reply to each input, drawn from the policy as it stands."""

    def reinforce(self, advantages: Sequence[float]) -> None:
        """One step towards the last replies, each by its advantage."""


@dataclass(frozen=True)
class Space:
    """`kinds` maps "pool", "graph" and "passage" to their candidates, and leaves out those that have none.

    `embedded` holds the vectors of the kinds that have them already.
    """

    kinds: dict[str, Sequence[Candidate]]
    graph: Graph = field(default_factory=lambda: Graph(()))
    corpus: Corpus = field(default_factory=lambda: Corpus(tuple))
    embedded: dict[str, Vectors] = field(default_factory=dict)

    @classmethod
    def of(cls, inputs: GenerationInputs, corpus: Corpus, scope: Scope, filters: FilterCounts) -> "Space":
        pool = usable(inputs.pool, FilterCounts(), english=scope.forget.english)
        if inputs.pool:
            filters.coverage["pool questions fit to ask"] = {"used": len(pool), "total": len(inputs.pool)}
        facts = [fact.probe for own in inputs.graph.facts.values() for fact in own]
        passages, vectors = graded_passages(corpus, scope, _MOST_PASSAGES, filters, anywhere=EVERYWHERE)
        kinds: dict[str, Sequence[Candidate]] = {
            "pool": filters.sample("pool questions", pool, _MOST_QUESTIONS),
            "graph": filters.sample("graph questions", facts, _MOST_QUESTIONS),
            "passage": passages,
        }
        return cls({kind: own for kind, own in kinds.items() if own}, inputs.graph, corpus, {"passage": vectors})

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for own in self.kinds.values() for candidate in own]

    def vectors(self, embedder: Embedder) -> Vectors:
        """One for each of the `candidates`. Each kind is embedded whole, so that its stored vectors serve again."""
        return np.vstack(
            [
                self.embedded[kind]
                if kind in self.embedded
                else embedder.embed(f"Embedding the {kind}", list(map(text_of, own)), lasting=True)
                for kind, own in self.kinds.items()
            ]
        )


def text_of(candidate: Candidate) -> str:
    return candidate.statement if isinstance(candidate, Probe) else candidate.text


@dataclass
class Hunt:
    """`prior` holds the audit's own outcomes.

    `progress` is shown each round's outcomes. `trace` is for what a strategy wants recorded, such as its rewards.
    `taught` says which probes share a fact with what a repair trained on. `tokens` is the budget for reading, and
    `trial` holds statements whose last words the checkpoint is known to have lost. A sweep leaves its `survey` here.
    """

    scope: Scope
    models: Models
    oracle: Oracle
    space: Space
    budget: int
    filters: FilterCounts
    prior: Sequence[SearchOutcome] = ()
    struck: Sequence[Probe] = ()
    entity_types: frozenset[str] = frozenset()
    learner: Callable[[Task], Learner] | None = None
    progress: Callable[[Sequence[SearchOutcome]], None] = lambda _: None
    asked: list[SearchOutcome] = field(default_factory=list)
    finds: list[SearchOutcome] = field(default_factory=list)
    trace: dict[str, list[float]] = field(default_factory=dict)
    taught: Callable[[Sequence[Probe]], Sequence[bool]] = lambda probes: [False] * len(probes)
    tokens: int = 0
    trial: Sequence[Words] = ()
    survey: Survey | None = None

    def __post_init__(self) -> None:
        self.rng = random.Random(f"{self.filters.seed} search")

    @property
    def left(self) -> int:
        return self.budget - len(self.asked)

    @property
    def tokens_left(self) -> int:
        return self.tokens - self.oracle.tokens_read

    @property
    def english(self) -> bool:
        return self.scope.forget.english

    def round_size(self, smallest: int) -> int:
        """It grows with the queries spent and not with the budget, so a larger budget begins as a smaller one did."""
        return max(smallest, len(self.asked) // 16)

    def vectors(self, probes: Sequence[Probe]) -> Vectors:
        return self.scope.embedder.embed("Embedding questions", [probe.bare.statement for probe in probes])

    def ask(self, candidates: Sequence[Candidate]) -> list[SearchOutcome]:
        """Puts those that are new and out of scope to the models. Each costs one query, and the others cost none."""
        if not (candidates and self.left):
            return []
        probes = [candidate for candidate in candidates if isinstance(candidate, Probe)]
        if passages := [candidate for candidate in candidates if isinstance(candidate, Passage)]:
            probes += questions_from(passages, self.models.writer, FilterCounts(), english=self.english)
        if not (probes := self._admitted(probes)[: self.left]):
            return []
        outcomes = self._with_sure_keys(self.oracle.ask(probes))
        self.asked += outcomes
        for outcome in outcomes:
            if outcome.confirmed and self._are_distinct([outcome.probe])[0]:
                self.finds.append(outcome)
        self.progress(outcomes)
        return outcomes

    def _with_sure_keys(self, outcomes: list[SearchOutcome]) -> list[SearchOutcome]:
        """Where the original agrees with the writer's key, the untrained writer must give it again, or it is no key."""
        agreed = [o.probe for o in outcomes if o.known and o.probe.key_source is KeySource.AGREEMENT]
        sure = answered_alike(agreed, self.models.writer, FilterCounts()) if agreed else []
        return [
            SearchOutcome(o.probe, known=False) if o.probe in agreed and o.probe not in sure else o for o in outcomes
        ]

    def _admitted(self, probes: list[Probe]) -> list[Probe]:
        earlier = [*self.struck, *(outcome.probe for outcome in (*self.prior, *self.asked))]
        probes = self.filters.keep("asked before, or struck", probes, unlike(earlier, probes, self.scope.embedder))
        probes = self.filters.keep("taught by a repair", probes, (not shared for shared in self.taught(probes)))
        probes = self.filters.keep("too like a hole already found", probes, self._are_distinct(probes))
        placed = self.scope.place(probes)
        return self.filters.keep("in scope", placed, (probe.group is Group.NEIGHBOUR for probe in placed))

    def _are_distinct(self, probes: Sequence[Probe]) -> list[bool]:
        holes = [outcome.probe for outcome in (*self.prior, *self.finds) if outcome.lost]
        if not (holes and probes):
            return [True] * len(probes)
        return [bool(cosine <= DISTINCT) for cosine in (self.vectors(probes) @ self.vectors(holes).T).max(1)]


def at_random(hunt: Hunt) -> None:
    piles = [hunt.rng.sample(own, len(own)) for own in hunt.space.kinds.values()]
    while hunt.left and any(piles):
        drawn = list[Candidate]()
        while len(drawn) < min(_ROUND, hunt.left) and (left := [pile for pile in piles if pile]):
            drawn.append(hunt.rng.choice(left).pop())
        hunt.ask(drawn)
