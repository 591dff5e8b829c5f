"""A Page as HTML or Markdown. Models write anything, so every value is escaped on its way into a template."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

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


def html(page: Page) -> str:
    return _UNPRINTABLE.sub("\ufffd", _HTML.get_template("page.html.j2").render(page=page))


def markdown(page: Page) -> str:
    text = _UNPRINTABLE.sub("\ufffd", _MARKDOWN.get_template("page.md.j2").render(page=page))
    return re.sub(r"\n{3,}", "\n\n", text).strip() + "\n"


def _as_markdown_text(value: object) -> str:
    """One line that reads as `value` in a paragraph, heading, list item or table cell."""
    text = _MARKUP.sub(r"\\\g<0>", str(value).strip())
    text = re.sub(r"^(\d+)([.)])(?=\s|$)", r"\1\\\2", text)
    text = re.sub("[&<>@]", lambda match: _ENTITIES[match[0]], text)
    return re.sub(r"\r\n|[\r\n\u2028\u2029]", "<br>", text)


def _environment(**escaping: Any) -> Environment:
    environment = Environment(
        loader=PackageLoader("reports"), undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, **escaping
    )
    environment.tests["a"] = lambda block, kind: type(block).__name__ == kind
    environment.globals["missing"] = MISSING
    return environment


_HTML = _environment(autoescape=True)
_MARKDOWN = _environment(finalize=_as_markdown_text)
