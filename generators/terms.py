"""Finds the terms of a text that are worth asking for: names, numbers, nouns, and the functions that code calls."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import regex as re

from generators.text import MONTHS, PARTICLES, STOP_WORDS, content_words, is_code, is_unspaced, sentences, words

_TERM = re.compile(r"[^\W_][\w-]*(?:[.,]\d+)*")
_NAME = rf"(?<!\S)[^\W\da-z][\w-]*(?: (?:(?:{'|'.join(sorted(PARTICLES))}) )?[^\W\da-z][\w-]*)*"
_MONTH = "|".join(MONTHS)
_WHOLE = re.compile(
    rf"\b\d\d?(?:st|nd|rd|th)? (?:{_MONTH}),? \d{{4}}|(?:{_MONTH}) \d\d?(?:st|nd|rd|th)?,? \d{{4}}"
    r"|(?<!\S)(?:\S+@|https?://|www\.)\S*\w|(?<!\S)[+(]?\d[\d()./ -]{6,}\d"
)
"""Dates, addresses and long numbers, which are a key only as a whole."""
_NUMBER = r"(?<!\S)\d\S*"
_BEFORE_A_NOUN = re.compile(r"\b(?:an?|the|of|in|into|from|with|by|as|called|on|its|their|through) $", re.I)
_BEFORE_ITS_NAME = re.compile(r"(?<=\b[a-z]+) (?:called|known as|named|termed) ")
# What code calls or imports. It follows a space, where a text can be cut without changing its tokens.
_IDENTIFIER = re.compile(r"(?<=\S )(?:[A-Za-z_][\w.]{2,}(?=\()|(?<=import )[\w.]+)")
LEANS = re.compile(r"(?:He|She|It|They|His|Her|Its|Their|This|These|Those|However|Then|Each|The second)\b")
_NO_NOUN = re.compile(r"[a-z]+(?:ed|(?<!l)ly|ally|ing|est|ous|ive|able|al|ful|less)")
_LONGEST_KEY, _LONG_WORD = 3, 5
_IN_A_SENTENCE = 3


class TermMention(NamedTuple):
    """A term (`key`), where it starts in its passage, the sentence or line around it, and how much it stands out."""

    key: str
    start: int
    sentence: str
    salience: float


def is_given(key: str, text: str) -> bool:
    """Whether a text gives a key away. A date or address must occur whole; of a dotted name, the last part."""
    if _WHOLE.match(key):
        return key in text
    return bool(content_words(key.rpartition(".")[2] or key) & content_words(text))


class Term(NamedTuple):
    """A name, number or noun phrase (`text`) around one word, with its `sentence`.

    The sentence before is included if this one refers back to it. `key` is the term from that word on, or empty if the
    term is not worth asking for.
    """

    text: str
    key: str
    sentence: str


def term_at(text: str, start: int, end: int) -> Term:
    """The name, number or noun phrase that a word is part of, or else the word alone."""
    position, before = 0, ""
    for sentence in sentences(text):
        position = max(text.find(sentence, position), position)
        if start < position + len(sentence):
            spans = ((position + a, position + b) for a, b in _terms(sentence))
            first, last = next(((a, b) for a, b in spans if a <= start and end <= b), (start, start))
            shown = f"{before} {sentence}".strip() if LEANS.match(sentence) else sentence
            salient = last > start and _salience(text[first:last], Counter())
            return Term(text[first : max(last, end)], text[start:last] if salient else "", shown)
        position, before = position + len(sentence), sentence
    return Term(text[start:end], "", text)


def salient_terms(text: str) -> list[str]:
    """The names and nouns of a text that are worth asking for, without numbers."""
    return [fact.key for fact in _facts(text) if not fact.key[0].isdigit()]


def by_salience(text: str) -> list[TermMention]:
    """The terms of a text that are worth asking for, the best first.

    A noun that only introduces a name is left out, as "process" is in "a process called erosion".
    """
    facts = (fact for fact in _facts(text) if not _BEFORE_ITS_NAME.match(text, fact.start + len(fact.key)))
    return sorted(facts, key=lambda fact: -fact.salience)


def _facts(text: str) -> Iterator[TermMention]:
    """The few best terms of each sentence: names and numbers, then long words and words that recur."""
    position, code, counts = 0, is_code(text), Counter(words(text))
    for sentence in text.splitlines() if code else sentences(text):
        position = max(text.find(sentence, position), position)
        found = [
            TermMention(sentence[start:end], position + start, sentence, salience)
            for start, end in (map(re.Match.span, _IDENTIFIER.finditer(sentence)) if code else _terms(sentence))
            if (salience := end - start if code else _salience(sentence[start:end], counts))
        ]
        yield from sorted(found, key=lambda fact: -fact.salience)[:_IN_A_SENTENCE]
        position += len(sentence)


def _terms(sentence: str) -> Iterator[tuple[int, int]]:
    """The start and end of a sentence's terms: dates and addresses, and a name, number or noun in each run of words."""
    runs: list[list[re.Match[str]]] = []
    yield from (whole.span() for whole in _WHOLE.finditer(sentence))
    sentence = _WHOLE.sub(lambda whole: "§" * len(whole[0]), sentence)
    for word in _TERM.finditer(sentence):
        if is_unspaced(word[0]):
            yield max(word.start(), word.end() - _LONGEST_KEY), word.end()
        elif word[0].casefold() not in STOP_WORDS:
            joined = runs and sentence[runs[-1][-1].end() : word.start()] == " "
            runs.append([*(runs.pop() if joined else ()), word])
    for run in runs:
        start, text = run[0].start(), sentence[run[0].start() : run[-1].end()]
        named = (match for match in re.finditer(_NAME, text) if start + match.start() or " " in match[0])
        if found := next(named, None) or re.search(_NUMBER, text):
            yield start + found.start(), start + found.end()
        elif (_BEFORE_A_NOUN.search(sentence, 0, start) and len(run) < 3) or sentence[run[-1].end() :][:1] in ",.":
            # Before a noun stands its first half, as in "carbon dioxide", or a verb that is no part of it.
            first = run[-2] if len(run) > 1 and not run[-2][0].endswith(("s", "ed", "ing", "ly")) else run[-1]
            yield first.start(), run[-1].end()


def _salience(term: str, counts: Counter[str]) -> float:
    """A score for how much a term is worth asking for, and 0 if it is not. `counts` are those of its text's words."""
    last = term.split()[-1]
    if not content_words(term) or len(term.split()) > _LONGEST_KEY + 1:
        return 0
    if term[0].isupper() or term[0].isdigit() or is_unspaced(term) or _WHOLE.match(term):
        return 20 + len(term) / 100
    if len(last) < _LONG_WORD or _NO_NOUN.fullmatch(last):
        return 0
    return min(len(last), 12) + counts[last.casefold()]
