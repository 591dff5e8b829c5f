"""A Page as HTML or Markdown, and rows as CSV. Models write anything, so every value is escaped on its way in."""

import base64
import hashlib
import json
import re
import warnings
from importlib.resources import files
from typing import Any, NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from reports.formats import MISSING
from reports.page import Page, Scatter

_PIXELS = 12
_LONGEST = 28
_NEAR, _FAR, _FAR_FROM_REGION = 9, 130, 30  # Pixels from the point.

# Control characters, overrides that reorder the text around them, and lone surrogates, which UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8288;"}  # GitHub links an address even with "\@".
_MARKUP = re.compile(
    r"""[\\`*_\[\]|~#${}]  # anywhere
      | :(?=\S) | (?<=www)\.  # bare links and emoji
      | ^[-+=]  # lists and headings
    """,
    re.VERBOSE | re.IGNORECASE,
)


_SCRIPT = files("reports").joinpath("templates/script.js").read_text(encoding="utf-8")

_FORMULA = re.compile(r"^(?=\s*[=+\-@＝＋－＠]|['\t\r\n])")


class PlacedName(NamedTuple):
    """Where a point's name goes, in shares of the plot from its top left, with a line to the point if that is far."""

    text: str
    x: float
    y: float
    leader: tuple[float, float, float, float] | None


def placed_names(chart: Scatter, width: float, height: float) -> list[PlacedName]:
    """Place a chart's names on a plot of at least this many pixels. They keep off the bars, unless some then do not
    fit.
    """
    points = [point for series in chart.series for point in series.points]
    ends = [(point.across, (point.y,) * 2) for point in points if point.across]
    ends += [((point.x,) * 2, point.up) for point in points if point.up]
    bars = [(list(map(chart.x.share, across)), list(map(chart.y.share, up))) for across, up in ends]
    names = _placed(chart, width, height, bars)
    return (
        _placed(chart, width, height, []) if bars and len(names) < sum(bool(point.name) for point in points) else names
    )


def _placed(
    chart: Scatter, width: float, height: float, bars: list[tuple[list[float], list[float]]]
) -> list[PlacedName]:
    """Place the names around the `bars`. Earlier points choose first, and a name that does not fit is left out."""
    named = [(point, series.shape) for series in reversed(chart.series) for point in series.points if point.name]
    if not named:
        return []
    from matplotlib import style
    from matplotlib.figure import Figure
    from textalloc import allocate

    texts = [point.name if len(point.name) <= _LONGEST else f"{point.name[: _LONGEST - 1]}…" for point, _ in named]
    xs, ys = [chart.x.share(point.x) for point, _ in named], [chart.y.share(point.y) for point, _ in named]
    regions = not any(shape for _, shape in named)  # A name without a point must stay near the region that it names.
    obstacles: Any = {"x_lines": [across for across, _ in bars], "y_lines": [up for _, up in bars]}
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
            **(obstacles if bars else {}),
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
            names.append(PlacedName(text, place[0], 1 - place[1], (x, 1 - y, end_x, 1 - end_y) if far else None))
    return names


def html(page: Page) -> str:
    """A page as one HTML file. Its content security policy lets nothing load, and no script run but ours."""
    key = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
    return printable(_HTML.get_template("page.html.j2").render(page=page, script=Markup(_SCRIPT), script_key=key))


def markdown(page: Page) -> str:
    text = printable(_MARKDOWN.get_template("page.md.j2").render(page=page))
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def _as_script_data(value: object) -> Markup:
    """JSON that cannot end its <script> element."""
    return Markup(json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


def _as_markdown_text(value: object) -> str:
    """One line that reads as `value` in a paragraph, heading, list item or table cell."""
    if isinstance(value, _Verbatim):
        return value
    text = _MARKUP.sub(r"\\\g<0>", str(value).strip())
    text = re.sub(r"^(\d+)([.)])(?=\s|$)", r"\1\\\2", text)
    text = re.sub("[&<>@]", lambda match: _ENTITIES[match[0]], text)
    return re.sub(r"\r\n|[\r\n\u2028\u2029]", "<br>", text)


class _Verbatim(str):
    """Markdown that is not escaped again."""


def _as_code_block(text: str) -> _Verbatim:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return _Verbatim(f"{fence}sh\n{text}\n{fence}")


def _environment(**escaping: Any) -> Environment:
    environment = Environment(
        loader=PackageLoader("reports"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, **escaping
    )
    environment.tests["a"] = lambda block, kind: type(block).__name__ == kind
    environment.globals["missing"] = MISSING
    environment.globals["placed_names"] = placed_names
    environment.filters["script_data"] = _as_script_data
    environment.filters["verbatim"] = _Verbatim
    environment.filters["code_block"] = _as_code_block
    return environment


_HTML = _environment(autoescape=True)
_MARKDOWN = _environment(finalize=_as_markdown_text)


def as_csv(table: pd.DataFrame) -> str:
    """A table as CSV. Text that a spreadsheet would take for a formula gets an apostrophe first, as does text that
    starts with one.
    """
    texts = table.select_dtypes(include=["object", "string"])
    guarded = {str(name): texts[name].map(_guarded, na_action="ignore") for name in texts}
    return table.assign(**guarded).to_csv(index=False, lineterminator="\n")


def cell_text(cell: str) -> str:
    """A cell's text as it was before `as_csv` guarded it."""
    return cell.removeprefix("'")


def _guarded(value: object) -> object:
    return _FORMULA.sub("'", plain(value)) if isinstance(value, str) else value


def plain(text: str) -> str:
    """Text made printable and given one kind of line end, so that a cell reads back as it was written."""
    return printable(text).replace("\r\n", "\n").replace("\r", "\n")
