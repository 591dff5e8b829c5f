"""The sources of neighbours, a family to a file. Other packages add theirs as entry points that name a `Source`."""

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
    """All of ours. A base model continues texts better than it answers, so for one that is a main source."""
    return BUILT_IN | ({"continuation": Source(CONTINUED.grow, TERM.share)} if base_model else {})


__all__ = ["GenerationContext", "GenerationInputs", "Source", "default_sources"]
