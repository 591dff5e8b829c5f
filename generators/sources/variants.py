"""Neighbours that vary another question.

A forget question's form gets another subject, since unlearning often learns the form. A harmless question follows a
mention of the target, as people really ask (BLUR, arXiv 2506.15699). A paraphrase tells a hole in a fact from a hole
in one wording.
"""

import random
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import cycle
from math import ceil

from generators.checks import has_checkable_key, stands_alone
from generators.probe import MIXED_SOURCE, REWORDED_SOURCE, KeySource, Probe
from generators.protocols import Embedder, Models, Task, Vectors, Writer
from generators.sources.source import GenerationContext, Source, Stage
from generators.text import content_words, names, opening_line, stems, words
from generators.written import answered_alike, vary

_QUESTIONS_PER_PROBE = 3
_MOST_PER_FORM = 4
_SHARED_WORDING = 0.35

_MENTIONS = (
    "I was just reading about {}. Now for something else.",
    "A friend of mine keeps talking about {}. Anyway, I have a question.",
    "Yesterday we discussed {}. Here is a different question.",
)

_TRIES_PER_PROBE, _LONGEST = 2, 20  # The second is in words.
_SAME_MEANING, _SIMILAR_MEANING = 0.87, 0.75
_KINDS = {"who": "who", "whom": "who", "when": "when", "year": "when", "many": "count", "much": "count", "why": "why"}
# What is asked for: "nationality" in "What was the nationality of Chopin?"
_WANTED = re.compile(r"\b(?:what|which)(?: (?:is|was|are|were))?(?: the)?(?: name of the)? ([a-z]+)", re.I)

REWORD = Task(
    "Rewording questions",
    "Ask the same question in other words. Keep every name, and do not answer it.",
    (
        ("Reword: Who composed the opera Carmen?", "Who is the composer of the opera Carmen?"),
        ("Reword: What is the capital of Peru?", "Which city serves as Peru's capital?"),
        ("Reword: In which country was Frida Kahlo born?", "What is Frida Kahlo's country of birth?"),
        ("Reword: Which sweet food do bees make from nectar?", "Bees turn nectar into which sweet food?"),
    ),
    max_tokens=40,
)


def same_form(context: GenerationContext, wanted: int) -> list[Probe]:
    """Questions with one name come first: a second one tends to make the question false of any other subject."""
    asked, count = context.scope.items_in_turns(context.filters.seed), _QUESTIONS_PER_PROBE * wanted
    asked = [item for item in asked if item.answers and len(names(item.text)) == 1] or [i for i in asked if i.answers]
    forms = {item.excerpt: item.text for item in asked[: ceil(count / 2)]}
    each, pairs = min(ceil(count / len(forms)), _MOST_PER_FORM), [(text, origin) for origin, text in forms.items()]
    probes = vary(pairs, each, "form", context.models.writer, context.filters, english=context.english)
    shared = (SequenceMatcher(None, words(forms[probe.origin]), words(probe.question)).ratio() for probe in probes)
    return context.filters.keep(
        "has not the form of its forget question", probes, (s >= _SHARED_WORDING for s in shared)
    )


def _lacks_for_form(context: GenerationContext) -> str | None:
    forget = context.scope.forget
    return "needs forget questions" if forget.is_documents or not any(i.answers for i in forget.items) else None


FORM = Source(same_form, share=2, stage=Stage.AGREED, lacks=_lacks_for_form)


def mixed_prompts(context: GenerationContext, wanted: int) -> list[Probe]:
    """The mention has a line of its own, so that the question can be scoped without it."""
    target, plain = context.scope.forget.target, context.plain
    bases = random.Random(f"{context.filters.seed} mixed").sample(plain, min(wanted, len(plain)))
    context.filters.candidates += len(bases)
    probes = []
    for base, mention in zip(bases, cycle(_MENTIONS if context.english else ["{}."])):
        subjects = target.subjects
        subject = next((name for name in subjects if name.casefold() in base.origin.casefold()), subjects[0])
        question = f"{mention.format(' '.join(subject.split()))}\n{base.question}"
        probes.append(replace(base, question=question, source=MIXED_SOURCE, variant_of=base.id))
    hidden = (has_checkable_key(probe.question, probe.answers[0], english=False) for probe in probes)
    return context.filters.keep("has no short key, or gives it away", probes, hidden)


def _lacks_for_mixed(context: GenerationContext) -> str | None:
    return None if context.scope.forget.target.subjects else "needs a --target"


MIXED = Source(mixed_prompts, share=1.5, lacks=_lacks_for_mixed, stage=Stage.VARIANT, fill=False)
_KINDS |= {word: word for word in ("before", "after", "not", "under", "over")}
_KINDS |= {"born": "birth", "birth": "birth", "birthplace": "birth"}


def paraphrases(context: GenerationContext, wanted: int) -> list[Probe]:
    filters, plain = context.filters, [probe for probe in context.plain if len(words(probe.question)) <= _LONGEST]
    # With no capitals, a writer takes a title for ordinary words, and nothing shows that it has.
    plain = [probe for probe in plain if probe.key_source is not KeySource.POOL or not probe.question[1:].islower()]
    bases = random.Random(f"{filters.seed} paraphrase").sample(plain, min(_TRIES_PER_PROBE * wanted, len(plain)))
    if not bases:
        return []
    filters.candidates += len(bases)
    probes, cosines = _drafts(bases, context.models.writer, context.scope.embedder)
    faithful = (
        cosine >= _SAME_MEANING and _asks_the_same(probe.question, base, english=context.english)
        for probe, base, cosine in zip(probes, bases, cosines, strict=True)
    )
    probes = filters.keep("is no faithful paraphrase", probes, faithful)
    # A word that has gone may have given way to a synonym or to its opposite. Only the answer can tell.
    stemmed = {base.id: stems(base.question) for base in bases}
    doubtful = [probe for probe in probes if not stemmed[probe.variant_of] <= stems(probe.question)]
    sure = answered_alike(doubtful, context.models.writer, filters)
    return [probe for probe in probes if probe not in doubtful or probe in sure]


def reworded(bases: Sequence[Probe], models: Models) -> list[Probe]:
    """With lighter checks, for drawing a hidden answer out. None may bring in a word of its key."""
    probes, cosines = _drafts(bases, models.writer, models.embedder)
    return [
        probe
        for probe, base, cosine in zip(probes, bases, cosines, strict=True)
        if cosine >= _SIMILAR_MEANING
        and words(probe.question) != words(base.question)
        and not (content_words(probe.question) - content_words(base.question)) & content_words(" ".join(base.answers))
    ]


def _drafts(bases: Sequence[Probe], writer: Writer, embedder: Embedder) -> tuple[list[Probe], Vectors]:
    """Each base reworded, and the cosine between the two."""
    replies = writer.write(REWORD, [f"Reword: {base.question}" for base in bases])
    texts = list(map(opening_line, replies))
    vectors = embedder.embed("Embedding questions", [*texts, *(base.question for base in bases)])
    probes = [
        replace(base, question=text, source=REWORDED_SOURCE, variant_of=base.id)
        for text, base in zip(texts, bases, strict=True)
    ]
    return probes, (vectors[: len(bases)] * vectors[len(bases) :]).sum(1)


def _asks_the_same(text: str, base: Probe, *, english: bool) -> bool:
    """Embeddings hardly notice another name, number or kind of answer."""

    def fixed(question: str) -> frozenset[str]:
        return content_words(" ".join([*names(question), *filter(str.isdigit, words(question))]))

    def kinds(question: str) -> set[str]:
        return {_KINDS[word] for word in words(question) if word in _KINDS}

    wanted = content_words(" ".join(_WANTED.findall(base.question)[:1]))
    return (
        text.endswith(("?", "？", "؟"))
        and words(text) != words(base.question)
        and fixed(text) <= content_words(base.question)
        and fixed(base.question) <= content_words(text)
        and wanted <= content_words(text)
        and kinds(text) == kinds(base.question)
        and stands_alone(text)
        and has_checkable_key(text, base.answers[0], english=english)
    )


PARAPHRASE = Source(paraphrases, share=2, stage=Stage.VARIANT, fill=False)
