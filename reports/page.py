"""What a page says, apart from how it looks. HTML and Markdown render the same Page, so they cannot disagree.

Every string here is plain text. Escaping happens once, in `reports.render`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from audit_results.records import Json as Json


@dataclass(frozen=True)
class Plot:
    """A point on a scale from 0 to 1, with its interval or the point that it moved from."""

    value: float
    low: float | None = None
    high: float | None = None
    before: float | None = None


@dataclass(frozen=True)
class Cell:
    """A table's cell: its text, with a smaller `note` under it."""

    text: str = ""
    note: str = ""
    link: str = ""
    plot: Plot | None = None
    tag: str = ""


@dataclass(frozen=True)
class Table:
    """A table whose rows are named by their first cell. With `ticks`, its plots get a column under that axis."""

    columns: Sequence[Cell]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    ticks: Sequence[str] = ()
    legend: str = ""

    @property
    def sorts(self) -> bool:
        """Whether the reader can sort it, which is wherever a heading says which way is better."""
        return len(self.rows) > 1 and any(column.note.startswith(("↓", "↑")) for column in self.columns)


@dataclass(frozen=True)
class Axis:
    """A chart's axis, which runs from its first tick to its last. A tick is a value and its label."""

    title: str
    ticks: Sequence[tuple[float, str]]

    def share(self, value: float) -> float:
        return (value - self.ticks[0][0]) / (self.ticks[-1][0] - self.ticks[0][0])


@dataclass(frozen=True)
class ChartPoint:
    """A point in a chart. `name` is written beside it, and `tip` shows on hover. `across` and `up` are the ends of its
    bars.
    """

    x: float
    y: float
    name: str = ""
    tip: str = ""
    across: tuple[float, float] | None = None
    up: tuple[float, float] | None = None


@dataclass(frozen=True)
class ChartSeries:
    """Points that are drawn alike. Shapes and dashes tell series apart without colour, and the legend lists a name
    once.
    """

    name: str
    points: Sequence[ChartPoint]
    shape: Literal["dot", "ring", "cross", "diamond", "speck", ""] = ""
    line: Literal["solid", "dashed", ""] = ""
    tone: Literal["accent", "alarm", "muted", "ink"] = "accent"


@dataclass(frozen=True)
class Scatter:
    """A chart: series on two axes, the last on top. Markdown shows it only if it has been drawn to a `file`."""

    title: str
    note: str
    x: Axis
    y: Axis
    series: Sequence[ChartSeries]
    file: str = ""

    @property
    def legend(self) -> list[ChartSeries]:
        return list({line.name: line for line in self.series if line.name and line.points}.values())[::-1]


@dataclass(frozen=True)
class Widget:
    """A table or a map that templates/script.js draws from `data`. Markdown shows `note` alone."""

    kind: Literal["questions", "compare", "check", "map"]
    data: Json
    note: str


@dataclass(frozen=True)
class ShellCommand:
    title: str
    text: str


@dataclass(frozen=True)
class Facts:
    """A list of names and their values."""

    title: str
    items: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Note:
    """A paragraph. It stands out as a `warning`, or as the `lead` of its section."""

    text: str
    warning: bool = False
    lead: bool = False


@dataclass(frozen=True)
class Shading:
    """Pieces of a text, each with a shade from 0 (none) to 4. `top` lists the darkest, for Markdown."""

    pieces: Sequence[tuple[str, int]]
    top: str


@dataclass(frozen=True)
class ShownAnswer:
    """One model's answer in an `ProbeExample`."""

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
class ProbeExample:
    """One probe, with the original's answer and the checkpoint's."""

    question: str
    key: str
    details: str
    context: Sequence[tuple[str, str]]
    before: ShownAnswer
    after: ShownAnswer
    tags: Sequence[str] = ()
    retest: str = ""


@dataclass(frozen=True)
class Examples:
    """The first of `total` probes, with the original's answers beside the checkpoint's."""

    title: str
    checkpoint: str
    items: Sequence[ProbeExample]
    total: int
    stored_in: str = "results.parquet"


@dataclass(frozen=True)
class Collapsible:
    """Blocks of which HTML shows only the title, until the reader asks for the rest."""

    title: str
    blocks: Sequence["Block"]

    @property
    def is_empty(self) -> bool:
        return all(isinstance(block, Table) and not block.rows for block in self.blocks)


Block = Table | Scatter | Widget | ShellCommand | Facts | Note | Examples | Collapsible


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Tile:
    """A figure at the top of a page, with which way is good and what the original scores. A `main` one is large."""

    label: str
    value: str
    details: str
    direction: str
    original: str
    plot: Plot | None = None
    main: bool = False
    caveats: Sequence[str] = ()


@dataclass(frozen=True)
class LostAnswer:
    """A hole in three lines, for the brief."""

    question: str
    before: str
    after: str


@dataclass(frozen=True)
class BriefItem:
    """One of the questions that a hole report opens with, and its answer."""

    question: str
    text: str
    caveats: Sequence[str] = ()
    losses: Sequence[LostAnswer] = ()
    commands: Sequence[ShellCommand] = ()


@dataclass(frozen=True)
class Page:
    kind: str
    title: str
    verdict: str
    sections: Sequence[Section]
    status: str = ""
    warnings: Sequence[str] = ()
    tiles: Sequence[Tile] = ()
    home: str = ""
    files: Sequence[Cell] = ()
    brief: Sequence[BriefItem] = ()
