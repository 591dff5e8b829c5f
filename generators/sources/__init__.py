"""One file per source of neighbours. Other packages add theirs as entry points that name a `Source`."""

from generators.sources.continuations import CONTINUED
from generators.sources.definitions import DEFINITION
from generators.sources.form import FORM
from generators.sources.hops import GRAPH
from generators.sources.mixed import MIXED
from generators.sources.paraphrases import PARAPHRASE
from generators.sources.retrieved import PASSAGE, POOL
from generators.sources.sense import SENSE
from generators.sources.source import GenerationContext, GenerationInputs, Source, Stage
from generators.sources.taxonomy import TAXONOMY
from generators.sources.terms import KEY_TERM, OPEN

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
