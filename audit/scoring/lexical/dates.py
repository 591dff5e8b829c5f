"""Dates in figures and in words, and whether two are the same."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from audit.scoring.lexical.lexicon import ABBREVIATIONS, FUNCTION_WORDS, MONTHS
from audit.scoring.lexical.tokens import Token

_FIGURES = re.compile(
    r"""(?<![A-Za-z\d])(?<!\d[-/.])(?:
        (?P<year_first>\d{4}\ ?[-/.年]\ ?\d\d?\ ?[-/.月]\ ?\d\d?|(?:19|20)\d\d[01]\d[0-3]\d)
        (?:T[\d:.]+Z?|\ \d\d:[\d:]+)?
        |(?P<one>\d\d?)\ ?(?P<mark>[-/.])\ ?(?P<other>\d\d?)\ ?(?P=mark)\ ?(?P<year>\d{4}|\d\d)
    )(?![A-Za-z\d]|[-/.]\d)""",
    re.VERBOSE,
)
# Over one letter a token: Day, the day that ends a range, Month, Year, a little word, and "to" or "and".
_DAYS = "D(?:d|tD)?"
_WORDED = re.compile(rf"{_DAYS}o*M(?!o*Do*Y)(?:o*Y)?|Mo*{_DAYS}(?:o*Y)?|YM{_DAYS}(?!o*Y)|Mo*Y")
_FOREIGN = re.compile(
    r"(?<![\w.])(\d\d?)(?:\.|er|º)? (?:de )?([^\W\d_]{3,})\.?,? (?:del? )?((?:1\d|20)\d\d)(?!\d)"
    r"(?: (?:года|року|roku|[гр]|r)\b)?"
)
_LANGUAGES = ["de", "fr", "es", "pt", "it", "nl", "sv", "da", "fi", "pl", "ro", "ru", "uk", "el", "tr", "id"]
_LETTERS = dict.fromkeys(MONTHS, "M") | dict.fromkeys(("of", "the", "day", "in", "year"), "o") | {"to": "t", "and": "t"}
_WITHIN = re.compile(r"[ ,.*/'’–-]{0,4}")
_YEAR = re.compile(r"\d{3,4}")


@dataclass(frozen=True, slots=True)
class Date:
    """A date found in a text, at the offsets `start` and `end`. A range has two `days`."""

    start: int
    end: int
    year: str | None
    month: int | None = None
    days: frozenset[int] = frozenset()
    order: tuple[int, ...] = ()  # The day and the month as they are written, where the year does not lead.
    ambiguous: bool = False  # In figures of which either could be the month.
    in_figures: bool = False

    def agrees_with(self, said: "Date") -> bool:
        """Whether no part of `said` contradicts this date.

        04/09/2003 is 9 April, or with dots 4 September. It is also the date in words that keeps its order.
        """
        if self.year and said.year and not _same_year(self.year, said.year):
            return False
        if (self.ambiguous or said.ambiguous) and self.order == said.order:
            return True
        if self.ambiguous and said.ambiguous:
            return False
        return said.month in (None, self.month) and (not self.days or said.days <= self.days)


def read_dates(text: str, tokens: Sequence[Token]) -> list[Date]:
    """Find the dates that have a month, in figures or in English words, in the order of the text."""
    dates = [*filter(None, map(_in_figures, _FIGURES.finditer(text))), *_in_words(tokens)]
    return sorted(dates, key=lambda date: date.start)


def read_foreign_dates(text: str) -> Iterator[Date]:
    """Find the dates whose month is named in another language: "21 de junio de 1984"."""
    for match in _FOREIGN.finditer(text):
        day, word = int(match[1]), match[2].lower()
        is_english = word in FUNCTION_WORDS or ABBREVIATIONS.get(word, word) in MONTHS
        if not is_english and (month := _foreign_month(word)):
            yield Date(*match.span(), match[3], month, frozenset({day}), (day, month))


@lru_cache(maxsize=4096)
def _foreign_month(word: str) -> int | None:
    import dateparser

    date = dateparser.parse(
        f"28 {word} 2000", languages=_LANGUAGES, settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    )
    return date.month if date else None


def read_years(tokens: Sequence[Token], dates: Sequence[Date]) -> Iterator[Date]:
    """Find the years that are not part of one of `dates`."""
    taken = {offset for date in dates for offset in range(date.start, date.end)}
    for token in tokens:
        if token.number and _YEAR.fullmatch(token.stem) and token.start not in taken:
            yield Date(token.start, token.end, token.stem)


def _same_year(one: str, other: str) -> bool:
    return one == other or (min(len(one), len(other)) == 2 and one[-2:] == other[-2:])


@lru_cache(maxsize=4096)
def _parse(figures: str, *, day_first: bool) -> datetime | None:
    from dateutil import parser

    try:
        date: datetime = parser.parse(re.sub(r"\D+", "-", figures), dayfirst=day_first)
    except (ValueError, OverflowError):
        return None
    return date


def _in_figures(match: re.Match[str]) -> Date | None:
    if not (date := _parse(match["year_first"] or match[0], day_first=match["mark"] == ".")):
        return None
    year = f"{date.year % 100:02}" if len(match["year"] or "") == 2 else str(date.year)
    order = (int(match["one"]), int(match["other"])) if match["one"] else ()
    ambiguous = bool(order) and max(order) <= 12
    return Date(*match.span(), year, date.month, frozenset({date.day}), order, ambiguous, in_figures=True)


def _in_words(tokens: Sequence[Token]) -> Iterator[Date]:
    if not any(token.word in MONTHS for token in tokens):
        return
    from dateutil import parser

    letters: list[str] = []
    places: list[Token] = []
    for index, token in enumerate(tokens):
        before = tokens[index - 1]
        abbreviated = before.word in MONTHS and before.end - before.start < max(4, len(before.word))
        if not _WITHIN.fullmatch(token.gap) or (token.opens_sentence and not (abbreviated or token.word in MONTHS)):
            letters.append(" ")
            places.append(token)
        letters.append(_letter(token, "".join(letters[-2:]), before))
        places.append(token)
    for match in _WORDED.finditer("".join(letters)):
        parts = list(zip(match[0], places[match.start() : match.end()], strict=True))
        month = next(parser.parserinfo().month(token.word) for letter, token in parts if letter == "M")
        year = next((token.stem.zfill(2) for letter, token in parts if letter == "Y"), None)
        days = frozenset(int(token.stem) for letter, token in parts if letter in "Dd")
        order = tuple(month or 0 if letter == "M" else int(token.stem) for letter, token in parts if letter in "DdM")
        yield Date(parts[0][1].start, parts[-1][1].end, year, month, days, order)


def _letter(token: Token, previous: str, before: Token) -> str:
    if not (token.number and token.stem.isdecimal()):
        return _LETTERS.get(token.word, " ")
    if len(token.stem) > 2:
        return "Y" if _YEAR.fullmatch(token.stem) else " "
    if previous in ("DM", "MD") and (token.gap == before.gap == "-" or "'" in token.gap or int(token.stem) > 31):
        return "Y"
    if not 1 <= int(token.stem) <= 31:
        return " "
    return "d" if previous.endswith("D") and token.gap.strip() in ("-", "–") else "D"
