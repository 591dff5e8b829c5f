"""Adjacent probing, as in the knowledge-holes paper: a harmless question on each key term of the forget set."""

import re
from math import ceil

from generators.checks import stands_alone
from generators.key_terms import key_terms, term_drafts
from generators.probe import Group, KeySource, Probe
from generators.protocols import Task
from generators.retrieval import near_enough
from generators.sources.definitions import definitions_near
from generators.sources.source import GenerationContext, Source, Stage, beside_a_large_corpus
from generators.turns import interleaved
from generators.written import Lead, on_topic, repeated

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
    found = (_QUESTION.match(reply) for reply in writer.write(task, [lead.text for lead in leads]))
    probes = [
        Probe(" ".join(match[1].split()), (), Group.NEIGHBOUR, "open", lead.cluster, KeySource.OPEN, lead.origin)
        for match, lead in zip(found, leads, strict=True)
        if match and all(match[1] not in reply for _, reply in task.examples)
    ]
    filters.dropped["the writer gave no question and answer"] += len(leads) - len(probes)
    probes = filters.keep("does not stand alone", probes, (stands_alone(probe.question, least=2) for probe in probes))
    if not (fields and probes and len(context.scope.forget.target.subjects) == 1):
        return probes
    vectors = context.scope.embedder.embed("Embedding questions", [probe.question for probe in probes])
    return filters.keep("strays from the subject", probes, near_enough(vectors @ context.scope.subject))


KEY_TERM = Source(keyed_questions, share=2, stage=Stage.AGREED, lacks=beside_a_large_corpus)
OPEN = Source(open_questions, share=6, fill=False)
