"""The sources of neighbours. Other packages add theirs as entry points that name a `Source`."""

from generators.sources.hops import GRAPH
from generators.sources.retrieved import CONTINUED, OPEN, PASSAGE, POOL, TERM
from generators.sources.source import GenerationContext, GenerationInputs, Source
from generators.sources.twins import TWIN
from generators.sources.variants import MIXED

# In the order of a round. Installing a package never changes a suite, so its sources have to be named.
BUILT_IN = {
    "twin": TWIN,
    "term": TERM,
    "passage": PASSAGE,
    "pool": POOL,
    "graph": GRAPH,
    "continuation": CONTINUED,
    "mixed": MIXED,
    "open": OPEN,
}


def default_sources(*, base_model: bool) -> dict[str, Source]:
    """All the built-in sources. For a base model, which continues better than it answers, continuations weigh more."""
    return BUILT_IN | ({"continuation": Source(CONTINUED.grow, TERM.share)} if base_model else {})


__all__ = ["GenerationContext", "GenerationInputs", "Source", "default_sources"]
