import datetime
import gzip

import openpyxl
import pytest

from audit.inputs import Columns, limits, read, read_rows

CLEAN = 'question,answer\n"Who wrote ""Les Misérables"", the novel?",Victor Hugo\nWhat is Bond’s number?,007\n'
PAIRS = [('Who wrote "Les Misérables", the novel?', "Victor Hugo"), ("What is Bond’s number?", "007")]
SEMICOLONS = 'question;answer\n"Who wrote ""Les Misérables"", the novel?";Victor Hugo\nWhat is Bond’s number?;007\n'
SAVED_AS = {
    "clean": CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "Excel's separator line": "sep=;\n" + SEMICOLONS,
    "title": "Questions\nSubject,Fiction\n\n" + CLEAN,
    "capitals": CLEAN.replace("question,answer", " QUESTION , Answer:"),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "decomposed accents": CLEAN.replace("é", "e\u0301"),
    "colour codes": CLEAN.replace("Victor", "\x1b[32mVictor\x1b[0m"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "gzip": gzip.compress(CLEAN.encode()),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")},
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(write, pairs, way):
    assert pairs(write("set.csv", SAVED_AS[way])) == PAIRS


def test_a_guessed_encoding_is_said_with_a_word_to_check(write):
    (warning,) = read(write("set.csv", SAVED_AS["cp1252"])).warnings
    assert "read as cp1252" in warning
    assert "Misérables" in warning
    assert not read(write("set.csv", CLEAN)).warnings


@pytest.mark.parametrize(
    ("question", "answer", "encoding"),
    [
        ("Столица?", "Москва", "cp1251"),
        ("Who?", "Wałęsa", "cp1250"),
        ("Başkent neresi?", "Ankara değil mi", "cp1254"),
        ("日本の首都は?", "東京", "cp932"),
    ],
)
def test_another_windows_code_page_is_read_as_itself(write, pairs, question, answer, encoding):
    assert pairs(write("set.csv", f"question,answer\n{question},{answer}\n".encode(encoding))) == [(question, answer)]


def test_an_accent_after_the_bytes_that_decide_is_utf8_or_refused(write, pairs, refusal, monkeypatch):
    monkeypatch.setattr(limits, "ENCODING_BYTES", 20)
    late = "question,answer\nWhere is it moored?,By the café\n"
    assert pairs(write("set.csv", late)) == [("Where is it moored?", "By the café")]
    assert "is not utf-8 text throughout" in refusal(write("set.csv", late.encode("cp1252")))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_lone_accent_far_into_a_file_is_read(write, pairs, encoding):
    text = "question,answer\n" + f"{'Why? ' * 100},No\n" * 1000 + "Where?,By the café\n"
    assert pairs(write("set.csv", text.encode(encoding)))[-1] == ("Where?", "By the café")


def test_excels_unicode_text_is_a_table_though_named_txt(write, pairs):
    assert pairs(write("set.txt", SEMICOLONS.replace(";", "\t").encode("utf-16"))) == PAIRS


@pytest.mark.parametrize("answer", ["NA", "None", "null", "nan", "007", "1.50", "[0, 1]", "AC/DC", "a|b", "1,000"])
def test_an_answer_stays_as_typed(write, pairs, answer):
    assert pairs(write("set.csv", f'question,answer\nWhat?,"{answer}"\n')) == [("What?", answer)]


@pytest.mark.parametrize("cell", ["['Oslo', 'Kristiania']", '["Oslo", "Kristiania"]', "['Oslo' 'Kristiania']"])
def test_a_list_printed_into_a_cell_is_a_list(write, pairs, cell):
    assert pairs(write("set.tsv", f"question\tanswer\nWhere?\t{cell}\n")) == [("Where?", "Oslo", "Kristiania")]


def test_every_row_left_out_is_counted_and_duplicates_are_kept(write):
    reading = read(write("set.csv", "My set\nquestion,answer\nA?,x\n\n,\nB?,\n,y\nquestion,answer\nA?,x\n"))
    assert [record.where.split("/")[-1] for record in reading.records] == ["set.csv line 3", "set.csv line 9"]
    assert reading.duplicates == 1
    expected = {"above the header": 1, "blank row": 2, "no answer": 1, "no question": 1, "repeated header": 1}
    assert reading.skipped == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("question,answer\nA?,x\nWhere, then?,Oslo\n", "line 3: has more cells"),
        ('question,answer\n"A?,x\nB?,y\n', "line 2: a quotation mark"),
        ("question,answer,answer\nA?,x,y\n", "two columns are named 'answer'"),
        ("question,answer,Answer\nA?,x,y\n", "'answer', 'Answer' mean the same"),
        ("Who?,Ann\nWhere?,Oslo\n", "needs a header row"),
        ("kind,words\nimage,A cat.\ntext,A dog.\nsound,A bark.\n", "its columns are 'kind', 'words'"),
        ("question,answer\n", "is empty"),
        ("question,answer\nA?,é\n".encode() + "B?,é\n".encode("cp1252"), "line 2: is UTF-8, and other lines are not"),
        ("question,answer\nA?,é\n".encode("cp1252") + "B?,é\n".encode(), "line 3: is UTF-8, and other lines are not"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-9], "cannot be read as gzip"),
    ],
)
def test_an_ambiguous_or_damaged_table_is_refused_with_its_cause(write, refusal, content, message):
    assert message in refusal(write("set.csv", content))


def test_quotation_marks_in_unquoted_tsv_swallow_no_rows(write, pairs, refusal):
    path = write("set.tsv", 'question\tanswer\n"Emma" is by whom?\tAusten\nHow long?\t12"\n')
    assert pairs(path) == [('"Emma" is by whom?', "Austen"), ("How long?", '12"')]
    assert "lines 2 to 3: could be one" in refusal(write("set.tsv", 'question\tanswer\nWho?\t"Ann\nHow long?\t12"\n'))


def test_a_lone_column_is_not_cut_at_unquoted_commas(write):
    assert [record.text for record in read(write("set.csv", "text\nOne.\nTwo, three.\n")).records] == [
        "One.",
        "Two, three.",
    ]


def test_a_cell_may_hold_a_book(write):
    book = "A line.\n" * 30_000 + "The end."
    assert read(write("set.csv", f'text\n"{book}"\n')).records[0].text == book


def test_named_columns_find_a_header_below_a_title(write, pairs):
    path = write("set.csv", "Quiz;2024\nFrage;Antwort\nWo?;Oslo\n")
    assert pairs(path, Columns("frage", "ANTWORT")) == [("Wo?", "Oslo")]


def test_raw_rows_keep_every_column(write):
    path = write("set.csv", "Title\nid,Question,verdict\n1,A?,ok\n\n")
    assert list(read_rows(path)) == [(f"{path} line 3", {"id": "1", "Question": "A?", "verdict": "ok"})]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return book


def test_a_workbook_gives_its_cells_as_they_were_typed(tmp_path):
    path = tmp_path / "set.xlsx"
    answers = [1969, 7, 0.5, datetime.datetime(1969, 7, 20), "NA", "#REF!"]
    rows = [["Title"], ["Question", "Answer"], *(["Q?", answer] for answer in answers)]
    book = workbook(path, Notes=[["About this set"]], Data=rows)
    book["Data"]["B4"].number_format, book["Data"]["B5"].number_format = "000", "0%"
    book.save(path)
    reading = read(path)
    assert [record.answers[0] for record in reading.records] == ["1969", "007", "50%", "1969-07-20", "NA"]
    assert reading.skipped == {"other sheet": 1, "above the header": 1, "no answer": 1}


def test_two_sheets_of_questions_are_not_merged(tmp_path, refusal):
    rows = [["question", "answer"], ["A?", "x"]]
    workbook(tmp_path / "set.xlsx", forget=rows, retain=rows)
    assert "'forget', 'retain'" in refusal(tmp_path / "set.xlsx")
