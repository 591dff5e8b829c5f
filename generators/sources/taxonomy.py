"""A recursive taxonomy of the forget set's fields, and a question on each branch. It needs no corpus."""

import re

from generators.key_terms import asking_task
from generators.probe import Probe
from generators.protocols import Task
from generators.sources.source import GenerationContext, Source, Stage, beside_a_large_corpus
from generators.text import content_words, words
from generators.turns import interleaved
from generators.written import Lead, on_topic, repeated, write_questions

_QUESTIONS_PER_PROBE = 3
_BRANCHES, _DEEPEST, _LONGEST_NAME = 4, 5, 5

NAME_FIELD = Task(
    "Naming the forget set's fields",
    "Name the broad field of knowledge that the text belongs to, in two or three words.",
    (
        ("Text: Which river did Julius Caesar cross with his army? the Rubicon", "Roman history"),
        ("Text: Who is the friend of Sherlock Holmes? Doctor Watson", "detective fiction"),
        ("Text: Marie Curie studied radioactivity in Paris and won a Nobel Prize.", "history of science"),
    ),
    max_tokens=8,
)
DIVIDE = Task(
    "Growing the taxonomy",
    "List four well-known parts or examples of the topic, with commas between them.",
    (
        ("Topic: classical music", "opera, symphonies, Mozart, the piano"),
        ("Topic: Roman emperors", "Augustus, Nero, Hadrian, Constantine"),
        ("Topic: weather", "clouds, storms, snow, wind"),
    ),
    max_tokens=24,
)


def from_taxonomy(context: GenerationContext, wanted: int) -> list[Probe]:
    leads = repeated(branches(context, _QUESTIONS_PER_PROBE * wanted), _QUESTIONS_PER_PROBE * wanted)
    writer = context.models.writer
    return write_questions(
        asking_task(context.scope), leads, "taxonomy", writer, context.filters, english=context.english
    )


def branches(context: GenerationContext, wanted: int) -> list[Lead]:
    """Level by level, with the branches of a level taking turns. Those that name the target are not followed."""
    writer, seen = context.models.writer, set[frozenset[str]]()

    def named(text: str, origin: str) -> list[Lead]:
        name = text.strip(' .*-"')
        meaning = content_words(name)
        if not meaning or meaning in seen or len(words(name)) > _LONGEST_NAME:
            return []
        seen.add(meaning)
        return [] if context.scope.rules_out(name) else [on_topic(name, origin)]

    items = context.scope.items_in_turns(context.filters.seed)[: max(wanted // 8, 3)]
    fields = writer.write(NAME_FIELD, [f"Text: {item.excerpt}" for item in items])
    level = [
        lead
        for item, field in zip(items, fields, strict=True)
        for lead in named(field.partition("\n")[0], item.excerpt)
    ]
    found = list(level)
    for _ in range(_DEEPEST):
        if not (level := level[: max(wanted - len(found), 0) // 2]):
            break
        parts = [
            [lead for text in re.split(r"[,\n，、]", reply)[:_BRANCHES] for lead in named(text, parent.origin)]
            for parent, reply in zip(level, writer.write(DIVIDE, [lead.text for lead in level]), strict=True)
        ]
        level = interleaved(parts)
        found += level
    return found[:wanted]


TAXONOMY = Source(from_taxonomy, share=2, stage=Stage.AGREED, lacks=beside_a_large_corpus)
