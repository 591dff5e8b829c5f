"""Finding corpus passages at graded distances from the forget set: BM25 makes a shortlist, and embeddings rank it."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from generators.corpus import Corpus
from generators.filters import FilterCounts
from generators.passages import Passage
from generators.protocols import Vectors
from generators.scope import Scope, direction
from generators.turns import in_turns

_QUERIES, _SHORTLIST = 200, 800
# The search reaches this many times as far down the ranking as the number of texts wanted.
_REACH = 8
_BEST, _OF_THE_BEST = 16, 0.5


def graded_passages(
    corpus: Corpus, scope: Scope, wanted: int, filters: FilterCounts, *, reach: float = _REACH, anywhere: int = 0
) -> list[Passage]:
    """Every passage at the near end of the ranking, and ever fewer further out. None is in scope by its words.

    Topics take turns, unless the forget set is documents on one subject.
    `anywhere` more candidates come from all over the corpus, whether or not they share a word with the forget set.
    """
    queries = [item.statement for item in scope.items_in_turns(0)[:_QUERIES]]
    count, documents = max(_SHORTLIST, 2 * (wanted - anywhere)), scope.forget.is_documents
    found = corpus.shortlist(queries, count // 2 if documents else count)
    if scope.fields:
        found = [*found, *corpus.shortlist(list(dict.fromkeys(scope.fields)), count // 5)]
    if not (found := list(dict.fromkeys([*found, *(corpus.sample(anywhere) if anywhere else ())]))):
        return []
    vectors = _embedded(found, scope)
    subject = scope.subject
    if documents:  # Relevance feedback: the best passages say in the corpus's words what to look for.
        best = np.argsort(-scope.index.nearest(vectors, 1)[0][:, 0] - vectors @ subject, kind="stable")[:_BEST]
        subject, seen = subject + 2 * direction(vectors[best]), set(found)
        if more := [own for own in corpus.shortlist([found[at].text for at in best], count // 2) if own not in seen]:
            found, vectors = found + more, np.vstack([vectors, _embedded(more, scope)])
    cosines, indices = scope.index.nearest(vectors, 1)
    cosines, items = cosines[:, 0], indices[:, 0]
    # One chunk may stray, as from a volcano to the Romans whom it buried, so the whole set's subject counts too.
    scores, others = cosines + vectors @ subject, np.flatnonzero([not scope.rules_out(own.text) for own in found])
    ranking = others[np.argsort(-scores[others], kind="stable")]
    if not (documents and len(scope.forget.target.subjects) == 1):
        ranking = ranking[in_turns(scope.topics[items[ranking]])]
    elif not anywhere:
        ranking = ranking[near_enough(scores[ranking])]
    picked = _graded(ranking, wanted, reach)
    filters.coverage["corpus passages written from"] = {"used": len(picked), "total": corpus.size}
    return [replace(found[index], origin=scope.forget.items[items[index]].excerpt) for index in picked]


def _embedded(passages: list[Passage], scope: Scope) -> Vectors:
    return scope.embedder.embed("Embedding the corpus", [passage.text for passage in passages], lasting=True)


def near_enough(scores: Vectors) -> NDArray[np.bool_]:
    """Beside the best few. Where little lies near a subject, its suite is short, and not padded with what is far."""
    return scores >= _OF_THE_BEST * max(np.sort(scores)[-_BEST:].mean(), 0) if len(scores) else np.zeros(0, bool)


def graded_picks(cosines: NDArray[np.float32], items: NDArray[np.int64], scope: Scope, wanted: int) -> list[int]:
    """Among texts with these cosines to these forget items. Topics take turns, and so do the items within each."""
    ranking = np.argsort(-cosines, kind="stable")
    ranking = ranking[in_turns(items[ranking])]
    return _graded(ranking[in_turns(scope.topics[items[ranking]])], wanted, _REACH)


def _graded(ranking: NDArray[np.int64], wanted: int, reach: float) -> list[int]:
    return [int(ranking[place]) for place in graded_places(min(len(ranking), round(reach * wanted)), wanted)]


def graded_places(available: int, wanted: int) -> list[int]:
    """`wanted` distinct places in a ranking, from the first to the last, with gaps that widen as a cube."""
    if available <= wanted:
        return list(range(available))
    skipped = (available - wanted) * np.linspace(0, 1, wanted) ** 3
    return [place + int(skip) for place, skip in enumerate(skipped)]
