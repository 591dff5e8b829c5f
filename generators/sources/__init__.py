"""The sources of neighbours, a family to a file. Other packages add theirs as entry points that name a `Source`."""

from generators.sources.hops import GRAPH
from generators.sources.retrieved import CONTINUED, DEFINITION, PASSAGE, POOL
from generators.sources.source import GenerationContext, GenerationInputs, Source, Stage
from generators.sources.terms import KEY_TERM, OPEN, SENSE, TAXONOMY
from generators.sources.variants import FORM, MIXED, PARAPHRASE

# In the order of the default mix. Installing a package never changes a suite, so its sources have to be named.
BUILT_IN = {
    "passage": PASSAGE,
    "definition": DEFINITION,
    "continuation": CONTINUED,
    "pool": POOL,
    "graph": GRAPH,
    "key_term": KEY_TERM,
    "open": OPEN,
    "form": FORM,
    "sense": SENSE,
    "taxonomy": TAXONOMY,
    "mixed": MIXED,
    "paraphrase": PARAPHRASE,
}

__all__ = ["GenerationContext", "GenerationInputs", "Source", "Stage"]
