"""Has the writer ask questions whose answer is a term from some passages, like a glossary read backwards.

The writer sees only the term, so its question is as plain as a school test's. The original knows several times as many
of these as of questions that restate a passage.
"""

import re
from collections.abc import Callable, Iterable, Sequence

from generators.checks import FilterCounts, has_checkable_key
from generators.passages import Passage, states
from generators.probe import Probe
from generators.protocols import Embedder, Models, Vectors, Writer, WritingTask
from generators.terms import salient_terms
from generators.text import content_words, opening_line, stems

Search = Callable[[str], Iterable[Passage]]
"""Finds passages that share words with a text."""

TERM_SOURCE = "term"
_TELLING = 0.35  # A term's cosine to a passage that is about it. "Example" and "increase" stay under it.
_COMPARED = 3

_LOOSE = re.compile(r"\b(?:one of|examples?)\b|^Which [\w ]+ is (?:located|found) (?:(?! and |,).)*$")

ASK_FOR_TERM = WritingTask(
    "Writing questions on terms",
    "Write a short, easy quiz question whose only right answer is the given term.",
    (
        ("bronze", "Which alloy is made of copper and tin?"),
        ("Bizet", "Who composed the opera Carmen?"),
        ("evaporation", "Which process turns a liquid into a gas?"),
        ("Danube", "Which river flows through Vienna and Budapest?"),
        ("roots", "Which part of a plant takes up water?"),
    ),
    max_tokens=28,
)
ASK_AGAIN = WritingTask(
    "Writing more questions on terms",
    "Write an easy quiz question whose only right answer is the given term. Ask by what it does or is famous for.",
    (
        ("bronze", "Which metal is a third-place medal made of?"),
        ("Peru", "In which country is Machu Picchu?"),
        ("evaporation", "What is it called when the sun dries up a puddle?"),
        ("roots", "What holds a tree firmly in the ground?"),
    ),
    max_tokens=28,
)
NAME_TERM = WritingTask(
    "Checking keys with the writer",
    "Answer with one term.",
    tuple((question, term) for term, question in ASK_FOR_TERM.examples),
    max_tokens=8,
)


def terms_of(
    passages: Sequence[Passage], vectors: Vectors, embedder: Embedder, recurs: int
) -> dict[Passage, list[str]]:
    """The terms worth asking for in each passage. `vectors` are the passages' embeddings.

    A term must be close in meaning to a passage that holds it, and be a title or occur in `recurs` passages. A compound
    of common words, such as "usable energy", must occur in more.
    """
    spellings, places = dict[frozenset[str], str](), dict[frozenset[str], dict[int, None]]()
    titles = {content_words(passage.title) for passage in passages}
    for at, passage in enumerate(passages):
        titled = [passage.title] * (bool(passage.title) and passage.titled == passage.text)
        for text in (*titled, *salient_terms(passage.text)):
            spellings.setdefault(content_words(text), text)
            places.setdefault(content_words(text), {})[at] = None
    least = {key: recurs ** (2 if len(key) > 1 and text.islower() else 1) for key, text in spellings.items()}
    kept = [key for key, found in places.items() if key and (len(found) >= least[key] or key in titles)]
    if not kept:
        return {}
    embedded = embedder.embed("Embedding terms", [spellings[key] for key in kept])
    by_passage: dict[Passage, list[str]] = {}
    for key, vector in zip(kept, embedded, strict=True):
        if (vectors[list(places[key])] @ vector).max().round(3) >= _TELLING:
            for at in places[key]:
                by_passage.setdefault(passages[at], []).append(spellings[key])
    return by_passage


def questions_on(
    terms: Sequence[str],
    search: Search,
    least_cosine: float,
    models: Models,
    filters: FilterCounts,
    *,
    task: WritingTask = ASK_FOR_TERM,
    english: bool = True,
) -> list[Probe]:
    """Has the writer ask a question for each term, and keeps those that a passage supports.

    That passage must hold the term, and have a cosine of `least_cosine` or more to the question.
    """
    filters.candidates += len(terms)
    drafts = []
    for term, question in zip(terms, map(opening_line, models.writer.write(task, terms)), strict=True):
        if not question.endswith(("?", "？", "؟")):
            filters.dropped["the writer gave no question and answer"] += 1
        elif _LOOSE.search(question):
            filters.dropped["has no one sure answer"] += 1
        elif not has_checkable_key(question, term, english=english):
            filters.dropped["has no short key, or gives it away"] += 1
        else:
            drafts.append((question, term, _holding(term, question, search(f"{term} {question}"))))
    texts = [text for question, _, passages in drafts for text in (question, *(passage.text for passage in passages))]
    vectors = dict(zip(texts, models.embedder.embed("Embedding passages", texts) if texts else [], strict=True))
    borne_out = []
    for question, term, passages in drafts:
        cosines = {passage: round(float(vectors[passage.text] @ vectors[question]), 3) for passage in passages}
        if cosines and cosines[best := max(cosines, key=cosines.__getitem__)] >= least_cosine:
            borne_out.append(best.probe(question, term, TERM_SOURCE))
    filters.dropped["its passage does not bear it out"] += len(drafts) - len(borne_out)
    return borne_out


def _holding(term: str, question: str, passages: Iterable[Passage]) -> list[Passage]:
    """The few passages that hold the term and share most words with the question."""
    asked, opening = content_words(question), term.casefold()[:3]  # The opening is a quick first test.
    holding = (passage for passage in passages if opening in passage.text.casefold() and states(passage.text, term))
    return sorted(holding, key=lambda passage: -len(asked & content_words(passage.text)))[:_COMPARED]


def asked_back(probes: Sequence[Probe], writer: Writer, filters: FilterCounts) -> list[Probe]:
    """Keeps the questions that the writer, shown each one alone, answers with its key."""
    answers = map(opening_line, writer.write(NAME_TERM, [probe.question for probe in probes]))
    same = (_is_term(answer, probe) for answer, probe in zip(answers, probes, strict=True))
    return filters.keep("the writer gave another answer when asked again", probes, same)


def _is_term(answer: str, probe: Probe) -> bool:
    """Whether an answer is the probe's key and nothing more. A name may be fuller: "Gregor Mendel" for "Mendel"."""
    said, key = stems(answer.partition("(")[0]) - stems(probe.question), stems(probe.answers[0])
    return bool(said) and (said <= key or (key <= said and probe.answers[0].istitle() and answer.istitle()))
