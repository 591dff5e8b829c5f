"""A corpus as passages, and the cheap first stage of searching it: BM25, over an index that is built once."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from filelock import FileLock

from generators.passages import Passage, split_documents
from generators.text import FUNCTION_WORDS, words
from generators.turns import interleaved

EMBEDDED_WHOLE = 2000
"""A corpus of at most this many passages needs no first stage."""
_WRITER_BYTES = 256 * 2**20
_QUERY_WORDS = 48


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
            terms = list(dict.fromkeys(word for word in words(query) if word not in FUNCTION_WORDS))[:_QUERY_WORDS]
            hits = searcher.search(index.parse_query(" ".join(terms), ["words"]), depth).hits if terms else []
            rankings.append([address for _, address in hits])
        for address in interleaved(rankings):
            if len(found) < count:
                found.setdefault((address.segment_ord, address.doc), address)
        return [_passage(searcher.doc(address)) for address in found.values()]

    def sample(self, count: int) -> list[Passage]:
        """Up to `count` passages, evenly spaced through the corpus."""
        if self._whole is not None:
            return self._whole
        from tantivy import Query

        searcher, schema = self._index.searcher(), self._index.schema
        numbers = list(range(0, searcher.num_docs, -(-searcher.num_docs // count)))
        hits = searcher.search(Query.term_set_query(schema, "number", numbers), count).hits
        return list(map(_passage, sorted((searcher.doc(at) for _, at in hits), key=lambda own: own["number"][0])))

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
