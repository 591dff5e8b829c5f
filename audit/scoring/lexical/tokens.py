"""Cuts text into words that compare equal across case, accents, inflection and ways of writing a number."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from audit.scoring.lexical import numbers
from audit.scoring.lexical.lexicon import ABBREVIATIONS, CONNECTIVES, FUNCTION_WORDS, TITLES
from generators.text import stem

_ROMAN_UNITS = ["", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix"]
ROMAN = {"x" * (value // 10) + _ROMAN_UNITS[value % 10]: str(value) for value in range(1, 30)}

# Scripts that put no space around a word (Thai to Khmer, kana, Han, Hangul) are read a character at a time.
# A run of katakana is one word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7af"
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0de3"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
# Where a space has gone missing: "byJane", "in1813", "NASA1".
_RUN_ON = r"(?<=[a-z]{2})[A-Z][A-Za-z]|(?<=[a-z]{2})\d{2}|(?<=[A-Za-zÀ-ÿ]{3})\d"
_TOKEN = re.compile(
    rf"""(?P<initials>[A-Z](?:\.\ ?[A-Z](?=\.))+|[A-Za-z](?:\.[A-Za-z](?![A-Za-z]))+)
    |(?P<number>(?P<sign>{numbers.SIGN})?(?:(?P<han>{numbers.HAN_NUMBER})|(?P<digits>{numbers.FIGURES}))
        (?:(?:st|nd|rd|th|(?P<decade>['’]?s))\b)?)
    |(?P<word>{_LETTER}(?:(?!{_RUN_ON})(?:{_LETTER}|[{_MARKS}\d]))*(?:(?<=[A-Za-z])(?:\+\+?|\#)(?!\w))?)
        (?P<clitic>['’](?i:s|t|m|d|re|ve|ll)\b)?
    |(?P<character>[\u30a1-\u30fa][\u30a1-\u30fa\u30fc]*|[{_UNSPACED}])
    |(?P<percent>%)""",
    re.VERBOSE,
)
_SENTENCE_BREAK = re.compile(r"[.!?](?:\W|$)|[\n。！？؟।]")
_CLAUSE_BREAK = re.compile(r"[,;:()\[\]—|、，]|\s[-–/]\s")
_LIST_NUMBER = re.compile(r"(?:^|(?<=[\n:]))[ \t]{0,8}\d{1,2}[.)](?=[ \t]+\S)|(?<![^ ])\(?\d\)(?= \S)")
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
    with_decimal_comma: str = ""  # Its other value, if it is a number such as 7.300.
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
    """Blank out the numbers of a numbered list, which are not answers."""
    numbers = [marker.strip(" \t.()") for marker in _LIST_NUMBER.findall(text)]
    return _LIST_NUMBER.sub(lambda marker: ";".ljust(len(marker[0])), text) if numbers[:2] == ["1", "2"] else text


def _split(text: str) -> list[Token]:
    tokens: list[Token] = []
    position = 0
    for start, end, value in numbers.find_formulas(text):
        tokens += _words(text, position, start)
        written, gap = text[start:end].replace(" ", ""), text[tokens[-1].end if tokens else 0 : start]
        tokens.append(Token(written, value, start, end, gap, number=True))
        position = end
    return tokens + _words(text, position, len(text))


def _words(text: str, position: int, stop: int) -> list[Token]:
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text, position, stop):
        start, end = match.span()
        gap, position = text[position:start], end
        if raw := match["word"]:
            clitic = (match["clitic"] or "")[1:].lower()
            word, root = ("not", "not") if clitic == "t" else _normalize(raw)
            initials = len(raw) <= 3 and raw.isupper()
            tokens.append(Token(word, root, start, end, gap, raw[0].isupper(), initials, possessive=clitic == "s"))
        elif match["number"]:
            figures = match["digits"] or ""
            word = "-" * bool(match["sign"]) + (
                numbers.read_figures(figures) if figures else numbers.read_han(match["han"])
            )
            if len(word) == 2 and gap in ("-", "–") and tokens and _YEAR.fullmatch(year := tokens[-1].stem):
                word = year[:2] + word if word > year[2:] else word  # 1914-18
            tokens.append(Token(word, word + ("s" if match["decade"] else ""), start, end, gap, number=True))
            tokens[-1].with_decimal_comma = "" if match["sign"] else numbers.read_with_decimal_comma(figures)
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
        elif (token.number and token.word == token.stem) or token.word in numbers.NUMBER_WORDS:
            words = [token.word]
            for following in tokens[index + 1 : index + 12]:
                if following.gap not in (" ", "-"):
                    break
                words.append(following.word)
            if not _only_looks_numeric(words, before):
                value, used = numbers.read_number(words)
                if used > 1 or not token.number:
                    token.stem, token.number, token.end = value, True, tokens[index + used - 1].end
                if before and before.word in ("minus", "negative") and not (len(joined) > 1 and joined[-2].number):
                    token.stem, token.start, token.gap = "-" + token.stem, before.start, joined.pop().gap
        joined.append(token)
        index += used
    return joined


def _is_regnal(token: Token, before: Token | None) -> bool:
    """Whether a lone I, V or X is a numeral: it is in "Elizabeth I", and not in "and I" or "vitamin X"."""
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
