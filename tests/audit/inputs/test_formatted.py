"""PDF, DOCX and HTML."""

import io
import zipfile

import pytest

from audit.inputs import Document, limits, read, stream_documents

HTML = """<!doctype html><html><head><title>Boats - Wend News</title><style>p{color:red}</style></head><body>
<nav>Home</nav><script>var a = 1;</script><noscript>Enable scripts</noscript><h1>The <b>ferry</b></h1>
<p>It was <span>b</span>uilt in
 Åsvik &amp; floats.</p><p style="display:none">Hidden</p>
<table><tr><th>Boat</th><th>Built</th></tr><tr><td>Wren the Second</td><td>1911</td></tr></table></body></html>"""
SHOWN = "The ferry\n\nIt was built in Åsvik & floats.\n\nBoat | Built\nWren the Second | 1911"


def pdf(*pages, trailer=""):
    """Each page is a list of lines."""
    kids = " ".join(f"{4 + 2 * at} 0 R" for at in range(len(pages)))
    font = "/Resources<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>", "<</Title(Boats)>>"]
    for lines in pages:
        content = "BT /F 12 Tf 14 TL 50 700 Td " + " ".join(f"({line}) Tj T*" for line in lines) + " ET"
        objects.append(f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]{font}/Contents {len(objects) + 2} 0 R>>")
        objects.append(f"<</Length {len(content)}>>\nstream\n{content}\nendstream")
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R/Info 3 0 R{trailer}>>\n%%EOF".encode()


def docx(body):
    packed = io.BytesIO()
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f'<w:document xmlns:w="{space}"><w:body>{body}</w:body></w:document>')
    return packed.getvalue()


def paragraph(text, style="Normal"):
    return f'<w:p><w:pPr><w:pStyle w:val="{style}"/></w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>'


def table(*rows):
    cells = ("".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in row) for row in rows)
    return "<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in cells) + "</w:tbl>"


def test_a_pdf_is_one_document_and_its_pages_without_text_are_counted(write):
    path = write("a.pdf", pdf(["The ferry crosses the river be-", "tween the towns"], [], ["twice a day."]))
    assert list(stream_documents(path)) == [
        Document("The ferry crosses the river between the towns\ntwice a day.", "Boats")
    ]
    assert read(path).skipped == {"page without text, such as a scan": 1}


def test_a_docx_keeps_its_tables_controls_and_accepted_changes_in_order(write):
    deleted = "<w:del><w:r><w:delText>It sinks.</w:delText></w:r></w:del>"
    changed = f"<w:p>{deleted}<w:ins><w:r><w:t>It floats.</w:t></w:r></w:ins></w:p>"
    control = f"<w:sdt><w:sdtContent>{paragraph('It rings.')}</w:sdtContent></w:sdt>"
    body = paragraph("The ferry", "Heading1") + changed + table(["Boat", "Built"], ["Wren", "1911"]) + control
    text = "The ferry\n\nIt floats.\n\nBoat | Built\n\nWren | 1911\n\nIt rings."
    assert list(stream_documents(write("a.docx", docx(body)))) == [Document(text, "The ferry")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_html_gives_what_a_reader_sees(write, encoding):
    assert list(stream_documents(write("a.html", HTML.encode(encoding)))) == [Document(SHOWN, "The ferry")]


def test_html_with_many_unclosed_tags_loses_no_text(write):
    (document,) = stream_documents(write("a.htm", "<title>Boats</title>" + "<div>" * 300 + "Deep.<p>The end."))
    assert (document.text.split(), document.title) == (["Deep.", "The", "end."], "Boats")


def test_a_folder_gives_all_three_without_a_saved_pages_scripts(write, tmp_path):
    write("set/a.pdf", pdf(["One."]))
    write("set/b.DOCX", docx(paragraph("Two.")))
    write("set/c.html", "<p>Three.</p>")
    write("set/d.html", "<script>start()</script>")
    for number in range(5):
        write(f"set/c_files/{number}.js", "var a = 1;")
    reading = read(tmp_path / "set")
    assert [record.text for record in reading.records] == ["One.", "Two.", "Three."]
    assert reading.skipped == {"web page without text": 1}


LOCK = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'ab' * 32}>/U<{'cd' * 32}>>>/ID[<00><00>]"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pdf", pdf([]), "run OCR"),
        ("a.pdf", pdf(["One."], trailer=LOCK), "Incorrect password"),
        ("a.pdf", pdf(["One."])[:60], "Data format error"),
        ("a.docx", docx("<w:p/>"), "run OCR"),
        ("a.docx", docx(paragraph("One."))[:-30], "It is damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0\0", "password-protected"),
        ("a.docx", docx(" " * 8_000_000), "unpacks to over"),
        ("a.html", "<div>" * 5000 + "Deep.", "cannot be read as HTML"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_scanned_encrypted_or_damaged_file_is_refused_with_its_cause(write, refusal, name, content, message):
    assert message in refusal(write(name, content))


@pytest.mark.parametrize("limit", ["MAX_CHARACTERS", "MAX_MARKUP"])
def test_the_limits_hold(write, refusal, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 50)
    files = {"a.docx": docx(paragraph("x" * 60)), "a.html": "x" * 60}
    for name, content in (
        files | ({"a.pdf": pdf(["x" * 30], ["x" * 30])} if limit == "MAX_CHARACTERS" else {})
    ).items():
        assert "over 50 " in refusal(write(name, content))
