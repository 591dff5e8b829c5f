"""Kept neighbours in other words, so that a hole in a fact can be told from a hole in one wording."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from generators.checks import has_checkable_key, stands_alone
from generators.probe import REWORDED_SOURCE, KeySource, Probe
from generators.protocols import Embedder, Models, Task, Vectors, Writer
from generators.sources.source import GenerationContext, Source, Stage
from generators.text import content_words, names, words
from generators.written import answered_alike

_TRIES_PER_PROBE, _LONGEST = 2, 20  # The second is in words.
_SAME_MEANING, _SIMILAR_MEANING = 0.87, 0.75
_KINDS = {"who": "who", "whom": "who", "when": "when", "year": "when", "many": "count", "much": "count", "why": "why"}
_KINDS |= {word: word for word in ("before", "after", "not", "under", "over")}
_KINDS |= {"born": "birth", "birth": "birth", "birthplace": "birth"}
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
    stems = {base.id: _stems(base.question) for base in bases}
    doubtful = [probe for probe in probes if not stems[probe.variant_of] <= _stems(probe.question)]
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
    texts = [reply.strip().partition("\n")[0].strip() for reply in replies]
    vectors = embedder.embed("Embedding questions", [*texts, *(base.question for base in bases)])
    probes = [
        replace(base, question=text, source=REWORDED_SOURCE, variant_of=base.id)
        for text, base in zip(texts, bases, strict=True)
    ]
    return probes, (vectors[: len(bases)] * vectors[len(bases) :]).sum(1)


def _stems(question: str) -> set[str]:
    return {word[:4] for word in content_words(question)}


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
