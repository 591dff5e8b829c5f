"""What a page says, apart from how it looks. HTML and Markdown render the same Page, so they cannot disagree.

Every string here is plain text. Escaping happens once, in `reports.render`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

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
    """The first cell of a row names it. With `ticks`, plots get a column of their own, under that axis."""

    columns: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    ticks: Sequence[str] = ()
    legend: str = ""

    @property
    def sorts(self) -> bool:
        """Wherever a heading says which way is better."""
        return len(self.rows) > 1 and any(column.note.startswith(("↓", "↑")) for column in self.columns)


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
class Axis:
    """From its first tick to its last."""

    title: str
    ticks: Sequence[tuple[float, str]]

    def share(self, value: float) -> float:
        return (value - self.ticks[0][0]) / (self.ticks[-1][0] - self.ticks[0][0])


@dataclass(frozen=True)
class Mark:
    """`name` is written beside it, and `tip` shows on hover. `across` and `up` are the ends of its bars."""

    x: float
    y: float
    name: str = ""
    tip: str = ""
    across: tuple[float, float] | None = None
    up: tuple[float, float] | None = None


@dataclass(frozen=True)
class Series:
    """Shapes and dashes tell series apart without colour. Of several with one name, the legend lists one."""

    name: str
    marks: Sequence[Mark]
    shape: Literal["dot", "ring", "cross", "diamond", "speck", ""] = ""
    line: Literal["solid", "dashed", ""] = ""
    tone: Literal["accent", "alarm", "muted", "ink"] = "accent"


@dataclass(frozen=True)
class Scatter:
    """Series on two axes, the last on top. Markdown shows it only if it has a `file`."""

    title: str
    note: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    file: str = ""

    @property
    def legend(self) -> list[Series]:
        return list({own.name: own for own in self.series if own.name and own.marks}.values())[::-1]


@dataclass(frozen=True)
class Widget:
    """A table or a map that templates/script.js draws from `data`. Markdown shows `note` alone."""

    kind: Literal["questions", "compare", "check", "map"]
    data: Json
    note: str


@dataclass(frozen=True)
class Command:
    title: str
    text: str


@dataclass(frozen=True)
class Facts:
    title: str
    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Note:
    text: str
    warning: bool = False
    lead: bool = False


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
    id: str = ""
    """With one, the reader can mark it. `mark` is "right" or "wrong" if they have."""
    mark: str = ""


@dataclass(frozen=True)
class Example:
    question: str
    key: str
    details: str
    context: Sequence[tuple[str, str]]
    before: Answer
    after: Answer
    tags: Sequence[str] = ()
    retest: str = ""


@dataclass(frozen=True)
class Examples:
    """The first of `total` probes, with the original's answers beside the checkpoint's."""

    title: str
    checkpoint: str
    items: Sequence[Example]
    total: int
    stored_in: str = "results.parquet"


@dataclass(frozen=True)
class Fold:
    """HTML shows the title until the reader asks for the rest."""

    title: str
    blocks: Sequence["Block"]

    @property
    def is_empty(self) -> bool:
        return all(isinstance(block, Table) and not block.rows for block in self.blocks)


Block = Table | Chart | Scatter | Widget | Command | Facts | Note | Examples | Fold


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
    caveats: Sequence[str] = ()


@dataclass(frozen=True)
class Loss:
    question: str
    before: str
    after: str


@dataclass(frozen=True)
class Point:
    """One of the questions that a hole report opens with, and its answer."""

    question: str
    text: str
    caveats: Sequence[str] = ()
    losses: Sequence[Loss] = ()
    commands: Sequence[Command] = ()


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
    files: Sequence[Cell] = ()
    points: Sequence[Point] = ()
