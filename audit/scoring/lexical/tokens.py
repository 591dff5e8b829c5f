"""Text -> words that compare equal across case, accents, inflection and ways of writing a number."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from audit.scoring.lexical.lexicon import ABBREVIATIONS, CONNECTIVES, FUNCTION_WORDS, TITLES
from generators.text import stem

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

# Scripts that put no space around a word (Thai to Khmer, kana, Han, Hangul) are read a character at a time.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0de3"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
# Where a space has gone missing: "byJane", "in1813", "NASA1".
_RUN_ON = r"(?<=[a-z]{2})[A-Z][a-z]|(?<=[a-z]{2})\d{2}|(?<=[A-Za-zÀ-ÿ]{3})\d"
_TOKEN = re.compile(
    rf"""(?P<initials>[A-Z](?:\.\ ?[A-Z](?=\.))+|[A-Za-z](?:\.[A-Za-z](?![A-Za-z]))+)
    |(?P<number>(?P<sign>(?<![^\s(])(?<!\d\s)[-−])?(?P<digits>\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)?)
        (?:(?:st|nd|rd|th|(?P<decade>['’]?s))\b)?)
    |(?P<word>{_LETTER}(?:(?!{_RUN_ON})(?:{_LETTER}|[{_MARKS}\d]))*(?:(?<=[A-Za-z])(?:\+\+?|\#)(?!\w))?)
        (?P<clitic>['’](?i:s|t|m|d|re|ve|ll)\b)?
    |(?P<character>[{_UNSPACED}])
    |(?P<percent>%)""",
    re.VERBOSE,
)
_SENTENCE_BREAK = re.compile(r"[.!?](?:\W|$)|[\n。！？؟।]")
_CLAUSE_BREAK = re.compile(r"[,;:()\[\]—|、，]|\s[-–/]\s")
_LIST_NUMBER = re.compile(r"(?:^|(?<=[\n:]))[ \t]{0,8}\d{1,2}[.)](?=[ \t]+\S)")
_BLANK = re.compile(r"[\u00a0\u2009\u202f]|(?<=[A-Za-zÀ-ÿ]{3})[⁰¹²³⁴-⁹]+")  # Unusual spaces, and footnote marks.
_YEAR = re.compile(r"[12]\d{3}")
_DOTTED = frozenset({"mr", "mrs", "ms", "dr", "prof", "saint", "mount", "jr", "sr", "vs", "rev"})
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"})
_IRREGULAR = {
    "men": "man", "women": "woman", "children": "child", "feet": "foot", "teeth": "tooth", "mice": "mouse",
    "geese": "goose", "leaves": "leaf", "wolves": "wolf", "calves": "calf", "lives": "life", "wives": "wife",
    "fungi": "fungus", "nuclei": "nucleus", "bacteria": "bacterium", "mitochondria": "mitochondrion", "grey": "gray",
    "under": "below", "beneath": "below", "underneath": "below",
}  # fmt: skip
_BRITISH = re.compile(r"(?<=...)our(?=s?$|ed$|ing$|ite)|(?<=..)tre(?=s?$)|(?<=...)is(?=e[sd]?$|ing$|ations?$)")
# Snowball cuts these off too, and they make another answer: capital and capitalism, universe and university.
_DERIVED = re.compile(r"(ism|it(?=y|ies)|ation|ment|[ae]nce|ive|ic|ness|ous)(?:s|y|ies)?$")
_AMERICAN = {"our": "or", "tre": "ter", "is": "iz"}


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


@dataclass(slots=True)
class Token:
    """One word. `start` and `end` are offsets into the text that it came from."""

    word: str
    stem: str
    start: int
    end: int
    gap: str  # The text between the word before and this one.
    capital: bool = False
    initials: bool = False
    number: bool = False
    possessive: bool = False
    unspaced: bool = False
    opens_sentence: bool = False
    sentence: int = 0
    clause: int = 0

    @property
    def content(self) -> bool:
        return self.number or self.word not in FUNCTION_WORDS

    @property
    def root(self) -> str:
        """Looser than the stem, for long keys: "influence" and "influential" share one."""
        return self.stem if self.number else self.stem[:6]


def tokenize(text: str) -> list[Token]:
    """The words of `text`, with the sentence and the clause that each belongs to."""
    text = _BLANK.sub(lambda match: " " * len(match[0]), text)
    tokens = _join_numbers(_split(_blank_list_numbers(text)))
    sentence = clause = 0
    for index, token in enumerate(tokens):
        if index == 0 or (token.gap != " " and _ends_sentence(tokens[index - 1], token)):
            token.opens_sentence = True
            sentence, clause = sentence + 1, clause + 1
        elif token.word in CONNECTIVES or (token.gap != " " and _CLAUSE_BREAK.search(token.gap)):
            clause += 1
        token.sentence, token.clause = sentence, clause
    return tokens


@lru_cache(maxsize=1 << 16)
def _normalize(raw: str) -> tuple[str, str]:
    """A word without case and accents, and its stem."""
    word = _ACCENTS.sub("", unicodedata.normalize("NFKD", raw).casefold()).translate(_PLAIN_LETTERS)
    word = ABBREVIATIONS.get(word, word)
    if word in FUNCTION_WORDS:
        return word, _IRREGULAR.get(word, word)
    root = stem(_BRITISH.sub(lambda ending: _AMERICAN[ending[0]], _IRREGULAR.get(word, word)))
    root += derived[1] if (derived := _DERIVED.search(word)) and len(root) <= derived.start() + 1 else ""
    return word, word if root in FUNCTION_WORDS else root


def _blank_list_numbers(text: str) -> str:
    """The numbers of a numbered list are not answers."""
    numbers = [marker.strip(" \t.)") for marker in _LIST_NUMBER.findall(text)]
    return _LIST_NUMBER.sub(lambda marker: " " * len(marker[0]), text) if numbers[:2] == ["1", "2"] else text


def _split(text: str) -> list[Token]:
    tokens: list[Token] = []
    position = 0
    for match in _TOKEN.finditer(text):
        start, end = match.span()
        gap, position = text[position:start], end
        if raw := match["word"]:
            clitic = (match["clitic"] or "")[1:].lower()
            word, root = ("not", "not") if clitic == "t" else _normalize(raw)
            initials = len(raw) <= 3 and raw.isupper()
            tokens.append(Token(word, root, start, end, gap, raw[0].isupper(), initials, possessive=clitic == "s"))
        elif match["number"]:
            word = ("-" if match["sign"] else "") + spell_digits(match["digits"])
            if len(word) == 2 and gap in ("-", "–") and tokens and _YEAR.fullmatch(year := tokens[-1].stem):
                word = year[:2] + word if word > year[2:] else word  # 1914-18
            tokens.append(Token(word, word + ("s" if match["decade"] else ""), start, end, gap, number=True))
        elif raw := match["initials"]:
            word = "".join(filter(str.isalpha, raw)).lower()
            tokens.append(Token(word, word, start, end, gap, raw[0].isupper(), initials=True))
        else:
            word = match["character"] or "percent"
            tokens.append(Token(word, word, start, end, gap, unspaced=word != "percent"))
    return tokens


def _join_numbers(tokens: list[Token]) -> list[Token]:
    joined: list[Token] = []
    index = 0
    while index < len(tokens):
        token, used = tokens[index], 1
        before = joined[-1] if joined and token.gap == " " else None
        if token.word in ROMAN and (len(token.word) > 1 or _is_regnal(token, before)):
            token.stem, token.number = ROMAN[token.word], True
        elif token.number or token.word in NUMBER_WORDS:
            words = [token.word]
            for following in tokens[index + 1 : index + 12]:
                if following.gap not in (" ", "-"):
                    break
                words.append(following.word)
            if not _only_looks_numeric(words, before):
                value, used = read_number(words)
                if used > 1 or not token.number:
                    token.stem, token.number, token.end = value, True, tokens[index + used - 1].end
                if before and before.word in ("minus", "negative") and not (len(joined) > 1 and joined[-2].number):
                    token.stem, token.start, token.gap = "-" + token.stem, before.start, joined.pop().gap
        joined.append(token)
        index += used
    return joined


def _is_regnal(token: Token, before: Token | None) -> bool:
    """A lone I, V or X after a name: "Elizabeth I", and not "and I" or "vitamin X"."""
    return before is not None and before.content and before.capital == token.capital and before.word not in TITLES


def _only_looks_numeric(words: list[str], before: Token | None) -> bool:
    if words[0] == "one":
        return words[1:2] == ["of"] or (before is not None and before.word in ("no", "the", "this", "that", "which"))
    return words[0] == "second" and before is not None and (before.number or before.word == "per")


def _ends_sentence(before: Token, token: Token) -> bool:
    if token.gap in (".", ". ") and (before.word in _DOTTED or _is_initial(before)):
        return token.capital and not token.content and not token.initials
    return token.gap != "." and bool(_SENTENCE_BREAK.search(token.gap))


def _is_initial(token: Token) -> bool:
    dotted = token.end - token.start > len(token.word)
    return token.word.isascii() and token.word.isalpha() and (len(token.word) == 1 or (token.initials and dotted))
