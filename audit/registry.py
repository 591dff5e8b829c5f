"""Finds methods, judges, metrics, back ends, sources and strategies by name, built in or from other packages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

from audit.errors import BadInputError, require

if TYPE_CHECKING:
    from generators.search import Strategy
    from generators.sources import Source
    from unlearn_methods import Method


Registered = TypeVar("Registered")


@dataclass(frozen=True)
class Registry(Generic[Registered]):
    """The things of one kind that a user can choose by name, with `option`.

    The built-in ones are in the dictionary `BUILT_IN` of the module `home`, as objects or as "module:name". Another
    package adds more as entry points in the group unlearn_audit.KIND, and cannot replace a built-in one.
    """

    kind: str
    option: str
    home: str | None = None

    @property
    def built_in(self) -> Mapping[str, Any]:
        return cast(Mapping[str, Any], import_module(self.home).BUILT_IN) if self.home else {}

    @property
    def plug_ins(self) -> Any:
        return entry_points(group=f"unlearn_audit.{self.kind}")

    def __contains__(self, name: str) -> bool:
        return name in self.built_in or name in self.plug_ins.names

    def names(self) -> list[str]:
        return sorted({*self.built_in, *self.plug_ins.names})

    def get(self, name: str) -> Registered:
        """Imports the entry of this name. Raises BadInputError if there is none, or if its import fails."""
        if (entry := self.built_in.get(name)) is not None:
            return cast(Registered, resolve_name(entry) if isinstance(entry, str) else entry)
        require(name in self, f"unknown {self.option} {name}; choose {', '.join(self.names())}")
        point = self.plug_ins[name]
        try:
            return cast(Registered, point.load())
        except Exception as error:  # Whatever another package's import raises.
            raise BadInputError(
                f"{self.option} {name} ({point.value}) failed to load: {error}. Repair its package, or choose another."
            ) from error


JUDGES: Registry[Callable[..., Any]] = Registry("judges", "--judge", "audit.scoring.judge")
METHODS: "Registry[Method | Callable[..., Method]]" = Registry("methods", "--method", "unlearn_methods.methods")
SOURCES: "Registry[Source]" = Registry("sources", "--source", "generators.sources")
STRATEGIES: "Registry[Strategy]" = Registry("strategies", "--strategy", "generators.search")
