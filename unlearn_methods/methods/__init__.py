"""One short file per method. Other packages add theirs as entry points that name a `Method`."""

from importlib.metadata import entry_points

from unlearn_methods.method import Method
from unlearn_methods.methods.ga import GA
from unlearn_methods.methods.graddiff import GRADDIFF
from unlearn_methods.methods.npo import NPO

ENTRY_POINT_GROUP = "unlearn_audit.methods"

_BUILT_IN = {"ga": GA, "graddiff": GRADDIFF, "npo": NPO}


def method_names() -> list[str]:
    return sorted({*_BUILT_IN, *entry_points(group=ENTRY_POINT_GROUP).names})


def get_method(name: str) -> Method:
    return _BUILT_IN.get(name) or entry_points(group=ENTRY_POINT_GROUP)[name].load()
