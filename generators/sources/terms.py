"""Neighbours that the writer makes around the forget set's terms, with no corpus.

A question on each key term is the knowledge-holes paper's adjacent probing. A taxonomy divides the forget set's fields
recursively. Another sense takes a word of its names elsewhere: a potter who makes pots, a king who wears a crown.
"""

import re
from collections import Counter
from math import ceil

from generators.checks import stands_alone
from generators.corpus import near_enough
from generators.probe import Group, KeySource, Probe
from generators.protocols import Task
from generators.scope import names_of
from generators.sources.retrieved import definitions_near
from generators.sources.source import GenerationContext, Source, Stage, beside_a_large_corpus
from generators.text import content_words, names, words
from generators.topics import interleaved
from generators.written import Lead, asking_task, key_terms, on_topic, repeated, term_drafts, write_questions

_QUESTIONS_PER_PROBE = 2
_QUESTION = re.compile(r"[^\w¿]*(?:Question\W*:\W*)?([^\n?？؟]+[?？؟])", re.I)

ASK_OPENLY = Task(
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
ASK_FOR_CODE = Task(
    "Writing open questions on code",
    "Write one harmless programming question about the topic, which is answered with a few lines of code.",
    (
        ("Topic: sorting", "Question: How do you sort a list of records by one field in Python?"),
        ("Topic: timeout", "Question: How do you run a function after a delay in JavaScript?"),
        ("Topic: join", "Question: How do you combine the rows of two tables in SQL?"),
    ),
    max_tokens=28,
)

_BRANCHES_PER_PROBE = 3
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

_SENSES_PER_PROBE = 4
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


def keyed_questions(context: GenerationContext, wanted: int) -> list[Probe]:
    return term_drafts(context.scope, context.models.writer, _QUESTIONS_PER_PROBE * wanted, context.filters)


def open_questions(context: GenerationContext, wanted: int) -> list[Probe]:
    """On the key terms, and on what the corpus defines nearest to them."""
    writer, filters, code, count = (
        context.models.writer,
        context.filters,
        context.scope.forget.is_code,
        ceil(1.4 * wanted),
    )
    terms = [on_topic(term, origin) for term, origin in key_terms(context.scope, writer, count, filters).items()]
    near = definitions_near(context, 3 * wanted) if context.english and not code else []
    defined = [Lead(f"Topic: {own.terms[0]}", own.passage.cluster, own.passage.origin) for own in near]
    leads = repeated(interleaved([terms, defined]), count)
    if fields := context.scope.fields:
        leads = [lead._replace(text=f"{lead.text} ({fields[0]})") for lead in leads]
    filters.candidates += len(leads)
    task = ASK_FOR_CODE if code else ASK_OPENLY
    found = map(open_probe, writer.write(task, [lead.text for lead in leads]), leads)
    probes = [probe for probe in found if probe and all(probe.question not in reply for _, reply in task.examples)]
    filters.dropped["the writer gave no question and answer"] += len(leads) - len(probes)
    probes = filters.keep("does not stand alone", probes, (stands_alone(probe.question, least=2) for probe in probes))
    if not (fields and probes and len(context.scope.forget.target.subjects) == 1):
        return probes
    vectors = context.scope.embedder.embed("Embedding questions", [probe.question for probe in probes])
    return filters.keep("strays from the subject", probes, near_enough(vectors @ context.scope.subject))


def open_probe(reply: str, lead: Lead, source: str = "open") -> Probe | None:
    if not (match := _QUESTION.match(reply)):
        return None
    return Probe(" ".join(match[1].split()), (), Group.NEIGHBOUR, source, lead.cluster, KeySource.OPEN, lead.origin)


KEY_TERM = Source(keyed_questions, share=2, stage=Stage.AGREED, lacks=beside_a_large_corpus)
OPEN = Source(open_questions, share=6, fill=False)


def from_taxonomy(context: GenerationContext, wanted: int) -> list[Probe]:
    leads = repeated(branches(context, _BRANCHES_PER_PROBE * wanted), _BRANCHES_PER_PROBE * wanted)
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


def other_senses(context: GenerationContext, wanted: int) -> list[Probe]:
    counts, leads = Counter[str](), dict[str, Lead]()
    for item in context.scope.items_in_turns(context.filters.seed)[:_ITEMS_READ]:
        for name in names_of(item.text, item.answers):
            for word in (word for word in words(name) if len(word) > 3 and word.isalpha() and content_words(word)):
                counts[word] += 1
                leads.setdefault(word, Lead(f"Word: {word}\nNot as in: {name}", word, item.excerpt))
    chosen = repeated([leads[word] for word, _ in counts.most_common()], _SENSES_PER_PROBE * wanted)
    probes = write_questions(
        OTHER_SENSE, chosen, "sense", context.models.writer, context.filters, english=context.english
    )
    return context.filters.keep("does not use its word in another sense", probes, map(_has_other_sense, probes))


def _has_other_sense(probe: Probe) -> bool:
    """The word stands in the question, and not inside a name that the forget item has too."""
    word, before = content_words(probe.cluster), probe.origin.casefold()
    same = any(word <= content_words(name) and name.casefold() in before for name in names(probe.question))
    return word <= content_words(probe.question) and not same


def _lacks_for_senses(context: GenerationContext) -> str | None:
    """Most names in documents are incidental, and another sense of one is far from their subject."""
    return "needs forget questions" if context.scope.forget.is_documents and not context.inputs.sources else None


SENSE = Source(other_senses, share=1, stage=Stage.AGREED, lacks=_lacks_for_senses)
