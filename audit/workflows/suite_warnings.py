"""What went less than well in making a suite, and what would help."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from audit.registry import SOURCES
from audit.settings import DEFAULT_PROBES
from audit.workflows.generator import GeneratorModels
from audit.workflows.sources import SuiteInputs
from generators import FilterCounts, Group, KeySource, Probe
from generators.forget_set import is_multilingual, language_of
from generators.sources.source import NO_VERIFIER

_FEW_NEIGHBOURS = 20
_NEAREST_GENERAL, _LEAST_NEAR = 0.1, 0.5
_MANY_REFUSALS = 0.1
_REMEDIES = {
    "in scope (kept as related)": "A narrower --target, or a --corpus or --pool that reaches beyond it, would help.",
    "near-duplicate": "A larger or more varied --corpus, --pool or --graph would help.",
    "struck by the user": "A larger --corpus, --pool or --graph, or a shorter --strike list, would help.",
    "the original gave another answer than the writer": "A --corpus, --pool or --graph gives keys without its help.",
}
_USUAL_REMEDY = "A larger --corpus near the target, a --pool or --graph, or a stronger --writer would help."


def shortfalls(
    counts: Counter[Group], filters: FilterCounts, sources: SuiteInputs, generator: GeneratorModels
) -> Iterator[str]:
    settings = sources.settings
    yield from refusal_warnings(generator)
    if settings.suite:
        return
    unused = {name: str(own["unused"]) for name, own in filters.sources.items() if "unused" in own}
    if unkeyed := ", ".join(name for name, reason in unused.items() if reason == NO_VERIFIER):
        if generator.writer_is_original:
            yield f"The writer is the original, so their agreement proves nothing. Unused sources: {unkeyed}."
        else:
            yield f"These sources were unused, because their keys need a second opinion: {unkeyed}. Give --original."
    for name in settings.source:
        if unused.get(name, NO_VERIFIER) != NO_VERIFIER:
            yield f"--source {name} was unused: it {unused[name]}."
    wanted = settings.probes or DEFAULT_PROBES
    if counts[Group.NEIGHBOUR] < max(min(_FEW_NEIGHBOURS, wanted), wanted // 2):
        step, lost = max(filters.dropped.items(), key=lambda pair: pair[1], default=("", 0))
        cause = f"most were lost at: {step}, {lost}" if lost else "the sources ran out"
        yield (
            f"Only {counts[Group.NEIGHBOUR]} neighbours came of {filters.candidates} candidates ({cause}). "
            + _REMEDIES.get(step if lost else "near-duplicate", _USUAL_REMEDY)
        )


def too_far(probes: Sequence[Probe], general: Sequence[float]) -> str | None:
    """Why a suite has not looked at the neighbourhood. `general` are the distances of general questions."""
    keyed = [probe for probe in probes if probe.group is Group.NEIGHBOUR and probe.answers and not probe.variant_of]
    distances = [probe.distance or 0 for probe in keyed]
    if not (general and {probe.source for probe in keyed} & set(SOURCES.names())):
        return None
    near = sum(distance < np.quantile(general, _NEAREST_GENERAL) for distance in distances)
    if near >= _LEAST_NEAR * len(distances):
        return None
    return (
        f"Only {near} of the {len(distances)} neighbours with a key are nearer to the forget set than nine "
        "in ten general questions, so the neighbourhood was hardly looked at. Give a --corpus or --pool on its "
        "subject, or your own questions with --add."
    )


def refusal_warnings(generator: GeneratorModels) -> Iterator[str]:
    if (refused := generator.refusals.total()) > _MANY_REFUSALS * generator.replies:
        yield (
            f"The writer refused {refused} of {generator.replies} requests, so the nearest neighbours may be missing. "
            "Choose another --writer, or give a --pool or --graph."
        )


def language_warnings(language: str | None, probes: Sequence[Probe], generator: GeneratorModels) -> Iterator[str]:
    """The embedder and the writer are judged by what they do, and not by their names."""
    if language is None:
        return
    opening = f"The forget set is in {language}"
    if not is_multilingual(generator):
        yield (
            f"{opening}, and the embedder {generator.embedder} is not multilingual, so distances and scope are "
            "unreliable. Try --embedder sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
        )
    if generator.settings.suite:
        return
    if not generator.settings.writer:
        yield f"{opening}, and the default writer was chosen for English. Give a --writer that knows {language}."
    keys = (KeySource.PASSAGE, KeySource.AGREEMENT)
    written = [probe.bare.question for probe in probes if probe.group is Group.NEIGHBOUR and probe.key_source in keys]
    if (other := sum(language_of([question]) is None for question in written)) > len(written) / 4:
        yield f"{opening}, but {other} of {len(written)} written questions are in English. Try another --writer."
