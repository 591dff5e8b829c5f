"""Cache keys, and safe writing: a file is written whole or not at all, and is as private as its folder."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from audit.errors import AuditError

CACHE_VARIABLE = "UNLEARN_AUDIT_CACHE"
PARTIAL_SUFFIX = ".partial"
PRIVATE, PUBLIC = 0o600, 0o666


def digest(*parts: object) -> str:
    """Returns a short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def folder_stamp(source: str) -> str | None:
    """Returns a hash that changes when a file under a local folder does. None for anything else, such as a hub id."""
    if not Path(source).is_dir():
        return None
    files = sorted(path for path in Path(source).rglob("*") if path.is_file())
    return digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "unlearn-audit"
    return Path(os.environ.get(CACHE_VARIABLE) or default)


def private_folder(folder: Path) -> None:
    """Makes `folder`, readable by its owner alone. An existing folder keeps its permissions."""
    with _writing(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)


def write_whole(path: Path, content: bytes, *, mode: int | None = None) -> None:
    write_together({path: content}, mode=mode)


def write_together(files: Mapping[Path, bytes | None], *, mode: int | None = None, seal: Path | None = None) -> None:
    """Writes several files so that a full disk changes none of them. A file whose content is None is removed.

    All are first written under temporary names, then renamed in order. `seal` is the file that marks the set as
    complete: it is removed before the first rename, so that a kill never leaves it beside files of another result.
    Without a `mode`, new files and folders get that of the folder that they are in. The umask applies to both.
    """
    partials = {path: path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}") for path in files}
    try:
        for path, content in files.items():
            if content is not None:
                with _writing(path):
                    _write(partials[path], content, mode)
        for path, content in [*([(seal, None)] if seal else []), *files.items()]:
            with _writing(path):
                if content is None:
                    path.unlink(missing_ok=True)
                else:
                    partials[path].replace(path)
    finally:
        for partial in partials.values():
            with suppress(OSError):
                partial.unlink()


def _write(path: Path, content: bytes, mode: int | None) -> None:
    missing = list(takewhile(lambda folder: not folder.exists(), path.absolute().parents))
    inherited = path.absolute().parents[len(missing)].stat().st_mode & 0o777
    for folder in reversed(missing):
        folder.mkdir(0o777 if mode == PUBLIC else inherited, exist_ok=True)
    path.touch(mode or inherited & PUBLIC)
    with path.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AuditError(f"cannot write {path}: {error.strerror}; put that right and run the same command") from error


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2, allow_nan=False) + "\n").encode()


def write_json(path: Path, value: object) -> None:
    write_whole(path, json_bytes(value))


def write_lines(path: Path, rows: Iterable[object]) -> None:
    write_whole(path, "".join(f"{json.dumps(row)}\n" for row in rows).encode())
