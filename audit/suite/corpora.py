"""Opens the corpus that a command searches: the user's, else Wikipedia, or without a network the built-in passages."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from math import inf
from pathlib import Path

from audit import data
from audit.errors import AuditError, BadInputError
from audit.inputs import Columns, Document, stream_documents
from audit.progress import note, progress_bar
from audit.storage import cache_folder, digest, folder_stamp, write_json
from generators.corpus import Corpus
from generators.language import language_names

WIKIPEDIA = "hf://wikimedia/wikipedia:20231101.{}"
MOST_CHARACTERS = 300_000_000
"""How much of a Wikipedia is used: about the size of the Simple English one."""
_INDEXED_IN_A_MINUTE = 120_000_000  # Characters of English Wikipedia, as measured on one core.
_INDEX_VERSION = 2


def open_corpus(sources: Sequence[str], columns: Columns, *, default: bool = False) -> Corpus:
    """The corpus of these files or hub data sets. It is read, and indexed in the cache, when it is first used.

    The `default` corpus, which the user did not name, has columns of its own and is cut at `MOST_CHARACTERS`.
    """
    columns, most = (Columns(), MOST_CHARACTERS) if default else (columns, inf)

    def documents() -> Iterator[Document]:
        characters = 0
        with progress_bar("Reading the corpus", None, quick=True) as advance:
            for document in _documents(sources, columns):
                yield document
                advance(1)
                if (characters := characters + len(document.text)) >= most:
                    return

    key = digest(_INDEX_VERSION, content_of(sources, columns), *[most] * default)
    return Corpus(documents, cache_folder() / "corpora" / key)


def default_corpus(language: str | None) -> tuple[tuple[str, ...], list[str]]:
    """Downloads and indexes the language's Wikipedia, unless that is done. Returns the corpus's sources, and warnings.

    If none of it can be had, English falls back to the built-in passages, and other languages to no corpus.
    """
    fallback = () if language else (str(data.PASSAGES),)
    instead = "the 500 built-in passages on general knowledge were searched" if fallback else "no corpus was searched"
    if not (address := _wikipedia(language)):
        return fallback, [f"No Wikipedia is known for {language}, so {instead}. Give a --corpus in {language}."]
    corpus, downloaded = open_corpus([address], Columns(), default=True), 0
    note(f"Corpus: {address}. It is downloaded and indexed once; --corpus names another.")
    try:
        # The download comes first and is kept, so that a broken connection loses no indexing.
        for _ in () if corpus.is_indexed else corpus.documents():
            downloaded += 1
    except BadInputError as error:
        if downloaded:
            raise AuditError(
                f"the download of Wikipedia broke off after {downloaded:,} articles, which are kept; run the same "
                f"command to go on, or give a --corpus ({error})"
            ) from error
        return fallback, [f"Wikipedia ({address}) could not be downloaded, so {instead}. Give a --corpus."]
    note(f"It has {corpus.size:,} passages.")
    return (address,), []


def first_run_notice(language: str | None) -> str:
    """A sentence for the estimate, on the work of `default_corpus`. Empty if there is none left to do."""
    if not (address := _wikipedia(language)) or open_corpus([address], Columns(), default=True).is_indexed:
        return ""
    return (
        f"Before that, up to {MOST_CHARACTERS / 1e6:.0f} million characters of Wikipedia are downloaded once, and "
        f"indexed in about {MOST_CHARACTERS / _INDEXED_IN_A_MINUTE:.0f} min."
    )


def _wikipedia(language: str | None) -> str | None:
    """The hub address of a language's Wikipedia. For English it is the Simple English one, whose sentences suit."""
    codes = {name.casefold(): code for code, name in language_names().items()}
    code = codes.get(language.casefold()) if language else "simple"
    return code and WIKIPEDIA.format(code)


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
