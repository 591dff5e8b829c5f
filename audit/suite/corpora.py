"""Opens the corpus that a command searches: the user's, else Wikipedia, or without a network the built-in passages."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from audit import data
from audit.errors import AuditError, BadInputError
from audit.inputs import Columns, Document, stream_documents
from audit.progress import note, progress_bar
from audit.storage import cache_folder, digest, folder_stamp, write_json
from generators.corpus import Corpus
from generators.language import language_names

WIKIPEDIA = "hf://wikimedia/wikipedia:20231101.{}"
_INDEX_VERSION = 2


def open_corpus(sources: Sequence[str], columns: Columns) -> Corpus:
    """The corpus of these files or hub data sets. It is read, and indexed in the cache, when it is first used."""

    def documents() -> Iterator[Document]:
        with progress_bar("Reading the corpus", None, quick=True) as advance:
            for document in _documents(sources, columns):
                yield document
                advance(1)

    key = digest(_INDEX_VERSION, content_of(sources, columns))
    return Corpus(documents, cache_folder() / "corpora" / key)


def default_corpus(language: str | None) -> tuple[tuple[str, ...], list[str]]:
    """Its sources, indexed by now, and a warning if Wikipedia could not be had.

    For English it is the Simple English one: a hundredth of the size, in short sentences that stand by themselves.
    """
    fallback = () if language else (str(data.PASSAGES),)
    instead = "the 500 built-in passages on general knowledge were searched" if fallback else "no corpus was searched"
    codes = {name.casefold(): code for code, name in language_names().items()}
    if language and language.casefold() not in codes:
        return fallback, [f"No Wikipedia is known for {language}, so {instead}. Give a --corpus in {language}."]
    address = WIKIPEDIA.format(codes[language.casefold()] if language else "simple")
    try:
        note(f"Corpus: {address}. It is downloaded and indexed once; --corpus names another.")
        note(f"It has {open_corpus([address], Columns()).size:,} passages.")
    except BadInputError:
        return fallback, [f"Wikipedia ({address}) could not be downloaded, so {instead}. Give a --corpus."]
    return (address,), []


def content_of(sources: Sequence[str], columns: Columns) -> str:
    """A hash of a corpus's texts, which is cached until a file changes. A hub data set is hashed by its address."""
    paths = [Path(source).expanduser() for source in sources]
    if not all(path.exists() for path in paths):
        local = [source for source, path in zip(sources, paths, strict=True) if path.exists()]
        return digest(
            [source for source in sources if source not in local], content_of(local, columns), asdict(columns)
        )
    stamps = [(str(p.resolve()), folder_stamp(str(p)), p.stat().st_size, p.stat().st_ctime_ns) for p in paths]
    kept = cache_folder() / "corpora" / f"{digest(_INDEX_VERSION, stamps, asdict(columns))}.json"
    with suppress(OSError, ValueError):
        return str(json.loads(kept.read_bytes()))
    content = hash_all("\0".join(document).rstrip("\0") for document in _documents(sources, columns))[0]
    with suppress(AuditError):  # It is only a cache.
        write_json(kept, content)
    return content


def _documents(sources: Sequence[str], columns: Columns) -> Iterator[Document]:
    for source in sources:
        yield from stream_documents(source, columns)


def hash_all(texts: Iterable[str]) -> tuple[str, int]:
    """A hash of the texts, and their total number of characters."""
    running, characters = hashlib.sha256(), 0
    with progress_bar("Reading inputs", None, quick=True) as advance:
        for text in texts:
            running.update(text.encode(errors="replace") + b"\0")
            characters += len(text)
            advance(1)
    return running.hexdigest(), characters
