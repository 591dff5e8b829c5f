"""What a page says, apart from how it looks. HTML and Markdown render the same Page, so they cannot disagree.

Every string here is plain text. Escaping happens once, in `reports.render`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Literal

from audit_results.records import Json as Json

# These stand out on white and on the dark theme's grey, and differ for most colour-blind readers.
_COLOURS = ("#2b7bba", "#d55e00", "#009e73", "#b85fa0", "#b08800", "#7a7f87", "#8468e0")
_SHAPES = ("circle", "square", "triangle", "diamond", "wedge")


@dataclass(frozen=True)
class Plot:
    """A point on a scale from 0 to 1, with its interval."""

    value: float
    low: float
    high: float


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
    """A point in a chart. `tip` says it in words, and `across` and `up` are the ends of its bars."""

    x: float
    y: float
    tip: str = ""
    across: tuple[float, float] | None = None
    up: tuple[float, float] | None = None

    @property
    def is_large(self) -> bool:
        """The points with bars are the results. The others, such as single seeds or steps, are drawn small."""
        return self.up is not None


@dataclass(frozen=True)
class ChartSeries:
    """What has one name, colour and shape in a chart. The points of each of the `lines` are joined."""

    name: str
    lines: Sequence[Sequence[ChartPoint]]

    @property
    def points(self) -> list[ChartPoint]:
        return [point for line in self.lines for point in line]


@dataclass(frozen=True)
class Scatter:
    """A chart: series on two axes. Markdown shows it only if it has been drawn to a `file`."""

    title: str
    note: str
    x: Axis
    y: Axis
    series: Sequence[ChartSeries]
    file: str = ""

    @property
    def styled(self) -> list[tuple[ChartSeries, str, str]]:
        """Each series with its colour and its shape. No two of the first 35 have both alike."""
        return list(zip(self.series, cycle(_COLOURS), cycle(_SHAPES)))


@dataclass(frozen=True)
class Widget:
    """A table that templates/script.js draws from `data`. Markdown shows the blocks `instead`."""

    kind: Literal["questions", "compare", "check"]
    data: Json
    instead: Sequence["Block"]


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
class Collapsible:
    """Blocks of which HTML shows only the title, until the reader asks for the rest."""

    title: str
    blocks: Sequence["Block"]

    @property
    def is_empty(self) -> bool:
        return all(isinstance(block, Table) and not block.rows for block in self.blocks)


Block = Table | Scatter | Widget | ShellCommand | Facts | Note | Collapsible


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class KeyFigure:
    """The one figure that answers a question of the brief."""

    title: str
    value: str
    interval: str
    plot: Plot | None


@dataclass(frozen=True)
class LostAnswer:
    """A hole in four lines, for the brief. `before` is cut in three, of which the middle is the key."""

    question: str
    key: str
    before: tuple[str, str, str]
    after: str


@dataclass(frozen=True)
class BriefItem:
    """One of the questions that a hole report opens with, and its answer. `more` links to the details."""

    question: str
    text: str
    figure: KeyFigure | None = None
    caveats: Sequence[str] = ()
    losses: Sequence[LostAnswer] = ()
    table: Table | None = None
    commands: Sequence[ShellCommand] = ()
    more: Cell | None = None


@dataclass(frozen=True)
class Page:
    """`about` says what was audited. Below a `brief`, HTML opens the sections only on request."""

    kind: str
    title: str
    verdict: str
    sections: Sequence[Section]
    about: str = ""
    status: str = ""
    warnings: Sequence[str] = ()
    home: str = ""
    files: Sequence[Cell] = ()
    brief: Sequence[BriefItem] = ()
    marks_command: str = ""
    """The command that takes the reader's marks, but for their file's name."""
