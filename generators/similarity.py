"""Finds nearest neighbours by cosine, and with them repeated questions and clusters of related ones."""

import hashlib
import uuid
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from generators.probe import Probe
from generators.protocols import Embedder, Vectors
from generators.text import content_words, names, same_answer, words

EXACT_UP_TO = 20_000
_LINKS, _BUILD_BREADTH, _SEARCH_BREADTH = 24, 64, 96

_ALIKE = 0.92
_ALIKE_WITH_SAME_ANSWER = 0.75
_SHARED_WORDS = 0.5
_COMPARED = 8


@dataclass
class CachedEmbedder:
    """Wraps an embedder so that no text is embedded twice. Every round compares new questions with all earlier ones."""

    embedder: Embedder
    _vectors: dict[str, Vectors] = field(default_factory=dict)

    @property
    def index_folder(self) -> Path | None:
        return self.embedder.index_folder

    def embed(self, label: str, texts: Sequence[str], *, lasting: bool = False) -> Vectors:
        if lasting:
            return self.embedder.embed(label, texts, lasting=True)
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            self._vectors |= dict(zip(new, self.embedder.embed(label, new), strict=True))
        return np.array([self._vectors[text] for text in texts])


class Index:
    """`folder` is where an approximate index is kept, under a name made from its vectors."""

    def __init__(self, vectors: Vectors, folder: Path | None = None) -> None:
        self.vectors = vectors
        try:
            import faiss
        except ImportError:  # An audit on a ready suite has to run where only torch and scikit-learn are installed.
            self._index = None
            return
        if len(vectors) > EXACT_UP_TO:
            self._index = _graph(faiss, vectors, folder)
        else:
            self._index = faiss.IndexFlatIP(vectors.shape[1])
            self._index.add(vectors)

    def nearest(self, queries: Vectors, count: int) -> tuple[Vectors, NDArray[np.int64]]:
        """Cosines and indices [queries, count] of the vectors closest to each query, closest first."""
        count = min(count, len(self.vectors))
        if self._index is None:
            from sklearn.neighbors import NearestNeighbors

            distances, indices = (
                NearestNeighbors(n_neighbors=count, metric="cosine").fit(self.vectors).kneighbors(queries)
            )
            return 1 - distances, indices
        cosines, indices = self._index.search(queries, count)
        return cosines, indices


def _graph(faiss: Any, vectors: Vectors, folder: Path | None) -> Any:
    file = folder / f"{hashlib.sha256(np.ascontiguousarray(vectors).data).hexdigest()[:16]}.hnsw" if folder else None
    with suppress(RuntimeError):  # A file that is absent or cut short is built again.
        if file:
            return faiss.read_index(str(file))
    index = faiss.IndexHNSWFlat(vectors.shape[1], _LINKS, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction, index.hnsw.efSearch = _BUILD_BREADTH, _SEARCH_BREADTH
    threads = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)  # Threads would link the graph in another order each time, and so change the suite.
    try:
        index.add(vectors)
    finally:
        faiss.omp_set_num_threads(threads)
    if file:
        partial = file.with_name(f".{uuid.uuid4().hex}.partial")
        with suppress(RuntimeError, OSError):  # It is only a cache.
            faiss.write_index(index, str(partial))
            partial.replace(file)
    return index


def first_of_kind(probes: Sequence[Probe], embedder: Embedder) -> list[int]:
    """For each probe, the position of the first that asks the same thing, which is itself unless it is a repeat."""
    if not probes:
        return []
    vectors = embedder.embed("Embedding questions", [probe.statement for probe in probes])
    first = list(range(len(probes)))
    found = Index(vectors, embedder.index_folder).nearest(vectors, _COMPARED)
    for index, (cosines, others) in enumerate(zip(*found, strict=True)):
        for cosine, other in zip(cosines, others, strict=True):
            if 0 <= other < index and _ask_the_same(probes[index], probes[other], cosine):
                first[index] = first[other]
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
    """Whether two probes with this cosine ask the same thing. They do not if each has a name that the other lacks."""
    if cosine < _ALIKE_WITH_SAME_ANSWER or (_has_new_name(one, other) and _has_new_name(other, one)):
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
