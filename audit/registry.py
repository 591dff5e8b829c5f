"""Methods, judges, metrics, back ends, sources and strategies by name: ours, and those of other installed packages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from audit.errors import BadInputError, require

if TYPE_CHECKING:
    from audit.backends.base import Backend
    from audit.metrics import Metric
    from generators.search import Strategy
    from generators.sources import Source
    from unlearn_methods import Method


Entry = TypeVar("Entry")


@dataclass(frozen=True)
class Registry(Generic[Entry]):
    """Ours are the `BUILT_IN` of the module `home`, as objects or as "module:name". Each is imported when used.

    Another package adds its own as entry points in the group unlearn_audit.KIND, and cannot replace one of ours.
    """

    kind: str
    option: str
    home: str

    @property
    def built_in(self) -> Mapping[str, Any]:
        return cast(Mapping[str, Any], import_module(self.home).BUILT_IN)

    @property
    def plug_ins(self) -> Any:
        return entry_points(group=f"unlearn_audit.{self.kind}")

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in self.plug_ins.names

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self.plug_ins.names})

    def get(self, name: str) -> Entry:
        if (entry := self.built_in.get(name)) is not None:
            return cast(Entry, resolve_name(entry) if isinstance(entry, str) else entry)
        require(name in self, f"unknown {self.option} {name}; choose {', '.join(self.names())}")
        point = self.plug_ins[name]
        try:
            return cast(Entry, point.load())
        except Exception as error:  # Whatever another package's import raises.
            raise BadInputError(
                f"{self.option} {name} ({point.value}) failed to load: {error}. Repair its package, or choose another."
            ) from error


BACKENDS: "Registry[type[Backend]]" = Registry("backends", "back end", "audit.backends")
JUDGES: Registry[Callable[..., Any]] = Registry("judges", "--judge", "audit.scoring.judge")
METHODS: "Registry[Method | Callable[..., Method]]" = Registry("methods", "--method", "unlearn_methods.methods")
METRICS: "Registry[type[Metric]]" = Registry("metrics", "--extra-metric", "audit.metrics")
SOURCES: "Registry[Source]" = Registry("sources", "--source", "generators.sources")
STRATEGIES: "Registry[Strategy]" = Registry("strategies", "--strategy", "generators.search")
