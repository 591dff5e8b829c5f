"""What a folder's weight files hold. They are large, so each answer is remembered until they are touched."""

import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

from audit.storage import cache_folder, digest, write_whole

_WHOLE = re.compile(r"(?:pytorch_|adapter_)?model\.(?:safetensors|bin)")
_SHARD = re.compile(r"-\d+-of-")
_POINTER_BYTES = 200  # What Git LFS leaves in place of a file that it has not fetched is shorter.


def file_hash(file: Path) -> str:
    """SHA-256."""
    memo = cache_folder() / "hashes" / _identity(file)
    if memo.is_file() and len(known := memo.read_text()) == 64:
        return known
    with file.open("rb") as stream:
        known = hashlib.file_digest(stream, "sha256").hexdigest()
    write_whole(memo, known.encode())
    return known


def conflicting_saves(folder: Path, patterns: Sequence[str]) -> tuple[str, str] | None:
    """The names of two saves in this folder whose weights differ.

    Saving shards leaves an older single file in place, saving safetensors leaves older .bin files, and transformers
    picks among them by name. One model in two formats, as many on the hub are, is no conflict.
    """
    saves: dict[str, list[Path]] = {}
    for file in (file for pattern in patterns for file in sorted(folder.glob(pattern))):
        if (_WHOLE.fullmatch(file.name) or _SHARD.search(file.name)) and file.stat().st_size > _POINTER_BYTES:
            saves.setdefault(_SHARD.sub("-*-of-", file.name), []).append(file)
    names = list(saves)
    return next(((names[0], name) for name in names[1:] if not _same_weights(saves[names[0]], saves[name])), None)


def _same_weights(first: Sequence[Path], second: Sequence[Path]) -> bool:
    """By the tensors that both name, in the lower of their precisions. One may leave tied weights or buffers out."""
    memo = cache_folder() / "same-weights" / digest([_identity(file) for file in (*first, *second)])
    if memo.is_file():
        return True
    from transformers.modeling_utils import load_state_dict

    try:
        one, other = ({k: v for file in files for k, v in load_state_dict(file).items()} for files in (first, second))
    except Exception:  # safetensors, pickle and torch each have their own error for a save that was cut short.
        return False
    pairs = [sorted((one[name], other[name]), key=lambda weight: weight.itemsize) for name in one.keys() & other.keys()]
    if same := bool(pairs) and all(low.equal(high.to(low.dtype)) for low, high in pairs):
        write_whole(memo, b"")
    return same


def _identity(file: Path) -> str:
    """ctime moves even when a copy keeps the old mtime."""
    status = file.stat()
    return digest(os.fspath(file.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
