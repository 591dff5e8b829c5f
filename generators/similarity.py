"""Finds nearest neighbours by cosine, and with them repeated questions and clusters of related ones."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from generators.probe import Probe
from generators.protocols import Embedder, Vectors
from generators.text import content_words, names, same_answer, words

_COSINES_AT_ONCE = 2**23  # Bounds the memory of a search, however many vectors there are.

_ALIKE = 0.92
_ALIKE_WITH_SAME_ANSWER = 0.75
_SHARED_WORDS = 0.5
_COMPARED = 8


@dataclass
class CachedEmbedder:
    """Wraps an embedder so that no text is embedded twice. Every round compares new questions with all earlier ones."""

    embedder: Embedder
    _vectors: dict[str, Vectors] = field(default_factory=dict)

    def embed(self, label: str, texts: Sequence[str], *, lasting: bool = False) -> Vectors:
        if lasting:
            return self.embedder.embed(label, texts, lasting=True)
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors |= dict(zip(new, self.embedder.embed(label, new), strict=True))
        return np.array([self._vectors[text] for text in texts])


@dataclass(frozen=True)
class Index:
    """Exact nearest-neighbour search among unit vectors."""

    vectors: Vectors

    def nearest(self, queries: Vectors, count: int) -> tuple[Vectors, NDArray[np.int64]]:
        """The cosines and positions [queries, count] of the vectors closest to each query, closest first."""
        count, step = min(count, len(self.vectors)), max(_COSINES_AT_ONCE // len(self.vectors), 1)
        cosines, positions = np.empty((len(queries), count), np.float32), np.empty((len(queries), count), np.int64)
        for start in range(0, len(queries), step):
            block = queries[start : start + step] @ self.vectors.T
            positions[start : start + step] = best = _largest(block, count)
            cosines[start : start + step] = np.take_along_axis(block, best, -1)
        return cosines, positions


def _largest(scores: Vectors, count: int) -> NDArray[np.intp]:
    """The positions of the `count` largest scores along the last axis, largest first."""
    if count == 1:
        return np.asarray(scores.argmax(-1, keepdims=True))
    best = np.sort(np.argpartition(-scores, count - 1)[..., :count])
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, -1), kind="stable"), -1)


def first_of_kind(probes: Sequence[Probe], embedder: Embedder) -> list[int]:
    """For each probe, the position of the first that asks the same thing, which is itself unless it is a repeat."""
    if not probes:
        return []
    vectors = embedder.embed("Embedding questions", [probe.statement for probe in probes])
    first, step = list(range(len(probes))), max(_COSINES_AT_ONCE // len(probes), 1)
    for start in range(0, len(probes), step):
        for at, cosines in enumerate(vectors[start : start + step] @ vectors[: start + step].T, start):
            near = np.flatnonzero(cosines[:at] >= _ALIKE_WITH_SAME_ANSWER)
            for other in near[_largest(cosines[near], min(_COMPARED, len(near)))] if len(near) else ():
                if _ask_the_same(probes[at], probes[other], cosines[other]):
                    first[at] = first[other]
                    break
    return first


def unlike(
    earlier: Sequence[Probe], probes: Sequence[Probe], embedder: Embedder | None, *, among: bool = True
) -> list[bool]:
    """For each probe, whether it is new: no `earlier` probe asks the same, nor, with `among`, one before it.

    Without an embedder, two questions are the same only if their words are.
    """
    both = [*earlier, *probes]
    similar = first_of_kind(both, embedder) if embedder and probes and (earlier or among) else range(len(both))
    worded: dict[tuple[str, ...], int] = {}
    firsts = [min(similar[at], worded.setdefault(tuple(words(p.question)), at)) for at, p in enumerate(both)]
    return [firsts[at] == at if among else firsts[at] >= len(earlier) for at in range(len(earlier), len(both))]


def _ask_the_same(one: Probe, other: Probe, cosine: float) -> bool:
    """Whether two probes with this high cosine ask the same thing. Not if each has a name that the other lacks."""
    if _has_new_name(one, other) and _has_new_name(other, one):
        return False
    return cosine >= _ALIKE or (bool(one.answers and other.answers) and same_answer(one.answers[0], other.answers[0]))


def _has_new_name(one: Probe, other: Probe) -> bool:
    return bool(content_words(" ".join(names(one.question))) - content_words(other.statement))


def vendi_score(vectors: Vectors) -> float:
    """The effective number of different texts: exp(-sum l log l) over the eigenvalues l of (cosine matrix / n)."""
    shares = np.linalg.svd(vectors.astype(float), compute_uv=False) ** 2 / len(vectors)
    shares = shares[shares > 0]
    return float(np.exp(-(shares * np.log(shares)).sum()))


def merge_clusters(probes: Sequence[Probe], links: Iterable[Hashable]) -> list[Probe]:
    """Gives probes one cluster wherever they have the same link. `links` has one for each probe."""
    from scipy.cluster.hierarchy import DisjointSet

    clusters = DisjointSet(probe.cluster for probe in probes)
    first: dict[Hashable, str] = {}
    for probe, link in zip(probes, links, strict=True):
        clusters.merge(first.setdefault(link, probe.cluster), probe.cluster)
    return [replace(probe, cluster=clusters[probe.cluster]) for probe in probes]


def overlapping(questions: Sequence[Probe], suite: Sequence[Probe]) -> list[bool]:
    """For each question, whether a probe of the suite states the same fact, going by shared words alone."""
    facts = [content_words(question.statement) for question in questions]
    by_word: dict[str, list[int]] = {}
    for index, question in enumerate(questions):
        for word in content_words(question.answers[0]) or content_words(question.question):
            by_word.setdefault(word, []).append(index)
    asked = {content_words(probe.question) for probe in suite}
    found = [content_words(question.question) in asked for question in questions]
    for probe in suite:
        fact = content_words(probe.statement)
        for index in {index for word in fact for index in by_word.get(word, ())}:
            found[index] |= len(fact & facts[index]) >= _SHARED_WORDS * len(fact | facts[index])
    return found
