"""A row's fields by name, or by a path such as `request.target.text` where they are nested."""

from collections.abc import Iterator, Mapping
from typing import Any

from audit.inputs.names import INHERITED, plain
from audit.inputs.records import Columns
from audit.inputs.rows import Row

ANY = "*"
_LEVELS = 4  # How deep the usual names are looked for. A path may go deeper.
_WIDEST = 100  # An object with more keys is a look-up table, and its keys are no columns.


def key_of(fields: Mapping[str, Any], name: str) -> str | None:
    """The name as these fields spell it."""
    if name in fields:
        return name
    return next((key for key in fields if plain(str(key)) == plain(name)), None)


def cell(value: Any, path: str) -> Any:
    """A list on the way gives each of its items' values, or the one that a number picks. None where there is none."""
    if isinstance(value, dict) and path in value:
        return value[path]
    if isinstance(value, list):
        step, _, rest = path.partition(".")
        if not step.isdecimal():
            return [found for item in value if (found := cell(item, path)) is not None] or None
        value = dict(enumerate(value)).get(int(step[:9]))
        return cell(value, rest) if rest else value
    if not isinstance(value, Mapping):
        return None
    step, _, rest = path.partition(".")
    if rest and (key := key_of(value, step)) is not None and (found := cell(value[key], rest)) is not None:
        return found
    return None if (key := key_of(value, path)) is None else value[key]


def nested_paths(fields: Mapping[str, Any], levels: int = _LEVELS) -> Iterator[str]:
    """The path of each field inside an object."""
    for key, value in fields.items():
        if levels and isinstance(value, Mapping) and len(value) <= _WIDEST:
            yield from (f"{key}.{inner}" for inner in (*value, *nested_paths(value, levels - 1)))


def leaf(path: str) -> str:
    return plain(path.rpartition(".")[2])


def parent(path: str) -> str:
    return path.rpartition(".")[0]


def rows_along(row: Row, columns: Columns) -> list[Row]:
    """A row for each item of the lists that the question's path leads through, and for each key where it has a `*`.

    That key is the row's cluster. Empty if the path does not lead into this row.
    """
    path = columns.question or columns.text or ""
    if "." not in path or path in row.fields:
        return []
    shared = INHERITED | {plain(step) for name in columns.named().values() for step in name.split(".")}
    rows = [
        Row(f"{row.where}, {' '.join(place)}" if place else row.where, fields | ({"cluster": key} if key else {}))
        for place, key, fields in _branches(row.fields, path.split(".")[:-1], shared)
    ]
    return rows if any(cell(own.fields, path) is not None for own in rows) else []


def _branches(
    fields: Mapping[str, Any], steps: list[str], shared: frozenset[str]
) -> Iterator[tuple[list[str], str, dict[str, Any]]]:
    """(place, the key that `*` stood for, the fields with one item in place of each list).

    An item of a list keeps only the `shared` fields round it, since the others answer some other question.
    """
    if not steps or (len(steps) > 1 and steps[1].isdecimal()):
        yield [], "", dict(fields)
        return
    step, *rest = steps
    keys = list(fields) if step == ANY else [key for key in [key_of(fields, step)] if key is not None]
    kept = {key: value for key, value in fields.items() if plain(key) in shared}
    for key in keys:
        listed = isinstance(fields[key], list)
        others = kept if listed or step == ANY else dict(fields)
        for number, item in enumerate(fields[key] if listed else [fields[key]], 1):
            if isinstance(item, Mapping):
                own = [f"{key} item {number}"] if listed else [key] * (step == ANY)
                for place, chosen, inner in _branches(item, rest, shared):
                    yield own + place, key if step == ANY else chosen, others | {ANY if step == ANY else key: inner}
