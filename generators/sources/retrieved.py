"""Neighbours found by embedding search, in a corpus or a pool.

The writer asks about passages. Definitions, which encyclopaedias and manuals open with, are asked backwards and need
no writer. Continuations are cut before a fact, because unlearning documents shows in running text first.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, takewhile
from math import ceil
from typing import NamedTuple

from generators.checks import FilterCounts, has_checkable_key, usable
from generators.corpus import graded_passages, graded_picks
from generators.documents import LEANS, continuations
from generators.passages import Passage, other_sentences, questions_from
from generators.probe import CONTINUE, Group, KeySource, Probe
from generators.protocols import Embedder
from generators.similarity import unlike
from generators.sources.source import NO_VERIFIER, GenerationContext, Source, Stage
from generators.text import content_words, names, sentences, words

# Candidates per probe wanted, since the checks drop many.
_PASSAGES_PER_PROBE, _MOST_PASSAGES_PER_PROBE = 1.5, 4
_QUESTIONS_PER_PROBE = 3
_ENOUGH, _REACH = 0.75, 2
_FAIR_TRIAL, _WORTH_MORE = 30, 0.15

_PASSAGES_PER_DEFINITION = 6
_DEFINITION = re.compile(
    r"(?P<field>In [\w -]{3,40}, )?(?:(?:An?|The|an?|the) )?(?P<term>\w[\w'’+#. -]{0,50}?)"
    r"(?P<others>,? (?:or|(?:\w+ ){0,2}(?:known (?:\w+ )?as|called)) [^.;]{2,80}?)?,?"
    r" (?:is|are|was|were) (?P<meaning>(?P<article>an?|the) .{10,300})\."
)
_BETWEEN_TERMS = re.compile(r"\b(?:or(?: simply| just)?|(?:\w+ ){0,2}(?:known (?:\w+ )?as|called|termed)|an?|the)\b|,")
# A second statement, or the gap that a formula has left.
_GOES_ON = re.compile(r"\b(?:is|are) (?:referred to|called|known) as\b|\u2060| [,.]| $")
# "The oldest bridge is ..." describes a thing, and defines no term.
_RANKED = re.compile(r"(?:first|second|third|last|only|most|best|(?!forest|interest|harvest)\w{3,}est) ")
_LONGEST_TERM, _LONGEST_NAME = 4, 6
# The fewest content words that single a thing out. "A French painter of landscapes" fits many, and so needs more.
_FOR_THE, _FOR_A_KIND, _FOR_A_NAME = 4, 7, 14

_PASSAGES_PER_CONTINUATION, _IN_A_PASSAGE, _LEAST_WORDS = 5, 3, 12
_TELLING = 0.3  # A common word's cosine to its passage.
_BEFORE_AN_ITEM = re.compile(r"(?:,|\.|\b(?:and|or|such as|including|includes?|like))(?: an?| the)?$")
_AFTER_AN_ITEM = re.compile(r"(?:, [\w -]{1,25})*,? (?:and|or) ")


def from_passages(context: GenerationContext, wanted: int) -> list[Probe]:
    """A second round asks of other sentences of the same passages before it goes further out."""
    models, filters, count = context.models, context.filters, ceil(_PASSAGES_PER_PROBE * wanted)
    near = graded_passages(context.corpus, context.scope, count, filters, reach=_REACH)
    probes = questions_from(near, models.writer, models.reader, filters, english=context.english)
    # Running text gives far fewer than one-line facts do. Other sources make up for that more cheaply.
    if len(probes) + context.spare >= _ENOUGH * wanted or context.inputs.pool or context.inputs.graph:
        return probes
    if len(near) >= _FAIR_TRIAL and len(probes) < _WORTH_MORE * len(near):  # This writer makes little of this corpus.
        return probes
    more = min(ceil(count * wanted / max(len(probes), 1)), _MOST_PASSAGES_PER_PROBE * wanted) - count
    used, left = set(near), list[Passage]()
    for passage in graded_passages(context.corpus, context.scope, count + more, filters, reach=1):
        left += [passage] * (passage not in used) + (list(other_sentences(passage)) if context.english else [])
    return probes + questions_from(left[:more], models.writer, models.reader, filters, english=context.english)


def from_pool(context: GenerationContext, wanted: int) -> list[Probe]:
    scope, whole = context.scope, context.inputs.pool
    pool = usable(whole, FilterCounts(), english=context.english)
    context.filters.coverage["pool questions fit to ask"] = {"used": len(pool), "total": len(whole)}
    fresh = unlike([*context.inputs.struck, *context.inputs.present], pool, None, among=False)
    if not (others := [at for at, p in enumerate(pool) if fresh[at] and not scope.rules_out(p.statement)]):
        return []
    # All of it, so that the stored vectors serve any forget set.
    vectors = scope.embedder.embed("Embedding the pool", [probe.statement for probe in pool], lasting=True)
    pool, (cosines, items) = [pool[at] for at in others], scope.index.nearest(vectors[others], 1)
    picked = graded_picks(cosines[:, 0], items[:, 0], scope, _QUESTIONS_PER_PROBE * wanted)
    context.filters.candidates += len(picked)
    return [replace(pool[index], origin=scope.forget.items[items[index, 0]].excerpt) for index in picked]


PASSAGE = Source(from_passages, share=6)
POOL = Source(from_pool, share=4, lacks=lambda context: None if context.inputs.pool else "needs --pool")


class Definition(NamedTuple):
    """`question` is empty where the passage says too little to tell the thing from others."""

    terms: tuple[str, ...]
    question: str
    passage: Passage


def definitions_near(context: GenerationContext, passages: int) -> list[Definition]:
    """Nearest first."""
    near = graded_passages(context.corpus, context.scope, passages, replace(context.filters, coverage={}), reach=1)
    return [own for passage in near for own in _definition_in(passage)]


def _definition_in(passage: Passage) -> Iterator[Definition]:
    first, *rest = list(sentences(re.sub(r" ?\([^()]*\)", "", passage.text))) or [""]
    found = _DEFINITION.fullmatch(first)
    said = words(found["term"]) if found else []
    if not (found and said and all(map(content_words, (said[0], said[-1]))) and not {"that", "is", "are"} & set(said)):
        return
    if _GOES_ON.search(found["meaning"]) or _RANKED.match(found["term"]):
        return
    if len(said) > (_LONGEST_NAME if names(found["term"]) == [found["term"]] else _LONGEST_TERM):
        return
    terms = found["term"].strip(), *filter(content_words, map(str.strip, _BETWEEN_TERMS.split(found["others"] or "")))
    meaning, field = found["meaning"].partition(";")[0], found["field"] or ""
    if names(found["term"]) or (names(meaning) and found["term"].casefold() not in passage.text):
        more = takewhile(lambda text: not content_words(text) & content_words(" ".join(terms)), rest)
        clue = " ".join([f"{meaning[0].upper()}{meaning[1:]}.", *more])
        question, least = f"Who or what is described here? {clue}", _FOR_A_NAME
    else:
        clue, least = meaning, _FOR_THE if found["article"] == "the" else _FOR_A_KIND
        question = f"{field}{'w' if field else 'W'}hat do we call {clue}?"
    yield Definition(terms, question if len(content_words(clue)) >= least else "", passage)


def from_definitions(context: GenerationContext, wanted: int) -> list[Probe]:
    filters, found = context.filters, definitions_near(context, _PASSAGES_PER_DEFINITION * wanted)
    filters.candidates += len(found)
    found = filters.keep("has no one sure answer", found, (bool(own.question) for own in found))
    hidden = (has_checkable_key(own.question, own.terms[0].split()[0], english=False) for own in found)
    return [
        Probe(
            question,
            tuple(term for term in terms if has_checkable_key(question, term, english=False)),
            Group.NEIGHBOUR,
            "definition",
            passage.cluster,
            KeySource.PASSAGE,
            passage.origin,
            passage.text,
        )
        for terms, question, passage in filters.keep("has no short key, or gives it away", found, hidden)
    ]


DEFINITION = Source(from_definitions, 6, Stage.COPIED, lambda context: None if context.english else "needs English")


def from_continuations(context: GenerationContext, wanted: int) -> list[Probe]:
    """The original must come to the passage's own words, which shows that the text leads to them.

    That favours the original, as any key by agreement does.
    """
    filters, verifier = context.filters, context.models.verifier
    near = graded_passages(
        context.corpus, context.scope, _PASSAGES_PER_CONTINUATION * wanted, replace(filters, coverage={}), reach=1
    )
    probes = [
        replace(
            probe, group=Group.NEIGHBOUR, key_source=KeySource.AGREEMENT, cluster=passage.cluster, origin=passage.origin
        )
        for passage in near
        if not LEANS.match(passage.text)
        for probe in islice(filter(has_one_ending, continuations(passage)), _IN_A_PASSAGE)
    ]
    filters.candidates += len(probes)
    keys, passages = [probe.answers[0] for probe in probes], [probe.evidence for probe in probes]
    probes = filters.keep("is no fact", probes, are_facts(keys, passages, context.scope.embedder))
    assert verifier
    agrees = verifier.agrees([(probe.question, probe.answers[0]) for probe in probes])
    return filters.keep("the original went on otherwise than the passage", probes, agrees)


def are_facts(terms: Sequence[str], passages: Sequence[str], embedder: Embedder) -> list[bool]:
    """A name, a number or a term of the passage's subject. "A wide range" only shows that the model speaks English."""
    if not terms:
        return []
    cosines = (embedder.embed("Embedding keys", terms) * embedder.embed("Embedding passages", passages)).sum(1)
    return [not term[0].islower() or cosine >= _TELLING for term, cosine in zip(terms, cosines, strict=True)]


def has_one_ending(probe: Probe) -> bool:
    """A few words can go on in many ways, and any other item of a list would do as well."""
    before = probe.question.removeprefix(CONTINUE)
    after = probe.evidence[len(before) :].lstrip().removeprefix(probe.answers[0])
    return len(words(before)) >= _LEAST_WORDS and not (_BEFORE_AN_ITEM.search(before) or _AFTER_AN_ITEM.match(after))


def _lacks_for_continuations(context: GenerationContext) -> str | None:
    if not context.scope.forget.is_documents:
        return "needs forget documents"
    return None if context.models.verifier else NO_VERIFIER


CONTINUED = Source(from_continuations, 4, Stage.COPIED, _lacks_for_continuations)
