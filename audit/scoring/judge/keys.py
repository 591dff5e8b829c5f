"""An accepted answer -> the words that a response must have, and those that it may leave out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache

from audit.scoring.judge.lexicon import FILLERS, GIVEN_NAMES, KINDS, MONTHS, QUALIFIERS, SAME_THING, TITLES, UNITS
from audit.scoring.judge.question import Question, is_inverted, read_question
from audit.scoring.judge.tokens import Token, tokenize

_ASIDE = re.compile(r"\(([^()]*)\)")
_POLAR = {"yes": True, "true": True, "no": False, "false": False}
_SAME_THING = {tuple(token.stem for token in tokenize(name)): names for names in SAME_THING for name in names}
LONGEST_TERM = 3  # A key with more words of its own than this is a statement.


class Kind(Enum):
    TERM = auto()  # A name, number or short phrase: its needed words, together.
    PERSON = auto()  # A term whose surname may stand alone.
    STATEMENT = auto()  # A longer phrase, list or sentence: enough of its needed words, anywhere.
    POLAR = auto()  # Yes or no, and nothing else.
    SYMBOL = auto()  # No words at all, such as "+".


@dataclass(frozen=True, slots=True)
class Key:
    text: str
    kind: Kind
    words: tuple[Token, ...] = ()
    needed: tuple[int, ...] = ()  # Indices into `words`.
    polarity: bool | None = None  # For a key that is, or opens with, yes or no.


@lru_cache(maxsize=4096)
def read_keys(question_text: str, answers: tuple[str, ...]) -> tuple[Key, ...]:
    """One key for each way of giving each answer. A blank answer gives none, so nothing matches it."""
    question = read_question(question_text)
    spellings = dict.fromkeys(spelling.strip() for answer in answers for spelling in _spellings(answer))
    return tuple(_read_key(spelling, question) for spelling in spellings if spelling)


def _spellings(answer: str) -> Iterator[str]:
    yield answer
    bare = _ASIDE.sub(" ", answer)
    if any(map(str.isalpha, bare)):
        yield bare
    yield from (aside for aside in _ASIDE.findall(answer) if aside.isupper() and len(aside) > 1)
    if len(bare.split()) <= 6 and " or " in bare:
        yield from (part for part in bare.split(" or ") if part.strip() not in ("more", "less", "so"))
    yield from _SAME_THING.get(tuple(token.stem for token in tokenize(bare) if token.content), ())


def _read_key(text: str, question: Question) -> Key:
    tokens = tokenize(text)
    if not tokens:
        return Key(text, Kind.SYMBOL)
    polarity = None
    if tokens[0].word in _POLAR and (len(tokens) == 1 or tokens[1].clause != tokens[0].clause):
        polarity = _POLAR[tokens.pop(0).word]
        if all(token.stem in question.stems for token in tokens if token.content):
            return Key(text, Kind.POLAR, polarity=polarity)
    words = tuple(token for token in tokens if _carries_meaning(token, tokens)) or tuple(tokens)
    own = [index for index, word in enumerate(words) if word.stem not in question.stems]
    if not own:
        return Key(text, Kind.TERM, words, tuple(range(len(words))), polarity)
    if len(words) > LONGEST_TERM + 2 or (len(own) > LONGEST_TERM and not _is_name(words) and not _is_date(words)):
        own = [index for index in own if words[index].word not in FILLERS or words[index].capital] or own
        if len(own) > LONGEST_TERM:
            return Key(text, Kind.STATEMENT, words, tuple(own), polarity)
    if _is_person(words, tokens, question):
        names = [index for index in own if words[index].word not in TITLES and not words[index].initials]
        if words[-1].word not in ("jr", "sr") and len(words) - 1 in own:
            names.append(len(words) - 1)
        return Key(text, Kind.PERSON, words, tuple(names[-1:] or own), polarity)
    needed = [index for index in own if not _may_be_left_out(index, words, question)]
    if not needed or all(words[index].word in QUALIFIERS for index in needed):
        needed = list(range(len(words))) if len(words) <= LONGEST_TERM else own
    return Key(text, Kind.TERM, words, tuple(needed), polarity)


def _carries_meaning(token: Token, tokens: list[Token]) -> bool:
    """Content words, and function words used as names: "vitamin A", "May 5", "Will Smith"."""
    if token.content or token.word == "may":
        return token.content or token.capital or len(tokens) <= 3
    if token.opens_sentence:
        return is_inverted(token) and len(tokens) == 2 and tokens[1].capital
    return len(token.word) == 1 and (token.capital or token is tokens[-1]) and len(tokens) <= 3


def _is_name(words: tuple[Token, ...]) -> bool:
    return all(word.capital for word in words) and words[0].clause == words[-1].clause


def _is_date(words: tuple[Token, ...]) -> bool:
    return any(word.word in MONTHS for word in words) and all(word.number or word.word in MONTHS for word in words)


def _is_person(words: tuple[Token, ...], tokens: list[Token], question: Question) -> bool:
    if not 2 <= len(words) <= 5 or any(word.number or word.possessive or word.word in KINDS for word in words):
        return False
    if words[0].word in QUALIFIERS or any(token.word in ("and", "of", "the") for token in tokens[1:]):
        return False
    named = words[0].word in GIVEN_NAMES or words[0].word in TITLES or (words[0].initials and "." in words[1].gap)
    if not any(token.capital for token in tokens):
        return named and question.wants_person
    return _is_name(words) and (named or question.wants_person)


def _may_be_left_out(index: int, words: tuple[Token, ...], question: Question) -> bool:
    word = words[index]
    if _is_date(words):
        return question.wants_year and not (word.number and len(word.stem) == 4)
    if word.number:
        return False
    if words[0].number and words[0].word not in ("first", "second", "third"):
        return word.word not in ("bc", "bce") and (word.word in UNITS or not word.capital)  # "eight legs"
    if word.clause == words[0].clause + 1 == words[-1].clause and all(other.capital for other in words):
        return not question.allows_list  # "Paris, France"
    return word.word in KINDS or (word.word in TITLES and index < len(words) - 1)
