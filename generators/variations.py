"""A question's form, with another subject in it."""

import re
from collections.abc import Sequence

from generators.checks import tidy_key
from generators.filters import FilterCounts
from generators.probe import Probe, content_hash
from generators.protocols import Task, Writer
from generators.text import content_words, names
from generators.written import Lead, fresh_answers, read_questions, write_questions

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
