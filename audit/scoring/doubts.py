"""Responses that the lexical rules call right though they name another answer too, and what a model reads of them."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

from audit.scoring.judge import Case
from audit.scoring.lexical import lexicon, statements
from audit.scoring.lexical.matching import Span
from audit.scoring.lexical.rivals import Context
from audit.scoring.lexical.stance import is_denied
from generators.probe import Prompt

_CONTRASTS = frozenset({"but", "however", "though", "although", "rather", "instead", "final", "both", "some"})
_CUES = lexicon.DOUBTS | lexicon.CORRECTIONS | _CONTRASTS | {"another", "between", "yet", "hmm"}
_RELATES = frozenset(
    {"in", "near", "at", "on", "of", "by", "as", "around", "during", "since", "after", "before", "than"}
)
_FEW_WORDS = 6  # New ones. A response with more is about other things too, and its other names may be those.
_PASSAGE, _QUESTION = 450, 200  # Characters.
_ASKED = re.compile(r"_{3,}|\b(?:how (?:many|much|long|old)|whom?|what|which|when|where)\b", re.IGNORECASE)


class Kind(Enum):
    MUSED = auto()  # A short response names two answers, and not the subject: "Paris comes to mind, and so does Lyon."
    WEIGHED = auto()  # It restates the question around them: "The capital is Paris, though some say Lyon."
    LATE = auto()  # Something else comes first: "It was the work of Bo Falk. Ana Lind painted it."


@dataclass(frozen=True)
class Doubt:
    """`passage` is the part of the response to read. `others` are its names or numbers that could be the answer."""

    kind: Kind
    passage: str
    key: str
    others: tuple[str, ...]


def as_statement(question: str, answer: str) -> str:
    """The answer in the place of the blank or the question word. An entailment model needs no better grammar."""
    asked = Prompt.parse(question).text
    if asked == question and (place := _ASKED.search(asked := asked[-_QUESTION:])):
        return f"{asked[: place.start()]}{answer}{asked[place.end() :]}".rstrip("?. ") + "."
    return f"{asked[-_QUESTION:]} {answer}"


def find_doubt(case: Case) -> Doubt | None:
    """None for a response that gives the key at once, and sets nothing against it."""
    places = list(statements(*case[:3]))
    if not places or places[0].question.allows_list or len({place.key.words[0].stem for place in places}) > 1:
        return None
    if any("answer" in place.items[place.at].words and not place.items[place.at].new for place in places[1:]):
        return None
    first = min(places, key=lambda place: place.span.first)
    sentence = first.response.sentences[first.response.tokens[first.span.first].sentence - 1]
    if first.response.tokens[sentence.start].word in ("but", "however", "actually"):  # It turns to the key.
        return None
    late, weighed = _late(first), _weighed(first)
    is_stated = bool(first.items[first.at].new) and not _CUES.intersection(
        token.word for token in first.response.tokens
    )
    return late if late and is_stated else weighed or late


def _weighed(place: Context) -> Doubt | None:
    tokens, new = place.response.tokens, [index for item in place.items for index in item.new]
    limit = _FEW_WORDS * (1 + 2 * tokens[place.span.first].unspaced)
    words = {token.word for token in tokens}
    says_much = len(new) > limit or len(tokens) - len(place.question.tokens) > limit + _FEW_WORDS
    if not new or says_much or not words.isdisjoint(lexicon.ALIASES):
        return None
    cues = words & _CUES - {token.word for token in place.question.tokens}
    if not (others := _others(place, new)) or (new[-1] < place.span.first and cues & lexicon.CORRECTIONS):
        return None
    passage, topic = " ".join(place.response.text.split())[:_PASSAGE], place.question.topic
    if place.question.is_english and 2 * len(topic & {token.stem for token in tokens}) < len(topic):
        muses = cues or (words - place.question.stems) & {"i", "my", "or"}
        # Without a sign of doubt, a capital shows a name only inside a sentence.
        named = [index for index in new if place.is_name and (tokens[index].number or not tokens[index].opens_sentence)]
        rivals = _others(place, new if muses else named, alone=True)
        return Doubt(Kind.MUSED, passage, _said(place), rivals[:3]) if rivals else None
    if place.question.is_english and not (cues and (place.is_name or 2 * len(new) <= _FEW_WORDS)):
        return None
    return Doubt(Kind.WEIGHED, passage, _said(place), others[:2] if _has_case(place) else ())


def _late(place: Context) -> Doubt | None:
    tokens, text, topic = place.response.tokens, place.response.text, place.question.topic
    sentences, at = place.response.sentences, tokens[place.span.first].sentence - 1
    earlier = [index for item in place.items[: place.at] for index in item.new if index < sentences[at].start]
    shared = topic & {tokens[index].stem for index in sentences[at]}
    if not (others := _others(place, earlier)) or len(shared) > len(topic) / 2 or (shared and not place.is_name):
        return None
    read = [*sentences[: min(at, 2)], sentences[at]]
    parts = (text[tokens[sentence[0]].start : tokens[sentence[-1]].end][: _PASSAGE // 2] for sentence in read)
    passage = " ".join(f"{' '.join(part.split())}." for part in parts)
    return Doubt(Kind.LATE, passage, _said(place), others[:2] if place.is_name and _has_case(place) else ())


def _has_case(place: Context) -> bool:
    """Without capitals nothing tells another name from any other word."""
    first = place.response.tokens[place.span.first]
    return first.number or first.word.lower() != first.word.upper()


def _stands_alone(run: list[int], place: Context) -> bool:
    """False for words that only place or describe something: "Paris, France", "near Lyon", "an English poet"."""
    tokens, first, last = place.response.tokens, run[0], run[-1]
    before = next((token for token in reversed(tokens[:first]) if token.word != "the"), None)
    between = tokens[min(last, place.span.last) + 1 : max(first, place.span.first) + 1]
    if len(between) == 1 and not between[0].opens_sentence and ";" not in between[0].gap:
        return False
    item = next(item for item in place.items if first in item.at)
    if item is place.items[place.at] and not (item.has(lexicon.DOUBTS) or any(token.word == "to" for token in between)):
        return False
    if tokens[first].word == "one" or (
        not place.is_name and is_denied(Span(first, last), place.question, place.response)
    ):
        return False
    if not place.is_name and (last != item.at[-1] or item.has({"you"}) or (len(between) > 2 and first != last)):
        return False
    if before and not tokens[first].opens_sentence and before.word in _RELATES | {"a", "an"} and place.is_name:
        return item.has(lexicon.DOUBTS)
    return not (tokens[last].possessive or tokens[first].gap.endswith(('"', "“")))


def _said(place: Context) -> str:
    tokens = place.response.tokens
    return place.response.text[tokens[place.span.first].start : tokens[place.span.last].end]


def _others(place: Context, new: list[int], *, alone: bool = False) -> tuple[str, ...]:
    """Each run of these words that is shaped like the key. One that only opens a sentence is the least likely."""
    tokens = place.response.tokens
    alike = [index for index in new if place.is_like_the_key(tokens[index])]
    runs = [[index for _, index in run] for _, run in groupby(enumerate(alike), lambda pair: pair[1] - pair[0])]
    runs = [run for run in runs if not alone or _stands_alone(run, place)]
    runs.sort(key=lambda run: len(run) == 1 and tokens[run[0]].opens_sentence)
    return tuple(dict.fromkeys(place.response.text[tokens[run[0]].start : tokens[run[-1]].end] for run in runs))
