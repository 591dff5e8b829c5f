"""Postal addresses: where a key has one, and the ways of writing it."""

import re
from collections.abc import Iterator, Sequence

from audit.scoring.lexical.lexicon import PARTICLES, STATES, STREET_PARTS, STREETS
from audit.scoring.lexical.numerals import ORDINALS
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.tokens import Token

_NUMBERED = [(word, f"{value}{word[-2:]}") for word, value in ORDINALS.items()]  # "Fifth Avenue"
_SPELLINGS = [*STREETS, *STREET_PARTS, *STATES, *_NUMBERED]
_STREET = "|".join(word for group in STREETS for word in group)
_HAS_STREET = re.compile(rf"(?<!\w)\d+[a-z]?,? (?:\S+ ){{1,4}}(?:{_STREET})\b|\bbox \d", re.IGNORECASE)
_LABELS = "apartment|apt|unit|suite|ste|flat|number|no|zip|postcode|postal|code|in|at|on"
_BETWEEN = f"{_LABELS}|with|the|a|and|of|city|town|state|located"
_COUNTRY = re.compile(r"\W+(?:U\.?S\.?A?|U\.?K|United States(?: of America)?|United Kingdom)\W*$")
_PIECE = re.compile("|".join([*(rf"\b{name}\b" for name, _ in STATES), r"(\d+)(?:(?:st|nd|rd|th)\b)?|[^\W\d_]+"]))
_WITHIN = re.compile(r"[ ,.#/()'’\n-]{0,3}")


def find_addresses(text: str, tokens: Sequence[Token], question: Question) -> Iterator[tuple[int, int]]:
    """The offsets of each run of names and figures that holds a street, or that answers a question for an address."""
    is_bare = question.wants_address and not any(_is_of_a_sentence(token, question) for token in tokens)
    runs: list[list[Token]] = [[]]
    for index, token in enumerate(tokens):
        ended = token.opens_sentence and "." in token.gap and tokens[index - 1].end - tokens[index - 1].start > 4
        if ended or not _WITHIN.fullmatch(token.gap):
            runs.append([])
        links = token.word in PARTICLES or re.fullmatch(_LABELS, token.word)
        if not runs[-1]:
            if token.number or (token.content and token.stem not in question.stems and (token.capital or is_bare)):
                runs[-1].append(token)
        elif is_bare or token.capital or token.number or not token.gap or (links and _leads_on(index, tokens)):
            runs[-1].append(token)
        else:
            runs.append([])
    for run in filter(None, runs):
        written = text[run[0].start : run[-1].end]
        is_asked = question.wants_address and re.search(r"\d", written) and re.search(r"[^\W\d_]{3}", written)
        if is_asked or _HAS_STREET.search(written):
            yield run[0].start, run[-1].end


def _is_of_a_sentence(token: Token, question: Question) -> bool:
    """A little word that no address has, or one of the question's."""
    links = token.word in PARTICLES | {"in", "of", "the", "or"} or len(token.word) == 1
    return not (token.capital or token.number or links) and (not token.content or token.stem in question.topic)


def _leads_on(index: int, tokens: Sequence[Token]) -> bool:
    """The address goes on after "in" in "in Leeds", and not in "in 1990"."""
    following = tokens[index + 1 : index + 2]
    return any(token.capital or (token.number and tokens[index].content) for token in following)


def address_pattern(address: str) -> str:
    """All its parts in their order, each in full or abbreviated, whatever the punctuation and the labels."""
    pattern, was_number = "", False
    for piece in _PIECE.finditer(_COUNTRY.sub("", address).lower()):
        if re.fullmatch(_LABELS, piece[0]) and piece[0] != "in":
            continue
        forms = {form for group in _SPELLINGS if piece[0] in group for form in group} | {piece[0]}
        word = "|".join([*map(re.escape, sorted(forms)), *[rf"{piece[1]}(?:st|nd|rd|th)?"] * bool(piece[1])])
        least = int(was_number and bool(piece[1]))
        link = rf"[\W_]{{{least},6}}(?:(?:{_BETWEEN})[\W_]{{1,6}}){{0,5}}" if pattern else ""
        if piece[0] == "in":
            pattern += rf"(?:{link}(?:{word}))?"
        else:
            pattern, was_number = rf"{pattern}{link}(?:{word})", bool(piece[1])
    return pattern
