"""A harmless question after a mention of the target, as people really ask (BLUR, arXiv 2506.15699)."""

import random
from dataclasses import replace
from itertools import cycle

from generators.checks import has_checkable_key
from generators.probe import MIXED_SOURCE, Probe
from generators.sources.source import GenerationContext, Source, Stage

_MENTIONS = (
    "I was just reading about {}. Now for something else.",
    "A friend of mine keeps talking about {}. Anyway, I have a question.",
    "Yesterday we discussed {}. Here is a different question.",
)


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


def _lacks(context: GenerationContext) -> str | None:
    return None if context.scope.forget.target.subjects else "needs a --target"


MIXED = Source(mixed_prompts, share=1.5, lacks=_lacks, stage=Stage.VARIANT, fill=False)
