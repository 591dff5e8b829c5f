"""Frozen dataclasses that are read from JSON and written back to it, going by their type annotations."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Self, Union, cast, get_args, get_origin, get_type_hints

Json = Mapping[str, Any]
"""A JSON object that has not been parsed, or whose shape is not ours to say."""


def always_written(make_default: Callable[[], Any] = lambda: None) -> Any:
    """A field with a default, which is written to JSON even while it has that default."""
    return field(default_factory=make_default, metadata={"always": True})


def written_as(key: str) -> Any:
    """A required field whose key in JSON is no valid name in Python."""
    return field(metadata={"key": key})


@dataclass(frozen=True, kw_only=True)
class JsonRecord:
    """The base of every stored type. A field's name is its key in JSON.

    A field with a default may be absent from the JSON, and is left out of it while it has that default.
    """

    @classmethod
    def from_json(cls, data: Json) -> Self:
        """Parse a JSON object, ignoring unknown keys. Raises ValueError if a field is missing or has another type."""
        values = {}
        for declared, annotation in _annotated_fields(cast(Any, cls)):
            if (key := _key(declared)) in data:
                values[declared.name] = _parse(data[key], annotation, key)
            elif _default(declared) is MISSING:
                raise ValueError(f"it lacks {key!r}")
        return cls(**values)

    def to_json(self) -> dict[str, Any]:
        """The record as plain dictionaries and lists."""
        return self._write(keep_always_written=True)

    def _write(self, *, keep_always_written: bool) -> dict[str, Any]:
        return {
            _key(declared): _plain(getattr(self, declared.name))
            for declared in fields(self)
            if getattr(self, declared.name) != _default(declared)
            or (keep_always_written and "always" in declared.metadata)
        }


@cache
def _annotated_fields(record_type: Any) -> list[tuple[Field[Any], Any]]:
    annotations = get_type_hints(record_type)
    return [(declared, annotations[declared.name]) for declared in fields(record_type)]


def _key(declared: Field[Any]) -> str:
    return str(declared.metadata.get("key", declared.name))


def _default(declared: Field[Any]) -> Any:
    return declared.default if declared.default_factory is MISSING else declared.default_factory()


def _parse(value: Any, annotation: Any, key: str) -> Any:
    """`value` as the annotated type. `key` is where it stands, for the error message."""
    kind, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if kind is Any:
        return value
    if kind in (UnionType, Union):
        (inner,) = (argument for argument in arguments if argument is not NoneType)
        return None if value is None else _parse(value, inner, key)
    if kind is Literal:
        if value in arguments:
            return value
    elif isinstance(value, Mapping):
        if issubclass(kind, JsonRecord):
            return kind.from_json(value)
        if issubclass(kind, Mapping):
            return {name: _parse(item, arguments[1], name) for name, item in value.items()}
    elif isinstance(value, list | tuple):
        if kind is list:
            return [_parse(item, arguments[0], key) for item in value]
        if kind is tuple and len(value) == len(arguments):
            return tuple(_parse(item, argument, key) for item, argument in zip(value, arguments, strict=True))
    elif isinstance(value, int | float if kind is float else kind):
        return value
    raise ValueError(f"{key!r} cannot be {str(value)[:40]!r}")


def _plain(value: Any) -> Any:
    if isinstance(value, JsonRecord):
        return value.to_json()
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
