"""Has both models read a corpus, topic by topic, for words that the original was sure of and the checkpoint lost."""

import heapq
import random
from collections.abc import Iterator, Sequence
from itertools import chain, count, islice

import numpy as np

from generators.passages import Passage
from generators.protocols import Vectors
from generators.search.hunt import Hunt
from generators.search.survey import (
    EVERYWHERE,
    FRAMINGS,
    Survey,
    Topic,
    Words,
    spans_of,
)
from generators.topics import corpus_topics, nearest_centres

_BLOCK = 4096
_TOKENS_A_PASSAGE = 120  # For both models.
_DRAWN_FROM = 4  # Times the passages that the tokens pay for.
_NEAREST, _PASSAGES_A_TOPIC, _MOST_TOPICS = 0.2, 14, 96
_ROUNDS = (0.5, 0.125, 0.125, 0.125, 0.125)
_RINGS = {"Nearest the forget set": (0, 1), "Near the forget set": (1, 3)}


def take_survey(hunt: Hunt, framing: str, tokens: int) -> Survey:
    """Reads `tokens` of the corpus: the nearest passages, then all topics evenly, then more of those that lost most.

    The topics, and the order of the passages in each, are the same for every checkpoint of a run.
    """
    topics, end = _topics(hunt), hunt.oracle.tokens_read + tokens
    _read(hunt, [topic for topic in topics if topic.ring == 1], framing, 2 * _NEAREST * tokens)
    for done, share in enumerate(_ROUNDS):
        _read(hunt, topics, framing, (end - hunt.oracle.tokens_read) * share / sum(_ROUNDS[done:]))
    read = sum(len(topic.table) for topic in topics)
    hunt.filters.coverage["corpus passages read"] = {"used": read, "total": hunt.space.corpus.size}
    return Survey(framing, topics)


def _read(hunt: Hunt, topics: Sequence[Topic], framing: str, tokens: float) -> None:
    """Spends up to `tokens` on these topics, and records the probabilities in them."""
    drawn = _drawn(hunt, topics, FRAMINGS[framing], tokens)
    while block := list(islice(drawn, _BLOCK)):
        chances = hunt.oracle.read([wanted for _, _, wanted in block])
        for (topic, passage, wanted), of_words in zip(block, chances, strict=True):
            topic.add(passage, wanted.spans, of_words)


def _drawn(
    hunt: Hunt, topics: Sequence[Topic], question: str | None, tokens: float
) -> Iterator[tuple[Topic, Passage, Words]]:
    """Yields passages to read until `tokens` are spent. Each topic's share of them is in proportion to its weight."""
    steps = [1 / topic.weight for topic in topics]
    turns, forgotten = sorted(zip(steps, count())), {item.text for item in hunt.scope.forget.items}
    while turns:
        turn, at = heapq.heappop(turns)
        for passage in topics[at].unread:
            if passage.text in forgotten or hunt.scope.rules_out(passage.text):
                continue
            if (wanted := Words(passage.text, spans_of(passage.text), question)).spans:
                if (tokens := tokens - hunt.oracle.cost(wanted)) < 0:
                    topics[at].unread = chain([passage], topics[at].unread)
                    return
                yield topics[at], passage, wanted
                heapq.heappush(turns, (turn + steps[at], at))
                break


def _topics(hunt: Hunt) -> list[Topic]:
    """Divides the corpus into topics by k-means, and adds the two rings of passages nearest to the forget set."""
    corpus, scope, affordable = hunt.space.corpus, hunt.scope, hunt.tokens // _TOKENS_A_PASSAGE

    def embedded(passages: Sequence[Passage]) -> Vectors:
        return scope.embedder.embed("Embedding the corpus", [passage.text for passage in passages], lasting=True)

    def distances(vectors: Vectors) -> Vectors:
        return 1 - scope.index.nearest(vectors, 1)[0][:, 0]

    sample = corpus.sample(EVERYWHERE)
    wanted = min(min(affordable, len(sample)) // _PASSAGES_A_TOPIC, _MOST_TOPICS - len(_RINGS))
    names, centres = corpus_topics(
        [passage.text for passage in sample], embedded(sample), max(wanted, 1), scope.embedder
    )
    numbers = corpus.spaced(max(EVERYWHERE, _DRAWN_FROM * affordable))
    groups, sums = np.empty(len(numbers), np.int16), np.zeros(len(names))
    for start in range(0, len(numbers), _BLOCK):
        vectors = embedded(list(corpus.passages(numbers[start : start + _BLOCK])))
        groups[start : start + _BLOCK] = assigned = nearest_centres(vectors, centres)
        sums += np.bincount(assigned, distances(vectors), len(names))

    most = int(min(_NEAREST * affordable, _NEAREST * corpus.size / 8))
    ranked, ranked_vectors = hunt.space.passages
    nearest = ranked[: 3 * most]
    taken, rng = {passage.text for passage in nearest}, np.random.default_rng(abs(hunt.filters.seed))
    topics = []
    for group in np.unique(groups).tolist():
        members = rng.permutation(np.flatnonzero(groups == group)) * numbers.step
        unread = (passage for passage in corpus.passages(map(int, members)) if passage.text not in taken)
        topics.append(Topic(names[group], len(members) * numbers.step, sums[group] / len(members), unread))
    for ring, (name, (start, end)) in enumerate(_RINGS.items(), 1):
        if inside := nearest[start * most : end * most]:
            vectors = ranked_vectors[start * most :][: len(inside)]
            shuffled = iter(random.Random(hunt.filters.seed).sample(inside, len(inside)))
            topics.append(Topic(name, len(inside), float(distances(vectors).mean()), shuffled, ring))
    return topics
