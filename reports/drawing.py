"""A chart as SVG and PDF, for a paper."""

import io
import warnings
from typing import Any

from reports.page import Scatter
from reports.render import placed_names, printable

_TONES = {"accent": "#1f5f99", "alarm": "#b3400f", "muted": "#80868e", "ink": "#1d2024"}
_SHAPES = {"dot": ("o", 6), "ring": ("o", 5.5), "cross": ("x", 5.5), "diamond": ("D", 3.5), "speck": ("o", 2.5)}
_LINES = {"solid": "-", "dashed": "--", "": "none"}
_INCHES, _PLOT = (6.4, 4.4), (0.1, 0.11, 0.87, 0.75)
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "pdf.fonttype": 42,  # Publishers refuse Type 3.
    "svg.fonttype": "none",
    "svg.hashsalt": "unlearn-audit",
    "text.parse_math": False,
}


def drawings(chart: Scatter, stem: str) -> dict[str, bytes]:
    """Draw a chart as `stem`.svg and `stem`.pdf. They hold no date, so the same chart gives the same bytes."""
    from matplotlib import style
    from matplotlib.figure import Figure

    files = {}
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        _draw(chart, (figure := Figure(_INCHES)).add_axes(_PLOT))
        for kind, undated in (("svg", {"Date": None}), ("pdf", {"CreationDate": None})):
            figure.savefig(stream := io.BytesIO(), format=kind, metadata=undated)
            files[f"{stem}.{kind}"] = stream.getvalue()
    return files


def _draw(chart: Scatter, axes: Any) -> None:
    handles = {}
    for series in chart.series:
        colour, (marker, size) = _TONES[series.tone], _SHAPES.get(series.shape, ("none", 0))
        bars = [(point.across, [point.y] * 2) for point in series.points if point.across]
        for across, up in [*bars, *(([point.x] * 2, point.up) for point in series.points if point.up)]:
            axes.plot(across, up, color=colour, alpha=0.3, linewidth=1, zorder=1.8, clip_on=False)
        (handles[series.name],) = axes.plot(
            [point.x for point in series.points],
            [point.y for point in series.points],
            linestyle=_LINES[series.line],
            linewidth=1.2,
            color=colour,
            marker=marker,
            markersize=size,
            markerfacecolor="white" if series.shape == "ring" else colour,
            clip_on=False,
            zorder=3,
        )
    for name in placed_names(chart, 96 * _INCHES[0] * _PLOT[2], 96 * _INCHES[1] * _PLOT[3]):
        halo = {"facecolor": "white", "edgecolor": "none", "alpha": 0.75, "pad": 0.5}
        text = printable(" ".join(name.text.split()))
        axes.text(name.x, 1 - name.y, text, ha="center", va="center", transform=axes.transAxes, bbox=halo, zorder=4)
        if name.leader:
            ends = name.leader[::2], [1 - y for y in name.leader[1::2]]
            axes.plot(*ends, color=_TONES["muted"], linewidth=0.5, transform=axes.transAxes)
    for axis, shown_axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        shown = [tick for tick in shown_axis.ticks if tick[1]]
        axis.set_ticks([value for value, _ in shown], [text for _, text in shown])
        axis.set_label_text(shown_axis.title)
    axes.set(xlim=(chart.x.ticks[0][0], chart.x.ticks[-1][0]), ylim=(chart.y.ticks[0][0], chart.y.ticks[-1][0]))
    axes.grid(color="#e6e6e6", linewidth=0.6)
    axes.spines[:].set_color("#cccccc")
    names = [series.name for series in chart.legend]
    axes.legend(
        [handles[name] for name in names], names, loc="lower left", bbox_to_anchor=(0, 1.02), ncols=3, frameon=False
    )
