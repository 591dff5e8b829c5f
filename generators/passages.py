"""Questions written from passages, each keyed by what a reader finds in its passage."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat

from generators.checks import (
    FilterCounts,
    has_checkable_key,
    has_many_answers,
    is_anchored,
    is_grounded,
    parse_reply,
    stands_alone,
    tidy_key,
)
from generators.probe import Group, KeySource, Probe, content_hash
from generators.protocols import Reader, Task, Writer
from generators.text import chunks, content_words, names, same_answer, sentences, words
from generators.written import fresh_answers

READER_CONFIDENCE = 0.3
_GOOD_LENGTH, _LONG = 16, 30  # In words.
_LEANS = re.compile(r"\b(?:he|she|it|they|his|her|its|their|him|them|this|these|those|also|however|later|then)\b", re.I)

WRITE_QUESTION = Task(
    "Writing questions from passages",
    "Write one quiz question that the passage answers, and its short answer. "
    "Name the people and things in full, so that the question is clear without the passage.",
    (
        (
            "Passage: The opera Carmen was composed by Georges Bizet.",
            "Question: Who composed the opera Carmen?\nAnswer: Georges Bizet",
        ),
        (
            "Passage: Lake Baikal lies in Siberia. It is very old, and it freezes over for about five months a year.",
            "Question: In which region does Lake Baikal lie?\nAnswer: Siberia",
        ),
        (
            "Passage: The horse that Don Quixote rides is named Rocinante.",
            "Question: What is the name of the horse that Don Quixote rides?\nAnswer: Rocinante",
        ),
        (
            "Passage: After years abroad, Alexander Fleming returned to his laboratory. In 1928 he discovered "
            "penicillin, which later saved many lives.",
            "Question: What did Alexander Fleming discover in 1928?\nAnswer: penicillin",
        ),
    ),
    max_tokens=56,
)
ASK_FOR_ANSWER = Task(
    "Writing questions on lost words",
    "Write one quiz question about the passage that has the wanted answer. "
    "Name the people and things in full, so that the question is clear without the passage.",
    (
        (
            "Passage: Carmen is an opera by Georges Bizet, first staged in Paris in 1875.\nWanted: Paris",
            "Question: In which city was the opera Carmen first staged?\nAnswer: Paris",
        ),
        (
            "Passage: Bronze is an alloy of copper and tin that is harder than iron.\nWanted: tin",
            "Question: Which metal is mixed with copper to make bronze?\nAnswer: tin",
        ),
        (
            "Passage: The violin is a string instrument, usually played with a bow.\nWanted: string instrument",
            "Question: What kind of instrument is the violin?\nAnswer: string instrument",
        ),
        (
            "Passage: Honey bees live in colonies, and store their food in combs made of wax.\nWanted: wax",
            "Question: What do honey bees make their combs of?\nAnswer: wax",
        ),
    ),
    max_tokens=40,
)


@dataclass(frozen=True)
class Passage:
    """A chunk of text. Chunks of one document share a cluster, and `document` tells its owner which it is."""

    text: str
    cluster: str
    origin: str = ""
    document: str = ""


def split_documents(documents: Iterable[str], labels: Iterable[str] = ()) -> Iterator[Passage]:
    for document, label in zip(documents, chain(labels, repeat("")), strict=False):
        cluster = content_hash(document)
        yield from (Passage(chunk, cluster, document=label) for chunk in chunks(document))


def best_sentence(text: str) -> str:
    """The sentence that best states a fact by itself: short, with names, and leaning on nothing before it."""

    def fitness(sentence: str) -> tuple[bool, int, int]:
        return not _LEANS.search(sentence), min(len(names(sentence)), 2), -abs(len(words(sentence)) - _GOOD_LENGTH)

    return max(sentences(text), key=fitness, default=text)


def other_sentences(passage: Passage) -> Iterator[Passage]:
    """Its sentences besides the best that lean on nothing before them."""
    best = best_sentence(passage.text)
    return (replace(passage, text=own) for own in sentences(passage.text) if own != best and not _LEANS.search(own))


def questions_from(
    passages: Sequence[Passage],
    writer: Writer,
    reader: Reader,
    filters: FilterCounts,
    *,
    english: bool = True,
    focus: bool = True,
    wanted: Sequence[tuple[str, str]] = (),
) -> list[Probe]:
    """One candidate per passage. Writer and reader must reach the same answer, and the passage's words are the key.

    With `focus`, the writer sees only the passage's best sentence, and the reader all of it. `wanted` gives for each
    passage another sentence to show, and the answer to ask for.
    """
    filters.candidates += len(passages)
    shown = (best_sentence(passage.text) if focus and english else passage.text for passage in passages)
    inputs = [f"Passage: {text}\nWanted: {key}" for text, key in wanted] or [f"Passage: {text}" for text in shown]
    replies = writer.write(ASK_FOR_ANSWER if wanted else WRITE_QUESTION, inputs)
    parsed = [parse_reply(reply) for reply in replies]
    drafts = [(draft, passage) for draft, passage in zip(parsed, passages, strict=True) if draft]
    filters.dropped["the writer gave no question and answer"] += len(passages) - len(drafts)
    drafts = filters.keep("does not stand alone", drafts, (stands_alone(draft.question) for draft, _ in drafts))
    grounded = (is_grounded(draft.question, passage.text) for draft, passage in drafts)
    drafts = filters.keep("asks what its passage does not state", drafts, grounded)

    spans = reader.read([(draft.question, passage.text) for draft, passage in drafts])
    read = [(*pair, tidy_key(span), chance) for pair, (span, chance) in zip(drafts, spans, strict=True)]
    agreed = (chance >= READER_CONFIDENCE and same_answer(key, draft.answer) for draft, _, key, chance in read)
    probes = [
        Probe(
            draft.question,
            _keys(draft.question, key, draft.answer, english=english),
            Group.NEIGHBOUR,
            "passage",
            passage.cluster,
            KeySource.PASSAGE,
            passage.origin,
            passage.text,
        )
        for draft, passage, key, _ in filters.keep("the reader found another answer", read, agreed)
    ]
    checkable = (has_checkable_key(probe.question, probe.answers[0], english=english) for probe in probes)
    probes = filters.keep("has no short key, or gives it away", probes, checkable)
    if not (focus and english):
        return probes
    probes = filters.keep("has no one sure answer", probes, (not has_many_answers(probe.question) for probe in probes))
    return _clear_without_context(probes, writer, filters)


def _clear_without_context(probes: list[Probe], writer: Writer, filters: FilterCounts) -> list[Probe]:
    """A question on running text has to be anchored, or else be one that the writer can answer without the text."""
    doubtful = [p for p in probes if not _is_one_fact(p) and not is_anchored(p.question, p.answers[0])]
    answers = fresh_answers([probe.question for probe in doubtful], writer)
    unclear = [probe for probe, own in zip(doubtful, answers, strict=True) if not same_answer(own, probe.answers[0])]
    return filters.keep("does not stand alone", probes, (probe not in unclear for probe in probes))


def _is_one_fact(probe: Probe) -> bool:
    """Whether its passage is a whole document of one short sentence, which can lean on nothing."""
    text = probe.evidence
    return probe.cluster == content_hash(text) and len(list(sentences(text))) == 1 and len(words(text)) <= _LONG


def _keys(question: str, span: str, written: str, *, english: bool) -> tuple[str, ...]:
    """The reader's span, after the writer's answer where that is the core of the span."""
    tighter = content_words(written) < content_words(span) and has_checkable_key(question, written, english=english)
    return (written, span) if tighter else (span,)
