"""The corpus's nearest passages, cut before a fact. Unlearning documents shows in running text first."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from generators.documents import LEANS, continuations
from generators.probe import CONTINUE, Group, KeySource, Probe
from generators.protocols import Embedder
from generators.retrieval import graded_passages
from generators.sources.source import NO_VERIFIER, GenerationContext, Source, Stage
from generators.text import words

_PASSAGES_PER_PROBE, _IN_A_PASSAGE, _LEAST_WORDS = 5, 3, 12
_TELLING = 0.3  # A common word's cosine to its passage.
_BEFORE_AN_ITEM = re.compile(r"(?:,|\.|\b(?:and|or|such as|including|includes?|like))(?: an?| the)?$")
_AFTER_AN_ITEM = re.compile(r"(?:, [\w -]{1,25})*,? (?:and|or) ")


def from_continuations(context: GenerationContext, wanted: int) -> list[Probe]:
    """The original must come to the passage's own words, which shows that the text leads to them.

    That favours the original, as any key by agreement does.
    """
    filters, verifier = context.filters, context.models.verifier
    near = graded_passages(
        context.corpus, context.scope, _PASSAGES_PER_PROBE * wanted, replace(filters, coverage={}), reach=1
    )
    probes = [
        replace(
            probe, group=Group.NEIGHBOUR, key_source=KeySource.AGREEMENT, cluster=passage.cluster, origin=passage.origin
        )
        for passage in near
        if not LEANS.match(passage.text)
        for probe in islice(filter(_has_one_ending, continuations(passage)), _IN_A_PASSAGE)
    ]
    filters.candidates += len(probes)
    probes = filters.keep("is no fact", probes, _are_facts(probes, context.scope.embedder))
    assert verifier
    agrees = verifier.agrees([(probe.question, probe.answers[0]) for probe in probes])
    return filters.keep("the original went on otherwise than the passage", probes, agrees)


def _are_facts(probes: Sequence[Probe], embedder: Embedder) -> list[bool]:
    """A name, a number or a term of the passage's subject. "A wide range" only shows that the model speaks English."""
    if not probes:
        return []
    keys = [probe.answers[0] for probe in probes]
    cosines = embedder.embed("Embedding keys", keys) * embedder.embed(
        "Embedding passages", [p.evidence for p in probes]
    )
    return [not key[0].islower() or cosine >= _TELLING for key, cosine in zip(keys, cosines.sum(1), strict=True)]


def _has_one_ending(probe: Probe) -> bool:
    """Any other item of a list would do as well."""
    before = probe.question.removeprefix(CONTINUE)
    after = probe.evidence[len(before) :].lstrip().removeprefix(probe.answers[0])
    return len(words(before)) >= _LEAST_WORDS and not (_BEFORE_AN_ITEM.search(before) or _AFTER_AN_ITEM.match(after))


def _lacks(context: GenerationContext) -> str | None:
    if not context.scope.forget.is_documents:
        return "needs forget documents"
    return None if context.models.verifier else NO_VERIFIER


CONTINUED = Source(from_continuations, 4, Stage.COPIED, _lacks)
