"""Reads Parquet files, folders written by `save_to_disk`, and datasets on the Hub. Only the last need `datasets`."""

import io
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from audit.errors import AuditError, BadInputError
from audit.inputs import limits
from audit.inputs.decoding import open_seekable
from audit.inputs.problems import library_errors, listed, problem
from audit.inputs.records import RawTable, Row
from audit.progress import note
from audit.storage import cache_folder, digest, private_folder, write_json, write_whole

_BATCH_ROWS = 64  # Each may hold a book.
_COPIED_ROWS = 256  # In one file of a hub dataset's copy.
_ABOUT = "about.json"

_ADDRESS = re.compile(r"(?P<dataset>[^:@]+)(?::(?P<config>[^:@]+))?(?:@(?P<split>[^:@]+))?")
_FIX = "Check the name and the network; a gated dataset needs `hf auth login`."


def open_parquet(path: Path) -> RawTable:
    return RawTable(str(path), "Parquet", _numbered(str(path), _parquet_rows(path)), _parquet_tally(path))


def is_saved_dataset(folder: Path) -> bool:
    parts = ("state.json", "dataset_info.json")
    return (folder / "dataset_dict.json").is_file() or all((folder / name).is_file() for name in parts)


def open_saved_dataset(folder: Path) -> RawTable:
    return RawTable(str(folder), "saved dataset", _numbered(str(folder), _saved_rows(folder)))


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


def open_hub_dataset(name: str, address: str) -> RawTable:
    """Opens a dataset on the Hub. `name` is what the user typed, and `address` the same without hf://."""
    parts = _ADDRESS.fullmatch(address)
    if parts is None:
        raise problem(name, "is not a dataset's address. Write hf://owner/name[:config][@split].")
    return RawTable(name, "hub dataset", _numbered(name, _hub_rows(name, **parts.groupdict())))


def _hub_rows(name: str, dataset: str, config: str | None, split: str | None) -> Iterator[dict[str, object]]:
    """Streams a dataset's rows, and keeps a copy of as many as are read.

    The copy is read in place of the Hub while the dataset is unchanged, and when the Hub cannot be reached.
    """
    where = name if name.startswith("hf:") else f"{name} (no such file or folder)"
    folder = cache_folder() / "datasets" / digest(dataset, config, split)
    with library_errors(where, "a hub dataset", _FIX):
        import datasets

        stream: Any
        try:
            stream, about = _hub_stream(name, dataset, config, split)
        except BadInputError:
            raise
        except Exception as error:  # Whatever the Hub's client raises.
            if not (folder / _ABOUT).is_file():
                raise
            note(f"{name} cannot be reached, so the copy in {folder} is read.")
            stream, about = error, json.loads((folder / _ABOUT).read_bytes())
        else:
            _start_copy(folder, about)
        features = datasets.Features.from_dict(about["features"])
        for shard in range(about["shards"]):
            for batch in _copied_shard(folder / about["revision"], stream, shard):
                rows = map(features.decode_example, batch.to_pylist()) if features else batch.to_pylist()
                yield from _with_class_names(rows, about["features"])


def _hub_stream(name: str, dataset: str, config: str | None, split: str | None) -> tuple[Any, dict[str, Any]]:
    """A split as an `IterableDataset`, and what is needed to read a copy of it without the Hub."""
    import datasets

    builder = datasets.load_dataset_builder(dataset, config)
    revision = digest([(list(files), files.origin_metadata) for files in builder.config.data_files.values()])
    splits = builder.as_streaming_dataset()
    if split is None and len(splits) == 1:
        (split,) = splits
    if split not in splits:
        example = f"{name.partition('@')[0]}@{next(iter(splits))}"
        raise problem(name, f"has the splits {listed(splits)}. Name one, as in {example}.")
    stream = splits[split]
    features = stream.features.to_dict() if stream.features else {}
    return stream, {"revision": revision, "shards": stream.num_shards, "features": features}


def _start_copy(folder: Path, about: Mapping[str, Any]) -> None:
    """Records which revision of a dataset `folder` copies, and deletes the copy of any other."""
    if not (folder / about["revision"]).is_dir():
        shutil.rmtree(folder, ignore_errors=True)
    with suppress(AuditError):  # It is only a cache.
        private_folder(folder)
        write_json(folder / _ABOUT, about)


def _copied_shard(folder: Path, stream: Any, shard: int) -> Iterator[Any]:
    """One shard of a dataset as Arrow tables: those that `folder` has, and then the rest, which are added to it.

    If the Hub could not be reached, `stream` is that error, which is raised where the copy ends too soon.
    """
    import pyarrow.parquet

    copied = 0
    while (part := folder / f"{shard}-{copied}.parquet").is_file():
        yield pyarrow.parquet.read_table(part, use_threads=False)
        copied += 1
    if (folder / f"{shard}-{copied}.end").is_file():
        return
    if isinstance(stream, Exception):
        raise stream
    rest = stream.shard(stream.num_shards, shard).skip(copied * _COPIED_ROWS)
    for batch in rest.with_format("arrow").iter(_COPIED_ROWS):
        pyarrow.parquet.write_table(batch, buffer := io.BytesIO(), compression="zstd")
        with suppress(AuditError):
            write_whole(folder / f"{shard}-{copied}.parquet", buffer.getvalue())
        yield batch
        copied += 1
    with suppress(AuditError):
        write_whole(folder / f"{shard}-{copied}.end", b"")
