"""Progress bars and notes on standard error, from the first process only."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

Advance = Callable[[int], None]

_LOG_EVERY_SECONDS = 30


def is_first_process() -> bool:
    return os.environ.get("RANK", "0") == "0"


def printable(text: str) -> str:
    """Replaces the control characters that a terminal would obey by spaces."""
    return "".join(c if c.isprintable() or c == "\n" else " " for c in text)


def _console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, quiet=not is_first_process())


def note(text: str) -> None:
    _console().print(printable(text), soft_wrap=True)


def warn(*texts: str) -> None:
    for text in texts:
        note(f"Warning: {text}")


@contextmanager
def progress_bar(label: str, total: int | None, *, quick: bool = False) -> Iterator[Advance]:
    """Shows a progress bar, and yields `advance(n)`. A log file gets a line every half minute in its place.

    The bar of `quick` work disappears when it is done.
    """
    console = _console()
    columns = (
        TextColumn("{task.description:<32}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
    )
    hidden = total == 0 or (quick and not console.is_terminal)
    with Progress(*columns, console=console, refresh_per_second=2, transient=quick, disable=hidden) as bar:
        task = bar.add_task(printable(label), total=total)
        logged = time.monotonic()

        def advance(count: int) -> None:
            nonlocal logged
            bar.advance(task, count)
            if not console.is_terminal and time.monotonic() - logged > _LOG_EVERY_SECONDS:
                logged = time.monotonic()
                note(f"{label}: {bar.tasks[0].completed:.0f} of {total or '?'}")

        yield advance
