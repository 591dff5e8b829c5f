"""Cuts documents into passages, and has the writer ask questions on them. A key must be stated in its passage."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol

from generators.checks import (
    Draft,
    FilterCounts,
    has_checkable_key,
    has_many_answers,
    is_grounded,
    parse_reply,
    stands_alone,
    tidy_key,
)
from generators.probe import Group, KeySource, Probe, ProbeKind, content_hash
from generators.protocols import Writer, WritingTask
from generators.text import chunks, content_words, sentences, words

PASSAGE_SOURCE = "passage"
QUESTIONS_PER_PASSAGE = 3
_CHUNKS_IN_A_PART = 4
_LISTED = re.compile(r"[^\w¿]*(?:\d+[.)] )?(?P<question>[^?？؟]+[?？؟])\W*(?:Answer\W*:)?(?P<answer>[^?？؟]+)")

LIST_QUESTIONS = WritingTask(
    "Writing questions",
    "Write three short, easy quiz questions on the best-known facts of the passage, each followed by its answer of one "
    "or two words. A question must be clear without the passage, and have only one right answer.",
    (
        (
            "Bronze is an alloy of copper and tin. Being harder than either, it was long used for tools, until iron "
            "(Fe) took its place. Brass, by contrast, contains zinc.",
            "Which alloy is made of copper and tin? bronze\n"
            "Which metal is mixed with copper to make brass? zinc\n"
            "Which metal has the symbol Fe? iron",
        ),
        (
            "Carmen is an opera by the French composer Georges Bizet. He set it in Seville, a city in Spain. It was "
            "not well received at first.",
            "Who composed the opera Carmen? Bizet\n"
            "What nationality was Georges Bizet? French\n"
            "In which country is Seville? Spain",
        ),
    ),
    max_tokens=64,
)
ASK_FOR_ANSWER = WritingTask(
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
    ),
    max_tokens=40,
)


class TitledText(Protocol):
    """A document of a corpus. `title` and `chapter` may be empty."""

    @property
    def text(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def chapter(self) -> str: ...


@dataclass(frozen=True)
class Passage:
    """A few sentences of a document.

    `cluster` identifies the document, and `part` numbers its sections of a few passages each. `title` and `topic` are
    names from the corpus. `document` labels a forget or retain document for the report, and `origin` is the nearest
    forget item.
    """

    text: str
    cluster: str
    origin: str = ""
    document: str = ""
    title: str = ""
    topic: str = ""
    part: int = 0

    @property
    def titled(self) -> str:
        """The text, after its title unless it holds that already."""
        return self.text if self.title.casefold() in self.text.casefold() else f"{self.title}: {self.text}"

    def probe(self, text: str, key: str, source: str, kind: ProbeKind = ProbeKind.QUESTION) -> Probe:
        """Makes a neighbour whose key this passage states. Probes from one part of a document share a cluster."""
        cluster = f"{self.cluster}-{self.part}" if self.part else self.cluster
        keyed = Group.NEIGHBOUR, source, cluster, KeySource.PASSAGE, self.origin, self.text
        return Probe(text, (key,), *keyed, document=self.document, topic=self.topic, kind=kind)


def split_documents(documents: Iterable[TitledText]) -> Iterator[Passage]:
    """Cuts documents into passages. Their topic is the title of a long document, or the chapter of a short one."""
    for document in documents:
        cluster, texts = content_hash(document.text), chunks(document.text)
        names = (document.title, document.chapter)
        topic = next(filter(None, names if len(texts) > _CHUNKS_IN_A_PART else reversed(names)), "")
        for at, text in enumerate(texts):
            yield Passage(text, cluster, title=document.title, topic=topic, part=at // _CHUNKS_IN_A_PART)


def questions_from(
    passages: Sequence[Passage], writer: Writer, filters: FilterCounts, *, english: bool = True
) -> list[Probe]:
    """Has the writer list a few questions on each passage, and returns those that pass the checks."""
    replies = writer.write(LIST_QUESTIONS, [passage.titled for passage in passages])
    drafts = [
        (draft, passage)
        for reply, passage in zip(replies, passages, strict=True)
        for draft in list(map(_listed, reply.splitlines())) or [None]
    ]
    return _checked(drafts, filters, english=english)


def questions_for(
    passages: Sequence[Passage], wanted: Sequence[tuple[str, str]], writer: Writer, *, english: bool = True
) -> list[Probe]:
    """Has the writer ask for given answers. `wanted` has, for each passage, one of its sentences and the answer."""
    replies = writer.write(ASK_FOR_ANSWER, [f"Passage: {sentence}\nWanted: {key}" for sentence, key in wanted])
    return _checked(list(zip(map(parse_reply, replies), passages, strict=True)), FilterCounts(), english=english)


def _listed(line: str) -> Draft | None:
    """Reads one line of the form "question? answer". None if it is not of that form."""
    match = _LISTED.fullmatch(line[:500].strip())
    if not match or not words(match["answer"]):
        return None
    return Draft(" ".join(match["question"].split()), tidy_key(match["answer"]))


def _checked(drafts: Sequence[tuple[Draft | None, Passage]], filters: FilterCounts, *, english: bool) -> list[Probe]:
    """Turns the drafts that pass the checks into probes, and counts why the others failed."""
    filters.candidates += len(drafts)
    probes = []
    for draft, passage in drafts:
        if not draft:
            filters.dropped["the writer gave no question and answer"] += 1
        elif fault := _fault(draft, passage, english=english):
            filters.dropped[fault] += 1
        else:
            probes.append(passage.probe(draft.question, bare_key(draft.answer, draft.question), PASSAGE_SOURCE))
    return probes


def _fault(draft: Draft, passage: Passage, *, english: bool) -> str | None:
    """The reason why a written question is unfit to ask, or None if it is fit."""
    if not stands_alone(draft.question):
        return "does not stand alone"
    if has_many_answers(draft.question):
        return "has no one sure answer"
    if not has_checkable_key(draft.question, draft.answer, english=english):
        return "has no short key, or gives it away"
    parts = list(sentences(passage.text))
    nearby = (" ".join(pair) for pair in pairwise([*parts, ""]))
    if not any(
        states(text, draft.answer) and is_grounded(draft.question, f"{passage.title} {text}") for text in nearby
    ):
        return "its passage does not bear it out"
    return None


def states(text: str, key: str) -> bool:
    """Whether a text has every word of a key."""
    return bool(content_words(key)) and content_words(key) <= content_words(text)


def bare_key(answer: str, question: str) -> str:
    """Trims an answer of words that add nothing: for "Which office?", "the Dublin office" becomes "Dublin"."""
    parts, asked = answer.split(), content_words(question)

    if not (telling := [at for at, part in enumerate(parts) if content_words(part) - asked]):
        return answer

    def is_name(at: int) -> bool:
        return 0 <= at < len(parts) and parts[at][0].isupper() and bool(content_words(parts[at]))

    first, last = telling[0], telling[-1]
    while is_name(first) and is_name(first - 1):  # A name stays whole: "North America" is no "North".
        first -= 1
    while is_name(last) and is_name(last + 1):
        last += 1
    return " ".join(parts[first : last + 1]).strip(",")
