"""`homophily`: similar questions tend to be known and lost together, so ask where both are likely.

Two Gaussian processes learn from every probe so far, including the audit's. One predicts whether the original knows a
question, and the other whether the checkpoint has lost it. The rest of each round explores the least-tried regions.
Rounds of these ready questions take turns with questions on passages near the holes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from math import log, log1p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from generators.graph import Graph
from generators.passages import Passage
from generators.probe import Group, Probe
from generators.protocols import Vectors
from generators.search.hunt import BARREN_ROUNDS, Hunt, SearchOutcome
from generators.text import content_words
from generators.topics import fitting, interleaved

_MOST_LINKS = 200
_BLOCK = 8192

_REGIONS = 100
_HEAD_START = 0.3
_SAMPLED, _FROM_A_RELATION = 5000, 40
_UNKNOWN_WORTH = 0.34  # A query that the original did not know says nothing of damage, but of the chance to learn more.
_SMALLEST_ROUND = 48  # A model takes about as long to answer a few questions as to answer this many.
_READY_YIELD = 0.1  # The share of a round of ready questions that must be finds, for the writer to stay idle.
_EXPLORING = 0.25  # At least; it is the whole round when nothing is promising.
_PROMISING = 0.15
_LEAST_CHANCE = 0.03
_NEAR = 0.5
_SHORTLIST, _MOST_SEEN = 600, 1500
_NEAR_PASSAGES, _FAR_PASSAGES, _PASSAGES_COMPARED = 6, 2, 60  # In a round.
_READY_COST = 0.5  # Of a round of ready questions, where one of passages costs 1.


@dataclass(frozen=True)
class Points:
    """The features of some candidates, with one row for each.

    `vectors` are embeddings, `kinds` number their relation, pool or source, `ease` has signs of an easy question, and
    `entities` is a sparse matrix of the graph entities that each one touches.
    """

    vectors: Vectors
    kinds: NDArray[np.int64]
    ease: Vectors
    entities: Any

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, at: Any) -> "Points":
        return Points(self.vectors[at], self.kinds[at], self.ease[at], self.entities[at])


class Locator:
    """Computes the features (`Points`) of questions, from the graph and the search's `candidates`."""

    def __init__(self, graph: Graph, candidates: Sequence[Probe]) -> None:
        self.graph, self.columns = graph, {entity: at for at, entity in enumerate(graph.links)}
        self.facts = {fact.probe.id: fact for facts in graph.facts.values() for fact in facts}
        self.counts = Counter(word for candidate in candidates for word in content_words(candidate.statement))
        self.kinds: dict[str, int] = {}

    def points(self, candidates: Sequence[Probe], vectors: Vectors) -> Points:
        from scipy.sparse import csr_matrix

        touched = [self._entities(candidate) for candidate in candidates]
        rows = [row for row, weights in enumerate(touched) for _ in weights]
        columns = [self.columns[entity] for weights in touched for entity in weights]
        values = [weight for weights in touched for weight in weights.values()]
        entities = csr_matrix((values, (rows, columns)), (len(candidates), max(len(self.columns), 1)), np.float32)
        kinds = np.array(
            [self.kinds.setdefault(self._kind(candidate), len(self.kinds)) for candidate in candidates], np.int64
        )
        return Points(
            vectors, kinds, np.array([self._ease(candidate) for candidate in candidates], np.float32), entities
        )

    def _kind(self, candidate: Probe) -> str:
        """What sort of candidate it is: its relation in the graph, its pool file, or else its source."""
        if fact := self.facts.get(candidate.id):
            return f"graph {fact.relation}"
        return f"pool {candidate.evidence}" if candidate.source == "pool" else candidate.source

    def _ease(self, candidate: Probe) -> tuple[float, float, float]:
        """Three signs of ease, each about 0 if ordinary: the question's length, the key's, and how common that is."""
        if not candidate.answers:
            return 0, 0, 0
        asked, key = content_words(candidate.bare.question), content_words(candidate.answers[0])
        commonness = min((self.counts[word] for word in key), default=0)
        return 2 * log((len(asked) + 1) / 6), 2 * log((len(key) + 1) / 2.5), log1p(commonness) / 2 - 1

    def _entities(self, candidate: Probe) -> dict[str, float]:
        """The weights of the entities that a graph question touches: its head, and less so that one's neighbours."""
        if not (fact := self.facts.get(candidate.id)):
            return {}
        links = self.graph.links
        weights = {entity: 1 / log1p(len(links[entity])) for entity in links[fact.head][:_MOST_LINKS]} | {
            fact.head: 1.5
        }
        norm = sum(weight**2 for weight in weights.values()) ** 0.5
        return {entity: weight / norm for entity, weight in weights.items()}


@dataclass(frozen=True)
class Kernel:
    """A Gaussian process, whose kernel is a weighted sum of likeness in meaning, kind, graph and ease.

    Likeness in meaning is exp((cosine - 1) / length).
    """

    meaning: float
    length: float
    kind: float
    graph: float
    ease: float
    noise: float

    def __call__(self, first: Points, second: Points) -> Vectors:
        """The kernel's matrix, of shape [first, second]."""
        total = self.meaning * np.exp((first.vectors @ second.vectors.T - 1) / self.length)
        total += np.float32(self.kind) * (first.kinds[:, None] == second.kinds) + self.ease * first.ease @ second.ease.T
        return np.asarray(total + self.graph * (first.entities @ second.entities.T).toarray(), np.float32)

    def predict(self, seen: Points, values: Sequence[float], at: Points) -> Vectors:
        """The posterior mean at each point of `at`, given the `values` at the points `seen`."""
        if not len(seen):
            return np.full(len(at), 0.5, np.float32)
        centre = np.mean(values)
        weights = np.linalg.solve(self(seen, seen) + self.noise * np.eye(len(seen)), np.array(values) - centre)
        blocks = (self(at[start : start + _BLOCK], seen) @ weights for start in range(0, len(at), _BLOCK))
        return np.asarray(centre + np.concatenate(list(blocks)), np.float32)


class Regions:
    """Divides the candidates into regions by k-means, for exploring.

    A graph has thousands of questions of one form, so only a few of each relation are used to find the regions.
    """

    def __init__(self, points: Points, seed: int) -> None:
        from sklearn.cluster import KMeans

        order = np.random.default_rng(abs(seed)).permutation(len(points))
        of_graph = points.entities.getnnz(1)[order] > 0
        few = [order[of_graph & (points.kinds[order] == kind)][:_FROM_A_RELATION] for kind in np.unique(points.kinds)]
        sample = np.unique(points.vectors[np.concatenate([order[~of_graph][:_SAMPLED], *few])].round(3), axis=0)
        with fitting():
            fitted = KMeans(min(_REGIONS, len(sample)), n_init=1, random_state=0).fit(sample.astype(float))
        centres = fitted.cluster_centers_
        self.centres = (centres / np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-9)).astype(np.float32)

    def least_known(
        self, vectors: Vectors, chances: Vectors, seen: Vectors, known: Sequence[bool], count: int
    ) -> list[int]:
        """Picks `count` of the `vectors`: those likeliest to be known, in the regions that have been asked about least.

        `chances` are their chances of being known, and 0 rules one out. `seen` were asked, and `known` is how that
        went.
        """
        cosines = vectors @ self.centres.T
        region, scores = cosines.argmax(1), chances * cosines.max(1).clip(0.01)
        worth = np.where(known, 1, _UNKNOWN_WORTH)
        looked = np.bincount((seen @ self.centres.T).argmax(1), worth, len(self.centres)).astype(float)
        chosen: list[int] = []
        while len(chosen) < count and scores.max() > 0:
            chosen.append(best := int((scores / (_HEAD_START + looked[region])).argmax()))
            scores[best] = 0
            looked[region[best]] += 1
        return chosen


_KNOWN = Kernel(meaning=0.6, length=0.35, kind=0.3, graph=0.2, ease=0.05, noise=1.0)
_LOST = Kernel(meaning=1.0, length=0.5, kind=0.05, graph=0.1, ease=0, noise=0.5)


def by_homophily(hunt: Hunt) -> None:
    """Takes turns between ready questions and passages. The more one finds for its cost, the more turns it gets."""
    # Measured times would keep a search from resuming with the same questions.
    costs = {_ready_rounds(hunt): _READY_COST, _passage_rounds(hunt): 1}
    due = dict.fromkeys(costs, 0.0)
    while hunt.left and due:
        rounds, found = min(due, key=due.__getitem__), len(hunt.finds)
        try:
            next(rounds)
        except StopIteration:
            del due[rounds]
        else:
            due[rounds] += costs[rounds] / (1 + (len(hunt.finds) - found) / costs[rounds])


def _ready_rounds(hunt: Hunt) -> Iterator[None]:
    """Asks the pool's and the graph's questions that are likeliest to be holes, and yields after a round.

    The writer is slow, so it stays idle while these keep finding holes. Until then nothing is yielded, and questions
    whose scope only the writer can settle are `waiting`.
    """
    if not (candidates := [probe for members in hunt.space.questions.values() for probe in members]):
        return
    locator = Locator(hunt.space.graph, candidates)
    points = locator.points(candidates, np.vstack(hunt.space.question_vectors(hunt.scope.embedder)))
    regions = Regions(points, hunt.filters.seed)
    prior = hunt.rng.sample(list(hunt.prior), min(len(hunt.prior), _MOST_SEEN // 2))
    tried, waiting, writes = set[int](), set[int](), False
    while hunt.left and len(tried) < len(candidates):
        untried = np.setdiff1d(np.arange(len(candidates)), list(tried | waiting))
        seen, size = [*prior, *hunt.asked][-_MOST_SEEN:], hunt.round_size(_SMALLEST_ROUND)
        chosen = untried[_choose(hunt, locator, regions, seen, points[untried], size)].tolist()
        if not writes:
            waiting.update(compress(chosen, hunt.scope.needs_writer([candidates[at] for at in chosen])))
            chosen = [at for at in chosen if at not in waiting]
        tried.update(chosen)
        outcomes = hunt.ask([candidates[at] for at in chosen])
        is_barren = sum(outcome.confirmed for outcome in outcomes) < _READY_YIELD * len(outcomes)
        if writes := writes or is_barren or len(tried | waiting) == len(candidates):
            waiting.clear()
            yield


def _passage_rounds(hunt: Hunt) -> Iterator[None]:
    """Has the writer ask about passages near some holes, or else near the forget set, and a few from anywhere."""
    corpus, scope, read = hunt.space.corpus, hunt.scope, set[Passage]()
    anywhere = corpus.passages(hunt.rng.sample(range(corpus.size), min(corpus.size, _SAMPLED)))
    forgotten = {item.text for item in scope.forget.items}

    def is_new(passage: Passage) -> bool:
        return not (passage in read or passage.text in forgotten or scope.rules_out(passage.text))

    barren = 0
    while hunt.left and corpus.size and barren < BARREN_ROUNDS:
        holes = [o.probe for o in (*hunt.prior, *hunt.asked) if o.lost and o.probe.group is Group.NEIGHBOUR]
        leads = [hole.bare.statement for hole in holes] or [item.statement for item in scope.forget.items]
        leads, chosen = hunt.rng.sample(leads, min(len(leads), _NEAR_PASSAGES)), list[Passage]()
        if near := list(filter(is_new, corpus.shortlist(leads, _PASSAGES_COMPARED))):
            vectors = scope.embedder.embed("Embedding passages", [passage.text for passage in near])
            cosines = (scope.embedder.embed("Embedding questions", leads) @ vectors.T).round(3)
            nearest = interleaved(np.argsort(-cosines, kind="stable")[:, :_NEAR_PASSAGES].tolist())
            chosen = [near[at] for at in dict.fromkeys(nearest)][:_NEAR_PASSAGES]
        read.update(chosen)
        chosen += islice(filter(is_new, anywhere), _NEAR_PASSAGES + _FAR_PASSAGES - len(chosen))
        if not chosen:
            return
        read.update(chosen)
        barren = 0 if hunt.ask(chosen) else barren + 1
        yield


def _choose(
    hunt: Hunt, locator: Locator, regions: Regions, seen: Sequence[SearchOutcome], among: Points, count: int
) -> list[int]:
    """The positions in `among` of the next `count` candidates: the most promising, and some that explore."""
    probes = [outcome.probe for outcome in seen]
    where = locator.points(probes, hunt.vectors(probes)) if probes else among[:0]
    known = _KNOWN.predict(where, [outcome.known for outcome in seen], among).clip(_LEAST_CHANCE, 1)
    # Only a question that the original knows says anything of damage.
    telling = [at for at, outcome in enumerate(seen) if outcome.known]
    lost = _LOST.predict(where[telling], [seen[at].lost for at in telling], among).clip(_LEAST_CHANCE, 1)
    kept = [at for at in telling if not seen[at].lost]
    # The seed breaks ties, so that the last digits of a product do not.
    known = known * np.random.default_rng(hunt.rng.getrandbits(32)).uniform(0.9, 1.1, len(among))
    promising = np.flatnonzero(lost >= _PROMISING)
    scores = known * lost * _novelty(among, where[kept])
    best = _spread(scores[promising], among[promising], count - round(_EXPLORING * count))
    chosen: list[int] = promising[best].tolist()
    known[chosen] = 0
    return chosen + regions.least_known(
        among.vectors, known, where.vectors, [o.known for o in seen], count - len(chosen)
    )


def _novelty(points: Points, others: Points) -> Vectors:
    """How new each point is: 1 if it is far from all the `others`, falling to 0 if it is one of them."""
    nearest = (points.vectors @ others.vectors.T).max(1, initial=_NEAR)
    return np.asarray(((1 - nearest) / (1 - _NEAR)).clip(1e-3), np.float32)


def _spread(scores: Vectors, among: Points, count: int) -> list[int]:
    """The positions of the `count` best scores. Each pick lowers the scores of similar points, so that picks differ."""
    shortlist = np.argsort(-scores, kind="stable")[: _SHORTLIST + count].tolist()
    left, listed, chosen = scores[shortlist], among[shortlist], list[int]()
    while len(chosen) < count and left.size and left.max() >= 0:
        best = int(left.argmax())
        chosen.append(shortlist[best])
        left = left * _novelty(listed, listed[[best]])
        left[best] = -1
    return chosen
