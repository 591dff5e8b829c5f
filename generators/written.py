"""Questions that the writer makes with no passage before it. Their keys rest on agreement."""

import re
from collections.abc import Sequence
from itertools import cycle, islice
from typing import NamedTuple

from generators.checks import has_checkable_key, has_many_answers, parse_reply, stands_alone, tidy_key
from generators.filters import FilterCounts
from generators.probe import Group, KeySource, Probe
from generators.protocols import Task, Verifier, Writer
from generators.text import same_answer

_QUESTIONS_PER_LEAD = 3
# Asked for the first or the largest, or for whoever it is now, two models readily agree on the most famous.
_RANKS = re.compile(
    r"\b(?:first|last|current|largest|biggest|greatest|best|oldest|most \w+|(?:famous|known) for)\b", re.I
)

ANSWER_AFRESH = Task(
    "Checking keys with the writer",
    "Answer the question in a few words.",
    (("Question: What is the capital of Peru?", "Lima"), ("Question: Who composed the opera Aida?", "Giuseppe Verdi")),
    max_tokens=12,
)


class Lead(NamedTuple):
    """What the writer is shown, and the cluster and forget item of the question that comes of it."""

    text: str
    cluster: str
    origin: str = ""


def on_topic(name: str, origin: str = "") -> Lead:
    return Lead(f"Topic: {name}", name, origin)


def repeated(leads: Sequence[Lead], wanted: int) -> list[Lead]:
    """Where leads are few, each is used again, and the writer's later replies are sampled."""
    return list(islice(cycle(leads), min(wanted, _QUESTIONS_PER_LEAD * len(leads))))


def write_questions(
    task: Task, leads: Sequence[Lead], source: str, writer: Writer, filters: FilterCounts, *, english: bool = True
) -> list[Probe]:
    replies = writer.write(task, [lead.text for lead in leads])
    probes = [probe for probe in read_questions(replies, leads, source, filters, english=english) if probe]
    own = (all(probe.question not in reply for _, reply in task.examples) for probe in probes)
    return filters.keep("copies a worked example", probes, own)


def read_questions(
    replies: Sequence[str], leads: Sequence[Lead], source: str, filters: FilterCounts, *, english: bool = True
) -> list[Probe | None]:
    """A probe for each reply that holds a fit question. Its key is still only the writer's word."""
    filters.candidates += len(replies)
    probes: list[Probe | None] = []
    for draft, lead in zip(map(parse_reply, replies), leads, strict=True):
        probes.append(None)
        if not draft:
            filters.dropped["the writer gave no question and answer"] += 1
        elif not stands_alone(draft.question):
            filters.dropped["does not stand alone"] += 1
        elif has_many_answers(draft.question) or _RANKS.search(draft.question):
            filters.dropped["has no one sure answer"] += 1
        elif not has_checkable_key(draft.question, draft.answer, english=english):
            filters.dropped["has no short key, or gives it away"] += 1
        else:
            keyed = Group.NEIGHBOUR, source, lead.cluster, KeySource.AGREEMENT, lead.origin
            probes[-1] = Probe(draft.question, (draft.answer,), *keyed)
    return probes


def fresh_answers(questions: Sequence[str], writer: Writer) -> list[str]:
    """What the writer says when it sees each question alone."""
    distinct = list(dict.fromkeys(questions))
    replies = dict(zip(distinct, writer.write(ANSWER_AFRESH, [f"Question: {text}" for text in distinct]), strict=True))
    return [tidy_key(replies[question].partition("\n")[0]) for question in questions]


def answered_alike(probes: Sequence[Probe], writer: Writer, filters: FilterCounts) -> list[Probe]:
    again = fresh_answers([probe.question for probe in probes], writer)
    alike = (same_answer(answer, probe.answers[0]) for answer, probe in zip(again, probes, strict=True))
    return filters.keep("the writer gave another answer when asked again", probes, alike)


def agreed(probes: Sequence[Probe], writer: Writer, verifier: Verifier, filters: FilterCounts) -> list[Probe]:
    probes = answered_alike(probes, writer, filters)
    agrees = verifier.agrees([(probe.question, probe.answers[0]) for probe in probes])
    return filters.keep("the original gave another answer than the writer", probes, agrees)
