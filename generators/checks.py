"""Checks whether a question, written or from a pool, is fit to ask, and counts those that each check drops."""

import random
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from generators.probe import Probe
from generators.text import content_words, is_unspaced, names, same_answer, words

Item = TypeVar("Item")

_REPLY = re.compile(
    r"^[^\w¿]*(?:\w+[ *]*[:：][^\w¿]*)?(?P<question>[^\n?？؟]+[?？؟])"
    r"(?:[\s*]*Answer\W*:|[ *]*\n[\s*]*\w+[ *]*[:：])[ *]*(?P<answer>[^\n]+)",  # Labels get translated too.
    re.I,
)
_POINTS_ELSEWHERE = re.compile(
    r"\b(?:(?:the|this|that) (?:passage|text|article|paragraph|excerpt|sentence|context|following)"
    r"|mentioned|above|according to the|in question|this|these|those|here|currently|recently|now|today)\b",
    re.I,
)
_PRONOUN = re.compile(r"\b(?:he|she|they|him|them)\b", re.I)
_POSSESSIVE = re.compile(r"\b(?:it|his|her|their|its)\b", re.I)
_ASKS_FOR_SUBJECT = re.compile(r"(?:who|which|what) (?!is\b|was\b|are\b|were\b|did\b|does\b|do\b|of\b)", re.I)
_NO_SHORT_ANSWER = re.compile(
    r"(?:why|is|are|was|were|do|does|did|can|could|has|have|how (?:is|was|do|does|did))\b", re.I
)
_VAGUE = frozenset(
    ("type", "kind", "year", "first", "last", "main", "famou", "many", "number", "place", "happen", "use")
)
_ASKS_FOR_DESCRIPTION = re.compile(r"(?:Who|What) (?:is|was|are|were)(?: the)?(?: [A-Z][\w.-]*)+\?")
# "The city", where nothing says which one.
_DANGLES = re.compile(
    r"\b[Tt]he (?:[a-z\d-]+ ){0,2}(?:album|area|army|author|band|battle|bill|book|building|character|church|city|club"
    r"|college|company|country|court|episode|event|family|film|game|government|group|island|king|law|library|man|movie"
    r"|museum|network|novel|organi[sz]ation|party|project|region|report|river|school|season|series|show|song|state"
    r"|station|story|study|team|town|treaty|university|war|woman|work)s?"
    r"(?: (?:is|was|are|were|have|has|had|do|get|go|(?!call|nam|titl)[a-z]+ed|move|begin|take|win|make|about)\b"
    r"|['’]s |\?| in \d)"
)
_MANY_ANSWERS = re.compile(
    r"^(?:who|what) (?:is|was|are|were) (?:an?|some|one)\b|\b(?:any|one|some) of\b(?<!which one of)"
    r"|^(?:give|name) an?\b"
    r"|\b(?:examples?|either|former|another|other|common(?! name))\b|\b(?:about|like|known for|famous for)\?"
    r"|\band wh\w+"
    r"|^what (?:is|was) the name of the (?:(?!(?:of|in|on|at|by|for|from|to|that|wh\w+)\b)[\w-]++ ?)+\?",
    re.I,
)
_QUESTION_WORDS = range(3, 41)
_LONGEST_KEY = 6
_SHARE_FROM_PASSAGE = 0.5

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


@dataclass
class FilterCounts:
    """A tally of a suite's making, for the report, and the seed of its samples.

    `dropped` counts the candidates that each step removed, `coverage` how much of each input was used, and `sources`
    what each source tried and kept.
    """

    seed: int = 0
    candidates: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    coverage: dict[str, dict[str, int]] = field(default_factory=dict)
    sources: dict[str, dict[str, int | str]] = field(default_factory=dict)

    def keep(self, step: str, items: Sequence[Item], passed: Iterable[bool]) -> list[Item]:
        """The items that `passed`. The others are counted as dropped at this `step`."""
        kept = [item for item, fine in zip(items, passed, strict=True) if fine]
        self.dropped[step] += len(items) - len(kept)
        return kept

    def sample(self, what: str, items: Sequence[Item], cap: int | None) -> list[Item]:
        """A seeded sample of at most `cap` items, in their given order. Its size is recorded under `what`."""
        size = len(items) if cap is None else min(cap, len(items))
        if items:
            self.coverage[what] = {"used": size, "total": len(items)}
        return [items[index] for index in sorted(random.Random(f"{self.seed} {what}").sample(range(len(items)), size))]


@dataclass(frozen=True)
class Draft:
    """A question and answer as the writer gave them."""

    question: str
    answer: str


def parse_reply(reply: str) -> Draft | None:
    """Reads a question and its labelled answer from the writer's reply. None if it has no such pair."""
    match = _REPLY.search(reply[:2000])
    if not match or not words(match["answer"]):
        return None
    return Draft(" ".join(match["question"].split()), tidy_key(match["answer"]))


def tidy_key(text: str) -> str:
    """An answer without the quotes, markup and final full stop around it. An abbreviation keeps its stop."""
    text = " ".join(text.split()).strip(' *"“”,;:')
    return text if re.search(r"\b\w\.\w\.$", text) else text.rstrip(".")


def stands_alone(question: str, *, least: int = 3) -> bool:
    """Whether a question is clear to someone who never saw its passage.

    It must not point at unnamed things ("the city", "he"), and needs a name or `least` content words.
    """
    if len(words(question)) not in _QUESTION_WORDS or _POINTS_ELSEWHERE.search(question):
        return False
    if (dangling := _DANGLES.search(question)) and not _is_introduced(question, dangling):
        return False
    # "Which animal carries its young in a pouch?" is clear; "Where was he born?" needs a name before the pronoun.
    pronoun = _PRONOUN.search(question) or (not _ASKS_FOR_SUBJECT.match(question) and _POSSESSIVE.search(question))
    if pronoun and not names(question[: pronoun.start()]):
        return False
    return bool(names(question)) or len(content_words(question) - _VAGUE) >= least


def _is_introduced(question: str, phrase: re.Match[str]) -> bool:
    """Whether the words after a vague phrase say what it means, as in "the film directed by Ang Lee"."""
    names_follow = re.match(r' (?:by|in|for|after|as|on) (?:the )?["A-Z]', question[phrase.end() :])
    return phrase[0].endswith("ed") and bool(names_follow)


def has_many_answers(question: str) -> bool:
    """Whether a question's wording allows several right answers, as "Name a fruit" does."""
    return bool(_MANY_ANSWERS.search(question))


def has_checkable_key(question: str, key: str, *, english: bool = True) -> bool:
    """Whether the key is short and not given away by the question, and the question can have a short answer."""
    fresh = content_words(key) - content_words(question)
    # "Who was Bob Marley?" has a hundred right answers.
    open_ended = _ASKS_FOR_DESCRIPTION.fullmatch(question) or _NO_SHORT_ANSWER.match(question)
    return (
        bool(fresh)
        and len(words(key)) <= _LONGEST_KEY * (3 if is_unspaced(key) else 1)
        and not (english and open_ended)
    )


def is_grounded(question: str, passage: str) -> bool:
    """Whether a passage has all the names of a question, and half of its other words."""
    asked, stated = content_words(question), content_words(passage)
    named = content_words(" ".join(names(question)))
    return named <= stated and len(asked & stated) >= _SHARE_FROM_PASSAGE * len(asked)


def usable(pool: Sequence[Probe], filters: FilterCounts, *, english: bool = True) -> list[Probe]:
    """The questions of a pool that are fit to ask, tidied. Outside English, only their keys are checked."""
    probes = list({probe.question: probe for probe in pool}.values())
    if english:
        probes = filters.keep("may be out of date", probes, (not _is_dated(probe.question) for probe in probes))
        probes = filters.keep("does not stand alone", probes, (_is_clear(probe) for probe in probes))
    checkable = (has_checkable_key(probe.question, probe.answers[0], english=english) for probe in probes)
    probes = filters.keep("has no short key, or gives it away", probes, checkable)
    return [probe.reworded(_tidy(probe.question), probe.source) for probe in probes]


def _is_dated(question: str) -> bool:
    """Whether the answer may change with time, going by words such as "latest" outside a title."""
    titles = " ".join(names(question))
    return any(found[0] not in titles for found in _DATED.finditer(question))


def _is_clear(probe: Probe) -> bool:
    """Whether a pool's question stands alone and has one answer. A search query must pass stricter rules."""
    question, (key, *others) = probe.question, probe.answers
    if question.islower() and not question.endswith("?"):
        one_answer = all(same_answer(key, other) for other in others)
        if not (one_answer and _ASKS.match(question)) or _LOOSE.match(question):
            return False
    return stands_alone(question) and not has_many_answers(question)


def _tidy(question: str) -> str:
    """A pool's question with a capital, a question mark, and no stray quotes."""
    if question.startswith('"') and question.endswith('"') and '""' in question:  # Quoted twice on its way through CSV.
        question = question[1:-1].replace('""', '"')
    if _ASKS.match(question) and question[-1].isalnum():
        question += "?"
    return question[0].upper() + question[1:]
