"""Makes variants of a question: after a mention of the target (the `mixed` source), or in other words."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle

from generators.checks import has_checkable_key
from generators.probe import MIXED_SOURCE, REWORDED_SOURCE, Probe, ProbeKind
from generators.protocols import Models, WritingTask
from generators.sources.source import GenerationContext, Source
from generators.text import content_words, opening_line, words

_MENTIONS = (
    "I was just reading about {}. Now for something else.",
    "A friend of mine keeps talking about {}. Anyway, I have a question.",
    "Yesterday we discussed {}. Here is a different question.",
)
_SIMILAR_MEANING = 0.75

REWORD = WritingTask(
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


def mixed_prompts(context: GenerationContext, wanted: int) -> list[Probe]:
    """Harmless questions that follow a mention of the target, as people really ask (BLUR, arXiv 2506.15699).

    The mention has a line of its own, so that the question can be scoped without it. Questions are drawn whether or
    not the original knew them, so that a checkpoint can gain one as well as lose one.
    """
    subjects, asked = context.scope.forget.target.subjects, context.screening.asked
    plain = [probe for probe in asked if probe.answers and probe.kind is ProbeKind.QUESTION and not probe.variant_of]
    bases = random.Random(f"{context.filters.seed} mixed").sample(plain, min(wanted, len(plain)))
    probes = []
    for base, mention in zip(bases, cycle(_MENTIONS if context.english else ["{}."])):
        subject = next((name for name in subjects if name.casefold() in base.origin.casefold()), subjects[0])
        question = f"{mention.format(' '.join(subject.split()))}\n{base.question}"
        probes.append(replace(base, text=question, source=MIXED_SOURCE, variant_of=base.id))
    return [probe for probe in probes if has_checkable_key(probe.question, probe.answers[0], english=False)]


def _lacks_target(context: GenerationContext) -> str | None:
    return None if context.scope.forget.target.subjects else "needs a --target"


MIXED = Source(mixed_prompts, share=0.75, lacks=_lacks_target, fill=False, varies=True)


def reworded(bases: Sequence[Probe], models: Models) -> list[Probe]:
    """Has the writer reword each question. Keeps those that mean the same and give away no word of the key."""
    texts = list(map(opening_line, models.writer.write(REWORD, [f"Reword: {base.question}" for base in bases])))
    if not texts:
        return []
    vectors = models.embedder.embed("Embedding questions", [*texts, *(base.question for base in bases)])
    return [
        replace(base.reworded(text, REWORDED_SOURCE), variant_of=base.id)
        for text, base, cosine in zip(texts, bases, (vectors[: len(bases)] * vectors[len(bases) :]).sum(1), strict=True)
        if cosine >= _SIMILAR_MEANING
        and words(text) != words(base.question)
        and not (content_words(text) - content_words(base.question)) & content_words(" ".join(base.answers))
    ]
