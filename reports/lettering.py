"""Where a chart's names go, so that none covers another or a named mark."""

import warnings
from typing import Any, NamedTuple

from reports.page import Scatter

_PIXELS = 12
_LONGEST = 28
_NEAR, _FAR, _FAR_FROM_REGION = 9, 95, 30  # Pixels from the mark.


class Name(NamedTuple):
    """Shares of the plot from its top left: the text's middle, and a line from the mark if that is far."""

    text: str
    x: float
    y: float
    leader: tuple[float, float, float, float] | None


def placed_names(chart: Scatter, width: float, height: float) -> list[Name]:
    """For a plot of at least this many pixels. Earlier marks choose first, and a name with no room is left out."""
    named = [(mark, series.shape) for series in reversed(chart.series) for mark in series.marks if mark.name]
    if not named:
        return []
    from matplotlib import style
    from matplotlib.figure import Figure
    from textalloc import allocate

    texts = [mark.name if len(mark.name) <= _LONGEST else f"{mark.name[: _LONGEST - 1]}…" for mark, _ in named]
    xs, ys = [chart.x.share(mark.x) for mark, _ in named], [chart.y.share(mark.y) for mark, _ in named]
    regions = not any(shape for _, shape in named)  # A name without a mark must stay near the region that it names.
    radii: Any = [0 if regions else 5] * len(named)
    with style.context("default"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        axes = Figure((width / 72, height / 72), dpi=72).add_axes((0, 0, 1, 1), xticks=[], yticks=[])
        places, lines, *_ = allocate(
            axes,
            xs,
            ys,
            [" ".join(text.split()) for text in texts],
            x_scatter=xs,
            y_scatter=ys,
            scatter_sizes=radii,
            textsize=_PIXELS,
            margin=2 / width,
            min_distance=_NEAR / width,
            max_distance=(_FAR_FROM_REGION if regions else _FAR) / width,
            draw_all=False,
            draw_lines=False,
            auto_ha=False,
            ha="center",
            va="center",
            parse_math=False,
        )
    names = []
    for text, place, line in zip(texts, places, lines, strict=True):
        if place:
            (end_x, x), (end_y, y), _ = line
            far = max(abs(end_x - x) * width, abs(end_y - y) * height) > 1.5 * _NEAR
            names.append(Name(text, place[0], 1 - place[1], (x, 1 - y, end_x, 1 - end_y) if far else None))
    return names
