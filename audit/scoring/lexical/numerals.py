"""Numbers in digits, words and Roman numerals, all spelled one way."""

import unicodedata
from collections.abc import Sequence
from decimal import Decimal

_CARDINALS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth fortieth fiftieth sixtieth
    seventieth eightieth ninetieth"""
_VALUES = [*range(20), *range(20, 100, 10)]
ORDINALS = dict(zip(_ORDINALS.split(), _VALUES, strict=True))
_SMALL = dict(zip(_CARDINALS.split(), _VALUES, strict=True)) | ORDINALS
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
NUMBER_WORDS = frozenset(_SMALL) | frozenset(_SCALES)

_ROMAN_UNITS = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
ROMAN = {"x" * (value // 10) + _ROMAN_UNITS[value % 10]: str(value) for value in range(1, 30)}


def spell_digits(digits: str) -> str:
    """`1,200.50` -> `1200.5`, from the digits of any script."""
    plain = "".join(str(unicodedata.decimal(char, char)) for char in digits if char != ",")
    whole, _, fraction = plain.partition(".")
    return f"{whole.lstrip('0') or '0'}.{fraction.rstrip('0')}".rstrip(".")


def read_number(words: Sequence[str]) -> tuple[str, int]:
    """The number that `words` start with, and how many words it takes: `two hundred and six bones` -> ("206", 4).

    The first word is in `NUMBER_WORDS`, or comes from `spell_digits`.
    """
    first = words[0]
    if first not in NUMBER_WORDS and (len(words) == 1 or words[1] not in _SCALES or len(first) > 20):
        return first, 1
    if year := _spoken_year(words):
        return year
    total, group = Decimal(0), Decimal(_SMALL.get(first, 1 if first in _SCALES else first))
    used = 0 if first in _SCALES else 1
    room = 10 if _SMALL.get(first, 0) >= 20 else 0  # What may still be added: "twenty" has room for under ten.
    while used < len(words) and not (used and words[used - 1] in ORDINALS):
        word = words[used]
        if word in _SCALES and group and (word != "hundred" or group < 100):
            group, room = group * _SCALES[word], 100
            if word != "hundred":
                total, group = total + group, Decimal(0)
        elif 0 < _SMALL.get(word, 0) < room:
            group, room = group + _SMALL[word], 10 if _SMALL[word] >= 20 else 0
        elif not (word == "and" and room == 100 and used + 1 < len(words) and _SMALL.get(words[used + 1])):
            break
        used += 1
    return spell_digits(f"{total + group:f}"), used


def _spoken_year(words: Sequence[str]) -> tuple[str, int] | None:
    """`nineteen seventy-nine`, `twenty ten`, `nineteen oh five`."""
    century, tens, units = (_SMALL.get(word, 0) for word in [*words, "", ""][:3])
    if not 11 <= century <= 20 or any(word in ORDINALS for word in words[:2]):
        return None
    if list(words[1:2]) == ["oh"] and 0 < units < 10:
        return str(100 * century + units), 3
    if tens >= 20 and 0 < units < 10 and words[2] not in ORDINALS:
        return str(100 * century + tens + units), 3
    return (str(100 * century + tens), 2) if tens >= 10 else None
