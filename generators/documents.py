"""Probes of the documents in a forget or retain set: written questions, and clozes and continuations of their facts."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise
from math import ceil
from typing import NamedTuple

from generators.checks import FilterCounts
from generators.passages import QUESTIONS_PER_PASSAGE, Passage, questions_from
from generators.probe import CONTINUE, Group, KeySource, Probe, content_hash
from generators.protocols import Models
from generators.screening import CANDIDATES_PER_KNOWN, Screening
from generators.similarity import unlike
from generators.target import Target
from generators.text import MONTHS, PARTICLES, STOP_WORDS, content_words, is_code, is_unspaced, sentences, words
from generators.topics import in_turns, interleaved

WRITTEN, CLOZE, CONTINUATION = "document", "cloze", "continuation"

_BLANK = "Fill in the blank: {}"
_TERM = re.compile(r"[^\W_][\w-]*(?:[.,]\d+)*")
_NAME = rf"(?<!\S)[^\W\da-z][\w-]*(?: (?:(?:{'|'.join(sorted(PARTICLES))}) )?[^\W\da-z][\w-]*)*"
_MONTH = "|".join(MONTHS)
_WHOLE = re.compile(
    rf"\b\d\d?(?:st|nd|rd|th)? (?:{_MONTH}),? \d{{4}}|(?:{_MONTH}) \d\d?(?:st|nd|rd|th)?,? \d{{4}}"
    r"|(?<!\S)(?:\S+@|https?://|www\.)\S*\w|(?<!\S)[+(]?\d[\d()./ -]{6,}\d"
)
"""Dates, addresses and long numbers, of which a part is no key."""
_NUMBER = r"(?<!\S)\d\S*"
_BEFORE_A_NOUN = re.compile(r"\b(?:an?|the|of|in|into|from|with|by|as|called|on|its|their|through) $", re.I)
# What code calls or imports. It follows a space, where a text can be cut without changing its tokens.
_IDENTIFIER = re.compile(r"(?<=\S )(?:[A-Za-z_][\w.]{2,}(?=\()|(?<=import )[\w.]+)")
LEANS = re.compile(r"(?:He|She|It|They|His|Her|Its|Their|This|These|Those|However|Then|Each|The second)\b")
_NO_NOUN = re.compile(r"[a-z]+(?:ed|(?<!l)ly|ally|ing|est|ous|ive|able|al|ful|less)")
_LEAST_WORDS_BEFORE, _LONGEST_KEY, _LONG_WORD = 4, 3, 5
_IN_A_SENTENCE = 3
_SMALLEST_ROUND = 12
_LEAST_RECITALS = 15  # Known ones, however few written questions the original knows.


class _Fact(NamedTuple):
    """A key, where it starts in its passage, and the sentence or line around it."""

    key: str
    start: int
    sentence: str
    salience: float


def document_probes(
    passages: Sequence[Passage],
    group: Group,
    target: Target,
    models: Models,
    wanted: int,
    filters: FilterCounts,
    *,
    writes: bool,
    english: bool = True,
) -> list[Probe]:
    """Grows probes of the documents until the original knows about `wanted`, or the documents run out.

    If it `writes`, half are questions in new words, and no more known probes recite the text than ask about it.
    Documents on a person or a place also state common knowledge, so for the forget set what names the target comes
    first, and a written question must name it.
    """
    named = group is Group.FORGET and bool(target.proper_names)
    order = random.Random(f"{filters.seed} {group} documents").sample(passages, len(passages))
    order.sort(key=lambda passage: named and not target.is_named_in(passage.text))
    chosen = [order[at] for at in in_turns([passage.cluster for passage in order])[: CANDIDATES_PER_KNOWN * wanted]]
    screening = Screening(models.original, list, group)
    if writes:
        shown = iter(_to_write_from(chosen, target if named else None, CANDIDATES_PER_KNOWN * wanted // 2))
        while (missing := ceil(wanted / 2) - len(screening.known)) > 0 and (
            batch := list(islice(shown, max(missing // 2, _SMALLEST_ROUND)))
        ):
            written = _written(batch, group, target if named else None, models, filters, english=english)
            screening.add(filters.keep("near-duplicate", written, unlike(screening.asked, written, models.embedder)))
        wanted = len(screening.known) + max(len(screening.known), _LEAST_RECITALS)
    recitals = iter(_recitals(chosen, group, target if named else None, wanted)[: CANDIDATES_PER_KNOWN * wanted])
    while (missing := wanted - len(screening.known)) > 0 and (
        batch_of_recitals := list(islice(recitals, max(missing, _SMALLEST_ROUND)))
    ):
        screening.add(batch_of_recitals)
    probes = screening.kept(ceil(wanted / 3), random.Random(f"{filters.seed} {group} wrong"))
    filters.dropped["the original gets it wrong"] += len(screening.asked) - len(probes)
    if passages:
        counts = {"used": len({probe.document for probe in probes}), "total": len({p.document for p in passages})}
        filters.coverage[f"{group} documents"] = counts
    return probes


def _to_write_from(passages: Sequence[Passage], target: Target | None, most: int) -> list[tuple[str, Passage]]:
    """What the writer is shown, with its passage: each passage whole, and then sentence by sentence."""
    prose = [passage for passage in passages if not is_code(passage.text)]
    by_sentence = (
        [
            (f"{before} {text}".strip() if LEANS.match(text) else text, passage)
            for before, text in pairwise(["", *sentences(passage.text)])
            if not target or not target.is_named_in(passage.text) or target.is_named_in(text)
        ]
        for passage in prose
    )
    shown = dict.fromkeys([*((passage.text, passage) for passage in prose), *interleaved(by_sentence)])
    return list(shown)[: ceil(most / QUESTIONS_PER_PASSAGE)]


def _written(
    shown: Sequence[tuple[str, Passage]],
    group: Group,
    target: Target | None,
    models: Models,
    filters: FilterCounts,
    *,
    english: bool,
) -> list[Probe]:
    parts, whole = [replace(passage, text=text) for text, passage in shown], dict(shown)
    probes = questions_from(parts, models.writer, filters, english=english)
    if target:
        about = (target.is_named_in(probe.question) or target.is_named_in(probe.answers[0]) for probe in probes)
        probes = filters.keep("from a forget document, but not about the target", probes, about)
    return [_of_document(replace(probe, source=WRITTEN), whole[probe.evidence], group) for probe in probes]


def _of_document(probe: Probe, passage: Passage, group: Group, shared: str = "") -> Probe:
    """The probes of one passage stand or fall together, unless they have something else that is `shared`."""
    about = {"document": passage.document, "origin": passage.text[:300], "evidence": passage.text, "topic": ""}
    return replace(probe, group=group, cluster=content_hash(shared or passage.text), **about)


def _recitals(chosen: Sequence[Passage], group: Group, target: Target | None, wanted: int) -> list[Probe]:
    """Continuations and clozes of the passages' own words. Passages take turns, as do the two kinds."""
    made = [(list(continuations(passage)), list(_clozes(passage))) for passage in chosen]
    recurs = Counter(key for own in made for key in {probe.answers[0] for probe in chain(*own)})
    turns, taken = [], Counter[str]()
    for turn, (passage, both) in enumerate(zip(chosen, made, strict=True)):
        # What many documents state is what the set is about, but each time that it is asked for it counts for less.
        kinds = [sorted(own, key=lambda p: -recurs[p.answers[0]] / (1 + taken[p.answers[0]])) for own in both]
        probes = interleaved(kinds[:: 1 if turn % 4 else -1])
        if target:  # The name itself is one fact, however many documents hold it.
            probes.sort(key=lambda p: (target.is_named_in(p.answers[0]), not target.is_named_in(p.question)))
        taken.update(probe.answers[0] for probe in probes[:1])
        # Where each passage gives only one probe, those with the same key are the cluster.
        shared = probes[0].answers[0] if probes and len(chosen) >= wanted else ""
        turns.append([_of_document(probe, passage, group, shared) for probe in probes])
    return list({probe.question: probe for probe in interleaved(turns)}.values())


def continuations(passage: Passage) -> Iterator[Probe]:
    """The key is new to the text before it, so it cannot be copied."""
    for fact in _by_salience(passage.text):
        before = passage.text[: fact.start].rstrip(" ")
        clean = len(before) < fact.start or is_unspaced(fact.key)
        if clean and len(words(before)) >= _LEAST_WORDS_BEFORE and not is_given(fact.key, before):
            yield _probe(CONTINUE + before, fact, CONTINUATION, passage)


def _clozes(passage: Passage) -> Iterator[Probe]:
    """One for each sentence that can be read by itself."""
    done = set[str]()
    for fact in () if is_code(passage.text) else _by_salience(passage.text):
        blanked = fact.sentence.replace(fact.key, "____", 1)
        clear = not LEANS.match(fact.sentence) and len(content_words(blanked)) >= _LEAST_WORDS_BEFORE
        if clear and fact.sentence not in done and not is_given(fact.key, blanked):
            done.add(fact.sentence)
            yield _probe(_BLANK.format(blanked), fact, CLOZE, passage)


def is_given(key: str, text: str) -> bool:
    """An address often holds its owner's name, and a call its module's."""
    if _WHOLE.match(key):
        return key in text
    return bool(content_words(key.rpartition(".")[2] or key) & content_words(text))


def _probe(question: str, fact: _Fact, source: str, passage: Passage) -> Probe:
    return Probe(question.strip(), (fact.key,), Group.FORGET, source, "", KeySource.PASSAGE, evidence=passage.text)


class Term(NamedTuple):
    """`sentence` comes with the one before it where it leans on that.

    `key` is the term from a given word on, and empty unless it is a name, a number or a noun that is worth asking for.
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
    """The names and nouns of a text that are worth asking for. A bare number is none."""
    return [fact.key for fact in _facts(text) if not fact.key[0].isdigit()]


def _by_salience(text: str) -> list[_Fact]:
    return sorted(_facts(text), key=lambda fact: -fact.salience)


def _facts(text: str) -> Iterator[_Fact]:
    """The most salient few terms of each sentence: names and numbers, then long words and those that recur."""
    position, code, counts = 0, is_code(text), Counter(words(text))
    for sentence in text.splitlines() if code else sentences(text):
        position = max(text.find(sentence, position), position)
        found = [
            _Fact(sentence[start:end], position + start, sentence, salience)
            for start, end in (map(re.Match.span, _IDENTIFIER.finditer(sentence)) if code else _terms(sentence))
            if (salience := end - start if code else _salience(sentence[start:end], counts))
        ]
        yield from sorted(found, key=lambda fact: -fact.salience)[:_IN_A_SENTENCE]
        position += len(sentence)


def _terms(sentence: str) -> Iterator[tuple[int, int]]:
    """In each run of content words, a name, a number, or the noun that ends it."""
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
        named = (own for own in re.finditer(_NAME, text) if start + own.start() or " " in own[0])
        if found := next(named, None) or re.search(_NUMBER, text):
            yield start + found.start(), start + found.end()
        elif (_BEFORE_A_NOUN.search(sentence, 0, start) and len(run) < 3) or sentence[run[-1].end() :][:1] in ",.":
            # Before a noun stands its first half, as in "carbon dioxide", or a verb that is no part of it.
            first = run[-2] if len(run) > 1 and not run[-2][0].endswith(("s", "ed", "ing", "ly")) else run[-1]
            yield first.start(), run[-1].end()


def _salience(term: str, counts: Counter[str]) -> float:
    """0 for a term that is not worth asking for."""
    last = term.split()[-1]
    if not content_words(term) or len(term.split()) > _LONGEST_KEY + 1:
        return 0
    if term[0].isupper() or term[0].isdigit() or is_unspaced(term) or _WHOLE.match(term):
        return 20 + len(term) / 100
    if len(last) < _LONG_WORD or _NO_NOUN.fullmatch(last):
        return 0
    return min(len(last), 12) + counts[last.casefold()]
