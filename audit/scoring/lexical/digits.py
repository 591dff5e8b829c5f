"""Numbers that name something, such as a telephone or an account. Their digits count, and their grouping does not."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from audit.scoring.lexical.tokens import Token

_EXTENSION = r",? ?(?:x|ext\.?|extension) ?"
_RUN = re.compile(rf"(?:\(?\+ ?|\((?=\d+\) ?-?\d))?\d+(?:(?:\) ?-?\(?|[ ./-]\(?|\(| - )\d+)*(?:{_EXTENSION}\d+)?")
_GLUED_BEFORE = re.compile(r"(?:[A-Za-z\d][_/-]?|\d[.,:])\Z")
_GLUED_AFTER = re.compile(r"[_/@-]?[A-Za-z\d]|[.,:]\d")
_CHUNK = re.compile(r"(?:\(?\+ ?\d+\)? )?(?:\(\d+\) )?\S+")
_QUANTITY = re.compile(r"\d+\.\d{1,2}")
# 00 is dialled for the plus, and North America writes its 1 without one.
_UNWRITTEN_PLUS = re.compile(r"^00(?=[1-9]\d{8})|^(?=1[2-9]\d{9}(?:x|$))")
_LONG = 7


@dataclass(frozen=True, slots=True)
class Digits:
    """`start` and `end` are offsets into its text."""

    start: int
    end: int
    digits: str  # With the plus of a calling code, and an x before an extension.

    def is_same(self, other: "Digits") -> bool:
        """A calling code that only one of them has makes no difference."""
        if self.digits.lstrip("+") == other.digits.lstrip("+"):
            return True
        one, another = (_UNWRITTEN_PLUS.sub("+", number.digits) for number in (self, other))
        if "+" not in one + another or one[-_LONG:] != another[-_LONG:]:
            return False
        from phonenumbers import MatchType, is_number_match

        return is_number_match(one, another) in (MatchType.EXACT_MATCH, MatchType.NSN_MATCH)


def read_digits(text: str, tokens: Sequence[Token]) -> Iterator[Digits]:
    """Each run of figures that is no part of a longer code, and each number in words or with commas."""
    for run in _RUN.finditer(text):
        start, end = run.span()
        if _GLUED_BEFORE.search(text, max(0, start - 2), start) or _QUANTITY.fullmatch(run[0]):
            continue
        if not _GLUED_AFTER.match(text, end):
            yield Digits(start, end, _figures(run[0]))
        # A space may also part a whole number from the next: "2025550143 24 hours a day".
        for at, chunk in enumerate(chunks := list(_CHUNK.finditer(text, start, end))):
            if len(chunks) == 1 or len(figures := _figures(chunk[0])) < _LONG:
                break
            if at + 1 == len(chunks) or not re.match(r"x|ext", chunks[at + 1][0]):
                yield Digits(*chunk.span(), figures)
    yield from _spoken(text, tokens)


def _spoken(text: str, tokens: Sequence[Token]) -> Iterator[Digits]:
    def is_spelled(token: Token) -> bool:
        whole = token.number and token.stem.isdecimal()
        return token.word == "oh" or (whole and not text[token.start : token.end].isdecimal())

    for spelled, run in groupby(tokens, is_spelled):
        if spelled:
            words = list(run)
            yield Digits(words[0].start, words[-1].end, "".join(word.stem.replace("oh", "0") for word in words))


def _figures(text: str) -> str:
    return "".join(str(int(mark)) if mark.isdecimal() else mark for mark in re.findall(r"[\d+x]", text))
