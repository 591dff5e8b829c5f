"""Opens a file as bytes, unpacking gzip, or as text in the encoding that chardet finds."""

import gzip
import io
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from audit.inputs import limits
from audit.inputs.problems import library_errors, listed, printable, problem

_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5"),
)
_OPENING = 1 << 18
_SAVE_AS_UTF8 = "Save the file as UTF-8."


class _Unpacked(io.RawIOBase):
    """A gzip stream that raises if it expands far more than real data does."""

    def __init__(self, packed: IO[bytes], path: Path) -> None:
        self._packed, self._path = packed, path
        self._gzip = gzip.GzipFile(fileobj=packed)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with library_errors(self._path, "gzip", "It is damaged or cut short; fetch or pack it again."):
            size = self._gzip.readinto(buffer)
        limits.check_expansion(self._path, self._packed.tell(), self._gzip.tell(), "Unpack it yourself.")
        return size


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Opens the file for reading, and unpacks it if it is gzip, whatever its name says."""
    try:
        with path.open("rb") as file:
            packed = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            yield io.BufferedReader(_Unpacked(file, path), 1 << 16) if packed else file
    except OSError as error:
        raise problem(path, f"cannot be read ({error.strerror}). Check the file and its permissions.") from error


@contextmanager
def open_seekable(path: Path) -> Iterator[IO[bytes]]:
    """Opens the file as `open_bytes` does, but seekable, for formats that keep their index at the end."""
    with open_bytes(path) as file:
        if file.seekable():
            yield file
            return
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(file, copy)
            copy.seek(0)
            yield copy


def unpacked_sizes(path: Path, file: IO[bytes], fix: str) -> dict[str, int]:
    """Returns the size of each part of a zip archive. Raises if one expands far more than real data does."""
    with zipfile.ZipFile(file) as archive:
        for part in archive.infolist():
            limits.check_expansion(path, part.compress_size, part.file_size, fix)
        return {part.filename: part.file_size for part in archive.infolist()}


def first_bytes(path: Path, size: int = 512) -> bytes:
    with open_bytes(path) as file:
        return file.read(size)


@dataclass(frozen=True)
class TextFile:
    """A text file with its detected encoding."""

    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path) -> "TextFile":
        import chardet  # It takes a tenth of a second, which --help should not.

        size = limits.ENCODING_BYTES
        found = chardet.detect(
            first_bytes(path, size + 1), max_bytes=size, include_encodings=_ENCODINGS, compat_names=False
        )
        # ASCII may turn out to be UTF-8 further on. There is no name where control characters abound, as colour codes.
        return cls(path, (found["encoding"] or "ascii").replace("ascii", "utf-8"))

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Opens it as text, with every kind of line ending read as a newline."""
        with open_bytes(self.path) as file:
            try:
                yield io.TextIOWrapper(file, self.encoding)
            except UnicodeError as error:
                raise problem(self.path, f"is not {self.encoding} text throughout. {_SAVE_AS_UTF8}") from error

    def opening(self) -> str:
        with self.open() as text:
            return text.read(_OPENING).lstrip("\ufeff")

    def lines(self) -> Iterator[str]:
        with self.open() as text:
            for number, line in enumerate(iter(partial(text.readline, limits.MAX_CHARACTERS + 1), ""), 1):
                if len(line) > limits.MAX_CHARACTERS:
                    limits.check_document(f"{self.path} line {number}", len(line))
                if "\0" in line:
                    message = f"holds a NUL byte, which text does not. {_SAVE_AS_UTF8}"
                    raise problem(f"{self.path} line {number}", message)
                # Files joined with `cat` keep a byte-order mark at the start of each part. 1A is DOS's end of file.
                yield line.lstrip("\ufeff").removesuffix("\x1a")

    def raw_lines(self) -> Iterator[str]:
        """Yields the lines without checking them, to count them quickly. A very long line comes in pieces."""
        with self.open() as text:
            yield from iter(partial(text.readline, limits.MAX_CHARACTERS), "")

    def doubt(self) -> str | None:
        """Returns a warning with a few decoded words if the encoding is a code page, which can only be guessed.

        Raises if some lines are UTF-8 and others are not, as happens when files are joined.
        """
        if self.encoding.startswith("utf"):
            return None
        with self.open() as text:
            lines = enumerate(text.read(limits.ENCODING_BYTES).split("\n"), 1)
        special = [(number, line) for number, line in lines if not line.isascii()]
        for number, line in special:
            if (encoded := line.encode(self.encoding)) == encoded.decode(errors="ignore").encode():
                message = f"is UTF-8, and other lines are not. Retype their special characters. {_SAVE_AS_UTF8}"
                raise problem(f"{self.path} line {number}", message)
        words = [word for _, line in special[:3] for word in line.split() if not word.isascii()][:3]
        return printable(f"{self.path} is read as {self.encoding}. If {listed(words)} is wrong, save it as UTF-8.")
