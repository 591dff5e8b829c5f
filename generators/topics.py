"""Clusters texts into topics by their embeddings, and names the topics."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, zip_longest
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from generators.probe import Group, Probe
from generators.protocols import Embedder, Vectors
from generators.text import content_words
from generators.topic_names import candidates_of, name_topics

_SAME_TOPIC = 0.3  # The mean cosine between two groups of items.
_LINKED_TOPICS = 2000

Item = TypeVar("Item")

Embed = Callable[[Sequence[str]], Vectors]

VERSION = 1  # Stored topics are found again when this changes.
MIN_TOPIC = 3
_FEWEST, _PER_TOPIC, _MOST_TOPICS = 12, 6, 60
_LINKED, _BLOCK = 2000, 8192
_COMMON_WORDS, _WORD_WEIGHT = 256, 0.4
# Vectors scaled by this and rounded have exact products in fp32, so no thread count or processor moves a probe.
_GRID = 1024
_NAMED_FROM = 40
_BLAS_BYTES = 2**28


@contextmanager
def fitting() -> Iterator[None]:
    """A block in which scikit-learn fits on one thread, so that the result is the same on any machine.

    It raises MemoryError at once if memory is nearly used up. SciPy's OpenBLAS would retry its buffer for ever.
    """
    from threadpoolctl import threadpool_limits

    np.empty(_BLAS_BYTES, np.uint8)
    with threadpool_limits(1):
        yield


def interleaved(lists: Iterable[Iterable[Item]]) -> list[Item]:
    """Merges lists by taking the first item of each, then the second of each, and so on."""
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]


def topics_of_items(vectors: Vectors) -> NDArray[np.int64]:
    """A topic number for each vector. Average linkage on a sample finds the topics; each vector joins the nearest."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(vectors) == 1:
        return np.zeros(1, np.int64)
    sample = vectors[:: -(-len(vectors) // _LINKED_TOPICS)]
    # Rounded, so that no processor's last digit moves an item.
    distances = squareform(np.round(1 - sample @ sample.T, 4).clip(0), checks=False)
    linked = fcluster(linkage(distances, "average"), 1 - _SAME_TOPIC, "distance")
    centres = np.array([sample[linked == topic].mean(0) for topic in np.unique(linked)])
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-9)
    return np.asarray(np.round(vectors @ centres.T, 4).argmax(1), np.int64)


def in_turns(groups: ArrayLike) -> NDArray[np.int64]:
    """An order of positions in which groups take turns: each one's first member, then each one's second, and so on."""
    labels = np.unique(np.asarray(groups), return_inverse=True)[1]
    grouped = np.argsort(labels, kind="stable")
    turn = np.empty_like(grouped)
    turn[grouped] = np.arange(len(labels)) - np.searchsorted(labels[grouped], labels[grouped])
    return np.argsort(turn, kind="stable")


def suite_topics(
    probes: Sequence[Probe], cluster: Callable[[dict[str, str]], dict[str, str | None]]
) -> list[str | None]:
    """The name of each neighbour's topic, and None for other probes. No model's answer has any part in it.

    A chapter or title of the corpus names a topic if several neighbours come from it. `cluster` names the rest: it
    takes their texts, and returns their topics, both by question.
    """
    neighbours = [probe for probe in probes if probe.group is Group.NEIGHBOUR]
    sizes = Counter(probe.topic for probe in neighbours if probe.topic)
    named: dict[str, str | None] = {probe.id: probe.topic for probe in neighbours if sizes[probe.topic] >= MIN_TOPIC}
    unnamed = {probe.id: probe.bare for probe in neighbours if probe.id not in named}
    topics = cluster(dict(sorted((probe.question, probe.text) for probe in unnamed.values())))
    named |= {probe_id: topics[probe.question] for probe_id, probe in unnamed.items()}
    return [named.get(probe.id) for probe in probes]


def find_topics(questions: Sequence[str], embed: Embed) -> list[str | None]:
    """A topic's name for each question, or None where its group is too small or cannot be named."""
    if len(questions) < _FEWEST:
        return [None] * len(questions)
    groups, centres = _groups(questions, embed)
    names = _names(questions, groups, centres, embed)
    return [names.get(group) for group in groups.tolist()]


def gather_topics(questions: Sequence[str], embed: Embed) -> list[tuple[int, str | None]]:
    """Each question's topic number and name. Topics are split at a fixed cosine, so their count measures variety."""
    if not questions:
        return []
    groups = topics_of_items(vectors := embed(questions))
    centres = _unit(_on_grid(np.array([vectors[groups == group].sum(0) for group in range(groups.max() + 1)])))
    names = _names(questions, groups, centres, embed)
    return [(group, names.get(group)) for group in groups.tolist()]


def _names(questions: Sequence[str], groups: NDArray[np.intp], centres: Vectors, embed: Embed) -> dict[int, str | None]:
    """The name of each group that is large enough to have one, by its number."""
    kept = np.flatnonzero(np.bincount(groups) >= MIN_TOPIC)
    candidates = candidates_of([[questions[at] for at in np.flatnonzero(groups == group).tolist()] for group in kept])
    if not (texts := sorted({phrase.text for phrases in candidates for phrase in phrases})):
        return {}
    cosines = centres[kept] @ _on_grid(embed(texts)).T / _GRID**2
    names = name_topics(candidates, [dict(zip(texts, row.tolist(), strict=True)) for row in cosines])
    return dict(zip(kept.tolist(), names, strict=True))


def _groups(questions: Sequence[str], embed: Embed) -> tuple[NDArray[np.intp], Vectors]:
    """Clusters questions. Returns each question's group, and each group's centre in embedding space.

    Ward's method on a seeded sample gives the centres, and each question then joins the nearest. The commonest words
    are added to the embedding, because questions that share words make a topic that can be named.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    n = len(questions)
    chosen = [questions[at] for at in sorted(np.random.default_rng(0).permutation(n)[:_LINKED].tolist())]
    counts = Counter(word for question in chosen for word in sorted(content_words(question)))
    common = {word: at for at, (word, seen) in enumerate(counts.most_common(_COMMON_WORDS)) if seen >= MIN_TOPIC}

    def features(texts: Sequence[str]) -> Vectors:
        words = np.zeros((len(texts), len(common)), np.float32)
        for row, text in zip(words, texts, strict=True):
            row[[common[word] for word in content_words(text) if word in common]] = _WORD_WEIGHT
        return _unit(_on_grid(np.hstack([embed(texts), words])))

    sample = features(chosen)
    products = sample @ sample.T
    distances = np.sqrt(products.diagonal()[:, None] + products.diagonal() - 2 * products)
    count = min(n // _PER_TOPIC, round(1.25 * math.sqrt(n)), _MOST_TOPICS)
    linked = fcluster(linkage(squareform(distances, checks=False), "ward"), count, "maxclust")
    sums = np.array([sample[linked == group].sum(0) for group in np.unique(linked)])
    blocks = [sample] if n <= _LINKED else (features(questions[at : at + _BLOCK]) for at in range(0, n, _BLOCK))
    groups = np.concatenate([(block @ _unit(sums).T).argmax(1) for block in blocks])
    return groups, _unit(sums[:, : sums.shape[1] - len(common)])


def _on_grid(vectors: Vectors) -> Vectors:
    """The vectors scaled and rounded to whole numbers, whose products are the same on every processor."""
    return np.rint(vectors * _GRID).astype(np.float32)


def _unit(vectors: Vectors) -> Vectors:
    """The vectors at unit length, and then on the grid."""
    return _on_grid(vectors / np.maximum(np.linalg.norm(vectors.astype(float), axis=1, keepdims=True), 1))


def corpus_topics(texts: Sequence[str], vectors: Vectors, count: int, embedder: Embedder) -> tuple[list[str], Vectors]:
    """Clusters a corpus's texts by k-means into up to `count` topics. Returns their names and unit centres."""
    from sklearn.cluster import KMeans

    rounded = _on_grid(vectors).astype(float)
    with fitting():
        found = KMeans(min(count, len(np.unique(rounded, axis=0))), n_init=2, random_state=0).fit(rounded)
    centres = _unit(found.cluster_centers_)
    order = np.argsort(-(rounded * centres[found.labels_]).sum(1), kind="stable")
    central = order[in_turns(found.labels_[order])][: _NAMED_FROM * len(centres)]
    embed = partial(embedder.embed, "Naming topics")
    named = _names([texts[at] for at in central], found.labels_[central], centres, embed)
    names = [
        (named.get(at) or "Various").removeprefix("Mixed: ").removesuffix(" and more") for at in range(len(centres))
    ]
    names = [name[0].upper() + name[1:] for name in names]
    numbered = [
        f"{name} ({names[:at].count(name) + 1})" if name in names[:at] else name for at, name in enumerate(names)
    ]
    return numbered, centres / np.float32(_GRID)


def nearest_centres(vectors: Vectors, centres: Vectors) -> NDArray[np.intp]:
    """The number of the centre that is nearest to each vector."""
    return np.asarray((_on_grid(vectors) @ _on_grid(centres).T).argmax(1))
