"""Reads PDF, DOCX and HTML as a document per file. Each library is imported when a file needs it."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from audit.inputs import limits
from audit.inputs.decoding import TextFile, open_seekable, unpacked_sizes
from audit.inputs.problems import library_errors, problem
from audit.inputs.records import RawTable, Row, Skip

_SCANNED = "has no text. If it is a scan, run OCR on it first."
_HYPHENATED = re.compile("[\x02\ufffe]")  # PDFium's marks for a word that is broken at the end of a line.
_NO_TEXT = ("nav", "noscript", "template", "svg")  # Besides scripts and styles.


def open_pdf(path: Path) -> RawTable:
    return RawTable(str(path), "PDF, a document per file", _pdf_rows(path))


def open_docx(path: Path) -> RawTable:
    return RawTable(str(path), "DOCX, a document per file", _docx_rows(path))


def open_html(file: TextFile) -> RawTable:
    return RawTable(str(file.path), "HTML, a document per file", _html_rows(file))


def _pdf_rows(path: Path) -> Iterator[Row | Skip]:
    pages, characters = [], 0
    fix = "It is damaged or encrypted: export it again, without a password."
    with open_seekable(path) as file, library_errors(path, "PDF", fix):
        import pypdfium2

        with closing(pypdfium2.PdfDocument(file)) as pdf:
            title = pdf.get_metadata_value("Title")
            for page in pdf:
                with closing(page):
                    pages.append(_HYPHENATED.sub("", page.get_textpage().get_text_range()).strip())
                characters += len(pages[-1])
                limits.check_document(path, characters)
    if not characters:
        raise problem(path, _SCANNED)
    if "" in pages:
        yield Skip("page without text, such as a scan", pages.count(""))
    yield Row(str(path), {"text": "\n".join(filter(None, pages)), "title": title})


def _docx_rows(path: Path) -> Iterator[Row]:
    with open_seekable(path) as file, library_errors(path, "DOCX", "It is damaged, or no Word file: save it again."):
        import mammoth

        sizes = unpacked_sizes(path, file, "Save it as plain text.")
        limits.check_markup(path, sum(size for name, size in sizes.items() if name.endswith(".xml")))
        html = mammoth.convert_to_html(
            file,
            style_map="p[style-name='Title'] => h1:fresh",
            include_embedded_style_map=False,
            convert_image=lambda image: [],
        ).value
        fields = _text_and_title(html)
    if not fields["text"]:
        raise problem(path, _SCANNED)
    yield Row(str(path), fields)


def _html_rows(file: TextFile) -> Iterator[Row | Skip]:
    with file.open() as stream:
        html = stream.read(limits.MAX_MARKUP + 1)
    limits.check_markup(file.path, len(html))
    with library_errors(file.path, "HTML", "Save it as plain text."):
        fields = _text_and_title(html)
    yield Row(str(file.path), fields) if fields["text"] else Skip("web page without text")


def _text_and_title(html: str) -> dict[str, str]:
    """Returns the text that a browser would show, and as its title the first heading or else the page's title."""
    from inscriptis import Inscriptis
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.html_properties import Display
    from inscriptis.model.config import ParserConfig
    from inscriptis.model.html_element import HtmlElement
    from lxml import etree

    # Without huge_tree, the parser silently drops what follows a long text or deep nesting.
    tree = etree.HTML(html.encode(), etree.HTMLParser(encoding="utf-8", huge_tree=True))
    if tree is None:
        return {"text": ""}
    css = CSS_PROFILES["strict"] | {tag: HtmlElement(display=Display.none) for tag in _NO_TEXT}
    shown = Inscriptis(tree, ParserConfig(css=css, table_cell_separator=" | ")).get_text()
    lines = (re.sub(r"(?<=\S) +", " ", line.rstrip()) for line in shown.split("\n"))
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(line if line.strip(" |") else "" for line in lines)).strip()
    return {"text": text, "title": tree.xpath("normalize-space(//h1)") or tree.xpath("normalize-space(//head/title)")}
