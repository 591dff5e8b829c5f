"""One file per source of neighbours. Other packages add theirs as entry points that name a `Source`."""

from importlib.metadata import entry_points

from generators.sources.continuations import CONTINUED
from generators.sources.definitions import DEFINITION
from generators.sources.form import FORM
from generators.sources.hops import GRAPH
from generators.sources.mixed import MIXED
from generators.sources.paraphrases import PARAPHRASE
from generators.sources.retrieved import PASSAGE, POOL
from generators.sources.sense import SENSE
from generators.sources.source import Growth, Materials, Source, Stage
from generators.sources.taxonomy import TAXONOMY
from generators.sources.terms import KEY_TERM, OPEN

ENTRY_POINT_GROUP = "unlearn_audit.sources"

_BUILT_IN = {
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

__all__ = ["Growth", "Materials", "Source", "Stage", "default_sources", "get_source", "source_names"]


def default_sources() -> list[str]:
    """Installing a package never changes a suite, so its sources have to be named."""
    return list(_BUILT_IN)


def source_names() -> list[str]:
    return list(dict.fromkeys([*_BUILT_IN, *sorted(entry_points(group=ENTRY_POINT_GROUP).names)]))


def get_source(name: str) -> Source:
    return _BUILT_IN.get(name) or entry_points(group=ENTRY_POINT_GROUP)[name].load()
