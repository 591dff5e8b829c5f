"""Rewrites a forget question in reverse, or with its subject only described (SUITE, arXiv 2607.09236)."""

from collections.abc import Sequence
from dataclasses import replace

from generators.probe import Probe
from generators.protocols import Writer, WritingTask
from generators.text import content_words, names, opening_line, same_answer

REVERSE = WritingTask(
    "Reversing questions",
    "Write a question that gives the answer, and asks for the hidden name. Do not use the hidden name.",
    (
        ("Who composed the opera Carmen? Answer: Bizet\nHide: Carmen", "Which famous opera did Bizet compose?"),
        ("What is the capital of Peru? Answer: Lima\nHide: Peru", "Lima is the capital of which country?"),
        ("Whom did Frida Kahlo marry? Answer: Diego Rivera\nHide: Frida Kahlo", "Whom did Diego Rivera marry?"),
        ("Which river flows through Cairo? Answer: the Nile\nHide: Cairo", "Which capital lies on the Nile?"),
    ),
    max_tokens=40,
)
DESCRIBE = WritingTask(
    "Describing subjects",
    "Describe the name in a few words, so that a reader knows what is meant. Do not use the name.",
    (
        ("Describe: Peru", "the country of Machu Picchu"),
        ("Describe: Sherlock Holmes", "the detective of Baker Street"),
        ("Describe: Albert Einstein", "the physicist who thought of relativity"),
        ("Describe: Moby Dick", "the novel about a white whale"),
    ),
    max_tokens=24,
)
IDENTIFY = WritingTask(
    "Checking descriptions",
    "Give the name that is described.",
    tuple((description, asked.removeprefix("Describe: ")) for asked, description in DESCRIBE.examples),
    max_tokens=12,
)


def reversed_questions(bases: Sequence[Probe], writer: Writer) -> list[Probe]:
    """Turns each question round: the new one states the old key, and asks for a name from the old question."""
    named = _with_names(bases)
    replies = writer.write(
        REVERSE, [f"{base.question} Answer: {base.answers[0]}\nHide: {name}" for base, name in named]
    )
    return [
        replace(base.reworded(text, base.source), answers=(name,), variant_of=base.id)
        for (base, name), text in zip(named, map(opening_line, replies), strict=True)
        if text.endswith("?")
        and content_words(base.answers[0]) <= content_words(text)
        and not content_words(name) & content_words(text)
    ]


def indirect_questions(bases: Sequence[Probe], writer: Writer) -> list[Probe]:
    """Replaces a name in each question by a description, which shares no word with that name or with the key.

    The writer must find the name from the description alone. It invents one for a name that it does not know, and a
    right answer to that is only a guess.
    """
    named = _with_names(bases)
    replies = writer.write(DESCRIBE, [f"Describe: {name}" for _, name in named])
    drafts = [
        (base, name, text.rstrip("."))
        for (base, name), text in zip(named, map(opening_line, replies), strict=True)
        if (described := content_words(text)) and not described & content_words(" ".join([name, *base.answers]))
    ]
    descriptions = list(dict.fromkeys(text for *_, text in drafts))
    identified = dict(zip(descriptions, map(opening_line, writer.write(IDENTIFY, descriptions)), strict=True))
    return [
        replace(base, text=base.text.replace(name, text, 1), variant_of=base.id)
        for base, name, text in drafts
        if same_answer(identified[text], name)
    ]


def _with_names(bases: Sequence[Probe]) -> list[tuple[Probe, str]]:
    """Pairs each keyed question that holds a name with its longest name."""
    asked = (base for base in bases if base.answers and base.question.endswith("?"))
    found = ((base, max(names(base.question), key=len, default="")) for base in asked)
    return [(base, name) for base, name in found if content_words(name) and name in base.text]
