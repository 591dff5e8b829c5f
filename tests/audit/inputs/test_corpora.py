"""A corpus's documents, with their titles and chapters."""

import json

import pytest

from audit.inputs import Columns, Document, stream_documents

TEXT = "The ferry crosses the Wend."


@pytest.mark.parametrize(
    ("about", "title", "chapter"),
    [
        ({}, "", ""),
        ({"Title": " The\nferry ", "Chapter": "Boats", "topic": "Travel"}, "The ferry", "Boats"),
        ({"id": 7, "name": "Ferry", "category": "Boats"}, "Ferry", "Boats"),
        ({"title": 1911, "chapter": 3.0}, "1911", "3"),
        ({"title": None, "name": "ferry.txt", "topic": ["Boats", "Rivers"]}, "", ""),
    ],
)
def test_a_document_has_its_rows_title_and_chapter(tmp_path, about, title, chapter):
    (path := tmp_path / "corpus.jsonl").write_text(json.dumps({"text": TEXT, **about}))
    assert list(stream_documents(path)) == [Document(TEXT, title, chapter)]


def test_the_column_of_texts_is_not_also_the_title(tmp_path):
    (path := tmp_path / "corpus.jsonl").write_text(json.dumps({"headline": TEXT}))
    assert list(stream_documents(path, Columns(text="headline"))) == [Document(TEXT)]


@pytest.mark.parametrize(
    ("content", "title"),
    [
        ("# The ferry\n\nIt floats.\n\n## Bell\n\nIt rings.", "The ferry"),
        ('---\ntitle: "Boats"\n---\n# The ferry\n\nIt floats.\n\nIt rings.', "Boats"),
        ("It floats.\n\n```sh\n# a comment\n```", ""),
    ],
)
def test_each_paragraph_of_markdown_has_the_files_title(write, content, title):
    assert [document.title for document in stream_documents(write("a.md", content))] == [title, title]
