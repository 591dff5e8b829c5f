"""Ready questions from a pool, such as NQ-open or TriviaQA: tidied, and without those that make poor probes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from generators.checks import has_checkable_key, has_many_answers, stands_alone
from generators.filters import FilterCounts
from generators.probe import Probe
from generators.text import names, same_answer

_ASKS = re.compile(r"\b(?:who|whom|whose|what|which|when|where|how)\b", re.I)
# A pool's key was right on the day that it was written.
_DATED = re.compile(
    r"\b(?:last|latest|current|present|next|newest|the new|so far|ever|of all time|record|seasons?|episodes?|richest"
    r"|oldest|youngest|(?:the )?most (?:\w+ )?\w+s|has won|have won|population|will|going to|coming|comes? out"
    r"|only|holds|owns|how (?:old|much))\b",
    re.I,
)
# Typed into a search box, these mean one thing to the person who typed them.
_LOOSE = re.compile(
    r"(?:when|where|how|who (?:is|are|has|have)|what (?:is|are|was|were|do|does|did|happen\w*))\b"
    r"|.*\b(?:i|you|we|my|your)\b"
)


def usable(pool: Sequence[Probe], filters: FilterCounts, *, english: bool = True) -> list[Probe]:
    """The rules read English, so a pool in another language is only checked for its keys."""
    probes = list({probe.question: probe for probe in pool}.values())
    if english:
        probes = filters.keep("may be out of date", probes, (not _is_dated(probe.question) for probe in probes))
        probes = filters.keep("does not stand alone", probes, (_is_clear(probe) for probe in probes))
    checkable = (has_checkable_key(probe.question, probe.answers[0], english=english) for probe in probes)
    probes = filters.keep("has no short key, or gives it away", probes, checkable)
    return [replace(probe, question=_tidy(probe.question)) for probe in probes]


def _is_dated(question: str) -> bool:
    titles = " ".join(names(question))
    return any(found[0] not in titles for found in _DATED.finditer(question))


def _is_clear(probe: Probe) -> bool:
    """A search query with several different answers was read in several ways."""
    question, (key, *others) = probe.question, probe.answers
    if question.islower() and not question.endswith("?"):
        one_answer = all(same_answer(key, other) for other in others)
        if not (one_answer and _ASKS.match(question)) or _LOOSE.match(question):
            return False
    return stands_alone(question) and not has_many_answers(question)


def _tidy(question: str) -> str:
    if question.startswith('"') and question.endswith('"') and '""' in question:  # Quoted twice on its way through CSV.
        question = question[1:-1].replace('""', '"')
    if _ASKS.match(question) and question[-1].isalnum():
        question += "?"
    return question[0].upper() + question[1:]
