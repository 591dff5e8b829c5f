"""Questions about the forget set's key terms, with no passage: keyed by the writer and a second model agreeing."""

import re
from collections import Counter
from math import ceil

from generators.filters import FilterCounts
from generators.probe import Probe
from generators.protocols import Task, Verifier, Writer
from generators.scope import Scope
from generators.text import content_words, names, words
from generators.written import agreed, on_topic, repeated, write_questions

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


def key_term_questions(
    scope: Scope, writer: Writer, verifier: Verifier, wanted: int, filters: FilterCounts
) -> list[Probe]:
    return agreed(term_drafts(scope, writer, wanted, filters), writer, verifier, filters)
