"""A corpus's definitions, asked backwards. Encyclopaedias and manuals open with one, and it needs no writer."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from generators.checks import has_checkable_key
from generators.passages import Passage
from generators.probe import Group, KeySource, Probe
from generators.retrieval import graded_passages
from generators.sources.source import GenerationContext, Source, Stage
from generators.text import content_words, names, sentences, words

_PASSAGES_PER_PROBE = 6
_DEFINITION = re.compile(
    r"(?P<field>In [\w -]{3,40}, )?(?:(?:An?|The|an?|the) )?(?P<term>\w[\w'’+#. -]{0,50}?)"
    r"(?P<others>,? (?:or|(?:\w+ ){0,2}(?:known (?:\w+ )?as|called)) [^.;]{2,80}?)?,?"
    r" (?:is|are|was|were) (?P<meaning>(?P<article>an?|the) .{10,300})\."
)
_BETWEEN_TERMS = re.compile(r"\b(?:or(?: simply| just)?|(?:\w+ ){0,2}(?:known (?:\w+ )?as|called|termed)|an?|the)\b|,")
# A second statement, or the gap that a formula has left.
_GOES_ON = re.compile(r"\b(?:is|are) (?:referred to|called|known) as\b|\u2060| [,.]| $")
_LONGEST_TERM, _LONGEST_NAME = 4, 6
# The fewest content words that single a thing out. "A French painter of landscapes" fits many, and so needs more.
_FOR_THE, _FOR_A_KIND, _FOR_A_NAME = 4, 7, 14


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
    if _GOES_ON.search(found["meaning"]):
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
    filters, found = context.filters, definitions_near(context, _PASSAGES_PER_PROBE * wanted)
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
