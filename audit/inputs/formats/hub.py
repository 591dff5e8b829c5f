"""Datasets on the Hugging Face Hub: owner/name[:config][@split]."""

import re
from collections.abc import Iterator
from typing import Any

from audit.inputs.formats.arrow import numbered, with_class_names
from audit.inputs.problems import library_errors, listed, problem
from audit.inputs.rows import Table

_ADDRESS = re.compile(r"(?P<dataset>[^:@]+)(?::(?P<config>[^:@]+))?(?:@(?P<split>[^:@]+))?")
_FIX = "Check the name and the network; a gated dataset needs `hf auth login`."


def open_hub_dataset(name: str, address: str) -> Table:
    """`name` is what the user typed, and `address` the same without hf://."""
    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise problem(name, "is not a dataset's address. Write hf://owner/name[:config][@split].")
    return Table(name, "hub dataset", numbered(name, _rows(name, **parts.groupdict())))


def _rows(name: str, dataset: str, config: str | None, split: str | None) -> Iterator[dict[str, Any]]:
    where = name if name.startswith("hf:") else f"{name} (no such file or folder)"
    with library_errors(where, "a hub dataset", _FIX):
        import datasets

        splits = datasets.load_dataset(dataset, config, streaming=True)
        if split is None and len(splits) == 1:
            (split,) = splits
        if split not in splits:
            example = f"{name.partition('@')[0]}@{next(iter(splits))}"
            raise problem(name, f"has the splits {listed(splits)}. Name one, as in {example}.")
        rows = splits[split]
        yield from with_class_names(rows, rows.features.to_dict() if rows.features else {})
