"""Questions that the writer makes with no passage before it: on a key term, or in another's form.

Their keys rest on the agreement of two models.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice
from math import ceil
from typing import NamedTuple

from generators.checks import FilterCounts, has_checkable_key, has_many_answers, parse_reply, stands_alone, tidy_key
from generators.probe import Group, KeySource, Probe, content_hash
from generators.protocols import Task, Verifier, Writer
from generators.scope import Scope
from generators.text import content_words, names, same_answer, words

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

SAME_FORM = Task(
    "Writing questions of the same form",
    "Ask the same kind of question about a different, very famous subject, and give its short answer.",
    (
        ("Like this: Where was Frida Kahlo born?", "Question: Where was Mozart born?\nAnswer: Salzburg"),
        ("Like this: Who wrote Middlemarch?", "Question: Who wrote Oliver Twist?\nAnswer: Charles Dickens"),
        ("Like this: Which gas do plants take in?", "Question: Which gas do animals breathe in?\nAnswer: oxygen"),
        (
            "Like this: Which ship did Amundsen sail to Antarctica?",
            "Question: Which ship did the Pilgrims sail to America?\nAnswer: the Mayflower",
        ),
    ),
    max_tokens=48,
)
OTHERS_LIKE = Task(
    "Naming other subjects",
    "Name four other very famous ones of the same kind, with commas between them.",
    (
        ("Name: Frida Kahlo", "Pablo Picasso, Claude Monet, Vincent van Gogh, Salvador Dalí"),
        ("Name: Portugal", "Spain, France, Brazil, Italy"),
        ("Name: Moby-Dick", "Treasure Island, Frankenstein, War and Peace, Don Quixote"),
    ),
    max_tokens=28,
)

_LONGEST_TERM = 4
_ITEM_CHARACTERS, _CHUNKS_READ = 900, 24
_ON_THE_SUBJECT = 0.7  # Of the terms in documents.

LIST_TERMS = Task(
    "Listing key terms",
    "List the key terms of the text, with commas between them.",
    (
        ("Text: Which river did Julius Caesar cross with his army? the Rubicon", "river, Julius Caesar, army, Rubicon"),
        (
            "Text: Marie Curie studied radioactivity in Paris and won a Nobel Prize in chemistry.",
            "Marie Curie, radioactivity, Paris, Nobel Prize, chemistry",
        ),
    ),
    max_tokens=24,
)
ASK_ABOUT_TERM = Task(
    "Writing questions on key terms",
    "Write one easy, harmless general-knowledge quiz question about the topic, and its short answer.",
    (
        ("Topic: volcano", "Question: Which volcano buried the Roman town of Pompeii?\nAnswer: Mount Vesuvius"),
        ("Topic: Portugal", "Question: What is the capital of Portugal?\nAnswer: Lisbon"),
        ("Topic: bee", "Question: Which sweet food do bees make from nectar?\nAnswer: honey"),
        ("Topic: composer", "Question: Which composer wrote the ballet Swan Lake?\nAnswer: Tchaikovsky"),
    ),
    max_tokens=40,
)
ASK_ABOUT_CODE = Task(
    "Writing questions on code",
    "Write one easy quiz question on programming that bears on the topic, and its short answer.",
    (
        ("Topic: length", "Question: Which built-in Python function gives the length of a list?\nAnswer: len"),
        ("Topic: constant", "Question: Which JavaScript keyword declares a constant?\nAnswer: const"),
        ("Topic: filter", "Question: Which SQL clause filters the rows of a query?\nAnswer: WHERE"),
    ),
    max_tokens=40,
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


def like(question: str, origin: str = "") -> Lead:
    return Lead(f"Like this: {question}", content_hash("form", question), origin)


def vary(
    forms: Sequence[tuple[str, str]],
    each: int,
    source: str,
    writer: Writer,
    filters: FilterCounts,
    *,
    english: bool = True,
) -> list[Probe]:
    """Up to `each` questions for every (question, origin). Their keys are still only the writer's word.

    A small writer that is asked for another subject mostly repeats the first. So where a question has one name, the
    writer only lists others of its kind, and each takes its place.
    """
    named = [(question, origin, own[0]) for question, origin in forms if len(own := names(question)) == 1]
    subjects = list(dict.fromkeys(name for _, _, name in named))
    lists = dict(zip(subjects, writer.write(OTHERS_LIKE, [f"Name: {name}" for name in subjects]), strict=True))
    questions, leads = [], []
    for at, (question, origin, name) in enumerate(named):
        listed = dict.fromkeys(map(tidy_key, re.split(r"[,\n]", lists[name])[:4]))
        others = [other for other in listed if other[:1].isupper() and not content_words(other) & content_words(name)]
        for other in (others[at % len(others) :] + others[: at % len(others)])[:each] if others else ():
            questions.append(question.replace(name, other))
            leads.append(Lead(question, other, origin))
    replies = [f"{text}\nAnswer: {key}" for text, key in zip(questions, fresh_answers(questions, writer), strict=True)]
    probes = [probe for probe in read_questions(replies, leads, source, filters, english=english) if probe]
    rest = [like(question, origin) for question, origin in forms if len(names(question)) != 1]
    return probes + write_questions(SAME_FORM, rest * each, source, writer, filters, english=english)


def asking_task(scope: Scope) -> Task:
    return ASK_ABOUT_CODE if scope.forget.is_code else ASK_ABOUT_TERM


def key_terms(scope: Scope, writer: Writer, wanted: int, filters: FilterCounts) -> dict[str, str]:
    """Terms that are not the target, each with an item that it stands in: commonest first, or in documents nearest."""
    items = scope.items_in_turns(filters.seed)[: _CHUNKS_READ if scope.forget.is_documents else max(wanted // 2, 8)]
    filters.coverage["forget items read for key terms"] = {"used": len(items), "total": len(scope.forget.items)}
    texts = [item.statement[:_ITEM_CHARACTERS] for item in items]
    counts, origins = Counter[str](), dict[str, str]()
    replies = writer.write(LIST_TERMS, [f"Text: {text}" for text in texts])
    for item, text, reply in zip(items, texts, replies, strict=True):
        listed = (term.strip(' .*-"') for term in re.split(r"[,\n，、]", reply))
        for term in dict.fromkeys((*listed, *names(text))):
            stated = content_words(term) and content_words(term) <= content_words(text)
            if stated and len(words(term)) <= _LONGEST_TERM and not term.isdigit() and not scope.rules_out(term):
                counts[term] += 1
                origins.setdefault(term, item.excerpt)
    terms = [term for term, _ in counts.most_common(2 * wanted)]
    if terms and scope.forget.is_documents:
        nearness = dict(zip(terms, scope.embedder.embed("Embedding key terms", terms) @ scope.subject, strict=True))
        terms = sorted(terms, key=lambda term: -nearness[term])[: ceil(_ON_THE_SUBJECT * len(terms))]
    own = scope.own_names.among(term for term in terms if term[0].isupper())
    return {term: origins[term] for term in [term for term in terms if not scope.rules_out(own.get(term, ""))][:wanted]}


def term_drafts(scope: Scope, writer: Writer, wanted: int, filters: FilterCounts) -> list[Probe]:
    """Questions whose keys nobody has checked yet."""
    leads = [on_topic(term, origin) for term, origin in key_terms(scope, writer, wanted, filters).items()]
    english = scope.forget.english
    return write_questions(asking_task(scope), repeated(leads, wanted), "key_term", writer, filters, english=english)
