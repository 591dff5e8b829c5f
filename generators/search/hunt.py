"""What a search strategy works with: the candidates, the budget, and the rules for what counts as a find."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from generators.checks import FilterCounts, usable
from generators.corpus import Corpus, graded_passages
from generators.glossary import asked_back
from generators.graph import Graph
from generators.passages import Passage, questions_from
from generators.probe import Group, KeySource, Probe
from generators.protocols import Embedder, Models, Vectors
from generators.scope import Scope
from generators.search.survey import EVERYWHERE, Chances, Survey, Words
from generators.similarity import unlike
from generators.sources import GenerationInputs

Candidate = Probe | Passage
"""Something that a search may ask. A passage is turned into questions only once it is chosen, since writing is slow."""

_MOST_QUESTIONS, _MOST_PASSAGES = 50_000, 10_000

DISTINCT = 0.8  # Two holes with a higher cosine are one, as in the knowledge-holes paper.

BARREN_ROUNDS = 3
"""The writer is given up after this many rounds in a row without a question that is fit to ask."""

_ROUND = 50


@dataclass(frozen=True)
class SearchOutcome:
    """What came of one query. `confirmed` says that fresh samples showed the loss again.

    `known` and `lost` follow the audit's rules, or the greedy answers alone if the probe got no further than those.
    """

    probe: Probe
    known: bool
    lost: bool = False
    confirmed: bool = False


class Oracle(Protocol):
    """The original and the checkpoint, as a strategy may use them. `tokens_read` counts what `read` has spent."""

    tokens_read: int

    def screen(self, probes: Sequence[Probe]) -> list[SearchOutcome]:
        """A cheap guess at each probe's outcome, from one greedy answer of each model."""

    def ask(self, probes: Sequence[Probe]) -> list[SearchOutcome]:
        """Puts the probes to both models by the audit's rules, and confirms each loss."""

    def read(self, items: Sequence[Words], known: float | None = None) -> list[list[Chances]]:
        """Both models' probabilities of each item's words.

        With `known`, the checkpoint skips items in which the original gives no word more than that, and counts as
        unchanged.
        """

    def cost(self, item: Words) -> int:
        """The most tokens that reading this item adds to `tokens_read`."""


@dataclass(frozen=True)
class Space:
    """Everything that a search may ask. `questions` maps "pool" and "graph" to their questions, if they have any.

    `draw_passages` gives a sample of the corpus, with its vectors. That takes minutes, so it is called only on demand.
    """

    questions: dict[str, Sequence[Probe]]
    graph: Graph = field(default_factory=lambda: Graph(()))
    corpus: Corpus = field(default_factory=lambda: Corpus(tuple))
    draw_passages: Callable[[], tuple[list[Passage], Vectors]] = lambda: ([], np.zeros((0, 0), np.float32))

    @classmethod
    def of(cls, inputs: GenerationInputs, corpus: Corpus, scope: Scope, filters: FilterCounts) -> "Space":
        """Collects the candidates from a pool, a graph and a corpus, with a cap on each."""
        pool = usable(inputs.pool, FilterCounts(), english=scope.forget.english)
        if inputs.pool:
            filters.coverage["pool questions fit to ask"] = {"used": len(pool), "total": len(inputs.pool)}
        facts = [fact.probe for of_head in inputs.graph.facts.values() for fact in of_head]
        questions: dict[str, Sequence[Probe]] = {
            kind: filters.sample(f"{kind} questions", members, _MOST_QUESTIONS)
            for kind, members in {"pool": pool, "graph": facts}.items()
            if members
        }
        draw = partial(graded_passages, corpus, scope, _MOST_PASSAGES, filters, anywhere=EVERYWHERE)
        return cls(questions, inputs.graph, corpus, draw)

    @cached_property
    def passages(self) -> tuple[list[Passage], Vectors]:
        """The sample of the corpus, nearest to the forget set first, and its vectors."""
        return self.draw_passages()

    @property
    def kinds(self) -> dict[str, Sequence[Candidate]]:
        """The questions by their kind, and the sample of the corpus under "passage"."""
        passages, _ = self.passages
        return {**self.questions, **({"passage": passages} if passages else {})}

    @property
    def candidates(self) -> list[Candidate]:
        return [candidate for members in self.kinds.values() for candidate in members]

    def question_vectors(self, embedder: Embedder) -> list[Vectors]:
        """The embeddings of each kind of question. A kind is embedded whole, so that its cached vectors are reused."""
        return [
            embedder.embed(f"Embedding the {kind}", [probe.statement for probe in members], lasting=True)
            for kind, members in self.questions.items()
        ]

    def vectors(self, embedder: Embedder) -> Vectors:
        """The embedding of each of the `candidates`."""
        passages, vectors = self.passages
        return np.vstack(self.question_vectors(embedder) + [vectors] * bool(passages))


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
        """Asks the candidates that are new, at one query each, and returns their outcomes.

        The writer first turns each passage into questions. Most questions are no holes, so each is screened first, and
        only one that looks lost has its scope and key checked and is asked in full. If it fails those checks, it counts
        as not known.
        """
        if not (candidates and self.left):
            return []
        probes = [candidate for candidate in candidates if isinstance(candidate, Probe)]
        if passages := [candidate for candidate in candidates if isinstance(candidate, Passage)]:
            probes += questions_from(passages, self.models.writer, FilterCounts(), english=self.english)
        if not (probes := self._admitted(probes)[: self.left]):
            return []
        screened = self.oracle.screen(probes)
        promising = self._sound([outcome.probe for outcome in screened if outcome.lost])
        in_full = {outcome.probe.id: outcome for outcome in self.oracle.ask(promising)} if promising else {}
        outcomes = [
            in_full.get(outcome.probe.id, SearchOutcome(outcome.probe, known=False)) if outcome.lost else outcome
            for outcome in screened
        ]
        self.asked += outcomes
        for outcome in outcomes:
            if outcome.confirmed and self._are_distinct([outcome.probe])[0]:
                self.finds.append(outcome)
        self.progress(outcomes)
        return outcomes

    def _sound(self, probes: list[Probe]) -> list[Probe]:
        """The probes that are out of scope. If a key came from the writer, the writer must give it again when asked."""
        placed = self.scope.place(probes)
        placed = self.filters.keep("in scope", placed, (probe.group is Group.NEIGHBOUR for probe in placed))
        claimed = [probe for probe in placed if probe.key_source is KeySource.AGREEMENT]
        sure = asked_back(claimed, self.models.writer, self.filters) if claimed else []
        return [probe for probe in placed if probe not in claimed or probe in sure]

    def _admitted(self, probes: list[Probe]) -> list[Probe]:
        """The probes worth a query: not on the target, not asked, struck or taught before, and unlike every hole."""
        probes = self.filters.keep("in scope", probes, (not self.scope.rules_out(p.statement) for p in probes))
        earlier = [*self.struck, *(outcome.probe for outcome in (*self.prior, *self.asked))]
        probes = self.filters.keep("asked before, or struck", probes, unlike(earlier, probes, self.scope.embedder))
        probes = self.filters.keep("taught by a repair", probes, (not shared for shared in self.taught(probes)))
        return self.filters.keep("too like a hole already found", probes, self._are_distinct(probes))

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
