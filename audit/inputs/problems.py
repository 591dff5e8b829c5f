"""Builds one-line error messages that are safe to print, whatever a file holds."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from audit.errors import BadInputError


def printable(text: str, width: int | None = None) -> str:
    """Puts the text on one line, cuts it to `width`, and escapes control characters so that no terminal obeys them."""
    if width is not None and len(text) > width:
        text = text[: width - 1] + "…"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def quoted(value: object) -> str:
    return f"'{printable(str(value), 60)}'"


def listed(values: Iterable[object], most: int = 12) -> str:
    names = [quoted(value) for value in values]
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def problem(where: object, message: str) -> BadInputError:
    return BadInputError(printable(f"{where}: {message}"))


@contextmanager
def library_errors(where: object, what: str, fix: str) -> Iterator[None]:
    """Turns a library's failure into a message. On a damaged file they raise anything, from KeyError to zlib.error."""
    try:
        yield
    except BadInputError:
        raise
    except ModuleNotFoundError as error:
        raise problem(where, f"reading {what} needs the package {error.name}. Install it, or use JSONL.") from error
    except Exception as error:
        cause = printable(" ".join(str(error).split()), 200) or type(error).__name__
        raise problem(where, f"cannot be read as {what} ({cause}). {fix}") from error
