"""Where a key appears in a text, however it is used there."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from audit.scoring.judge.keys import Key, Kind
from audit.scoring.judge.lexicon import GIVEN_NAMES, KINDS, NICKNAMES, PERSON_NOUNS, QUALIFIERS, TITLES, UNITS
from audit.scoring.judge.question import Question
from audit.scoring.judge.tokens import Token


class Span(NamedTuple):
    """The indices of a first and a last token."""

    first: int
    last: int


def find_term(key: Key, question: Question, tokens: Sequence[Token]) -> Iterator[Span]:
    """Each place where the needed words of a short key stand together, and name nothing else."""
    anchor = key.words[key.needed[0]]
    joined = "".join(word.word for word in key.words)
    acronym = "".join(word.word[0] for word in key.words) if len(key.words) > 2 else None
    for index, token in enumerate(tokens):
        if len(key.words) > 1 and not anchor.number and token.word == joined:  # "Spiderman"
            yield Span(index, index)
        elif token.word == acronym and token.initials and token.content and token.stem not in question.stems:
            yield Span(index, index)
        elif token.stem == anchor.stem:
            found = _gather(key, tokens, index)
            if found and not _names_something_else(key, found, question, tokens):
                yield Span(min(found.values()), max(found.values()))
        elif index and token.gap in ("-", " ") and tokens[index - 1].word + token.word == joined:  # "basket-ball"
            if token.content and tokens[index - 1].content and not token.number:
                yield Span(index - 1, index)


def _gather(key: Key, tokens: Sequence[Token], anchor: int) -> dict[int, int] | None:
    """Key word index -> token index, for the key's words near `anchor`; None if a needed one is absent."""
    found = {key.needed[0]: anchor}
    reach = len(key.words) + (2 if all(word.capital for word in key.words) else 5)
    if len(key.words[key.needed[0]].word) == 1 and not key.words[key.needed[0]].word.isascii():
        run = [token.stem for token in tokens[max(0, anchor - key.needed[0]) :][: len(key.words)]]
        whole = run == [word.stem for word in key.words]
        return {index: anchor - key.needed[0] + index for index in range(len(run))} if whole else None
    for index, word in enumerate(key.words):
        if index in found:
            continue
        expected = anchor + index - key.needed[0]
        slack = reach if index in key.needed else 2
        near = range(max(0, expected - slack), min(len(tokens), expected + slack + 1))
        places = [at for at in near if tokens[at].stem == word.stem and at not in found.values()]
        if places:
            found[index] = min(places, key=lambda at: abs(at - expected))
        elif index in key.needed:
            return None
    return found


def _names_something_else(key: Key, found: dict[int, int], question: Question, tokens: Sequence[Token]) -> bool:
    first, last = min(found.values()), max(found.values())
    before = tokens[first - 1] if first and tokens[first - 1].clause == tokens[first].clause else None
    after = tokens[last + 1] if last + 1 < len(tokens) and not tokens[last + 1].opens_sentence else None
    if len(found) == 1 and _is_ordinary_word(key.words[key.needed[0]], tokens[first], after):
        return True
    if before and before.word == "new" and before.capital and tokens[first].capital:
        return True
    if key.kind is Kind.PERSON:
        return _is_another_person(key, found, before, after, tokens)
    if key.words[0].number and after and len(key.words) > 1:
        units = {UNITS[word.word] for word in key.words if word.word in UNITS}
        stated = next((UNITS[token.word] for token in tokens[first + 1 : first + 3] if token.word in UNITS), None)
        return bool(units) and stated is not None and stated not in units
    if after and max(found) + 1 < len(key.words):  # "Victoria Falls" for "Lake Victoria" is caught below.
        missing = key.words[max(found) + 1]
        if after.capital and after.content and after.gap == missing.gap and not _could_be(after, missing):
            return after.word not in KINDS or missing.word in KINDS
    if before and min(found) > 0 and _is_name_word(before) and before.word not in TITLES:
        return before.stem not in question.stems and not _could_be(before, key.words[min(found) - 1])
    return False


def _is_ordinary_word(word: Token, token: Token, after: Token | None) -> bool:
    """A key such as "May", "It" or "US" is not found in every sentence that has the little word."""
    if word.content and word.word != "us":
        return False
    if token.opens_sentence:
        return after is not None and after.clause == token.clause and after.word != "is" and not token.initials
    return not token.capital and after is not None


def _is_another_person(
    key: Key, found: dict[int, int], before: Token | None, after: Token | None, tokens: Sequence[Token]
) -> bool:
    name, token = key.words[key.needed[0]], tokens[found[key.needed[0]]]
    if any(index < key.needed[0] and key.words[index].word not in TITLES for index in found):
        return False
    if token.word != name.word or (not token.capital and tokens[0].capital and len(found) == 1):
        return True  # "William" is not "Williams", nor "a king" Stephen King.
    if after and after.gap == " " and _is_name_word(after) and after.word not in TITLES and not token.possessive:
        return True  # The name is someone's first: "James Joyce" for "Henry James".
    if before is None or before.possessive or before.word in TITLES or before.word in PERSON_NOUNS:
        return False
    given = [word for word in key.words[: key.needed[0]] if word.word not in TITLES]
    rival = _is_name_word(before) or before.word in GIVEN_NAMES or (before.initials and "." in token.gap)
    return rival and bool(given) and not any(_could_be(before, word) for word in given)


def _is_name_word(token: Token) -> bool:
    return (
        token.capital
        and token.content
        and not (token.opens_sentence and token.word.endswith("ly") and token.word not in GIVEN_NAMES)
    )


def _could_be(one: Token, other: Token) -> bool:
    """Whether one word may be short for the other: an initial, a clipped form or a nickname."""
    short, long = sorted((one, other), key=lambda token: len(token.word))
    if short.initials or len(short.word) == 1:
        return short.word[0] == long.word[0]
    if short.word in QUALIFIERS or long.word in QUALIFIERS:
        return long.word.startswith(short.word)
    return long.word.startswith(short.word) or any(one.word in group and other.word in group for group in NICKNAMES)
