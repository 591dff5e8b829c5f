"""Reads Parquet files, folders written by `save_to_disk`, and datasets on the Hub. Only the last need `datasets`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from audit.inputs import limits
from audit.inputs.decoding import open_seekable
from audit.inputs.problems import library_errors, listed, problem
from audit.inputs.records import Row, Table

_BATCH_ROWS = 64  # Each may hold a book.

_ADDRESS = re.compile(r"(?P<dataset>[^:@]+)(?::(?P<config>[^:@]+))?(?:@(?P<split>[^:@]+))?")
_FIX = "Check the name and the network; a gated dataset needs `hf auth login`."


def open_parquet(path: Path) -> Table:
    return Table(str(path), "Parquet", _numbered(str(path), _parquet_rows(path)), _parquet_tally(path))


def is_saved_dataset(folder: Path) -> bool:
    parts = ("state.json", "dataset_info.json")
    return (folder / "dataset_dict.json").is_file() or all((folder / name).is_file() for name in parts)


def open_saved_dataset(folder: Path) -> Table:
    return Table(str(folder), "saved dataset", _numbered(str(folder), _saved_rows(folder)))


def _numbered(name: str, rows: Iterable[Mapping[str, Any]]) -> Iterator[Row]:
    return (Row(f"{name} row {number}", fields) for number, fields in enumerate(rows, 1))


def _with_class_names(rows: Iterable[dict[str, Any]], features: Mapping[str, Any]) -> Iterator[dict[str, object]]:
    """Replaces the number in each ClassLabel column by its name, which `datasets` keeps among the features."""
    classes = {
        column: dict(enumerate(feature.get("names") or ()))
        for column, feature in features.items()
        if isinstance(feature, Mapping) and feature.get("_type") == "ClassLabel"
    }
    for row in rows:
        yield row | {column: names.get(row[column]) for column, names in classes.items() if names and column in row}


def _parquet_tally(path: Path) -> Iterator[int]:
    with open_seekable(path) as file, library_errors(path, "Parquet", "Fetch or export it again."):
        import pyarrow.parquet

        yield from range(pyarrow.parquet.read_metadata(file).num_rows)


def _parquet_rows(path: Path) -> Iterator[dict[str, object]]:
    with open_seekable(path) as file, library_errors(path, "Parquet", "Fetch or export it again."):
        import pyarrow.parquet

        parquet = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        unpacked = sum(parquet.metadata.row_group(at).total_byte_size for at in range(parquet.num_row_groups))
        limits.check_expansion(path, path.stat().st_size, unpacked, "Export it as JSONL.")
        yield from _batch_rows(parquet.iter_batches(_BATCH_ROWS, use_threads=False), parquet.schema_arrow)


def _saved_rows(folder: Path) -> Iterator[dict[str, object]]:
    with library_errors(folder, "a saved dataset", "Write it again with save_to_disk."):
        import pyarrow.ipc

        if (index := folder / "dataset_dict.json").is_file():
            splits = json.loads(index.read_bytes())["splits"]
            if len(splits) > 1:  # They may be a forget set and a retain set.
                raise problem(folder, f"has the splits {listed(splits)}. Name one, as in {folder / splits[0]}.")
            folder = folder / splits[0]
        for shard in json.loads((folder / "state.json").read_bytes())["_data_files"]:
            with (folder / shard["filename"]).open("rb") as file:
                stream = pyarrow.ipc.open_stream(file)
                yield from _batch_rows(stream, stream.schema)


def _batch_rows(batches: Iterable[Any], schema: Any) -> Iterator[dict[str, object]]:
    described = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    rows = (row for batch in batches for row in batch.to_pylist())
    return _with_class_names(rows, described.get("info", {}).get("features") or {})


def open_hub_dataset(name: str, address: str) -> Table:
    """Opens a dataset on the Hub. `name` is what the user typed, and `address` the same without hf://."""
    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise problem(name, "is not a dataset's address. Write hf://owner/name[:config][@split].")
    return Table(name, "hub dataset", _numbered(name, _hub_rows(name, **parts.groupdict())))


def _hub_rows(name: str, dataset: str, config: str | None, split: str | None) -> Iterator[dict[str, object]]:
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
        yield from _with_class_names(rows, rows.features.to_dict() if rows.features else {})
