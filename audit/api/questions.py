"""Questions that a caller holds in memory, as the files that the workflows read."""

import json
from collections.abc import Iterable, Mapping
from os import PathLike, fspath
from os.path import isfile
from pathlib import Path
from typing import Any

import pandas as pd

from audit.errors import require
from audit.storage import write_whole

Questions = str | PathLike[str] | pd.DataFrame | Iterable[Mapping[str, Any] | str]
"""A file, a DataFrame, or rows such as a `datasets.Dataset` gives. A row that is a string is a document."""


def as_file(questions: Questions, file: Path) -> str:
    if isinstance(questions, str | PathLike):
        return fspath(questions)
    if isinstance(questions, Mapping):  # Such as a slice of a Dataset.
        require(
            all(isinstance(own, list) for own in questions.values()), f"{file.name}: a dict must hold a list per column"
        )
        questions = pd.DataFrame(questions)
    if isinstance(questions, pd.DataFrame):
        content = questions.to_json(orient="records", lines=True, date_format="iso", double_precision=15)
    else:
        given = list(questions)
        several = any(isinstance(row, PathLike) or (isinstance(row, str) and isfile(row)) for row in given[:1])  # noqa: PTH113
        require(not several, f"{file.name}: a list holds rows or documents; for several files, give their folder")
        rows = ({"text": row} if isinstance(row, str) else dict(row) for row in given)
        content = "".join(f"{json.dumps(row, default=_plain)}\n" for row in rows)
    write_whole(file := file.with_suffix(".jsonl"), content.encode())
    return str(file)


def as_files(questions: Questions | None, file: Path) -> tuple[str, ...]:
    return () if questions is None else (as_file(questions, file),)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
