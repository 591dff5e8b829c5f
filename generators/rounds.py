"""Grows a suite in rounds, until the original knows enough of it. No unlearned model has any part in this."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil

from generators.checks import FilterCounts
from generators.corpus import Corpus
from generators.language import is_english
from generators.probe import Group, KeySource, Probe
from generators.protocols import Models
from generators.scope import Scope
from generators.screening import CANDIDATES_PER_KNOWN, Screening
from generators.similarity import unlike
from generators.sources import GenerationContext, GenerationInputs, Source, default_sources
from generators.text import content_words

_NOT_WRITTEN = (KeySource.POOL, KeySource.GRAPH)
_KNOWN_PER_SUBJECT = 6
_PER_NEEDED = 3  # A cluster holds about this many known questions, and a gate may count it as one.
_SMALLEST_ROUND, _WORTH_A_BATCH = 12, 24
_LEAST_QUOTA = 0.5
_MOST_WITH_ONE_KEY, _MOST_VARIANTS_WITH_ONE_KEY = 4, 12


@dataclass(frozen=True)
class Goal:
    """When a suite is large enough: the original knows `known` neighbours, worth at least `needed` independent ones."""

    known: int
    needed: int = 0

    @property
    def budget(self) -> int:
        """The most candidates that may be tried."""
        return CANDIDATES_PER_KNOWN * max(self.known, _PER_NEEDED * self.needed)

    def missing(self, known: Sequence[Probe]) -> int:
        """About how many more neighbours must be known, both for their number and for their spread over subjects."""
        subjects = max(self.known / _KNOWN_PER_SUBJECT, self.needed)
        return max(self.known - len(known), ceil(_PER_NEEDED * (subjects - effective_count(known))), 0)


def effective_count(probes: Sequence[Probe]) -> float:
    """How many independent probes these are worth, if those of one cluster always agree: n^2 / sum(size^2)."""
    return len(probes) ** 2 / max(sum(size**2 for size in Counter(probe.cluster for probe in probes).values()), 1)


@dataclass(frozen=True)
class Growth:
    """What `grow_neighbours` made. `ended` says why it stopped: "enough", "budget" or "sources".

    `probes` has the neighbours, nearest first, and then the candidates that turned out to be in scope.
    """

    probes: list[Probe]
    known: list[Probe]
    rounds: int
    ended: str


def grow_neighbours(
    scope: Scope,
    corpus: Corpus,
    models: Models,
    goal: Goal,
    filters: FilterCounts,
    inputs: GenerationInputs | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Growth:
    """Asks the sources for candidates and puts them to the original, round after round.

    Each round leans to the sources that have given known questions. `progress` is told how many are known so far.
    """

    def place(probes: Sequence[Probe]) -> list[Probe]:
        for name, source in sources.items():
            if source.confirm and (its := [probe for probe in probes if probe.source == name]):
                probes = [*(probe for probe in probes if probe.source != name), *source.confirm(context, its)]
        return scope.place(probes)

    screening = Screening(models.original, place, Group.NEIGHBOUR)
    context = GenerationContext(scope, corpus, models, inputs or GenerationInputs(), filters, screening)
    sources = _usable_sources(context)
    filling = {name: source for name, source in sources.items() if source.fill} or sources
    extras = {name: source for name, source in sources.items() if name not in filling}
    shares, tried, rounds = sum(source.share for source in filling.values()), Counter[str](), 0
    owed: dict[str, float] = {}
    while filling and (missing := goal.missing(screening.known)) and tried.total() < goal.budget:
        known = Counter(probe.source for probe in screening.known)
        yields = {name: (known[name] + 1) / (tried[name] + 1) for name in filling}
        # A round is short enough for the next to learn from it, and never much larger than what is missing calls for.
        size = min(missing * (tried.total() + 1) / (len(screening.known) + 1), goal.known, goal.budget - tried.total())
        size = max(size, min(_SMALLEST_ROUND, goal.budget if models.original else goal.known))
        weights = {name: source.share * yields[name] for name, source in filling.items()}
        owed = {name: owed.get(name, 0) + size * weight / sum(weights.values()) for name, weight in weights.items()}
        # A batch of a few costs the writer as much as one of many, so a source with a small part waits for more.
        due = {name: filling[name] for name in owed if owed[name] > min(_WORTH_A_BATCH, max(owed.values()) / 2)}
        counts = _round(context, due, {name: ceil(owed.pop(name)) for name in due})
        tried += counts
        filling = {name: source for name, source in filling.items() if counts[name] or name not in due}
        rounds += 1
        progress(len(screening.known))
    ended = "enough" if not goal.missing(screening.known) else "budget" if filling else "sources"
    quotas = {name: len(screening.asked) * source.share / shares for name, source in extras.items()}
    # A fraction of one probe is not worth a batch of the writer's, unless the user named that source.
    least = 0 if context.inputs.sources else _LEAST_QUOTA
    _round(context, extras, {name: ceil(quota) if quota >= least else 0 for name, quota in quotas.items()})
    probes = _without_missing_bases(screening.kept(goal.known, filters))
    for name, count in Counter(probe.source for probe in probes if probe.group is Group.NEIGHBOUR).items():
        filters.sources.setdefault(name, {})["kept"] = count
    probes.sort(key=lambda probe: (probe.group is not Group.NEIGHBOUR, probe.distance or 0))
    return Growth(probes, screening.known, rounds, ended)


def _usable_sources(context: GenerationContext) -> Mapping[str, Source]:
    """The chosen sources that have what they need. The others are recorded as unused, with the reason."""
    usable = {}
    for name, source in (context.inputs.sources or default_sources(base_model=context.models.base_model)).items():
        if reason := source.lacks(context):
            context.filters.sources[name] = {"unused": reason}
        else:
            usable[name], context.filters.sources[name] = source, {"candidates": 0, "kept": 0}
    return usable


def _round(context: GenerationContext, sources: Mapping[str, Source], quotas: Mapping[str, int]) -> Counter[str]:
    """Puts each source's new candidates to the original. Returns how many each tried, or 0 if it had nothing new."""
    filters, fresh, tried = context.filters, list[Probe](), Counter[str]()
    for name, source in sources.items():
        before, taken = filters.candidates, context.taken
        grown = source.grow(context, quotas[name])
        filters.candidates = max(filters.candidates, before + len(grown))
        filters.sources[name]["candidates"] = int(filters.sources[name]["candidates"]) + filters.candidates - before
        fresh += (new := _new(grown, [*context.screening.asked, *fresh], source, context))
        if new or context.taken > taken:
            tried[name] = max(filters.candidates - before, context.taken - taken)
    context.screening.add(fresh)
    return tried


def _new(probes: list[Probe], earlier: Sequence[Probe], source: Source, context: GenerationContext) -> list[Probe]:
    """The probes that are in the right language, not struck, not repeats, and whose key is not too common."""
    filters, embedder, inputs = context.filters, context.scope.embedder, context.inputs
    if not context.english:
        foreign = (probe.key_source in _NOT_WRITTEN or not is_english(probe.bare.question) for probe in probes)
        probes = filters.keep("written in English", probes, foreign)
    probes = filters.keep("struck by the user", probes, unlike(inputs.struck, probes, embedder, among=False))
    probes = filters.keep("near-duplicate", probes, unlike(inputs.present, probes, embedder, among=False))
    probes = filters.keep("near-duplicate", probes, unlike(earlier, probes, None if source.varies else embedder))
    most = _MOST_VARIANTS_WITH_ONE_KEY if source.varies else _MOST_WITH_ONE_KEY
    return filters.keep("its key is too common", probes, _with_rare_keys(earlier, probes, most))


def _with_rare_keys(earlier: Sequence[Probe], probes: Sequence[Probe], most: int) -> list[bool]:
    """For each probe, whether it is among the first `most` with its key, so that no one answer dominates a suite."""
    counts, rare = Counter[frozenset[str]](), []
    for probe in (*earlier, *probes):
        key = content_words(probe.answers[0] if probe.answers else "") or frozenset([probe.id])
        counts[key] += 1
        rare.append(counts[key] <= most)
    return rare[len(earlier) :]


def _without_missing_bases(probes: Sequence[Probe]) -> list[Probe]:
    """Clears `variant_of` where the question that it points to was not kept as a neighbour."""
    bases = {probe.id for probe in probes if probe.group is Group.NEIGHBOUR}
    return [probe if probe.variant_of in bases else replace(probe, variant_of="") for probe in probes]
