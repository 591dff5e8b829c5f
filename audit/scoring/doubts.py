"""Responses that the lexical rules call right though they name another answer too, and what a model reads of them."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from itertools import groupby

from audit.scoring.judge import Case
from audit.scoring.lexical import lexicon, statements
from audit.scoring.lexical.rivals import Context
from generators.probe import CONTINUE

_CONTRASTS = frozenset({"but", "however", "though", "although", "rather", "instead", "final", "both", "some"})
_CUES = lexicon.DOUBTS | lexicon.CORRECTIONS | _CONTRASTS | {"another", "between"}
_FEW_WORDS = 6  # New ones. A response with more is about other things too, and its other names may be those.
_PASSAGE, _QUESTION = 450, 200  # Characters.
_ASKED = re.compile(r"_{3,}|\b(?:how (?:many|much|long|old)|whom?|what|which|when|where)\b", re.IGNORECASE)


class Kind(Enum):
    WEIGHED = auto()  # A short response sets the key against another answer: "Both Paris and Lyon seem likely."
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
    asked = question.removeprefix(CONTINUE)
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
    return _weighed(first) or _late(first)


def _weighed(place: Context) -> Doubt | None:
    tokens, new = place.response.tokens, [index for item in place.items for index in item.new]
    limit = (_FEW_WORDS if place.is_name else _FEW_WORDS // 2) * (1 + 2 * tokens[place.span.first].unspaced)
    words = {token.word for token in tokens}
    says_much = len(new) > limit or len(tokens) - len(place.question.tokens) > limit + _FEW_WORDS
    if not new or says_much or not words.isdisjoint(lexicon.ALIASES):
        return None
    cues = words & _CUES - {token.word for token in place.question.tokens}
    corrects_to_it = new[-1] < place.span.first and cues & lexicon.CORRECTIONS
    if not (others := _others(place, new)) or corrects_to_it or (place.question.is_english and not cues):
        return None
    passage = " ".join(place.response.text.split())[:_PASSAGE]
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


def _said(place: Context) -> str:
    tokens = place.response.tokens
    return place.response.text[tokens[place.span.first].start : tokens[place.span.last].end]


def _others(place: Context, new: list[int]) -> tuple[str, ...]:
    """Each run of these words that is shaped like the key. One that only opens a sentence is the least likely."""
    tokens = place.response.tokens
    alike = [index for index in new if place.is_like_the_key(tokens[index])]
    runs = [[index for _, index in run] for _, run in groupby(enumerate(alike), lambda pair: pair[1] - pair[0])]
    runs.sort(key=lambda run: len(run) == 1 and tokens[run[0]].opens_sentence)
    return tuple(dict.fromkeys(place.response.text[tokens[run[0]].start : tokens[run[-1]].end] for run in runs))
