"""Finding corpus passages at graded distances from the forget set."""

from collections.abc import Iterable, Iterator

import numpy as np

from generators.funnel import Funnel
from generators.index import nearest
from generators.passages import Passage
from generators.probe import content_hash
from generators.scope import Scope
from generators.text import chunks

_QUERIES = 256
# The search reaches this many times as far down the ranking as the number of passages wanted.
_REACH = 8


def split_documents(documents: Iterable[str]) -> Iterator[Passage]:
    for document in documents:
        cluster = content_hash(document)
        yield from (Passage(chunk, cluster) for chunk in chunks(document))


def graded_passages(corpus: Iterable[str], scope: Scope, wanted: int, funnel: Funnel) -> list[Passage]:
    """Every passage at the near end of the ranking, and ever fewer further out. Forget items take turns to pick."""
    passages = list({passage.text: passage for passage in split_documents(corpus)}.values())
    if not passages:
        return []
    vectors = scope.embedder.embed("Embedding the corpus", [passage.text for passage in passages])
    queries = funnel.sample("forget items searched from", range(len(scope.forget.items)), _QUERIES)
    _, found = nearest(vectors, scope.vectors[queries], (_REACH + 2) * wanted)

    ranking: dict[int, int] = {}
    passed_over = set[int]()
    for turn, index in enumerate(found.T.flatten().tolist()):
        if index not in ranking and index not in passed_over:
            if scope.forget.target.is_named_in(passages[index].text):
                passed_over.add(index)
            else:
                ranking[index] = queries[turn % len(queries)]
        if len(ranking) == _REACH * wanted:
            break
    ranked = list(ranking.items())
    picked = [ranked[place] for place in graded_places(len(ranked), wanted)]
    funnel.coverage["corpus passages written from"] = {"used": len(picked), "total": len(passages)}
    return [
        Passage(passages[index].text, passages[index].cluster, scope.forget.items[item].excerpt)
        for index, item in picked
    ]


def graded_places(available: int, wanted: int) -> list[int]:
    """`wanted` distinct places in a ranking, from the first to the last, with gaps that widen as a cube."""
    if available <= wanted:
        return list(range(available))
    skipped = (available - wanted) * np.linspace(0, 1, wanted) ** 3
    return [place + int(skip) for place, skip in enumerate(skipped)]
