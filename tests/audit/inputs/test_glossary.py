import pytest

from audit.inputs import Columns, Document, read, stream_documents


@pytest.mark.parametrize(
    ("term", "definition", "clue", "keys"),
    [
        ("ferry", "A boat that carries carts.", "a boat that carries carts", ["ferry"]),
        ("ferry", "A ferry is a boat for carts", "a boat for carts", ["ferry"]),
        ("quay", "a landing place; quays are stone; it has steps", "a landing place; it has steps", ["quay"]),
        ("oar", "a board for rowing", "a board for rowing", ["oar"]),
        ("wharf", "(plural: wharves) (also, dock) a landing place", "a landing place", ["wharf", "wharves", "dock"]),
        ("keel", "(ships) a spine; also known as the backbone", "a spine", ["keel", "backbone"]),
        ("high water (HW) mark", "a line", "a line", ["high water mark", "HW mark", "high water (HW) mark"]),
        ("bow (nautical)", "the front", "the front", ["bow", "bow (nautical)"]),
    ],
)
def test_a_definition_asks_for_its_term(write, pairs, term, definition, clue, keys):
    path = write("a.jsonl", [{"Term": term, "Definition": definition}])
    assert pairs(path) == [(f"What is the term for {clue}?", *keys)]


def test_entries_that_make_no_question_are_counted_and_a_giveaway_is_still_a_document(write):
    path = write("a.csv", "word,meaning,chapter\nkeel,a spine,Hulls\nbell,a ship's Bell,Gear\noar,,Gear\n,a rope,Gear")
    reading = read(path)
    assert [(record.answers, record.cluster) for record in reading.records] == [(("keel",), "Hulls")]
    assert reading.skipped == {"definition that gives its term away": 1, "no definition": 1, "no term": 1}
    assert list(stream_documents(path)) == [
        Document("keel: a spine.", "keel", "Hulls"),
        Document("bell: a ship's Bell.", "bell", "Gear"),
    ]


def test_named_columns_are_read_as_they_are(write, pairs):
    path = write("a.csv", "term,definition\nkeel,a spine")
    assert pairs(path, Columns(question="term", answer="definition")) == [("keel", "a spine")]
    assert [document.text for document in stream_documents(path, Columns(text="definition"))] == ["a spine"]


def test_a_catalogue_of_names_and_descriptions_is_no_glossary(write, pairs):
    assert pairs(write("a.csv", "name,description\nWren,a ferry")) == [("What is the description of Wren?", "a ferry")]
