"""An accepted answer -> the words that a response must have, and those that it may leave out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

from audit.scoring.lexical import lexicon
from audit.scoring.lexical.identifiers import Identifier, read_identifiers
from audit.scoring.lexical.question import Question, is_inverted, read_question
from audit.scoring.lexical.sentences import LONGEST_TERM, fact_in, is_informative
from audit.scoring.lexical.tokens import Token, tokenize

_ASIDE = re.compile(r"(?<!\w)\((?!\+?\d+\) ?-?\d)([^()]*)\)")  # Not the area code of "(202) 555-0143".
_COMPOUND = re.compile(r"...(?:ide|[hfnr]ate)$")  # "hydrogen peroxide" is not hydrogen.
_SEASON = re.compile(r"^(?:the )?([12]\d{3})[-–]((?:\d\d){1,2})(?: season)?$")  # "1979-80" starts in 1979.
_PARTICLE = re.compile(r"(?<= )(D[aeiu]|L[ae]|Ma?c) (?=[A-Z])")  # "Di Caprio" is also written as one word.
_KIND_OF = re.compile(r"^(?:an? )?(?:form|type|kind|sort) of ", re.IGNORECASE)
_CLUB = re.compile(r"(?<=\w) A?\.?F\.?C\.?$")
_POLAR = {"yes": True, "true": True, "no": False, "false": False}
_SAME_THING = {
    tuple(token.stem for token in tokenize(name) if token.content): names
    for names in lexicon.SAME_THING
    for name in names
}
_SHORTEST_PART = 6  # Letters. Shorter words are too common to stand for a phrase: "whale", "acid", "cells".


class Kind(Enum):
    TERM = auto()  # A name, number or short phrase: its needed words, together.
    PERSON = auto()  # A term of which one name may stand alone.
    IDENTIFIER = auto()  # Its `identifiers`, and no words.
    STATEMENT = auto()  # A longer phrase, list or sentence: enough of its needed words, anywhere.
    POLAR = auto()  # Yes or no, and nothing else.
    SYMBOL = auto()  # No words at all, such as "+".


@dataclass(frozen=True, slots=True)
class Key:
    """One way of giving an answer: the words that a response must have for it."""

    text: str
    kind: Kind
    words: tuple[Token, ...] = ()
    needed: tuple[int, ...] = ()  # Indices into `words`.
    verbatim: bool = False  # Its words must come side by side and in order, since apart they tell nothing.
    partial: bool = False  # `needed` is a part of the phrase, which counts only if nothing replaces the rest.
    polarity: bool | None = None  # For a key that is, or opens with, yes or no.
    negative: bool = False  # The key has a negation of its own, so one in the response is no denial.
    identifiers: tuple[Identifier, ...] = ()  # Each must be there whole, besides the needed words.


@lru_cache(maxsize=4096)
def read_keys(question_text: str, answers: tuple[str, ...]) -> tuple[Key, ...]:
    """Read the answers as keys, one for each way of giving each. A blank answer gives none, so nothing matches it."""
    question = read_question(question_text)
    spellings = dict.fromkeys(spelling.strip() for answer in answers for spelling in _spellings(answer))
    return tuple(key for spelling in spellings if spelling for key in _read_answer(spelling, question))


def _spellings(answer: str) -> Iterator[str]:
    yield answer
    bare = _ASIDE.sub(" ", answer)
    if any(map(str.isalnum, bare)):
        yield bare
    yield from (aside for aside in _ASIDE.findall(answer) if aside.isupper() and len(aside) > 1)
    if len(bare.split()) <= 5 and " or " in bare:
        yield from (part for part in bare.split(" or ") if part.strip() not in ("more", "less", "so"))
    yield _PARTICLE.sub(r"\1", bare)
    yield _KIND_OF.sub("", bare)
    yield _CLUB.sub("", bare)
    if (season := _SEASON.search(bare)) and (int(season[1]) + 1) % 100 == int(season[2]) % 100:
        yield season[1]
    yield from _SAME_THING.get(tuple(token.stem for token in tokenize(bare) if token.content), ())


def _read_answer(text: str, question: Question) -> Iterator[Key]:
    tokens = tokenize(text)
    if not tokens:
        yield Key(text, Kind.SYMBOL)
        return
    polarity = None
    if tokens[0].word in _POLAR and (len(tokens) == 1 or tokens[1].clause != tokens[0].clause):
        polarity = _POLAR[tokens.pop(0).word]
        if all(token.stem in question.stems for token in tokens if token.content):
            yield Key(text, Kind.POLAR, polarity=polarity)
            return
    negative = any(token.word in lexicon.NEGATORS or token.word in ("rather", "instead", "unlike") for token in tokens)
    if len(tokens) == 2 and tokens[0].word in ("a", "an") and tokens[1].word in lexicon.UNITS:  # "a week"
        yield from _read_answer(f"one {tokens[1].word}", question)
        yield Key(text, Kind.TERM, tuple(tokens), (0, 1), verbatim=True)
        return
    if whole := _identified(text, tokens, question):
        yield replace(whole, polarity=polarity, negative=negative)
        return
    fact = fact_in(text, tokens, question)
    for part in filter(None, (fact, _name_in(fact, question), _option_in(fact, question))):
        for key in _read_phrase(text, part, question):
            yield replace(key, polarity=polarity, negative=negative)


def _identified(text: str, tokens: list[Token], question: Question) -> Key | None:
    """The key of an answer that is made of identifiers, or that gives the one which the question asks for."""
    if not (found := read_identifiers(text, tokens, question)):
        return None
    words = tuple(token for token in tokens if token.content)
    rest = tuple(
        index
        for index, word in enumerate(words)
        if is_informative(word, question)
        and word.word not in lexicon.HEDGES | lexicon.WEEKDAYS
        and not any(one.start <= word.start < one.end for one in found)
    )
    new = [one for one in found if not any(one.find(question, question.text, question.tokens))]
    if not rest:
        return Key(text, Kind.IDENTIFIER, words, identifiers=tuple(new or found))
    if not (answers := tuple(one for one in new if one.is_answer)):
        return None
    if question.has_two_parts:
        names = tuple(index for index in rest if words[index].capital and not words[index].opens_sentence)
        if names or len(answers) == 1:
            return Key(text, Kind.STATEMENT, words, names or rest, identifiers=answers)
    several = question.has_two_parts or question.allows_list
    return Key(text, Kind.IDENTIFIER, words, identifiers=answers if several else answers[:1])


def _option_in(tokens: list[Token], question: Question) -> list[Token]:
    """The side of an either/or question that a fuller key names: "(Adeline) *Virginia Woolf*"."""
    stems = {token.stem for token in tokens}
    options = [option for option in question.options if option & stems]
    return [token for token in tokens if token.stem in options[0]] if len(options) == 1 and options[0] <= stems else []


def _name_in(tokens: list[Token], question: Question) -> list[Token]:
    """A name without what describes or locates it: "the poet *John Keats*", "*Wembley Stadium* in London"."""
    first = next((index for index, token in enumerate(tokens) if token.capital and token.content), None)
    if first is None or len(tokens) > 8 or any(t.number or t.word in lexicon.QUALIFIERS for t in tokens[:first]):
        return []
    rest = tokens[first:]
    if not all(token.capital or token.word in ("in", "of", "the", "and") for token in rest) or len(rest[0].word) < 2:
        return []
    stop = next((index for index in range(len(rest)) if _ends_name(index, rest)), len(rest))
    name = rest[:stop]
    if question.allows_list or any(t.word in lexicon.NEGATORS or t.word == "and" for t in tokens[: first + stop]):
        return []
    is_part = len(name) < len(rest) or any(token.content for token in tokens[:first])
    return name if is_part and any(token.content and token.stem not in question.stems for token in name) else []


def _ends_name(index: int, tokens: list[Token]) -> bool:
    """Whether the name ends before this word: at "in", or at the "of" in "Hogwarts School of Witchcraft"."""
    word = tokens[index].word
    return word == "in" or (word == "of" and index > 1 and tokens[index - 1].word in ("school", "college", "academy"))


def _read_phrase(text: str, tokens: list[Token], question: Question) -> Iterator[Key]:
    negations = [token for token in tokens[1:] if token.word == "no" and not question.is_english]  # "célula no viva"
    words = tuple(token for token in tokens if _carries_meaning(token, tokens) or token in negations) or tuple(tokens)
    everything = tuple(range(len(words)))
    unasked = tuple(index for index in everything if words[index].stem not in question.stems)
    if name := _leading_name(words, tokens, question):
        yield Key(text, Kind.TERM, words, name, partial=True)
    if not unasked or any(word.unspaced for word in words):
        yield Key(text, Kind.TERM, words, everything, verbatim=True)
        if len(words) == 2 and words[0].number and (text[0].isdigit() or words[1].stem in question.stems):
            yield Key(text, Kind.TERM, words, (0,), partial=True)  # Without its counter: "1911年".
    elif not question.is_english and not _is_person(words, tokens, question):
        # Without a language's function words, only a short word in lower case can be told to carry little.
        needed = tuple(index for index in unasked if not _is_little(words[index])) or unasked
        yield Key(text, Kind.TERM if len(words) <= LONGEST_TERM + 2 else Kind.STATEMENT, words, needed)
    elif _is_person(words, tokens, question):
        yield from (Key(text, Kind.PERSON, words, (index,)) for index in _telling_names(words, unasked))
    elif len(words) > LONGEST_TERM + 2 or (len(unasked) > LONGEST_TERM and not _is_name(words)):
        yield Key(
            text, Kind.STATEMENT, words, tuple(i for i in unasked if is_informative(words[i], question)) or unasked
        )
    else:
        needed = tuple(index for index in unasked if not _may_be_left_out(index, words, question))
        if any(words[index].word not in lexicon.QUALIFIERS for index in needed):
            yield Key(text, Kind.TERM, words, needed)
            yield from (Key(text, Kind.TERM, words, part, partial=True) for part in _parts(words, needed, question))
        else:  # "Mexico City", asked about Mexico; "the North Sea"
            yield Key(text, Kind.TERM, words, everything, verbatim=True)


def _leading_name(words: tuple[Token, ...], tokens: list[Token], question: Question) -> tuple[int, ...]:
    """A name of several words, before where it is or is from: "*Yankee Stadium*, New York"."""
    if len(words) > 6 or question.allows_list or not all(word.capital or word.number for word in words):
        return ()
    for index, token in enumerate(tokens[2 : len(words)], start=2):
        if token.word in ("of", "in", "as") or token.gap == ", ":
            is_new = all(word.capital and word.stem not in question.stems for word in words[:index])
            return tuple(range(index)) if is_new and tuple(tokens[:index]) == words[:index] else ()
    return ()


def _parts(words: tuple[Token, ...], needed: tuple[int, ...], question: Question) -> Iterator[tuple[int, ...]]:
    """The shorter forms of a phrase, without its first or its last word: "(crested) penguin", "solar power (plant)"."""
    spells_out = "stand" in question.stems or "".join(word.word[0] for word in words) in question.stems
    is_name = all(word.capital for word in words)
    if len(needed) < 2 or spells_out or is_name or any(word.number for word in words):
        return
    for part, dropped, (left, right) in ((needed[1:], needed[0], needed[:2]), (needed[:-1], needed[-1], needed[-2:])):
        kept = [words[index].word for index in part if words[index].word not in lexicon.CONTRASTS]
        changes_meaning = (
            words[dropped].word in lexicon.CONTRASTS
            or (words[dropped].capital and words[left].capital and words[right].capital)
            or (part == (left,) and words[right].start > words[left].end + 2)  # "speed of light"
            or (_COMPOUND.search(words[-1].word) and (dropped == len(words) - 1 or len(part) == 1))
        )
        if not changes_meaning and len("".join(kept)) >= _SHORTEST_PART:
            yield part


def _carries_meaning(token: Token, tokens: list[Token]) -> bool:
    """Whether a word belongs in a key: a content word, or a function word used as a name, as in "vitamin A"."""
    if token.content or token.word == "may":
        return token.content or token.capital or len(tokens) <= 3
    if token.opens_sentence:
        return is_inverted(token) and len(tokens) == 2 and tokens[1].capital
    return len(token.word) == 1 and (token.capital or token is tokens[-1]) and len(tokens) <= 3


def _is_little(word: Token) -> bool:
    is_name = word.capital and not word.opens_sentence
    is_short = len(word.word) <= 3 and word.word.isascii() and word.word not in ("no", "non", "pas", "sin", "nie")
    return is_short and not (is_name or word.number or word.initials)


def _is_name(words: tuple[Token, ...]) -> bool:
    return all(word.capital for word in words) and words[0].clause == words[-1].clause


def _is_person(words: tuple[Token, ...], tokens: list[Token], question: Question) -> bool:
    if not 2 <= len(words) <= 5 or any(word.number or word.possessive or word.word in lexicon.KINDS for word in words):
        return False
    first = words[0]
    if first.word in lexicon.QUALIFIERS or any(token.word in ("and", "of", "the", "in") for token in tokens[1:]):
        return False
    named = (
        first.word in lexicon.GIVEN_NAMES or first.word in lexicon.TITLES or (first.initials and "." in words[1].gap)
    )
    if not any(token.capital for token in tokens):
        return named and question.wants_person
    return _is_name(words) and (named or question.wants_person)


def _telling_names(words: tuple[Token, ...], unasked: tuple[int, ...]) -> list[int]:
    """The names that identify a person alone: the last one that the question does not give, and a rare first name."""
    names = [index for index in unasked if words[index].word not in lexicon.TITLES and not words[index].initials]
    if len(words) - 1 in unasked and words[-1].word not in ("jr", "sr") and len(words) - 1 not in names:
        names.append(len(words) - 1)
    if not names:
        return [unasked[-1]]
    first = words[names[0]].word
    unusual = names[0] == 0 and len(first) > 4 and first not in lexicon.GIVEN_NAMES
    rare = len(names) > 1 and (unusual or first in lexicon.KNOWN_BY_FIRST_NAME)
    return [names[-1], names[0]] if rare else [names[-1]]


def _may_be_left_out(index: int, words: tuple[Token, ...], question: Question) -> bool:
    word = words[index]
    if word.number:
        return False
    if word.word in lexicon.HEDGES and not (word.capital and not word.opens_sentence):
        return any(other.number or other.word in lexicon.MONTHS for other in words)
    if any(other.number and other.word not in ("first", "second", "third") for other in words[:index]):
        return word.word not in ("bc", "bce") and (word.word in lexicon.UNITS or not word.capital)  # "eight legs"
    if word.clause == words[0].clause + 1 == words[-1].clause and all(other.capital for other in words):
        return not question.allows_list  # "Paris, France"
    return word.word in lexicon.KINDS or (word.word in lexicon.TITLES and index < len(words) - 1)
