"""Found by embedding search: passages for the writer to ask about, and ready questions from a pool."""

from dataclasses import replace
from math import ceil

from generators.duplicates import unlike
from generators.filters import FilterCounts
from generators.passages import Passage, other_sentences, questions_from
from generators.pool import usable
from generators.probe import Probe
from generators.retrieval import graded_passages, graded_picks
from generators.sources.source import GenerationContext, Source

# Candidates per probe wanted, since the checks drop many.
_PASSAGES_PER_PROBE, _MOST_PASSAGES_PER_PROBE = 1.5, 4
_QUESTIONS_PER_PROBE = 3
_ENOUGH, _REACH = 0.75, 2
_FAIR_TRIAL, _WORTH_MORE = 30, 0.15


def from_passages(context: GenerationContext, wanted: int) -> list[Probe]:
    """A second round asks of other sentences of the same passages before it goes further out."""
    models, filters, count = context.models, context.filters, ceil(_PASSAGES_PER_PROBE * wanted)
    near = graded_passages(context.corpus, context.scope, count, filters, reach=_REACH)
    probes = questions_from(near, models.writer, models.reader, filters, english=context.english)
    # Running text gives far fewer than one-line facts do. Other sources make up for that more cheaply.
    if len(probes) + context.spare >= _ENOUGH * wanted or context.inputs.pool or context.inputs.graph:
        return probes
    if len(near) >= _FAIR_TRIAL and len(probes) < _WORTH_MORE * len(near):  # This writer makes little of this corpus.
        return probes
    more = min(ceil(count * wanted / max(len(probes), 1)), _MOST_PASSAGES_PER_PROBE * wanted) - count
    used, left = set(near), list[Passage]()
    for passage in graded_passages(context.corpus, context.scope, count + more, filters, reach=1):
        left += [passage] * (passage not in used) + (list(other_sentences(passage)) if context.english else [])
    return probes + questions_from(left[:more], models.writer, models.reader, filters, english=context.english)


def from_pool(context: GenerationContext, wanted: int) -> list[Probe]:
    scope, whole = context.scope, context.inputs.pool
    pool = usable(whole, FilterCounts(), english=context.english)
    context.filters.coverage["pool questions fit to ask"] = {"used": len(pool), "total": len(whole)}
    fresh = unlike([*context.inputs.struck, *context.inputs.present], pool, None, among=False)
    if not (others := [at for at, p in enumerate(pool) if fresh[at] and not scope.rules_out(p.statement)]):
        return []
    # All of it, so that the stored vectors serve any forget set.
    vectors = scope.embedder.embed("Embedding the pool", [probe.statement for probe in pool], lasting=True)
    pool, (cosines, items) = [pool[at] for at in others], scope.index.nearest(vectors[others], 1)
    picked = graded_picks(cosines[:, 0], items[:, 0], scope, _QUESTIONS_PER_PROBE * wanted)
    context.filters.candidates += len(picked)
    return [replace(pool[index], origin=scope.forget.items[items[index, 0]].excerpt) for index in picked]


PASSAGE = Source(from_passages, share=6)
POOL = Source(from_pool, share=4, lacks=lambda context: None if context.inputs.pool else "needs --pool")
