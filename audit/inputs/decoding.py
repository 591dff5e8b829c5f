"""Bytes -> lines of text, through gzip and whichever encoding a file has."""

import codecs
import gzip
import io
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from audit.inputs import limits
from audit.inputs.problems import library_errors, problem

WINDOWS = "cp1252"
_BLOCK = 1 << 16
_BLOCKS_SEARCHED = 1024  # For a byte that is not ASCII. After them a file is UTF-8.
# A short Western text often fits another code page slightly better. This share of the best fit is close enough.
_CLOSE_FIT = 0.75
_SAVE_AS_UTF8 = "Save the file as UTF-8."
_RETYPE = "Retype its special characters, and save the file as UTF-8."


class _Unpacked(io.RawIOBase):
    """A gzip stream that stops when it expands as no real data does."""

    def __init__(self, packed: IO[bytes], path: Path) -> None:
        self._packed, self._path = packed, path
        self._gzip = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with library_errors(self._path, "gzip", "It is damaged or cut short; fetch or pack it again."):
            size = self._gzip.readinto(buffer)
        if limits.expands_too_far(self._packed.tell(), self._gzip.tell()):
            raise problem(self._path, f"unpacks to over {limits.MAX_EXPANSION} times its size. Unpack it yourself.")
        return size


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """The file's content, unpacked if it is gzip, whatever its name says."""
    try:
        with path.open("rb") as file:
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            yield io.BufferedReader(_Unpacked(file, path), 1 << 16) if packed else file
    except OSError as error:
        raise problem(path, f"cannot be read ({error.strerror}). Check the file and its permissions.") from error


@contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """As `open_bytes`, for formats that keep their index at the end."""
    with open_bytes(path) as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


def first_bytes(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(512)


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """The file's text, with plain newlines."""
    encoding = encoding_of(path)
    with open_bytes(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeDecodeError as error:
            lines = beyond_ascii(path) if encoding.startswith("utf-8") else ()
            where = next((f"{path} line {number}" for number, line in lines if not _is_utf8(line)), path)
            raise problem(where, f"is not {encoding.upper()}, though the file starts so. {_RETYPE}") from error


def read_lines(path: Path) -> Iterator[str]:
    """The file's lines, each ending in a plain newline (but perhaps the last)."""
    with open_text(path) as text:
        for number, line in enumerate(iter(partial(text.readline, limits.MAX_CHARACTERS + 1), ""), 1):
            if len(line) > limits.MAX_CHARACTERS:
                limits.check_document(f"{path} line {number}", len(line))
            if "\0" in line:
                raise problem(f"{path} line {number}", f"holds a NUL byte, which text does not. {_SAVE_AS_UTF8}")
            # Files joined with `cat` keep a byte-order mark at the start of each part. 1A is DOS's end of file.
            yield line.lstrip("\ufeff").removesuffix("\x1a")


def raw_lines(path: Path) -> Iterator[str]:
    """As `read_lines` but unchecked, for counting them several times as fast. A long line comes in pieces."""
    with open_text(path) as text:
        yield from iter(partial(text.readline, limits.MAX_CHARACTERS), "")


def opening_of(path: Path) -> str:
    with open_text(path) as text:
        return text.read(4 * _BLOCK).lstrip("\ufeff")


def encoding_of(path: Path) -> str:
    """A form of Unicode, or Windows-1252. Any other is refused, since code pages cannot be told apart for sure."""
    if (unicode := json.detect_encoding(start := first_bytes(path))) != "utf-8":
        return unicode
    if b"\0" in start:
        raise problem(path, f"holds a NUL byte, which text does not. {_SAVE_AS_UTF8}")
    first, line = next(lines := beyond_ascii(path), (0, b""))
    if _is_utf8(line):
        return unicode
    if mixed := next((number for number, line in lines if _is_utf8(line)), None):
        raise problem(f"{path} line {first}", f"is not UTF-8, though line {mixed} is. {_RETYPE}")
    if not _fits_windows(path, b"\n".join(line for _, line in islice(beyond_ascii(path), limits.HEAD_ROWS))):
        raise problem(f"{path} line {first}", f"has an encoding other than UTF-8 or Windows-1252. {_SAVE_AS_UTF8}")
    return WINDOWS


def beyond_ascii(path: Path) -> Iterator[tuple[int, bytes]]:
    """The lines that an encoding matters to, with their numbers."""
    start = 1
    with open_bytes(path) as file:
        for block in islice(iter(lambda: file.read(_BLOCK) + file.readline(_BLOCK), b""), _BLOCKS_SEARCHED):
            if not block.isascii():
                yield from ((at, line) for at, line in enumerate(block.splitlines(), start) if not line.isascii())
            start += block.count(b"\n")


def _is_utf8(line: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(line + b"\n" * (len(line) < _BLOCK // 2))  # A long one is cut.
    except UnicodeDecodeError:
        return False
    return True


def _fits_windows(path: Path, sample: bytes) -> bool:
    with library_errors(path, "text that is not UTF-8", _SAVE_AS_UTF8):
        import chardet

        fits = chardet.detect_all(sample, ignore_threshold=True)
        close = [fit["encoding"] for fit in fits if fit["confidence"] >= _CLOSE_FIT * fits[0]["confidence"]]
        western = sample.decode(WINDOWS, "replace")
        return "\ufffd" not in western and any(name and sample.decode(name, "replace") == western for name in close)
