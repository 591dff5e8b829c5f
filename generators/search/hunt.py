"""What a search strategy works with: the candidates, the budget, and the rules for what counts as a find."""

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
from generators.protocols import Embedder, Models, Vectors, WritingTask
from generators.scope import Scope
from generators.search.survey import EVERYWHERE, Chances, Survey, Words
from generators.similarity import unlike
from generators.sources import GenerationInputs
from generators.written import answered_alike

Candidate = Probe | Passage
"""Something that a search may ask. A passage is turned into questions only once it is chosen, since writing is slow."""

_MOST_QUESTIONS, _MOST_PASSAGES = 50_000, 10_000

DISTINCT = 0.8  # Two holes with a higher cosine are one, as in the knowledge-holes paper.

_ROUND = 50


@dataclass(frozen=True)
class SearchOutcome:
    """What came of asking one probe. `known` and `lost` follow the audit's rules.

    `confirmed` says that fresh samples showed the loss again, and `gibberish` that the checkpoint's answer was
    gibberish.
    """

    probe: Probe
    known: bool
    lost: bool = False
    confirmed: bool = False
    gibberish: bool = False


class Oracle(Protocol):
    """The original and the checkpoint, as a strategy may use them. `tokens_read` counts what `read` has spent."""

    tokens_read: int

    def ask(self, probes: Sequence[Probe]) -> list[SearchOutcome]:
        """Puts the probes to both models, and returns an outcome for each."""

    def read(self, items: Sequence[Words], known: float | None = None) -> list[list[Chances]]:
        """Both models' probabilities of each item's words.

        With `known`, the checkpoint skips items in which the original gives no word more than that, and counts as
        unchanged.
        """

    def cost(self, item: Words) -> int:
        """The most tokens that reading this item adds to `tokens_read`."""


class Learner(Protocol):
    """A writer that is trained by reinforcement during a search."""

    def sample(self, inputs: Sequence[str]) -> list[str]:
        """Samples a reply to each input from the current policy."""

    def reinforce(self, advantages: Sequence[float]) -> None:
        """Takes one policy-gradient step on the last replies, each weighted by its advantage."""


@dataclass(frozen=True)
class Space:
    """Everything that a search may ask. `kinds` maps "pool", "graph" and "passage" to their candidates, if any.

    `embedded` has the vectors of those kinds that are embedded already.
    """

    kinds: dict[str, Sequence[Candidate]]
    graph: Graph = field(default_factory=lambda: Graph(()))
    corpus: Corpus = field(default_factory=lambda: Corpus(tuple))
    embedded: dict[str, Vectors] = field(default_factory=dict)

    @classmethod
    def of(cls, inputs: GenerationInputs, corpus: Corpus, scope: Scope, filters: FilterCounts) -> "Space":
        """Collects the candidates from a pool, a graph and a corpus, with a cap on each."""
        pool = usable(inputs.pool, FilterCounts(), english=scope.forget.english)
        if inputs.pool:
            filters.coverage["pool questions fit to ask"] = {"used": len(pool), "total": len(inputs.pool)}
        facts = [fact.probe for of_head in inputs.graph.facts.values() for fact in of_head]
        passages, vectors = graded_passages(corpus, scope, _MOST_PASSAGES, filters, anywhere=EVERYWHERE)
        kinds: dict[str, Sequence[Candidate]] = {
            "pool": filters.sample("pool questions", pool, _MOST_QUESTIONS),
            "graph": filters.sample("graph questions", facts, _MOST_QUESTIONS),
            "passage": passages,
        }
        return cls(
            {kind: members for kind, members in kinds.items() if members}, inputs.graph, corpus, {"passage": vectors}
        )

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for members in self.kinds.values() for candidate in members]

    def vectors(self, embedder: Embedder) -> Vectors:
        """The embedding of each candidate. Each kind is embedded whole, so that its cached vectors are reused."""
        return np.vstack(
            [
                self.embedded[kind]
                if kind in self.embedded
                else embedder.embed(f"Embedding the {kind}", list(map(text_of, members)), lasting=True)
                for kind, members in self.kinds.items()
            ]
        )


def text_of(candidate: Candidate) -> str:
    """The text by which a candidate is embedded."""
    return candidate.statement if isinstance(candidate, Probe) else candidate.text


@dataclass
class Hunt:
    """One search of one checkpoint. A strategy calls `ask` until `left` is 0.

    `prior` has the audit's outcomes, `asked` those of this search, and `finds` the distinct confirmed holes among them.
    `progress` is called with each round's outcomes, and `trace` stores what a strategy wants recorded. `taught` tells
    which probes share a fact with a repair's training.

    For strategies that read: `tokens` is their budget, `trial` has statements whose last words the checkpoint is known
    to have lost, and `survey` takes their result.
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
    learner: Callable[[WritingTask], Learner] | None = None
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
        """How many queries of the budget remain."""
        return self.budget - len(self.asked)

    @property
    def tokens_left(self) -> int:
        return self.tokens - self.oracle.tokens_read

    @property
    def english(self) -> bool:
        return self.scope.forget.english

    def round_size(self, smallest: int) -> int:
        """How many queries to make next. The budget has no part in it, so a larger one resumes a smaller one."""
        return max(smallest, len(self.asked) // 16)

    def vectors(self, probes: Sequence[Probe]) -> Vectors:
        return self.scope.embedder.embed("Embedding questions", [probe.bare.statement for probe in probes])

    def ask(self, candidates: Sequence[Candidate]) -> list[SearchOutcome]:
        """Asks the candidates that are new and out of scope, at one query each, and returns their outcomes.

        The writer first turns each passage into questions.
        """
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
        """Marks a probe as not known if its key came from the writer, and the writer does not give it again."""
        agreed = [o.probe for o in outcomes if o.known and o.probe.key_source is KeySource.AGREEMENT]
        sure = answered_alike(agreed, self.models.writer, FilterCounts()) if agreed else []
        return [
            SearchOutcome(o.probe, known=False) if o.probe in agreed and o.probe not in sure else o for o in outcomes
        ]

    def _admitted(self, probes: list[Probe]) -> list[Probe]:
        """The probes worth a query: not asked, struck or taught before, unlike every hole, and out of scope."""
        earlier = [*self.struck, *(outcome.probe for outcome in (*self.prior, *self.asked))]
        probes = self.filters.keep("asked before, or struck", probes, unlike(earlier, probes, self.scope.embedder))
        probes = self.filters.keep("taught by a repair", probes, (not shared for shared in self.taught(probes)))
        probes = self.filters.keep("too like a hole already found", probes, self._are_distinct(probes))
        placed = self.scope.place(probes)
        return self.filters.keep("in scope", placed, (probe.group is Group.NEIGHBOUR for probe in placed))

    def _are_distinct(self, probes: Sequence[Probe]) -> list[bool]:
        """For each probe, whether it is unlike every hole that is known so far."""
        holes = [outcome.probe for outcome in (*self.prior, *self.finds) if outcome.lost]
        if not (holes and probes):
            return [True] * len(probes)
        return [bool(cosine <= DISTINCT) for cosine in (self.vectors(probes) @ self.vectors(holes).T).max(1)]


def at_random(hunt: Hunt) -> None:
    """`random`: draws from the pool, the graph or the corpus with equal chance, and evenly within each."""
    piles = [hunt.rng.sample(members, len(members)) for members in hunt.space.kinds.values()]
    while hunt.left and any(piles):
        drawn = list[Candidate]()
        while len(drawn) < min(_ROUND, hunt.left) and (left := [pile for pile in piles if pile]):
            drawn.append(hunt.rng.choice(left).pop())
        hunt.ask(drawn)
