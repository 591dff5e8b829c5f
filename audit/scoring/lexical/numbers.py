"""The value of a number or a formula, however it is written: in figures, English words, Han numerals or LaTeX."""

import ast
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

import regex

_CARDINALS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
    seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety"""
_ORDINALS = """zeroth first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth fortieth fiftieth sixtieth
    seventieth eightieth ninetieth"""
_VALUES = [*range(20), *range(20, 100, 10)]
ORDINALS = dict(zip(_ORDINALS.split(), _VALUES, strict=True))
_SMALL = dict(zip(_CARDINALS.split(), _VALUES, strict=True)) | ORDINALS
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_PARTS = {"half": 2, "quarter": 4} | {word: value for word, value in ORDINALS.items() if 2 < value <= 10}
NUMBER_WORDS = frozenset(_SMALL) | frozenset(_SCALES)

_DASH = r"\-−–‐‑‒－"
# A dash is a minus sign unless it joins two things, as in "B-52", "3-4" and "1914 -1918".
SIGN = rf"(?:(?<![A-Za-zÀ-ÿͰ-ӿ\d)\]%°'’.{_DASH}])(?<!\d\s)[{_DASH}]|(?<=[^\d\s]\s)—)\\?[$€£¥₹]?"
FIGURES = r"""(?<![\d.,])\d{1,3}(?:(?:\ \d{3})++(?!\ ?\d)|(?:\.\d{3}){2,}+(?!\.?\d)|(?:\.\d{3})++(?=,\d))(?:[.,]\d+)?
    |\d{1,2}(?:,\d\d)+,\d{3}(?!\d)(?:\.\d+)?
    |\d+(?:(?:,|\{,\}|\\,|,\\!|['’٬])\d{3}(?!\d))++(?:\.\d+)?
    |(?<!\d,)\d+(?:,|\{,\}|٫)(?!(?:1\d|20)\d\d\b)\d++(?![,.]\d)
    |\d+(?:\.\d+)?"""
_DECIMALS = re.compile(r"(.*?)(?:(?:[.٫]|(?:,|\{,\})(?!\d{3}$))(\d+))?")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")

_HAN_DIGITS = "〇零一二两兩三四五六七八九"
_HAN_SCALES = dict(
    zip("十百千万萬亿億천만억", (10, 100, 1000, 10**4, 10**4, 10**8, 10**8, 1000, 10**4, 10**8), strict=True)
)
HAN_NUMBER = rf"(?:\d[\d,]{{0,12}}(?:\.\d+)?\ ?[十百千万萬亿億천만억]+)+\d*|[{_HAN_DIGITS}十百千万萬亿億]{{1,20}}"

_RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹⁻"
_FORMULA = regex.compile(
    rf"""(?(DEFINE)
        (?<atom>\d++(?:\.\d++)?+(?:[eE][-+]?\d++)?+ | [¼-¾⅐-⅞π] | \\pi\b
            | \((?!\({{4}})(?&sum)\) | \{{(?!\{{)(?&sum)\}} | \\[dt]?frac(?&atom){{2}} | (?:\\?sqrt|√(?!√))(?&atom)
            | (?:[xyz]{{1,3}}|[a-z]|(?![kcm]m|ft)[a-z]{{2}}(?=[\^{_RAISED}]))(?![A-Za-z]))
        (?<term>[-−–]?(?:(?&atom)[{_RAISED}]*+)++)
        (?<sum>(?&term)(?:(?:\ ?(?:[-−–+/^×÷·]|\\times|\\cdot|\\div)\ ?|\*|\ [*x]\ |(?<=\d)\ (?=\d/\d\b))(?&term))*+))
    (?<![\p{{Latin}}\d/.,^_\\]|\w[-–])(?&sum)(?![\p{{Latin}}\d]|[.,/]\d)""",
    regex.VERBOSE,
)
_HAS_OPERATOR = re.compile(
    rf"(?:\d|\b[a-z]|\))(?: ?[+/^×÷·] ?| [*x] |\*)[-−\d(a-z{{\\]|\^|[\dxyzc][{_RAISED}]|\d[eE][-+]?\d|[¼-¾⅐-⅞√]|sqrt"
    r"|\\(?:[dt]?frac|times|cdot|div)|(?<![A-Za-z])(?:[xyzn][-−–]|[b-hj-z] [-−–] )[\da-z(]|\d ?[-−–] ?\d*[xyzn]\b"
)
_NO_FORMULA = re.compile(r"\d+/\d+/\d+.*|[12]\d{3}/\d\d+|[a-z]/[a-z]|0\d.*|\d+[eE]\d{3,}|\d+m(?:\^2|\^3|²|³)|\d{4}\D")
_TO_PYTHON = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (f"[{_RAISED}]+", r"^(\g<0>)"),
        (r"(\d+) (\d/\d)|(\d*)([¼-¾⅐-⅞])", r"(0\1\3+\2\4)"),
        (r"\\[dt]?frac(\{(?:[^{}]|\{[^{}]*\})*\})(\{(?:[^{}]|\{[^{}]*\})*\})", r"(\1/\2)"),
        (r"\\times|\\cdot|[×·]| x (?=[\d(])|(?<=\d)x(?=10\^)", "*"),
        (r"\\div|÷", "/"),
        (r"(?:\\?sqrt|√)(\d+|[a-z]|\([^()]*\)|\{[^{}]*\})", r"(\1^0.5)"),
        (r"\\pi|π", f"({math.pi})"),
        (r"(?<=\d)[eE]([-+]?\d+)", r"*10^(\1)"),
    ]
]
_SYMBOLS = str.maketrans({"{": "(", "}": ")", "−": "-", "–": "-", "⁄": "/", "^": "**", " ": ""})
_NOTATION = re.compile(r"[-(]*(?:[\d.]+\+)?[\d.()-]+/[\d.()]+|[-(]*(?:[\d.]+\*)?10\*\*[\d()-]+")
_OPERATORS: dict[type, Callable[..., float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
}
_LONGEST_FORMULA = 120


def read_figures(figures: str) -> str:
    """A match of `FIGURES` as a plain decimal: `1,200.50` and `1.200,5` -> `1200.5`, from the digits of any script."""
    parts = _DECIMALS.fullmatch(figures.replace(".", "") if figures.count(".") > 1 else figures)
    assert parts
    whole, fraction = ("".join(str(int(mark)) for mark in part or "" if mark.isdecimal()) for part in parts.groups())
    return f"{whole.lstrip('0') or '0'}.{fraction.rstrip('0')}".rstrip(".")


def read_with_decimal_comma(figures: str) -> str:
    """What `7.300` or `7,300` means in most languages but English. Empty for figures that have one reading."""
    if not _AMBIGUOUS.fullmatch(figures):
        return ""
    return read_figures(figures.replace(".", "").replace(",", "."))


def read_han(numeral: str) -> str:
    """A match of `HAN_NUMBER` as a plain decimal: `十三` -> `13`, `4万` -> `40000`, `一九一一` -> `1911`."""
    digits = "".join(str(int(unicodedata.numeric(mark, 2))) if mark in _HAN_DIGITS else mark for mark in numeral)
    total, group = Decimal(0), Decimal(0)
    for count, mark in re.findall(r"([\d.]*)([^\d.]|$)", re.sub("[, ]", "", digits)):
        if (scale := _HAN_SCALES.get(mark, 1)) >= 10**4:
            group += Decimal(count or 0)
            total, group = total + group * scale if group else (total or 1) * Decimal(scale), Decimal(0)
        elif count or mark:
            group += Decimal(count or 1) * scale
    return _plain(total + group)


def read_number(words: Sequence[str]) -> tuple[str, int]:
    """The number that `words` start with, and how many words it takes: `two hundred and six bones` -> ("206", 4).

    The first word is in `NUMBER_WORDS`, or is a plain decimal.
    """
    first = words[0]
    if first not in NUMBER_WORDS and (len(words) == 1 or words[1] not in _SCALES or len(first) > 20):
        return first, 1
    if other_form := _spoken_year(words) or _spoken_fraction(words):
        return other_form
    total, group = Decimal(0), Decimal(_SMALL.get(first, 1 if first in _SCALES else first))
    used = 0 if first in _SCALES else 1
    limit = 10 if _SMALL.get(first, 0) >= 20 else 0  # What may still be added: to "twenty", under ten.
    while used < len(words) and not (used and words[used - 1] in ORDINALS):
        word = words[used]
        if word in _SCALES and group and (word != "hundred" or group < 100):
            group, limit = group * _SCALES[word], 100
            if word != "hundred":
                total, group = total + group, Decimal(0)
        elif 0 < _SMALL.get(word, 0) < limit:
            group, limit = group + _SMALL[word], 10 if _SMALL[word] >= 20 else 0
        elif not (word == "and" and limit == 100 and used + 1 < len(words) and _SMALL.get(words[used + 1])):
            break
        used += 1
    return _plain(total + group), used


def _spoken_year(words: Sequence[str]) -> tuple[str, int] | None:
    """Read a year in words, such as `nineteen seventy-nine` or `nineteen oh five`: its value, and the words used."""
    century, tens, units = (_SMALL.get(word, 0) for word in [*words, "", ""][:3])
    if not 11 <= century <= 20 or any(word in ORDINALS for word in words[:2]):
        return None
    if list(words[1:2]) == ["oh"] and 0 < units < 10:
        return str(100 * century + units), 3
    if tens >= 20 and 0 < units < 10 and words[2] not in ORDINALS:
        return str(100 * century + tens + units), 3
    return (str(100 * century + tens), 2) if tens >= 10 else None


def _spoken_fraction(words: Sequence[str]) -> tuple[str, int] | None:
    """Read a fraction in words, such as `three quarters`: its value, and the words used."""
    count, part = _SMALL.get(words[0], 0), "".join(words[1:2])
    whole = _PARTS.get(part.removesuffix("s"), 0)
    if 0 < count < whole and words[0] not in ORDINALS and part.endswith("s") == (count > 1):
        return _plain(count / whole), 2
    return None


def _plain(value: Decimal | float) -> str:
    exact = value if isinstance(value, Decimal) else Decimal(f"{value:.12g}")
    return "-" * (exact < 0) + read_figures(f"{abs(exact):f}")


class Formula(NamedTuple):
    """A formula found in a text, at the offsets `start` and `end`. Equal formulas have the same `value`.

    That is a plain decimal for a fraction or a power of ten. It starts with "=" for what is yet to be worked out, since
    "3 + 4" does not answer "7".
    """

    start: int
    end: int
    value: str


def find_formulas(text: str) -> Iterator[Formula]:
    """Each fraction, power, sum or product, whole. Letters get fixed values, so `2(y + 3)` equals `6 + 2y`."""
    for match in _FORMULA.finditer(text) if _HAS_OPERATOR.search(text) else ():
        written = match[0]
        if len(written) > _LONGEST_FORMULA or not _HAS_OPERATOR.search(written) or _NO_FORMULA.fullmatch(written):
            continue
        for pattern, replacement in _TO_PYTHON:
            written = pattern.sub(replacement, written)
        written = unicodedata.normalize("NFKC", written).translate(_SYMBOLS)
        written = re.sub(r"(?<![\d.])0+(?=\d)", "", re.sub(r"(?<=[\da-z)])(?=[a-z(])|(?<=[a-z)])(?=\d)", "*", written))
        try:
            value = _evaluate(ast.parse(written, mode="eval").body)
        except (SyntaxError, ArithmeticError, KeyError, ValueError):
            continue
        if math.isfinite(value):
            unsolved = re.match(r"\W? ?= ?\d", text[match.end() :]) or ("/" in written and value.is_integer())
            yield Formula(
                match.start(), match.end(), "=" * bool(unsolved or not _NOTATION.fullmatch(written)) + _plain(value)
            )


def _evaluate(node: ast.expr) -> float:
    """Compute a formula in floats, which overflow at once where exact arithmetic on `9^9^9` would never end."""
    match node:
        case ast.Constant(int() | float() as value):
            return float(value)
        case ast.Name(letter):
            return 1 + math.sqrt(ord(letter[0]) + 0.5) % 1
        case ast.UnaryOp(sign, operand):
            return _OPERATORS[type(sign)](_evaluate(operand))
        case ast.BinOp(left, sign, right):
            return _OPERATORS[type(sign)](_evaluate(left), _evaluate(right))
    raise ValueError(node)
