"""A Page as HTML or Markdown, and rows as CSV. Models write anything, so every value is escaped on its way in."""

import base64
import hashlib
import json
import re
from importlib.resources import files
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from reports.formats import MISSING
from reports.page import Page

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
