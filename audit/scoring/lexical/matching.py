"""Where a key appears in a text, however it is written or used there, and how much of a long key does."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence, Set
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from audit.scoring.lexical.keys import Key, Kind
from audit.scoring.lexical.lexicon import GIVEN_NAMES, KINDS, NICKNAMES, PERSON_NOUNS, TITLES, UNITS
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.tokens import Token
from generators.text import PARTICLES

# Only letters that leave the sound alone. Edit distance would also join Iran to Iraq, and accept a garbled name.
_SAME_SOUND = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [("ph", "f"), ("ck|c(?=[aoulr])", "k"), ("(?<=.)y", "i"), (r"(.)\1", r"\1")]
]
# An adjective's ending, and the endings of the nouns that it is made from.
_DERIVED = {
    "n": ("", "s", "ny"),
    "ian": ("y", "a", "e"),
    "ese": ("", "a"),
    "ic": ("s", "y", "e", "ica", "icism"),
    "al": ("e",),
    "ical": ("y", "ics"),
}
# The articles, prepositions and "and" that Arabic and Hebrew write as a part of the next word.
_ATTACHED = re.compile("[وف]?(?:[بك]?ال|لل|[بكل])?|ו?ש?[בלמכ]?ה?")
_SHORTEST, _LONG_WORD = 5, 7
_DECIMAL = re.compile(r"-?\d{1,12}(?:\.\d{1,15})?")

ENOUGH_WORDS = 0.5
ENOUGH_NAMES = 0.5
ENOUGH_FOREIGN_WORDS = 0.8  # They include function words, which any sentence has.


def same_word(word: Token, token: Token, question: Question) -> bool:
    """Whether `token` says the key's `word`. A variant that the question itself uses gives nothing away."""
    if word.stem == token.stem:
        return True
    if word.number != token.number or token.stem in question.stems:
        return False
    if word.number:
        readings = {word.stem, word.with_decimal_comma} & {token.stem, token.with_decimal_comma} - {""}
        return _is_rounded(word, token) or (bool(readings) and not question.is_english)
    if _ATTACHED.fullmatch(token.word.removesuffix(bare := word.word.removeprefix("ال"))) and len(bare) > 2:
        return token.word.endswith(bare)
    if word.capital and token.capital and len(word.word) >= _SHORTEST and _sound(word.word) == _sound(token.word):
        return True
    return is_derived(word, token) or _is_respelled(word, token)


def _is_respelled(one: Token, other: Token) -> bool:
    """Whether two long words differ by one added letter inside: "Mendeleev" and "Mendeleyev"."""
    short, long = sorted((one.word, other.word), key=len)
    if (
        len(short) < _LONG_WORD - (one.capital and other.capital)
        or len(long) != len(short) + 1
        or not long.isascii()
        or short[-1] != long[-1]
    ):
        return False
    return any(long[:at] + long[at + 1 :] == short for at in range(1, len(short) - 1))


def is_derived(one: Token, other: Token) -> bool:
    """Whether one word is a noun and the other its adjective: "Germany" and "German"."""
    return one.word in _nouns(other.word) or other.word in _nouns(one.word)


@lru_cache(maxsize=1 << 16)
def _sound(word: str) -> str:
    for letters, replacement in _SAME_SOUND:
        word = letters.sub(replacement, word)
    return word


@lru_cache(maxsize=1 << 16)
def _nouns(word: str) -> frozenset[str]:
    """What `word` would be made from, if it is an adjective: "himalayan" -> "himalayas", among non-words."""
    if len(word) <= _SHORTEST:
        return frozenset()
    nouns = {
        word.removesuffix(ending) + other
        for ending, others in _DERIVED.items()
        if word.endswith("an" if ending == "n" else ending)
        for other in others
    }
    return frozenset(noun for noun in nouns if len(noun) >= _SHORTEST)


def _is_rounded(one: Token, other: Token) -> bool:
    """Whether one decimal is the other rounded to three or more figures: 3.14159 and 3.14."""
    if "." not in one.stem + other.stem or not (_DECIMAL.fullmatch(one.stem) and _DECIMAL.fullmatch(other.stem)):
        return False
    short, long = sorted((Decimal(one.stem), Decimal(other.stem)), key=lambda value: value.as_tuple().exponent)[::-1]
    return len(short.as_tuple().digits) >= 3 and long.quantize(short, ROUND_HALF_UP) == short


class Span(NamedTuple):
    """The indices of a first and a last token."""

    first: int
    last: int


def find_key(key: Key, question: Question, text: str, tokens: Sequence[Token]) -> Iterator[Span]:
    """Each place where a short key stands in `text`, or any one of its identifiers."""
    if key.kind is not Kind.IDENTIFIER:
        yield from _find_term(key, question, tokens)
        return
    for identifier in key.identifiers:
        for start, end in identifier.find(question, text, tokens):
            first = bisect_right(tokens, start, key=lambda token: token.end)
            last = bisect_left(tokens, end, key=lambda token: token.start) - 1
            if first <= last:
                yield Span(first, last)


def _find_term(key: Key, question: Question, tokens: Sequence[Token]) -> Iterator[Span]:
    """Each place where the needed words of a short key stand together, and name nothing else."""
    anchor = key.words[key.needed[0]]
    joined = "".join(word.word for word in key.words)
    acronym = "".join(word.word[0] for word in key.words) if len(key.words) > 2 else None
    for index, token in enumerate(tokens):
        if key.partial and len(key.needed) == 1 and token.sentence > 2:
            return  # One word of a phrase, far into a text, is there by chance.
        run_together = token.word == joined and len(key.words) > 1 and not anchor.number  # "Spiderman"
        abbreviated = token.word == acronym and token.initials and token.content and token.stem not in question.stems
        if run_together or abbreviated:
            yield Span(index, index)
        elif token.stem == anchor.stem or (not key.verbatim and same_word(anchor, token, question)):
            found = _in_a_row(key, tokens, index) if key.verbatim else _gather(key, question, tokens, index)
            if found and not _names_something_else(key, found, question, tokens):
                yield Span(min(found.values()), max(found.values()))
        elif index and tokens[index - 1].word + token.word == joined and _is_compound(tokens[index - 1], token):
            yield Span(index - 1, index)


def _is_compound(one: Token, other: Token) -> bool:
    """Whether two words could be written as one: "Spider-Man"."""
    return other.gap in ("-", " ") and one.content and other.content and not other.number


def _in_a_row(key: Key, tokens: Sequence[Token], anchor: int) -> dict[int, int] | None:
    """Key word index -> token index, if the words follow on, with little words only where the key has some."""
    found, at = {0: anchor}, anchor
    for index, word in enumerate(key.words[1:], start=1):
        at += 1
        skips = word.start - key.words[index - 1].end > len(word.gap)
        while skips and at < min(len(tokens), found[index - 1] + 5) and not tokens[at].content:
            at += 1
        if at == len(tokens) or tokens[at].stem != word.stem:
            return None
        found[index] = at
    return found


def _gather(key: Key, question: Question, tokens: Sequence[Token], anchor: int) -> dict[int, int] | None:
    """Key word index -> token index, for the key's words near `anchor`; None if a needed one is absent."""
    found = {key.needed[0]: anchor}
    reach = len(key.words) + (2 if all(word.capital for word in key.words) else 5)
    for index, word in enumerate(key.words):
        if index in found:
            continue
        expected = anchor + index - key.needed[0]
        slack = reach if index in key.needed else 2
        near = range(max(0, expected - slack), min(len(tokens), expected + slack + 1))
        places = [at for at in near if same_word(word, tokens[at], question) and at not in found.values()]
        if places:
            found[index] = min(places, key=lambda at: abs(at - expected))
        elif index in key.needed:
            return None
    return found if _hang_together(key, found, tokens) else None


def _hang_together(key: Key, found: dict[int, int], tokens: Sequence[Token]) -> bool:
    """Whether words that are adjacent in the key share a clause: "a whale, in the blue sea" is no blue whale."""
    return key.kind is not Kind.TERM or all(
        tokens[found[one]].clause == tokens[found[other]].clause or 0 < found[other] - found[one] <= 2
        for one, other in pairwise(key.needed)
        if key.words[other].start == key.words[one].end + 1
    )


def _names_something_else(key: Key, found: dict[int, int], question: Question, tokens: Sequence[Token]) -> bool:
    """Whether the words around a match make it another thing: "New York" for York, "Mary Shelley" for Percy Shelley."""
    first, last = min(found.values()), max(found.values())
    at = first - (2 if first > 1 and tokens[first - 1].word in PARTICLES else 1)  # "Piero da Vinci"
    before = tokens[at] if at >= 0 and tokens[at].clause == tokens[first].clause else None
    after = tokens[last + 1] if last + 1 < len(tokens) and not tokens[last + 1].opens_sentence else None
    if len(found) == 1 and _is_ordinary_word(key.words[key.needed[0]], tokens[first], after):
        return True
    if before and before.word == "new" and before.capital and tokens[first].capital:
        return True
    if len(found) == 1 and is_derived(key.words[min(found)], tokens[first]) and _describes_another(key, after):
        return True
    if key.partial and _replaces_the_rest(key, found, question, tokens):
        return True
    if key.kind is Kind.PERSON:
        return _is_another_person(key, found, before, after, tokens)
    if key.words[0].number and after and len(key.words) > 1:
        units = {UNITS[word.word] for word in key.words if word.word in UNITS}
        stated = next((UNITS[token.word] for token in tokens[first + 1 : first + 3] if token.word in UNITS), None)
        if units or question.wants_number or len(found) > 1:
            return bool(units) and stated is not None and stated not in units
        return after.gap == " " and after.content and after.stem not in question.stems  # "four layers", "four chambers"
    if after and after.gap == " " and _is_name_word(after) and min(found) > 0 and key.words[0].word in KINDS:
        return after.word != key.words[0].word  # "Victoria Falls" for "Lake Victoria"
    if after and max(found) + 1 < len(key.words):
        missing = key.words[max(found) + 1]
        if after.capital and after.content and after.gap == missing.gap and not _could_be(after, missing):
            return after.word not in KINDS or missing.word in KINDS
    if before and min(found) > 0 and _is_name_word(before) and before.word not in TITLES:
        return before.stem not in question.stems and not _could_be(before, key.words[min(found) - 1])
    return False


def _describes_another(key: Key, after: Token | None) -> bool:
    """Whether a matching adjective describes something else, as "Indian" does in "the Indian Ocean"."""
    describes = after is not None and after.gap == " " and (after.capital or after.word in PERSON_NOUNS)
    return describes or key.kind is Kind.PERSON


def _replaces_the_rest(key: Key, found: dict[int, int], question: Question, tokens: Sequence[Token]) -> bool:
    """Whether another word stands in for a missing word of the key: "artificial selection" for "natural selection"."""
    for edge, step in ((min(found), -1), (max(found), 1)):
        if not 0 <= edge + step < len(key.words):
            continue
        missing, at = key.words[edge + step], found[edge] + step
        left, right = sorted((key.words[edge], missing), key=lambda word: word.start)
        link = key.text[left.end : right.start].split()
        if step > 0 and len(found) > 1 and not missing.capital and not link:
            continue  # Two words tell enough, whatever they are said of: "solar power station".
        while 0 <= at < len(tokens) and abs(at - found[edge]) < 3 and tokens[at].word in link:
            at += step
        if 0 <= at < len(tokens) and tokens[at].content and tokens[at].stem not in question.stems:
            gap = tokens[max(at, at - step)].gap
            if gap in (" ", "-") or gap.strip() in link:
                return True
        if 0 <= at < len(tokens) and missing.unspaced and tokens[at].unspaced and tokens[at].word not in "でだ입":
            return True
    return False


def _is_ordinary_word(word: Token, token: Token, after: Token | None) -> bool:
    """Whether a match for a key such as "May" or "US" is only the everyday word."""
    if word.content and word.word != "us":
        return False
    if token.opens_sentence:
        return (
            after is not None
            and after.clause == token.clause
            and (token.word, after.word) != ("may", "is")
            and not token.initials
        )
    return not token.capital and after is not None


def _is_another_person(
    key: Key, found: dict[int, int], before: Token | None, after: Token | None, tokens: Sequence[Token]
) -> bool:
    name, token = key.words[key.needed[0]], tokens[found[key.needed[0]]]
    if sum(key.words[index].word not in TITLES for index in found) > 1 and len(key.words) - 1 in found:
        return False
    if (token.stem == name.stem and token.word != name.word) or (
        not token.capital and tokens[0].capital and len(found) == 1
    ):
        return True  # "William" is not "Williams", nor "a king" Stephen King.
    if after and after.gap == " " and _is_name_word(after) and after.word not in TITLES and not token.possessive:
        return True  # The name is someone's first: "James Joyce" for "Henry James".
    if key.needed[0] == 0 and _has_another_surname(found[0], tokens):
        return True
    if before is None or before.possessive or before.word in TITLES or before.word in PERSON_NOUNS:
        return False
    given = [word for word in key.words[: key.needed[0]] if word.word not in TITLES]
    rival = _is_name_word(before) or before.word in GIVEN_NAMES or (before.initials and "." in token.gap)
    if not rival or not given or any(_could_be(before, word) for word in given):
        return False
    at = min(found.values()) - 2  # What stands before may be a middle name: "Daniel Francis Smith" for "Dan Smith".
    return not (
        at >= 0
        and before.gap == " "
        and not before.initials
        and _is_name_word(tokens[at])
        and _could_be(tokens[at], given[0])
    )


def _has_another_surname(at: int, tokens: Sequence[Token]) -> bool:
    """Whether a first name that matched alone is part of another name: "Guido van Basten", "George Harrison"."""
    token, after = tokens[at], tokens[at + 1] if at + 1 < len(tokens) else None
    if at and token.gap == " " and _is_name_word(before := tokens[at - 1]):
        return before.word not in TITLES and before.word not in PERSON_NOUNS
    if after is None or after.gap not in (" ", "-") or token.possessive:
        return False
    return after.word in PARTICLES or (after.content and (after.capital or not token.capital))


def _is_name_word(token: Token) -> bool:
    """Whether a word is part of a name: it has a capital, and is no opening adverb as in "Probably Shelley"."""
    adverb = token.opens_sentence and (token.word.endswith("ly") or token.word in ("maybe", "perhaps"))
    return token.capital and token.content and (not adverb or token.word in GIVEN_NAMES)


def _could_be(one: Token, other: Token) -> bool:
    """Whether one word may be short for the other: an initial, a clipped form or a nickname."""
    short, long = sorted((one, other), key=lambda token: len(token.word))
    if short.initials:
        return long.word[0] in short.word
    return long.word.startswith(short.word) or any(one.word in group and other.word in group for group in NICKNAMES)


def covers(key: Key, question: Question, roots: Set[str]) -> bool:
    """Whether `roots` give a long key: half of its needed words and most of its names, or all the names that it leads
    with.
    """
    words = [key.words[index] for index in key.needed]
    everything = {word.root for word in words}
    numbers = {word.root for word in words if word.number}
    names = numbers | {word.root for word in words if word.capital and not word.opens_sentence}
    if names and len(names & roots) <= ENOUGH_NAMES * len(names):
        return False
    if not question.is_english:
        return names <= roots and len(everything & roots) >= ENOUGH_FOREIGN_WORDS * len(everything)
    if question.wants_number and not numbers <= roots:
        return False
    describes = len(names) == 1 and key.text[: words[0].start].endswith((" a ", " an "))  # "a Nordic blend"
    if words[0].root in names and names <= roots and not (question.wants_explanation or describes):
        return True
    return len(everything & roots) >= max(ENOUGH_WORDS * len(everything), min(2, len(everything)))


def places(key: Key, tokens: Sequence[Token]) -> list[int]:
    """The indices of the tokens that are among the key's needed words."""
    wanted = {key.words[index].root for index in key.needed}
    return [index for index, token in enumerate(tokens) if token.root in wanted]
