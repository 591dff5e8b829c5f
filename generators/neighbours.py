"""Growing probes from a forget set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

from generators.duplicates import first_of_kind, merge_clusters
from generators.funnel import Funnel
from generators.key_terms import key_term_questions
from generators.passages import Passage, questions_from
from generators.probe import Group, Probe
from generators.protocols import Embedder, Reader, Witness, Writer
from generators.retrieval import Corpus, graded_passages
from generators.scope import Scope
from generators.target import Target
from generators.text import content_words

# Candidates written per probe wanted, since the checks drop many.
_PASSAGES_PER_PROBE = 1.5
_KEY_TERMS_PER_PROBE = 0.3


@dataclass(frozen=True)
class Models:
    """Without a `witness` nothing can key a question that has no passage, so key terms are not used."""

    writer: Writer
    embedder: Embedder
    reader: Reader
    witness: Witness | None = None


def grow_neighbours(scope: Scope, corpus: Corpus, models: Models, wanted: int, funnel: Funnel) -> list[Probe]:
    """Up to `wanted` neighbours, followed by the candidates that turned out to be in scope."""
    passages = graded_passages(corpus, scope, ceil(_PASSAGES_PER_PROBE * wanted), funnel)
    probes = questions_from(passages, models.writer, models.reader, funnel)
    if models.witness:
        probes += key_term_questions(scope, models.writer, models.witness, ceil(_KEY_TERMS_PER_PROBE * wanted), funnel)
    probes = scope.place(_distinct(probes, models.embedder, funnel))
    related = [probe for probe in probes if probe.group is Group.RELATED]
    neighbours = funnel.keep("in scope (kept as related)", probes, (probe.group is Group.NEIGHBOUR for probe in probes))
    kept = funnel.sample("neighbours", neighbours, wanted)
    funnel.dropped["over --probes"] += len(neighbours) - len(kept)
    kept = merge_clusters(kept, (content_words(probe.answers[0]) for probe in kept))
    return sorted(kept, key=lambda probe: probe.distance or 0) + related


def forget_questions(
    passages: Sequence[Passage], target: Target, models: Models, wanted: int, funnel: Funnel
) -> list[Probe]:
    """The forget group for documents. These also state common knowledge, so a named target must be in each question."""
    if named := [passage for passage in passages if target.proper_names and target.is_named_in(passage.text)]:
        passages = named
    passages = funnel.sample("forget passages written from", passages, ceil(_PASSAGES_PER_PROBE * wanted))
    probes = questions_from(passages, models.writer, models.reader, funnel)
    if named:
        about = (target.is_named_in(probe.question) or target.is_named_in(probe.answers[0]) for probe in probes)
        probes = funnel.keep("from a forget document, but not about the target", probes, about)
    probes = _distinct(probes, models.embedder, funnel)
    funnel.dropped["over --probes"] += max(len(probes) - wanted, 0)
    kept = funnel.sample("questions written from forget documents", probes, wanted)
    return [replace(probe, group=Group.FORGET, source="document") for probe in kept]


def _distinct(probes: list[Probe], embedder: Embedder, funnel: Funnel) -> list[Probe]:
    firsts = first_of_kind(probes, embedder)
    return funnel.keep("near-duplicate", probes, (first == index for index, first in enumerate(firsts)))
