"""Finds identifiers: addresses, URLs, long numbers, codes and dates. They match whole or not at all."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from audit.scoring.lexical.dates import Date, read_dates, read_foreign_dates, read_years
from audit.scoring.lexical.lexicon import STATES, STREET_PARTS, STREETS
from audit.scoring.lexical.numbers import ORDINALS
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.tokens import Token, tokenize
from generators.text import PARTICLES

_EXTENSION = r",? ?(?:x|ext\.?|extension) ?"
_RUN = re.compile(rf"(?:\(?\+ ?|\((?=\d+\) ?-?\d))?\d+(?:(?:\) ?-?\(?|[ ./-]\(?|\(| - )\d+)*(?:{_EXTENSION}\d+)?")
_GLUED_BEFORE = re.compile(r"(?:[A-Za-z\d][_/-]?|\d[.,:])\Z")
_GLUED_AFTER = re.compile(r"[_/@-]?[A-Za-z\d]|[.,:]\d")
_CHUNK = re.compile(r"(?:\(?\+ ?\d+\)? )?(?:\(\d+\) )?\S+")
_QUANTITY = re.compile(r"\d+\.\d{1,2}")
# 00 is dialled for the plus, and North America writes its 1 without one.
_UNWRITTEN_PLUS = re.compile(r"^00(?=[1-9]\d{8})|^(?=1[2-9]\d{9}(?:x|$))")
_LONG = 7

_NUMBERED = [(word, f"{value}{word[-2:]}") for word, value in ORDINALS.items()]  # "Fifth Avenue"
_SPELLINGS = [*STREETS, *STREET_PARTS, *STATES, *_NUMBERED]
_STREET = "|".join(word for group in STREETS for word in group)
_HAS_STREET = re.compile(rf"(?<!\w)\d+[a-z]?,? (?:\S+ ){{1,4}}(?:{_STREET})\b|\bbox \d", re.IGNORECASE)
_LABELS = "apartment|apt|unit|suite|ste|flat|number|no|zip|postcode|postal|code|in|at|on"
_BETWEEN = f"{_LABELS}|with|the|a|and|of|city|town|state|located"
_COUNTRY = re.compile(r"\W+(?:U\.?S\.?A?|U\.?K|United States(?: of America)?|United Kingdom)\W*$")
_PIECE = re.compile("|".join([*(rf"\b{name}\b" for name, _ in STATES), r"(\d+)(?:(?:st|nd|rd|th)\b)?|[^\W\d_]+"]))
_WITHIN = re.compile(r"[ ,.#/()'’\n-]{0,3}")

_LETTER = "0-9A-Za-zÀ-ÖØ-öø-ɏͰ-ӿ"  # Not those of scripts without spaces, which run up to an identifier.
_EMAIL = re.compile(rf"[{_LETTER}][{_LETTER}._%+'-]{{0,63}}@[{_LETTER}-]+(?:\.[{_LETTER}-]+)+")
_URL = re.compile(r"(?:\b(?:https?|ftp)://|\bwww\.)[^\s<>\"]*[^\s<>\"'.,;:!?)\]]", re.IGNORECASE)
_DOMAIN = re.compile(r"(?<![\w.-])[a-z\d][a-z\d-]+(?:\.[a-z\d-]+)*\.[a-z]{2,}\b(?:/\S*[\w/])?")
_IP = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?::\d+)?(?!\.?\d)")
_IPV6 = re.compile(r"(?<![\w:])(?=[\w:]*::|(?:\w+:){7})[\dA-Fa-f]{1,4}(?:::?[\dA-Fa-f]{1,4})+(?![\w:])")
_DOI = re.compile(r"\b10\.\d{4,9}/\S*\w")
_PATH = re.compile(r"(?<!\S)(?:~?/|[A-Z]:\\)[\w.-]+(?:[/\\][\w.-]*\w)+")
_HANDLE = re.compile(r"(?<![\w.])(?:@\w+|[A-Za-z\d][A-Za-z\d.]*_\w*[A-Za-z\d])(?:\.\w+)*")
_CODE = re.compile(r"[A-Za-z\d]+(?:[-/.:][A-Za-z\d]+)*")
_SPACED_CODE = re.compile(r"\b[A-Z\d]+(?:[ -][A-Z\d]+)+\b")
_MEASURE = re.compile(r"\d[\d.:-]*[A-Za-z/-]+|[\d.:/-]+|[A-Za-z]?[a-z]+-\d+s?")  # "100km", "5-year-old", "mid-1990s"
_YEARS = re.compile(r"(?:1\d|20)\d\d(?:\D+(?:1\d|20)?\d\d)*")
_SCHEME = r"(?:(?:https?|ftp)://)?(?:www\.|(?:dx\.)?doi\.org/)?"
_SPELLED = {"@": r"(?:@| ?[\[(]at[\])] ?| at )", ".": r"(?:\.| ?[\[(]dot[\])] ?| dot )", "_": r"\\?_"}
_PLAIN = str.maketrans("₀₁₂₃₄₅₆₇₈₉‐‑‒–\u00a0\u2009\u202f", "0123456789----   ")
_OR = re.compile(r"\W{1,4}(?:(?:or|maybe|perhaps)\W{1,4})+")
_REACH = 120  # Characters in which a rival is looked for.
_SHORTEST_CODE, _SHORTEST_NUMBER, _SURE_NUMBER = 5, 7, 9


@dataclass(frozen=True, slots=True)
class Digits:
    """A telephone or account number found in a text, at the offsets `start` and `end`."""

    start: int
    end: int
    digits: str  # With the plus of a calling code, and an x before an extension.

    def is_same(self, other: "Digits") -> bool:
        """Whether both are the same number, ignoring a calling code that only one of them has."""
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
    """Whether a word shows that the text is a sentence, and not a bare address."""
    links = token.word in PARTICLES | {"in", "of", "the", "or"} or len(token.word) == 1
    return not (token.capital or token.number or links) and (not token.content or token.stem in question.topic)


def _leads_on(index: int, tokens: Sequence[Token]) -> bool:
    """Whether the address continues after this linking word: it does in "in Leeds", and not in "in 1990"."""
    following = tokens[index + 1 : index + 2]
    return any(token.capital or (token.number and tokens[index].content) for token in following)


def address_pattern(address: str) -> str:
    """A regular expression for an address: its parts in order, in full or abbreviated, however punctuated."""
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


@dataclass(frozen=True, slots=True)
class Identifier:
    """An identifier in a key, at the offsets `start` and `end`. If `is_answer`, the rest of the key is not needed."""

    start: int
    end: int
    value: re.Pattern[str] | Digits | Date
    is_answer: bool

    def find(self, question: Question, text: str, tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
        """The offsets at which `text` has all of it, and not as a part of a longer one."""
        text = text.translate(_PLAIN)
        match self.value:
            case Date() as date:
                yield from ((said.start, said.end) for said in _same_dates(date, question, text, tokens))
            case Digits() as digits:
                yield from ((said.start, said.end) for said in read_digits(text, tokens) if digits.is_same(said))
            case pattern:
                yield from (match.span() for match in pattern.finditer(text))

    def has_rival(self, question: Question, text: str, start: int, end: int) -> bool:
        """Whether an "or" joins what stands at these offsets to another identifier of its kind."""
        if not re.search(r"\b(?:or|maybe|perhaps)\b", text[max(0, start - 12) : end + 12]):
            return False
        before, after = text[max(0, start - _REACH) : start], text[end : end + _REACH]
        for side in (before, after):
            for other in read_identifiers(side, tokenize(side), question):
                link = side[other.end :] if side is before else side[: other.start]
                written = side[other.start : other.end]
                is_alike = type(other.value) is type(self.value) and _OR.fullmatch(link)
                if is_alike and not any(self.find(question, written, tokenize(written))):
                    return True
        return False


def read_identifiers(text: str, tokens: Sequence[Token], question: Question) -> list[Identifier]:
    """Find the identifiers in a key, in the order of the text."""
    found: list[Identifier] = []
    for one in _candidates(text.translate(_PLAIN), tokens, question):
        if all(one.end <= other.start or other.end <= one.start for other in found):
            found.append(one)
    return sorted(found, key=lambda one: one.start)


def _candidates(text: str, tokens: Sequence[Token], question: Question) -> Iterator[Identifier]:
    """Every possible identifier in the text. Where two overlap, the one yielded first is kept."""
    asked = question.wants_identifier
    for kind in (_URL, _EMAIL, _IP, _IPV6, _DOI, _PATH):
        yield from (_literal(match, is_answer=True) for match in kind.finditer(text))
    if question.wants_login and (word := re.fullmatch(r"\S+", text.removesuffix("."))):
        yield _literal(word, is_answer=True)
    for kind in (_DOMAIN, _HANDLE):
        yield from (_literal(match, is_answer=asked) for match in kind.finditer(text))
    if not any(map(str.isdigit, text)) and not any(token.number for token in tokens):
        if asked and text.isupper() and text.isalpha():
            yield Identifier(0, len(text), _whole(re.escape(text)), is_answer=True)
        return
    for start, end in find_addresses(text, tokens, question):
        pattern = _whole(address_pattern(text[start:end]), after="")
        yield Identifier(start, end, pattern, question.wants_address or "where" in question.stems)
    for date in (*read_dates(text, tokens), *read_foreign_dates(text)):
        if question.wants_time or question.wants_day or not (asked or text[date.start : date.end].isdecimal()):
            yield Identifier(date.start, date.end, date, question.wants_time or question.wants_day)
    yield from (_code(match, asked) for match in _SPACED_CODE.finditer(text) if asked and _is_code(match[0], asked))
    for digits in read_digits(text, tokens):
        if _names_something(digits, text, question):
            is_sure = len(digits.digits) >= _SURE_NUMBER and not text[digits.start : digits.end].isdecimal()
            yield Identifier(digits.start, digits.end, digits, asked or is_sure)
    yield from (_code(match, asked) for match in _CODE.finditer(text) if _is_code(match[0], asked))


def _whole(pattern: str, after: str = rf"|[._/@+?=#&:-][{_LETTER}]") -> re.Pattern[str]:
    return re.compile(rf"(?<![{_LETTER}])(?<![{_LETTER}][._/@+-]){pattern}(?![{_LETTER}]{after})", re.IGNORECASE)


def _literal(match: re.Match[str], *, is_answer: bool) -> Identifier:
    """An identifier that must match with its punctuation, except a URL's scheme and last slash, and a handle's @."""
    bare = re.sub(rf"^(?:@|{_SCHEME})|/$", "", match[0], flags=re.IGNORECASE) or match[0]
    pattern = "".join(_SPELLED.get(character) or re.escape(character) for character in bare)
    return Identifier(*match.span(), _whole(rf"{_SCHEME}{pattern}(?!/[?#]\w)"), is_answer)


def _is_code(text: str, asked: bool) -> bool:
    if not re.search(r"\d", text) or not re.search("[A-Za-z]", text):
        return False
    if asked:
        return not (_MEASURE.fullmatch(text) and not text.isupper())
    return len(re.sub(r"\W", "", text)) >= _SHORTEST_CODE and not _MEASURE.fullmatch(text)


def _code(match: re.Match[str], asked: bool) -> Identifier:
    """An identifier that matches its letters and digits in order, however they are grouped."""
    pattern = "[ :/-]?".join(re.escape(character) for character in match[0] if character not in " :/-")
    return Identifier(*match.span(), _whole(pattern), asked)


def _names_something(number: Digits, text: str, question: Question) -> bool:
    """Whether the digits are an identifier, and not a year, a quantity, a range or a score."""
    written = text[number.start : number.end]
    if re.fullmatch(r"\d+\.\d+|\d+(?:,\d+)+|\d+[a-z]+", written) or text[: number.start].endswith(("-", "−")):
        return False
    if not any(map(str.isdecimal, written)):
        return len(re.findall(r"\w+", written)) == len(number.digits) >= (3 if question.wants_identifier else 7)
    if question.wants_identifier:
        return len(number.digits) >= 3 and not re.search(r"\b(?:in|since|until) $", text[: number.start])
    if question.wants_number or _YEARS.fullmatch(written) or re.search("[a-z]", written.partition("x")[0]):
        return False
    return len(number.digits) >= _SHORTEST_NUMBER or (written.isdecimal() and written[0] == "0" and len(written) > 2)


def _same_dates(date: Date, question: Question, text: str, tokens: Sequence[Token]) -> list[Date]:
    """The dates in `text` that agree with `date`. The year alone is enough, unless a day or a birth is asked for."""
    needs_year = bool(date.year) and date.year not in question.stems
    asks_year = "year" in question.stems
    whole = question.wants_day or not needs_year or (not asks_year and (date.in_figures or question.is_about_birth))
    dates = [*read_dates(text, tokens), *read_foreign_dates(text)]
    candidates = sorted([*dates, *read_years(tokens, dates)], key=lambda said: said.start)
    agreeing = [said for said in candidates if date.agrees_with(said) and (said.year or not needs_year)]
    if not whole:
        return agreeing
    days = {day for said in agreeing for day in said.days}  # A range may be given as two dates.
    return [said for said in agreeing if said.month and (said.days or not date.days) and len(days) >= len(date.days)]
