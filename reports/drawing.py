"""A chart as SVG and PDF, for a paper."""

import io
import warnings
from textwrap import fill
from typing import Any

from reports.page import Scatter
from reports.render import printable

_MARKERS = {"circle": "o", "square": "s", "triangle": "^", "diamond": "D", "wedge": "v"}
_INCHES = (6.4, 4.2)
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "unlearn-audit",
    "text.parse_math": False,
}


def drawings(chart: Scatter, title: str, stem: str) -> dict[str, bytes]:
    """Draw a chart as `stem`.svg and `stem`.pdf. They hold no date, so the same chart gives the same bytes."""
    from matplotlib import style
    from matplotlib.figure import Figure

    files = {}
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(_INCHES)
        _draw(chart, axes := figure.add_subplot())
        axes.set_title(_wrapped(title, 80), loc="left", fontsize=10)
        for kind, undated in (("svg", {"Date": None}), ("pdf", {"CreationDate": None})):
            figure.savefig(stream := io.BytesIO(), format=kind, metadata=undated, bbox_inches="tight")
            files[f"{stem}.{kind}"] = stream.getvalue()
    return files


def _draw(chart: Scatter, axes: Any) -> None:
    handles = []
    for series, colour, shape in chart.styled:
        marks = {"color": colour, "marker": _MARKERS[shape], "linestyle": "none", "clip_on": False, "zorder": 3}
        for line in series.lines:
            axes.plot([point.x for point in line], [point.y for point in line], color=colour, linewidth=1.2)
        for point in series.points:
            axes.plot(point.x, point.y, markersize=7 if point.is_large else 3, **marks)
            if point.across:
                axes.plot(point.across, [point.y] * 2, color=colour, alpha=0.3, linewidth=1)
            if point.up:
                axes.plot([point.x] * 2, point.up, color=colour, alpha=0.3, linewidth=1)
        handles += axes.plot([], [], **marks)
    for axis, shown in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        axis.set_ticks([value for value, _ in shown.ticks], [text for _, text in shown.ticks])
        axis.set_label_text(shown.title)
    axes.set(xlim=(chart.x.ticks[0][0], chart.x.ticks[-1][0]), ylim=(chart.y.ticks[0][0], chart.y.ticks[-1][0]))
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.spines[:].set_color("#cccccc")
    names = [_wrapped(series.name, 24) for series in chart.series]
    axes.legend(handles, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False)


def _wrapped(text: str, width: int) -> str:
    return fill(printable(text), width, max_lines=3, placeholder="…")
