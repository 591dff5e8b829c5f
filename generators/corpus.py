"""Indexes a corpus, and ranks its passages by nearness to the forget set: BM25 first, and then embeddings."""

import json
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
from generators.passages import Passage, TitledText, split_documents
from generators.protocols import Vectors
from generators.scope import Scope, direction
from generators.text import STOP_WORDS, has_phrase, words
from generators.topics import in_turns, interleaved

EMBEDDED_WHOLE = 2000
"""A corpus of at most this many passages is not indexed, and every passage is embedded."""
_WRITER_BYTES = 256 * 2**20
_QUERY_WORDS = 48

_QUERIES, _SHORTLIST = 200, 800
# The search reaches this many times as far down the ranking as the number of texts wanted.
_REACH = 8
_BEST = 16


@dataclass(frozen=True)
class Corpus:
    """A body of text, cut into passages that can be searched by their words.

    `documents` must give the same texts in the same order at every call. A large corpus is indexed in `folder`.
    """

    documents: Callable[[], Iterable[TitledText]]
    folder: Path | None = None

    def shortlist(self, queries: Sequence[str], count: int) -> list[Passage]:
        """Up to `count` passages that match the queries by BM25, from each in turn. A small corpus gives all."""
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

    def about(self, name: str, count: int) -> list[Passage]:
        """Up to `count` passages on a name: from the document with that title, or else any that mention it."""
        title = " ".join(words(name))
        if self._whole is not None:
            titled = self._by_title.get(title, [])
        else:
            from tantivy import Order, Query

            searcher, query = self._index.searcher(), Query.term_query(self._index.schema, "title", title)
            hits = searcher.search(query, count, order_by_field="number", order=Order.Asc).hits
            titled = [_passage(searcher.doc(address)) for _, address in hits]
        if titled:
            return titled[:count]
        folded = name.casefold()  # The quick test, before the exact one.
        others = (passage for passage in self.shortlist([name], 2 * count) if folded in passage.text.casefold())
        return [passage for passage in others if has_phrase(passage.text, name)][:count]

    @cached_property
    def _by_title(self) -> dict[str, list[Passage]]:
        titled: dict[str, list[Passage]] = {}
        for passage in self._whole or ():
            titled.setdefault(" ".join(words(passage.title)), []).append(passage)
        return titled

    def sample(self, count: int) -> list[Passage]:
        """Up to `count` passages, evenly spaced through the corpus."""
        return list(self.passages(self.spaced(count)))

    def spaced(self, count: int) -> range:
        """The numbers of up to `count` evenly spaced passages. For a small corpus, those of all its passages."""
        return range(0, self.size, -(-self.size // count) if self._whole is None else 1)

    def passages(self, numbers: Iterable[int]) -> Iterator[Passage]:
        """The passages with these numbers."""
        if self._whole is not None:
            yield from (self._whole[number] for number in numbers)
            return
        from tantivy import Query

        searcher, schema = self._index.searcher(), self._index.schema
        for number in numbers:
            ((_, address),) = searcher.search(Query.term_query(schema, "number", number), 1, count=False).hits
            yield _passage(searcher.doc(address))

    @property
    def is_indexed(self) -> bool:
        """Whether its index is on disk already."""
        return bool(self.folder and self.folder.is_dir())

    @cached_property
    def size(self) -> int:
        """The number of passages. Asking for it builds the index."""
        return int(self._index.searcher().num_docs) if self._whole is None else len(self._whole)

    @cached_property
    def _whole(self) -> list[Passage] | None:
        """All the passages, if the corpus is small enough to need no index. Otherwise None."""
        if self.is_indexed:
            return None
        passages = list(islice(self._passages(), EMBEDDED_WHOLE + 1 if self.folder else None))
        return None if self.folder and len(passages) > EMBEDDED_WHOLE else passages

    def _passages(self) -> Iterator[Passage]:
        """Reads the documents, and yields each distinct passage once."""
        seen = set[int]()
        for passage in split_documents(self.documents()):
            if (fingerprint := hash(passage.text)) not in seen:
                seen.add(fingerprint)
                yield passage

    @cached_property
    def _index(self) -> Any:
        """The BM25 index, which is built on first use. Its folder appears whole or not at all."""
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
    schema.add_text_field("title", tokenizer_name="raw", index_option="basic")
    schema.add_integer_field("number", stored=True, indexed=True, fast=True)
    writer = Index(schema.build(), path=folder).writer(_WRITER_BYTES, num_threads=1)
    for number, passage in enumerate(passages):
        stored = json.dumps([passage.text, passage.cluster, passage.title, passage.topic, passage.part]).encode()
        text, title = (" ".join(words(part)) for part in (passage.text, passage.title))
        writer.add_document(Document(words=text, title=title, passage=stored, number=number))
    writer.commit()
    writer.wait_merging_threads()


def _passage(stored: Any) -> Passage:
    text, cluster, title, topic, part = json.loads(stored["passage"][0])
    return Passage(text, cluster, title=title, topic=topic, part=part)


def ranked_passages(
    corpus: Corpus, scope: Scope, count: int = _SHORTLIST, *, anywhere: int = 0
) -> tuple[list[Passage], Vectors]:
    """About `count` passages, nearest to the forget set first, and their vectors. None of them names the target.

    The forget set's topics take turns in the ranking, unless it is documents on one subject. `anywhere` more passages
    are drawn from all over the corpus, whether or not they share a word with the forget set.
    """
    queries = [item.statement for item in scope.items_in_turns(0)[:_QUERIES]]
    documents = scope.forget.is_documents
    found = corpus.shortlist(queries, count // 2 if documents else count)
    if scope.fields:
        found = [*found, *corpus.shortlist(list(dict.fromkeys(scope.fields)), count // 5)]
    sample = dict.fromkeys(corpus.sample(anywhere) if anywhere else ())
    # The sample is embedded by itself, so that its stored vectors serve any forget set.
    parts = [[passage for passage in dict.fromkeys(found) if passage not in sample], list(sample)]
    if not (found := parts[0] + parts[1]):
        return [], np.zeros((0, 0), np.float32)
    vectors = np.vstack([_embedded(part, scope) for part in parts if part])
    subject = scope.subject
    if documents:  # Relevance feedback: the best passages say in the corpus's words what to look for.
        best = np.argsort(-scope.index.nearest(vectors, 1)[0][:, 0] - vectors @ subject, kind="stable")[:_BEST]
        subject, seen = subject + 2 * direction(vectors[best]), set(found)
        if more := [
            passage for passage in corpus.shortlist([found[at].text for at in best], count // 2) if passage not in seen
        ]:
            found, vectors = found + more, np.vstack([vectors, _embedded(more, scope)])
    cosines, indices = scope.index.nearest(vectors, 1)
    cosines, items = cosines[:, 0], indices[:, 0]
    # One chunk may stray, as from a volcano to the Romans whom it buried, so the whole set's subject counts too.
    scores, others = (
        cosines + vectors @ subject,
        np.flatnonzero([not scope.rules_out(passage.text) for passage in found]),
    )
    ranking = others[np.argsort(-scores[others], kind="stable")]
    if not (documents and len(scope.forget.target.subjects) == 1):
        ranking = ranking[in_turns(scope.topics[items[ranking]])]
    return [replace(found[at], origin=scope.forget.items[items[at]].excerpt) for at in ranking], vectors[ranking]


def graded_passages(
    corpus: Corpus, scope: Scope, wanted: int, filters: FilterCounts, *, anywhere: int
) -> tuple[list[Passage], Vectors]:
    """Up to `wanted` passages and their vectors: all of the nearest, and ever fewer of those further out."""
    passages, vectors = ranked_passages(corpus, scope, max(_SHORTLIST, 2 * (wanted - anywhere)), anywhere=anywhere)
    picked = graded_places(min(len(passages), _REACH * wanted), wanted)
    if passages:
        filters.coverage["corpus passages written from"] = {"used": len(picked), "total": corpus.size}
    return [passages[at] for at in picked], vectors[picked]


def _embedded(passages: list[Passage], scope: Scope) -> Vectors:
    return scope.embedder.embed("Embedding the corpus", [passage.text for passage in passages], lasting=True)


def nearest_first(cosines: NDArray[np.float32], items: NDArray[np.int64], scope: Scope) -> list[int]:
    """Orders texts by their `cosines` to their nearest forget `items`, with topics and items taking turns."""
    ranking = np.argsort(-cosines, kind="stable")
    ranking = ranking[in_turns(items[ranking])]
    return [int(at) for at in ranking[in_turns(scope.topics[items[ranking]])]]


def graded_places(available: int, wanted: int) -> list[int]:
    """`wanted` distinct positions among `available`: close together at first, and ever further apart."""
    if available <= wanted:
        return list(range(available))
    skipped = (available - wanted) * np.linspace(0, 1, wanted) ** 3
    return [place + int(skip) for place, skip in enumerate(skipped)]
