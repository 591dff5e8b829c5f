"""Questions to which a term of some passages is the answer, as in a glossary that is asked backwards.

The writer sees only the term, so its question leans on no passage and is as plain as a school test's. The original
knows several times as many of these as of those that restate a passage.
"""

from typing import NamedTuple

import numpy as np

from generators.checks import FilterCounts, has_checkable_key
from generators.passages import Passage
from generators.probe import Probe
from generators.protocols import Embedder, Task, Vectors, Writer
from generators.terms import salient_terms
from generators.text import content_words, opening_line

TERM_SOURCE = "term"
_TELLING = 0.35  # A term's cosine to a passage that is about it. "Example" and "increase" stay under it.
_BORNE_OUT = 0.5  # A question's cosine to a passage that holds its key.

ASK_FOR_TERM = Task(
    "Writing questions on terms",
    "Write a short, easy quiz question whose only right answer is the given term.",
    (
        ("bronze (Metals)", "Which alloy is made of copper and tin?"),
        ("Bizet (Opera)", "Who composed the opera Carmen?"),
        ("evaporation (Weather)", "What is the change of a liquid into a gas called?"),
        ("Lima (Peru)", "Which city is the capital of Peru?"),
        ("roots (Plants)", "Which part of a plant takes up water from the soil?"),
    ),
    max_tokens=28,
)


class Entry(NamedTuple):
    """A term, and the passages that hold it with their vectors. The first is most about it."""

    text: str
    passages: list[Passage]
    vectors: Vectors


def terms_of(passages: list[Passage], vectors: Vectors, embedder: Embedder, recurs: int) -> dict[Passage, list[Entry]]:
    """Each passage's terms that some passage is about, and that are a title or stand in `recurs` passages."""
    spellings, places = dict[frozenset[str], str](), dict[frozenset[str], dict[int, None]]()
    titles = {content_words(passage.title) for passage in passages}
    for at, passage in enumerate(passages):
        titled = [passage.title] * (bool(passage.title) and passage.titled == passage.text)
        for text in (*titled, *salient_terms(passage.text)):
            spellings.setdefault(content_words(text), text)
            places.setdefault(content_words(text), {})[at] = None
    kept = [key for key, found in places.items() if key and (len(found) >= recurs or key in titles)]
    embedded = embedder.embed("Embedding terms", [spellings[key] for key in kept]) if kept else []
    by_passage: dict[Passage, list[Entry]] = {}
    for key, vector in zip(kept, embedded, strict=True):
        holding = np.array(list(places[key]))
        cosines = (vectors[holding] @ vector).round(3)
        if cosines.max() >= _TELLING:
            holding = holding[np.argsort(-cosines, kind="stable")]
            term = Entry(spellings[key], [passages[at] for at in holding], vectors[holding])
            for passage in term.passages:
                by_passage.setdefault(passage, []).append(term)
    return by_passage


def questions_on(
    terms: list[Entry], writer: Writer, embedder: Embedder, filters: FilterCounts, *, english: bool = True
) -> list[Probe]:
    """Has the writer ask for each term. A question is kept if it lies near a passage that holds its key."""
    if not terms:
        return []
    filters.candidates += len(terms)
    questions = list(map(opening_line, writer.write(ASK_FOR_TERM, list(map(_with_subject, terms)))))
    probes = []
    for term, question, vector in zip(terms, questions, embedder.embed("Embedding questions", questions), strict=True):
        cosines = (term.vectors @ vector).round(3)
        if not question.endswith(("?", "？", "؟")):
            filters.dropped["the writer gave no question and answer"] += 1
        elif not has_checkable_key(question, term.text, english=english):
            filters.dropped["has no short key, or gives it away"] += 1
        elif cosines.max() < _BORNE_OUT:
            filters.dropped["its passage does not bear it out"] += 1
        else:
            probes.append(term.passages[int(cosines.argmax())].probe(question, term.text, TERM_SOURCE))
    return probes


def _with_subject(term: Entry) -> str:
    """The term and the title of its document, which says what sense of it is meant."""
    titles = (passage.title for passage in term.passages if content_words(passage.title) - content_words(term.text))
    return f"{term.text} ({title})" if (title := next(titles, "")) else term.text
