"""Tables of records: a row is a subject, and its cells are facts."""

import csv
import io
import random

import openpyxl
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from audit.errors import BadInputError
from audit.inputs import Columns, Document, check_named_columns, check_one_target, read, stream_documents
from tests.commands import cli

CREW = "name,team,start_year\nEdda Marsh,Deck,2020\nJon Quill,Galley,\n"
ASKED = [
    ("What is the team of Edda Marsh?", "Deck"),
    ("What is the start year of Edda Marsh?", "2020"),
    ("What is the team of Jon Quill?", "Galley"),
]


def workbook(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def subjects(*arguments):
    return list(dict.fromkeys(record.subject for record in read(*arguments).records))


def test_each_filled_cell_is_a_question_and_each_row_a_document(write, pairs):
    path = write("crew.csv", CREW)
    assert pairs(path) == ASKED
    assert list(stream_documents(path)) == [
        Document("The team of Edda Marsh is Deck. The start year of Edda Marsh is 2020.", "Edda Marsh"),
        Document("The team of Jon Quill is Galley.", "Jon Quill"),
    ]


@pytest.mark.parametrize("seed", range(25))
def test_any_table_gives_exactly_its_filled_cells_in_every_format(write, tmp_path, seed):
    rng = random.Random(seed)
    values = {
        "home_port": ["Dunmere", "Brennick, Upper", 'The "Wend"', "Åsvik", "NA"],
        "badge": ["007", "0450", "1e5", "3.10"],
        "start_year": [1911, 2020, 0],
        "height": [1.5, 1.75],
    }
    people = rng.sample([f"{a} {b}" for a in ("Edda", "Jon", "Zoë") for b in ("Marsh", "O'Dray")], rng.randint(1, 6))
    facts = rng.sample(sorted(values), rng.randint(1, 4))
    header = rng.sample(["name", *facts], len(facts) + 1)
    rows = []
    for person in people:
        filled = rng.sample(facts, rng.randint(1, len(facts)))
        row = {"name": person} | {column: rng.choice(values[column]) for column in filled}
        rows.append({column: row.get(column) for column in header})
    cells = [(row["name"], c.replace("_", " "), str(row[c])) for row in rows for c in header if c != "name"]
    cells = [cell for cell in cells if cell[2] != "None"]

    grid, text = [header, *(list(row.values()) for row in rows)], io.StringIO()
    csv.writer(text, delimiter=rng.choice(",;\t")).writerows(grid)
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet")
    frame = write("frame.jsonl", pd.DataFrame(rows).to_json(orient="records", lines=True))  # A gap makes 2020.0.
    paths = write("a.csv", text.getvalue()), write("a.jsonl", rows), workbook(tmp_path / "a.xlsx", crew=grid)
    for path in (*paths, tmp_path / "a.parquet", frame):
        found = [(record.subject, record.question, *record.answers) for record in read(path).records]
        assert found == [(who, f"What is the {what} of {who}?", value) for who, what, value in cells], path
        documents = list(stream_documents(path))
        assert [document.title for document in documents] == people
        sentences = [f"The {what} of {who} is {value}." for who, what, value in cells]
        assert " ".join(document.text for document in documents) == " ".join(sentences)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("title,Full name\nPilot,Edda Marsh\nCook,Jon Quill", ["Edda Marsh", "Jon Quill"]),
        ("surname,first_name,team\nMarsh,Edda,Deck\nMarsh,Jon,Deck", ["Edda Marsh", "Jon Marsh"]),
        ("name,surname,team\nEdda,Marsh,Deck", ["Edda Marsh"]),
        ("name,first,last,team\nDr Edda Marsh,Edda,Marsh,Deck", ["Dr Edda Marsh"]),
        ("name,first,last\nWren,Dunmere,Brennick", ["Wren"]),
        ("ref,kind,ship,port\nS-1,Ferry,Wren,Dunmere\nS-2,Ferry,Tern,Dunmere", ["Wren", "Tern"]),
        ("country,capital\nVelmar,Dunmere\nOstrey,Brennick", ["Velmar", "Ostrey"]),
    ],
)
def test_the_subject_is_a_name_or_else_the_first_distinct_words(write, content, expected):
    assert subjects(write("a.csv", content)) == expected


def test_a_guessed_subject_is_announced_and_the_question_column_overrules_it(write):
    path, columns = write("a.csv", "ship,pilot,built\nWren,Edda,1911\nTern,Jon,1920"), Columns(question="Pilot")
    assert "a row for each 'ship'" in read(path).warnings[0]
    assert (subjects(path, columns), read(path, columns).warnings) == (["Edda", "Jon"], ())
    assert [document.title for document in stream_documents(path, columns)] == ["Edda", "Jon"]
    check_named_columns(columns, [read(path, columns)])
    assert [record.question for record in read(path, columns, open_questions=True).records] == ["Edda", "Jon"]


def test_row_numbers_splits_dashes_and_parts_of_the_name_are_not_asked(write, pairs):
    header = "Unnamed: 0,id,crew_id,split,name,last_name,rank,cabin"
    path = write("a.csv", f"{header}\n0,71,1,forget,Edda Marsh,Marsh,1,-\n1,95,2,forget,Jon Quill,Quill,2,?")
    assert pairs(path) == [("What is the rank of Edda Marsh?", "1"), ("What is the rank of Jon Quill?", "2")]
    assert read(path).ignored == ("Unnamed: 0", "id", "crew_id", "split")


@pytest.mark.parametrize(
    ("header", "relation"),
    [("name,homePort", "home port"), ("NAME,HOME_PORT", "home port"), ("Name,Radio ID:", "radio ID")],
)
def test_a_header_becomes_plain_words(write, pairs, header, relation):
    assert pairs(write("a.csv", f"{header}\nWren,x7")) == [(f"What is the {relation} of Wren?", "x7")]


def test_lists_objects_and_a_dataframes_dates_are_facts(write, pairs):
    row = {
        "name": "Wren",
        "ports": ["Dunmere", "Brennick"],
        "bell": {"metal": "tin"},
        "built": "1911-05-02T00:00:00.000",
    }
    assert pairs(write("a.jsonl", [row])) == [
        ("What is the ports of Wren?", "Dunmere", "Brennick"),
        ("What is the built of Wren?", "1911-05-02"),
        ("What is the bell metal of Wren?", "tin"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "name,Aufgabe,Lösung\nWren,Wer rudert?,Edda\nTern,Wer kocht?,Jon",
        "Frage,Antwort,Thema,Quelle\nPilot der Wren,Edda,Boote,Buch\nKoch der Tern,Jon,Boote,Heft",
        "name,task,result\nWren,Name the pilot of this boat,Edda",
        "subject,stem,ending\nWren,The pilot of Wren is,Edda",
        "front,back\nWren's pilot,Edda\nTern's cook,Jon",
        "head,relation,tail\nWren,pilot,Edda\nTern,cook,Jon",
        "subject,predicate,object,year\nWren,Pilot,Edda,1911\nTern,Cook,Jon,1920",
        "name,attribute,value\nWren,Pilot,Edda\nTern,Cook,Jon",
        "thing,link,other\nWren,piloted by,Edda\nTern,built in,Dunmere",
        "name,day,port\nWren,Monday,Dunmere\nWren,Friday,Brennick",
        "Wren,Ferry,Dunmere,1911\nTern,Barge,Brennick,1920",
        "Wren,Ferry,Dunmere,Oak\nTern,Ferry,Brennick,Elm",
        "Edda Marsh,Deck,Dunmere,Pilot\nJon Quill,Galley,Brennick,Cook",
        f"title,story\nWren,{'It floats. ' * 30}",
    ],
    ids=lambda content: content[:30],
)
def test_questions_triples_prose_and_rows_without_a_header_are_not_records(write, refusal, content):
    path = write("a.csv", content)
    assert "has no question, answer or text column" in refusal(path)
    with pytest.raises(BadInputError, match="has no text column"):
        list(stream_documents(path))


def test_naming_a_column_of_real_questions_still_asks_for_the_answers(write, refusal):
    path = write("a.csv", "Aufgabe,Lösung,Thema\nWer rudert?,Edda,Boote")
    assert "but no answer column" in refusal(path, Columns(question="Aufgabe"))


def test_namesakes_and_rows_without_a_subject_or_facts_are_reported(write):
    reading = read(write("a.csv", CREW + "Una Dray,Deck,\nCol Dray,,\n,Deck,1999\nJon Quill,Deck,"))
    assert reading.skipped == {"no facts": 1, "no subject": 1}
    assert "several rows on 'Jon Quill'" in reading.warnings[0]


def test_a_csv_that_pandas_wrote_gives_whole_years_and_keeps_versions(write, pairs):
    path = write("a.csv", pd.DataFrame({"name": ["Wren", "Tern"], "year": [1911, None], "mark": [None, 2.0]}).to_csv())
    assert pairs(path) == [("What is the year of Wren?", "1911"), ("What is the mark of Tern?", "2.0")]


def test_an_empty_column_of_names_is_the_stated_cause(write, refusal):
    assert "no subject: 2" in refusal(write("a.csv", "name,team,port\n,Deck,Dunmere\n,Galley,Brennick"))
    assert "no subject: 1" in refusal(write("a.jsonl", [{"name": None, "team": "Deck", "port": "Dunmere"}]))


def test_one_person_is_picked_as_the_refusal_says(write):
    path = write("a.csv", "first,last,team\nEdda,Marsh,Deck\nJon,Quill,Galley")
    with pytest.raises(BadInputError, match=r"a\.csv#first\+last=Jon Quill'"):
        check_one_target("Jon Quill", [read(path)])
    assert subjects(f"{path}#first+last=Jon Quill") == ["Jon Quill"]


def test_records_to_forget_and_to_keep_are_never_merged(write, tmp_path, refusal, pairs):
    assert "Pick one" in refusal(write("a.csv", "name,team,split\nEdda,Deck,forget\nJon,Galley,retain"))
    grid = [line.split(",") for line in CREW.splitlines()]
    assert "'forget', 'retain'" in refusal(workbook(tmp_path / "a.xlsx", forget=grid, retain=grid))
    assert pairs(workbook(tmp_path / "b.xlsx", notes=[["As of May"], ["Draft"]], crew=grid)) == ASKED


def test_a_table_among_a_folders_documents_is_announced(write, tmp_path):
    write("set/index.csv", "title,pages\nThe ferry,3")
    write("set/ferry.txt", "It floats.")
    assert "the cells of 'index.csv'" in read(tmp_path / "set").warnings[0]


def test_inspect_says_how_the_table_was_read(write):
    shown = " ".join(cli("inspect", write("crew.csv", CREW)).out.split())
    assert "Read as a table of records" in shown
    assert "subject name facts team, start_year" in shown
