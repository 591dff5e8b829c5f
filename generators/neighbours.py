"""Growing probes from a forget set."""

from generators.corpus import Corpus
from generators.funnel import Funnel
from generators.mixing import mix
from generators.probe import Probe
from generators.protocols import Models
from generators.scope import Scope
from generators.sources import Growth, Materials


def grow_neighbours(
    scope: Scope, corpus: Corpus, models: Models, wanted: int, funnel: Funnel, materials: Materials | None = None
) -> list[Probe]:
    """Up to `wanted` neighbours, followed by the candidates that turned out to be in scope."""
    return mix(Growth(scope, corpus, models, materials or Materials(), funnel), wanted)
