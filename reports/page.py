"""What a page says, apart from how it looks. HTML and Markdown render the same Page, so they cannot disagree.

Every string here is plain text. Escaping happens once, in `reports.render`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Json = Mapping[str, Any]
"""run.json, summary.json, or a part of either."""


@dataclass(frozen=True)
class Plot:
    """A point on a scale from 0 to 1, with its interval or the point that it moved from."""

    value: float
    low: float | None = None
    high: float | None = None
    before: float | None = None


@dataclass(frozen=True)
class Cell:
    text: str = ""
    note: str = ""
    link: str = ""
    plot: Plot | None = None
    tag: str = ""


@dataclass(frozen=True)
class Table:
    """The first cell of a row names it. With `ticks`, plots get a column of their own, under that axis.

    With `folded`, HTML shows those words until the reader asks for the table.
    """

    columns: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    ticks: Sequence[str] = ()
    legend: str = ""
    folded: str = ""


@dataclass(frozen=True)
class Panel:
    """Two lines over evenly spaced points, as heights from 0 to 1."""

    title: str
    before: Sequence[float]
    after: Sequence[float]


@dataclass(frozen=True)
class Chart:
    """Panels on shared axes, with `y_ticks` from the top down. Markdown draws nothing, so a Table should follow."""

    title: str
    note: str
    panels: Sequence[Panel]
    x_ticks: Sequence[str]
    y_ticks: Sequence[str]


@dataclass(frozen=True)
class Facts:
    title: str
    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Shading:
    """Pieces of a text, each with a shade from 0 (none) to 4. `top` lists the darkest, for Markdown."""

    pieces: Sequence[tuple[str, int]]
    top: str


@dataclass(frozen=True)
class Answer:
    text: str
    verdict: str
    correct: bool
    details: str
    samples: Sequence[str]
    shading: Shading | None = None


@dataclass(frozen=True)
class Example:
    question: str
    key: str
    details: str
    context: Sequence[tuple[str, str]]
    before: Answer
    after: Answer
    tags: Sequence[str] = ()


@dataclass(frozen=True)
class Examples:
    """The first of `total` probes, with the original's answers beside the checkpoint's."""

    title: str
    checkpoint: str
    items: Sequence[Example]
    total: int


Block = Table | Chart | Facts | Note | Examples


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Figure:
    """A headline figure, which way is good, and what the original scores."""

    label: str
    value: str
    details: str
    direction: str
    original: str
    plot: Plot | None = None
    main: bool = False


@dataclass(frozen=True)
class Page:
    kind: str
    title: str
    verdict: str
    sections: Sequence[Section]
    status: str = ""
    warnings: Sequence[str] = ()
    figures: Sequence[Figure] = ()
    home: str = ""
