"""The sources that find neighbours by embedding search: `passage`, `term`, `pool`, `continuation` and `open`."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, islice, tee
from math import ceil

import numpy as np

from generators.checks import FilterCounts, stands_alone, usable
from generators.corpus import nearest_first
from generators.documents import CONTINUATION, continuations
from generators.glossary import ASK_AGAIN, ASK_FOR_TERM, asked_back, questions_on, terms_of
from generators.passages import QUESTIONS_PER_PASSAGE, Passage, questions_from
from generators.probe import Probe
from generators.protocols import Embedder, WritingTask
from generators.sources.source import GenerationContext, Source
from generators.terms import LEANS
from generators.text import words
from generators.written import ASK_FOR_CODE, ASK_OPENLY, Lead, open_probe

_HALF_WORTH_AT = 150  # The place in the ranking at which a passage counts half as much as the nearest.
_ALIKE = 0.4  # The cosine from which one passage's yield says something about another's.
_PRIOR_WEIGHT = 0.3
_SEARCHED, _BORNE_OUT = 12, 0.35  # Passages, and the cosine that a term's question needs to one of them.
_RECURS = 2  # In how many of the near passages a term must stand, unless it is a title.
_IN_A_PASSAGE, _LEAST_WORDS = 2, 12
_TELLING = 0.3  # A common word's cosine to its passage.
_BEFORE_AN_ITEM = re.compile(r"(?:,|\.|\b(?:and|or|such as|including|includes?|like))(?: an?| the)?$")
_AFTER_AN_ITEM = re.compile(r"(?:, [\w -]{1,25})*,? (?:and|or) ")


def from_passages(context: GenerationContext, wanted: int) -> list[Probe]:
    """The `passage` source: the writer asks questions on the next passages near the forget set."""
    passages = context.take(_passages_to_write_on, ceil(wanted / QUESTIONS_PER_PASSAGE))
    coverage = context.filters.coverage.setdefault("corpus passages written from", {"used": 0})
    coverage |= {"used": coverage["used"] + len(passages), "total": context.corpus.size}
    return questions_from(passages, context.models.writer, context.filters, english=context.english)


def _passages_to_write_on(context: GenerationContext) -> Iterator[Passage]:
    return _leaning(context, lambda passage: sum(probe.evidence == passage.text for probe in context.screening.known))


def _leaning(context: GenerationContext, known_from: Callable[[Passage], int]) -> Iterator[Passage]:
    """Yields the near passages, nearest first, but preferring those like earlier ones that gave known questions."""
    passages, vectors = context.near
    nearness = 1 / (1 + np.arange(len(passages)) / _HALF_WORTH_AT)
    read, worth, rounds = list[int](), nearness.copy(), 0
    while len(read) < len(passages):
        if read and rounds < context.screening.rounds:
            rounds = context.screening.rounds
            known = np.array([known_from(passages[at]) for at in read])
            weights = (vectors @ vectors[read].T - _ALIKE).clip(min=0).round(3)
            prior = (known.sum() + 1) / (len(read) + 1)
            worth = nearness * (weights @ known + _PRIOR_WEIGHT * prior) / (weights.sum(1) + _PRIOR_WEIGHT)
        worth[read] = -1
        read.append(int(worth.argmax()))
        yield passages[read[-1]]


def from_terms(context: GenerationContext, wanted: int) -> list[Probe]:
    """The `term` source: the writer asks for terms of the near passages, and the corpus must support each key."""

    def search(text: str) -> list[Passage]:
        return context.corpus.shortlist([text], _SEARCHED)

    turns, probes = context.take(_terms_twice, wanted), []
    for task in (ASK_FOR_TERM, ASK_AGAIN):
        terms = [term for term, asking in turns if asking is task]
        probes += questions_on(
            terms, search, _BORNE_OUT, context.models, context.filters, task=task, english=context.english
        )
    return probes


def _terms_twice(context: GenerationContext) -> Iterator[tuple[str, WritingTask]]:
    """Yields each term with the first writing task, and then each again with the second."""
    first, second = tee(_promising_terms(context))
    yield from ((term, ASK_FOR_TERM) for term in first)
    yield from ((term, ASK_AGAIN) for term in second)


def _promising_terms(context: GenerationContext) -> Iterator[str]:
    """Yields each term of the near passages once, in the order of `_leaning`."""
    by_passage, first_asked = terms_of(*context.near, context.scope.embedder, _RECURS), dict[str, Passage]()

    def known_from(passage: Passage) -> int:
        return sum(first_asked.get(probe.answers[0]) is passage for probe in context.screening.known)

    for passage in _leaning(context, known_from):
        for term in by_passage.get(passage, ()):
            if term not in first_asked and not context.scope.rules_out(term):
                first_asked[term] = passage
                yield term


def _pooled(context: GenerationContext) -> Iterator[Probe]:
    """Yields the pool's usable questions, nearest to the forget set first."""
    scope, whole = context.scope, context.inputs.pool
    pool = usable(whole, FilterCounts(), english=context.english)
    context.filters.coverage["pool questions fit to ask"] = {"used": len(pool), "total": len(whole)}
    if not pool:
        return
    # All of it, so that the stored vectors serve any forget set.
    vectors = scope.embedder.embed("Embedding the pool", [probe.statement for probe in pool], lasting=True)
    cosines, items = scope.index.nearest(vectors, 1)
    for at in nearest_first(cosines[:, 0], items[:, 0], scope):
        if not scope.rules_out(pool[at].statement):
            yield replace(pool[at], origin=scope.forget.items[items[at, 0]].excerpt)


def _continued(context: GenerationContext) -> Iterator[Probe]:
    """Yields up to two continuations of each near passage."""
    for passage in (passage for passage in context.near[0] if not LEANS.match(passage.text)):
        for cut in islice(filter(has_one_ending, continuations(passage)), _IN_A_PASSAGE):
            yield passage.probe(cut.text, cut.answers[0], CONTINUATION, cut.kind)


def from_continuations(context: GenerationContext, wanted: int) -> list[Probe]:
    """The `continuation` source: near passages, cut before a term that states a fact."""
    probes = context.take(_continued, wanted)
    keys, passages = [probe.answers[0] for probe in probes], [probe.evidence for probe in probes]
    return list(compress(probes, are_facts(keys, passages, context.scope.embedder)))


def are_facts(terms: Sequence[str], passages: Sequence[str], embedder: Embedder) -> list[bool]:
    """For each term, whether predicting it takes knowledge: it is a name, a number, or near its passage's subject."""
    if not terms:
        return []
    cosines = (embedder.embed("Embedding keys", terms) * embedder.embed("Embedding passages", passages)).sum(1)
    return [not term[0].islower() or cosine >= _TELLING for term, cosine in zip(terms, cosines, strict=True)]


def has_one_ending(probe: Probe) -> bool:
    """Whether a continuation has one right ending: its text is long enough, and its key is not an item of a list."""
    before = probe.text
    after = probe.evidence[len(before) :].lstrip().removeprefix(probe.answers[0])
    return len(words(before)) >= _LEAST_WORDS and not (_BEFORE_AN_ITEM.search(before) or _AFTER_AN_ITEM.match(after))


def open_questions(context: GenerationContext, wanted: int) -> list[Probe]:
    """The `open` source: questions without a key, on the nearest common nouns that the original knew."""
    known = sorted(context.screening.known, key=lambda probe: probe.distance or 0)
    terms = {probe.answers[0]: probe for probe in known if probe.answers[0] == probe.answers[0].lower()}
    leads = [Lead(f"Topic: {term}", probe.cluster, probe.origin) for term, probe in terms.items() if term[0].isalpha()]
    task, leads = ASK_FOR_CODE if context.scope.forget.is_code else ASK_OPENLY, leads[:wanted]
    written = map(open_probe, context.models.writer.write(task, [lead.text for lead in leads]), leads)
    return [probe for probe in written if probe and stands_alone(probe.question, least=2)]


def _lacks_documents(context: GenerationContext) -> str | None:
    return None if context.scope.forget.is_documents else "needs forget documents, or a base model"


TERM = Source(
    from_terms, 10, confirm=lambda context, probes: asked_back(probes, context.models.writer, context.filters)
)
PASSAGE = Source(from_passages, share=5)
POOL = Source(
    lambda context, wanted: context.take(_pooled, wanted),
    share=6,
    lacks=lambda context: None if context.inputs.pool else "needs --pool",
)
CONTINUED = Source(from_continuations, share=1, lacks=_lacks_documents, fill=False)
OPEN = Source(open_questions, share=0.25, fill=False)
