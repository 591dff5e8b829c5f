"""Two words that differ in writing and may still mean the same."""

import re
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from audit.scoring.lexical.lexicon import FUNCTION_WORDS
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.tokens import Token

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
# Not those of two letters, which end other names and words: "Robertson", "Danielle", "director".
_RUN_ON = frozenset(word for word in FUNCTION_WORDS if len(word) > 2)
_SHORTEST = 5
_DECIMAL = re.compile(r"-?\d{1,12}(?:\.\d{1,15})?")
_FOOTNOTED_YEAR = re.compile(r"(?:1\d|20)\d\d[1-9]{1,2}")


def same_word(word: Token, token: Token, question: Question) -> bool:
    """Whether `token` says the key's `word`. A variant that the question itself uses gives nothing away."""
    if word.stem == token.stem:
        return True
    if word.number != token.number or token.stem in question.stems:
        return False
    if word.number:
        return _is_rounded(word, token) or (question.wants_time and _is_footnoted(word, token))
    if word.capital and token.capital and len(word.word) >= _SHORTEST and _sound(word.word) == _sound(token.word):
        return True
    return is_derived(word, token) or _is_run_on(word.word, token.word)


def _is_run_on(word: str, text: str) -> bool:
    """A space went missing: "theheart", "Parisduring"."""
    return len(word) >= _SHORTEST and (text == "the" + word or (text.startswith(word) and text[len(word) :] in _RUN_ON))


def is_derived(one: Token, other: Token) -> bool:
    """A noun and its adjective: "Germany" and "German"."""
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


def _is_footnoted(year: Token, token: Token) -> bool:
    """As in "on May 29, 20181"."""
    return (
        token.stem[:4] == year.stem
        and token.end - token.start == len(token.stem)
        and bool(_FOOTNOTED_YEAR.fullmatch(token.stem))
    )


def _is_rounded(one: Token, other: Token) -> bool:
    """A decimal, and the same to three or more figures: 3.14159 and 3.14."""
    if "." not in one.stem + other.stem or not (_DECIMAL.fullmatch(one.stem) and _DECIMAL.fullmatch(other.stem)):
        return False
    short, long = sorted((Decimal(one.stem), Decimal(other.stem)), key=lambda value: value.as_tuple().exponent)[::-1]
    return len(short.as_tuple().digits) >= 3 and long.quantize(short, ROUND_HALF_UP) == short
