"""Growing probes from a forget set: the sources, mixed into one set of neighbours."""

import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import ceil

from generators.checks import FilterCounts
from generators.corpus import Corpus
from generators.probe import Group, Probe
from generators.protocols import Models
from generators.scope import Scope
from generators.similarity import merge_clusters, unlike
from generators.sources import BUILT_IN, GenerationContext, GenerationInputs, Source, Stage
from generators.sources.source import NO_VERIFIER
from generators.text import content_words
from generators.topics import in_turns
from generators.written import agreed

_USUAL_SHARES = 24  # What the default sources add up to, about, with a corpus alone.


def mix(context: GenerationContext, wanted: int) -> list[Probe]:
    """Up to `wanted` neighbours, nearest first, followed by the candidates that turned out to be in scope."""
    filters, sources = context.filters, _usable_sources(context)
    kept, spare, related = list[Probe](), list[Probe](), list[Probe]()
    limits = _limits(sources, named=bool(context.inputs.sources))
    for stage in Stage:
        # Variants are measured against the neighbours that there are, and not against those that were wanted.
        size = min(wanted, len(kept + spare) / _plain_share(sources, limits)) if stage is Stage.VARIANT else wanted
        quotas = _quotas(stage, sources, wanted - len(kept), {name: size * own for name, own in limits.items()})
        grown = _grow(replace(context, kept=kept, spare=len(spare)), {name: sources[name] for name in quotas}, quotas)
        screened = _screen(grown, [*kept, *spare, *related], stage, context)
        related += [probe for probe in screened if probe.group is Group.RELATED]
        found = filters.keep("in scope (kept as related)", screened, (p.group is Group.NEIGHBOUR for p in screened))
        found, room, taken = _in_order(found, sources, context), round(sum(quotas.values())), Counter[str]()
        within = (p.source not in limits or _counted(taken, p.source) <= ceil(quotas[p.source]) for p in found)
        found = filters.keep("over --probes", found, within)
        kept, spare = kept + found[:room], spare + found[room:]
    spare, room = _in_order(spare, sources, context), wanted - len(kept)
    kept += spare[:room]
    filters.dropped["over --probes"] += len(spare[room:])
    if kept:
        filters.coverage["neighbours"] = {"used": len(kept), "total": len(kept) + len(spare[room:])}
    for name, count in Counter(probe.source for probe in kept).items():
        filters.sources.setdefault(name, {})["kept"] = count
    kept = merge_clusters(kept, (content_words(p.answers[0]) if p.answers else p.id for p in kept))
    return sorted(kept, key=lambda probe: probe.distance or 0) + related


def _limits(sources: Mapping[str, Source], *, named: bool) -> dict[str, float]:
    """For each source that does not fill, its part of a suite."""
    total = sum(source.share for source in sources.values()) if named else _USUAL_SHARES
    return {name: source.share / total for name, source in sources.items() if not source.fill}


def _plain_share(sources: Mapping[str, Source], limits: Mapping[str, float]) -> float:
    return max(1 - sum(own for name, own in limits.items() if sources[name].stage is Stage.VARIANT), 1e-9)


def _quotas(stage: Stage, sources: Mapping[str, Source], room: int, most: Mapping[str, float]) -> dict[str, float]:
    """What the sources of one stage are asked for. Those that fill share the room that the others leave."""
    to_come = {name: source for name, source in sources.items() if source.stage >= stage}
    free = max(room - sum(most.get(name, 0) for name in to_come), 0)
    shares = sum(source.share for source in to_come.values() if source.fill)
    quotas = {
        name: free * source.share / shares if source.fill else min(most[name], room)
        for name, source in to_come.items()
        if source.stage is stage
    }
    return {name: quota for name, quota in quotas.items() if quota > 0}


def _counted(taken: Counter[str], name: str) -> int:
    taken[name] += 1
    return taken[name]


def _usable_sources(context: GenerationContext) -> dict[str, Source]:
    usable = {}
    for name, source in (context.inputs.sources or BUILT_IN).items():
        unkeyed = NO_VERIFIER if source.stage is Stage.AGREED and not context.models.verifier else None
        if reason := unkeyed or source.lacks(context):
            context.filters.sources[name] = {"unused": reason}
        else:
            usable[name], context.filters.sources[name] = source, {"candidates": 0, "kept": 0}
    return usable


def _grow(context: GenerationContext, sources: Mapping[str, Source], quotas: Mapping[str, float]) -> list[Probe]:
    probes, filters = [], context.filters
    for name, source in sources.items():
        before = filters.candidates
        probes += source.grow(context, ceil(quotas[name]))
        filters.sources[name]["candidates"] = filters.candidates - before
    return probes


def _screen(probes: list[Probe], earlier: Sequence[Probe], stage: Stage, context: GenerationContext) -> list[Probe]:
    """One pass of each model serves all the sources of a stage."""
    scope, models, inputs, filters = context.scope, context.models, context.inputs, context.filters
    if inputs.struck:
        # A variant is much like its own question, so only its very words strike it.
        fresh = unlike(inputs.struck, probes, None if stage is Stage.VARIANT else scope.embedder, among=False)
        probes = filters.keep("struck by the user", probes, fresh)
    fresh = unlike([*inputs.present, *earlier], probes, None if stage is Stage.VARIANT else scope.embedder)
    probes = filters.keep("near-duplicate", probes, fresh)
    if stage is Stage.AGREED and models.verifier:
        probes = agreed(probes, models.writer, models.verifier, filters)
    return scope.place(probes)


def _in_order(probes: list[Probe], sources: Mapping[str, Source], context: GenerationContext) -> list[Probe]:
    """Any beginning of this order holds the sources by their shares, and the forget set's topics evenly."""
    shuffled = random.Random(f"{context.filters.seed} mix").sample(probes, len(probes))
    taken, ranked = Counter[str](), []
    for at in in_turns([context.scope.topic_of(probe) for probe in shuffled]):
        probe = shuffled[at]
        taken[probe.source] += 1
        ranked.append((taken[probe.source] / (sources[probe.source].share if probe.source in sources else 1), probe))
    return [probe for _, probe in sorted(ranked, key=lambda pair: pair[0])]


def grow_neighbours(
    scope: Scope,
    corpus: Corpus,
    models: Models,
    wanted: int,
    filters: FilterCounts,
    inputs: GenerationInputs | None = None,
) -> list[Probe]:
    """Up to `wanted` neighbours, followed by the candidates that turned out to be in scope."""
    return mix(GenerationContext(scope, corpus, models, inputs or GenerationInputs(), filters), wanted)
