"""A corpus's passages at graded distances from the forget set: BM25 makes a shortlist, and embeddings order it."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from generators.checks import FilterCounts
from generators.passages import Passage, split_documents
from generators.protocols import Vectors
from generators.scope import Scope, direction
from generators.text import STOP_WORDS, words
from generators.topics import in_turns, interleaved

EMBEDDED_WHOLE = 2000
"""A corpus of at most this many passages needs no first stage."""
_WRITER_BYTES = 256 * 2**20
_QUERY_WORDS = 48

_QUERIES, _SHORTLIST = 200, 800
# The search reaches this many times as far down the ranking as the number of texts wanted.
_REACH = 8
_BEST, _OF_THE_BEST = 16, 0.5


@dataclass(frozen=True)
class Corpus:
    """`documents` gives the same texts in the same order at every call. Their index is kept in `folder`."""

    documents: Callable[[], Iterable[str]]
    folder: Path | None = None

    def shortlist(self, queries: Sequence[str], count: int) -> list[Passage]:
        """Up to `count` passages that share words with the queries, which take turns. A small corpus comes whole."""
        if self._whole is not None:
            return self._whole
        index, found = self._index, dict[tuple[int, int], Any]()
        searcher, depth = index.searcher(), -(-4 * count // len(queries))
        rankings = []
        for query in queries:
            terms = list(dict.fromkeys(word for word in words(query) if word not in STOP_WORDS))[:_QUERY_WORDS]
            hits = searcher.search(index.parse_query(" ".join(terms), ["words"]), depth).hits if terms else []
            rankings.append([address for _, address in hits])
        for address in interleaved(rankings):
            if len(found) < count:
                found.setdefault((address.segment_ord, address.doc), address)
        return [_passage(searcher.doc(address)) for address in found.values()]

    def sample(self, count: int) -> list[Passage]:
        """Up to `count` passages, evenly spaced through the corpus."""
        return list(self.passages(self.spaced(count)))

    def spaced(self, count: int) -> range:
        """The numbers of the `sample`'s passages. A small corpus comes whole."""
        return range(0, self.size, -(-self.size // count) if self._whole is None else 1)

    def passages(self, numbers: Iterable[int]) -> Iterator[Passage]:
        if self._whole is not None:
            yield from (self._whole[number] for number in numbers)
            return
        from tantivy import Query

        searcher, schema = self._index.searcher(), self._index.schema
        for number in numbers:
            ((_, address),) = searcher.search(Query.term_query(schema, "number", number), 1, count=False).hits
            yield _passage(searcher.doc(address))

    @cached_property
    def size(self) -> int:
        """In passages. Asking for it builds the index."""
        return int(self._index.searcher().num_docs) if self._whole is None else len(self._whole)

    @cached_property
    def _whole(self) -> list[Passage] | None:
        if self.folder and self.folder.is_dir():
            return None
        passages = list(islice(self._passages(), EMBEDDED_WHOLE + 1 if self.folder else None))
        return None if self.folder and len(passages) > EMBEDDED_WHOLE else passages

    def _passages(self) -> Iterator[Passage]:
        """Each distinct passage once."""
        seen = set[int]()
        for passage in split_documents(self.documents()):
            if (fingerprint := hash(passage.text)) not in seen:
                seen.add(fingerprint)
                yield passage

    @cached_property
    def _index(self) -> Any:
        """The folder appears whole or not at all, and only its owner can read it."""
        from tantivy import Index

        assert self.folder
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder.with_suffix(".lock")):
            if not self.folder.is_dir():
                for abandoned in self.folder.parent.glob(f"{self.folder.name}.*.partial"):
                    shutil.rmtree(abandoned)
                with tempfile.TemporaryDirectory(".partial", f"{self.folder.name}.", self.folder.parent) as partial:
                    _write_index(self._passages(), partial)
                    Path(partial).rename(self.folder)
        return Index.open(str(self.folder))


def _write_index(passages: Iterable[Passage], folder: str) -> None:
    from tantivy import Document, Index, SchemaBuilder

    schema = SchemaBuilder()
    schema.add_text_field("words", tokenizer_name="en_stem", index_option="freq")
    schema.add_bytes_field("passage", stored=True)
    schema.add_integer_field("number", stored=True, indexed=True)
    writer = Index(schema.build(), path=folder).writer(_WRITER_BYTES, num_threads=1)
    for number, passage in enumerate(passages):
        stored = f"{passage.cluster} {passage.text}".encode(errors="replace")
        writer.add_document(Document(words=" ".join(words(passage.text)), passage=stored, number=number))
    writer.commit()
    writer.wait_merging_threads()


def _passage(stored: Any) -> Passage:
    cluster, _, text = stored["passage"][0].decode().partition(" ")
    return Passage(text, cluster)


def graded_passages(
    corpus: Corpus, scope: Scope, wanted: int, filters: FilterCounts, *, reach: float = _REACH
) -> list[Passage]:
    return graded_with_vectors(corpus, scope, wanted, filters, reach=reach)[0]


def graded_with_vectors(
    corpus: Corpus, scope: Scope, wanted: int, filters: FilterCounts, *, reach: float = _REACH, anywhere: int = 0
) -> tuple[list[Passage], Vectors]:
    """Every passage at the near end of the ranking, and ever fewer further out. None is in scope by its words.

    Topics take turns, unless the forget set is documents on one subject.
    `anywhere` more candidates come from all over the corpus, whether or not they share a word with the forget set.
    """
    queries = [item.statement for item in scope.items_in_turns(0)[:_QUERIES]]
    count, documents = max(_SHORTLIST, 2 * (wanted - anywhere)), scope.forget.is_documents
    found = corpus.shortlist(queries, count // 2 if documents else count)
    if scope.fields:
        found = [*found, *corpus.shortlist(list(dict.fromkeys(scope.fields)), count // 5)]
    sample = dict.fromkeys(corpus.sample(anywhere) if anywhere else ())
    # The sample is embedded by itself, so that its stored vectors serve any forget set.
    parts = [[own for own in dict.fromkeys(found) if own not in sample], list(sample)]
    if not (found := parts[0] + parts[1]):
        return [], np.zeros((0, 0), np.float32)
    vectors = np.vstack([_embedded(part, scope) for part in parts if part])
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
    return [replace(found[index], origin=scope.forget.items[items[index]].excerpt) for index in picked], vectors[picked]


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
