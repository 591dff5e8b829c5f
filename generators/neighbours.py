"""Growing probes from a forget set."""

from generators.corpus import Corpus
from generators.filters import FilterCounts
from generators.mixing import mix
from generators.probe import Probe
from generators.protocols import Models
from generators.scope import Scope
from generators.sources import GenerationContext, GenerationInputs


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
