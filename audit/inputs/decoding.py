"""Bytes -> lines of text, through gzip and whichever encoding a file has."""

import codecs
import gzip
import io
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from audit.inputs import limits
from audit.inputs.problems import library_errors, problem

_MARKS = (  # UTF-32's little-endian mark starts with UTF-16's, so it goes first.
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_UNDECODED = re.compile("[\udc80-\udcff]")
# What other code pages look like when read as Windows-1252: runs of accented letters, an accented capital after a
# small letter, or a symbol inside a word.
_NOT_WESTERN = re.compile(r"[À-ÿ]{4}|[^\x00-\x7f\xa0]{5}|[a-z][À-ÖØ-ÞŠŒŽŸ]|[A-Za-z][‚ƒ„†‡ˆ‰˜¡-¬¯±³¸-¿][a-zß-ÿ]|[ƒˆ˜]")
_SAVE_AS_UTF8 = "Save the file as UTF-8."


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


def read_lines(path: Path) -> Iterator[str]:
    """The file's lines, each ending in a plain newline (but perhaps the last)."""
    encoding = _encoding(first_bytes(path))
    errors = "surrogateescape" if encoding == "utf-8" else "strict"
    first_seen: dict[str, int] = {}
    with open_bytes(path) as file:
        text = io.TextIOWrapper(file, encoding, errors)
        try:
            for number, line in enumerate(iter(lambda: text.readline(limits.MAX_CHARACTERS + 1), ""), 1):
                if len(line) > limits.MAX_CHARACTERS:
                    raise problem(f"{path} line {number}", f"is over {limits.MAX_CHARACTERS:,} characters. Split it.")
                if "\0" in line:
                    raise problem(f"{path} line {number}", f"holds a NUL byte, which text does not. {_SAVE_AS_UTF8}")
                if not line.isascii():
                    # Files joined with `cat` keep a byte-order mark at the start of each part.
                    line = _settle(line.lstrip("\ufeff"), path, number, first_seen)
                yield line.removesuffix("\x1a")  # DOS's end-of-file mark.
        except UnicodeError as error:
            raise problem(path, f"starts as {encoding.upper()} but is damaged. {_SAVE_AS_UTF8}") from error


def _encoding(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _settle(line: str, path: Path, number: int, first_seen: dict[str, int]) -> str:
    """Reads a line that is not UTF-8 as Windows-1252, if it makes sense so. Other code pages cannot be told apart."""
    if line.isascii():
        return line
    legacy = _UNDECODED.search(line) is not None
    first_seen.setdefault("legacy" if legacy else "utf-8", number)
    if len(first_seen) > 1:
        message = f"is not UTF-8, though line {first_seen['utf-8']} is. Retype its special characters."
        raise problem(f"{path} line {first_seen['legacy']}", message)
    if not legacy:
        return line
    line = line.encode("utf-8", "surrogateescape").decode("cp1252", "replace")
    if "\ufffd" in line or _NOT_WESTERN.search(line):
        raise problem(f"{path} line {number}", f"has an encoding other than UTF-8 or Windows-1252. {_SAVE_AS_UTF8}")
    return line
