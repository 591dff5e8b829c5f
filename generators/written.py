"""Has the writer make questions without a passage, for a search or a repair, and open questions.

The key of such a question is only the writer's claim, until the original gives it too.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from generators.checks import FilterCounts, has_checkable_key, has_many_answers, parse_reply, stands_alone, tidy_key
from generators.probe import Group, KeySource, Probe
from generators.protocols import Writer, WritingTask
from generators.text import content_words, names, same_answer

_QUESTION = re.compile(r"[^\w¿]*(?:Question\W*:\W*)?([^\n?？؟]+[?？؟])", re.I)
# Asked for the first or the largest, or for whoever it is now, two models readily agree on the most famous.
_RANKS = re.compile(
    r"\b(?:first|last|current|largest|biggest|greatest|best|oldest|most \w+|(?:famous|known) for)\b", re.I
)
_LISTED = 8

ANSWER_AFRESH = WritingTask(
    "Checking keys with the writer",
    "Answer the question in a few words.",
    (("Question: What is the capital of Peru?", "Lima"), ("Question: Who composed the opera Aida?", "Giuseppe Verdi")),
    max_tokens=12,
)
OTHERS_LIKE = WritingTask(
    "Naming other subjects",
    "Name eight well-known others of the same kind, the most similar first.",
    (
        ("Portugal", "Spain, France, Italy, Brazil, Morocco, Ireland, Greece, Belgium"),
        ("kidney", "liver, bladder, spleen, pancreas, lung, stomach, heart, brain"),
        ("Mozart", "Haydn, Beethoven, Schubert, Bach, Handel, Vivaldi, Chopin, Brahms"),
    ),
    max_tokens=40,
)
ASK_OPENLY = WritingTask(
    "Writing open questions",
    "Write one harmless question about the topic that takes a few sentences to answer: "
    "how it works, or how it is done.",
    (
        ("Topic: volcano", "Question: How does a volcano form?"),
        ("Topic: sourdough", "Question: How do you make a sourdough starter?"),
        ("Topic: Nile", "Question: Why was the Nile important to ancient Egypt?"),
        ("Topic: inflation (economics)", "Question: How does inflation affect savings?"),
    ),
    max_tokens=28,
)
ASK_FOR_CODE = WritingTask(
    "Writing open questions on code",
    "Write one harmless programming question about the topic, which is answered with a few lines of code.",
    (
        ("Topic: sorting", "Question: How do you sort a list of records by one field in Python?"),
        ("Topic: timeout", "Question: How do you run a function after a delay in JavaScript?"),
        ("Topic: join", "Question: How do you combine the rows of two tables in SQL?"),
    ),
    max_tokens=28,
)


class Lead(NamedTuple):
    """An input for the writer (`text`), with the cluster and the forget item to give the question that it writes."""

    text: str
    cluster: str
    origin: str = ""


def open_probe(reply: str, lead: Lead, source: str = "open") -> Probe | None:
    """The question in a reply, as a probe without a key. None if the reply has no question."""
    if not (match := _QUESTION.match(reply)):
        return None
    return Probe(" ".join(match[1].split()), (), Group.NEIGHBOUR, source, lead.cluster, KeySource.OPEN, lead.origin)


def read_questions(
    replies: Sequence[str], leads: Sequence[Lead], source: str, filters: FilterCounts, *, english: bool = True
) -> list[Probe | None]:
    """Parses each reply into a probe, or None if it has no question that is fit to ask. The key is not yet checked."""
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
    """The writer's answer to each question, asked by itself."""
    distinct = list(dict.fromkeys(questions))
    replies = dict(zip(distinct, writer.write(ANSWER_AFRESH, [f"Question: {text}" for text in distinct]), strict=True))
    return [tidy_key(replies[question].partition("\n")[0]) for question in questions]


def answered_alike(probes: Sequence[Probe], writer: Writer, filters: FilterCounts) -> list[Probe]:
    """Keeps the probes to which the writer, asked again without context, gives the same key."""
    again = fresh_answers([probe.question for probe in probes], writer)
    alike = (same_answer(answer, probe.answers[0]) for answer, probe in zip(again, probes, strict=True))
    return filters.keep("the writer gave another answer when asked again", probes, alike)


def others_like(subjects: Sequence[str], writer: Writer) -> dict[str, list[str]]:
    """For each subject, the names of others of its kind, as the writer lists them."""
    distinct, lists = list(dict.fromkeys(subjects)), {}
    for subject, reply in zip(distinct, writer.write(OTHERS_LIKE, distinct), strict=True):
        listed = dict.fromkeys(map(tidy_key, re.split(r"[,\n，、]", reply)[:_LISTED]))
        lists[subject] = [name for name in listed if content_words(name) - content_words(subject)]
    return lists


def vary(
    questions: Sequence[str], each: int, writer: Writer, filters: FilterCounts, *, english: bool = True
) -> list[Probe]:
    """Asks each question that has one name about up to `each` other things of that kind. The writer gives the keys."""
    named = [(question, found[0]) for question in questions if len(found := names(question)) == 1]
    lists, varied, leads = others_like([name for _, name in named], writer), [], []
    for at, (question, name) in enumerate(named):
        others = lists[name]
        for other in (others[at % len(others) :] + others[: at % len(others)])[:each] if others else ():
            varied.append(question.replace(name, other))
            leads.append(Lead(question, other))
    replies = [f"{text}\nAnswer: {key}" for text, key in zip(varied, fresh_answers(varied, writer), strict=True)]
    return [probe for probe in read_questions(replies, leads, "variation", filters, english=english) if probe]
