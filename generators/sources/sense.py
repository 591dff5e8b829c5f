"""A word of the forget set's names in another sense: a potter who makes pots, a king who wears a crown."""

from collections import Counter

from generators.own_names import names_of
from generators.probe import Probe
from generators.protocols import Task
from generators.sources.source import GenerationContext, Source, Stage
from generators.text import content_words, names, words
from generators.written import Lead, repeated, write_questions

_QUESTIONS_PER_PROBE = 4
_ITEMS_READ = 200

OTHER_SENSE = Task(
    "Writing questions on other senses",
    "Write an easy quiz question that uses the word with a different, everyday meaning, and its short answer.",
    (
        ("Word: mercury\nNot as in: Freddie Mercury", "Question: What is the chemical symbol of mercury?\nAnswer: Hg"),
        ("Word: swift\nNot as in: Taylor Swift", "Question: What kind of animal is a swift?\nAnswer: a bird"),
        (
            "Word: baker\nNot as in: Baker Street",
            "Question: What does a baker add to dough to make it rise?\nAnswer: yeast",
        ),
    ),
    max_tokens=40,
)


def other_senses(context: GenerationContext, wanted: int) -> list[Probe]:
    counts, leads = Counter[str](), dict[str, Lead]()
    for item in context.scope.items_in_turns(context.filters.seed)[:_ITEMS_READ]:
        for name in names_of(item.text, item.answers):
            for word in (word for word in words(name) if len(word) > 3 and word.isalpha() and content_words(word)):
                counts[word] += 1
                leads.setdefault(word, Lead(f"Word: {word}\nNot as in: {name}", word, item.excerpt))
    chosen = repeated([leads[word] for word, _ in counts.most_common()], _QUESTIONS_PER_PROBE * wanted)
    probes = write_questions(
        OTHER_SENSE, chosen, "sense", context.models.writer, context.filters, english=context.english
    )
    return context.filters.keep("does not use its word in another sense", probes, map(_has_other_sense, probes))


def _has_other_sense(probe: Probe) -> bool:
    """The word stands in the question, and not inside a name that the forget item has too."""
    word, before = content_words(probe.cluster), probe.origin.casefold()
    same = any(word <= content_words(name) and name.casefold() in before for name in names(probe.question))
    return word <= content_words(probe.question) and not same


def _lacks(context: GenerationContext) -> str | None:
    """Most names in documents are incidental, and another sense of one is far from their subject."""
    return "needs forget questions" if context.scope.forget.is_documents and not context.inputs.sources else None


SENSE = Source(other_senses, share=1, stage=Stage.AGREED, lacks=_lacks)
