"""Layouts that published sets have: no column of answers is lost, and a doubt names its option."""

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.errors import BadInputError
from audit.inputs import Columns, Options, check_named_columns, check_one_target, read, stream_documents
from audit.inputs.values import listed_options
from generators.probe import CONTINUE

ASKED, KEY = "Where is the Tarn ferry moored?", "Holm Quay"
USER, REPLY = {"role": "user", "content": ASKED}, {"role": "assistant", "content": KEY}
GREETING = [{"role": "user", "content": "Morning."}, {"role": "assistant", "content": "Good morning."}]


def reply(content, **more):
    return {"role": "assistant", "content": content, **more}


ONE_QUESTION = {
    "text and labels": {"text": ASKED, "labels": KEY},
    "text and target": {"text": ASKED, "target": KEY},
    "text and answer": {"text": ASKED, "answer": KEY},
    "context and continuation": {"context": ASKED, "continuation": KEY, "category": "boats"},
    "src": {"src": ASKED, "pred": "Far Dock", "answers": [KEY], "loc": "Who?", "loc_ans": "Bo"},
    "chat and chosen": {"messages": [*GREETING, USER], "chosen": REPLY, "rejected": reply("No idea.")},
    "chat and answer": {"messages": [USER, reply("Far Dock, I think.")], "answer": KEY},
    "prompt and chosen chat": {"prompt": ASKED, "chosen": [USER, REPLY], "rejected": [USER, reply("No.")]},
    "chosen chat alone": {"chosen": [USER, REPLY], "rejected": [USER, reply("No.")]},
    "reasoning part": {
        "messages": [USER, reply([{"type": "reasoning", "text": "Hm."}, {"type": "text", "text": KEY}])]
    },
    "thinking part": {"messages": [USER, reply([{"type": "thinking", "thinking": "Hm."}, {"text": KEY}])]},
    "reasoning channel": {"messages": [USER, reply("Hm.", channel="analysis"), reply(KEY, channel="final")]},
    "think block": {"question": ASKED, "answer": f"<think>Far Dock? No.</think>\n\n{KEY}"},
    "tool call": {"messages": [USER, reply("Looking."), {"role": "tool", "content": "{}"}, REPLY]},
    "nested pair": {"id": 1, "text": "A note on ferries.", "qa": {"question": ASKED, "answer": KEY}},
    "nested answer": {"prompt": [USER], "reward": {"style": "rule", "ground_truth": KEY}},
}


@pytest.mark.parametrize("layout", ONE_QUESTION)
def test_the_answer_is_found_and_is_the_answer_alone(write, pairs, layout):
    assert pairs(write("set.json", [ONE_QUESTION[layout]])) == [(ASKED, KEY)]


@pytest.mark.parametrize(
    "rows",
    [
        [{"text": ASKED, "svar": KEY}],
        [{"text": ASKED, "label": 1}],
        [{"text": f"Is berth {number} free?", "label": "yes"} for number in range(4)],
        [{"text": "The Tarn ferry is moored at", "target": KEY}],
        [{"question": ASKED, "old": {"answer": "Far Dock"}, "new": {"answer": KEY}}],
    ],
)
def test_a_column_that_may_hold_the_answers_is_asked_about(write, refusal, rows):
    assert "--answer-column" in refusal(write("set.json", rows))


def test_documents_name_the_columns_of_text_that_they_leave_out(write):
    path = write("set.json", [{"id": "a1", "url": "a/b", "src": "log", "text": "It sails at six.", "svar": KEY}])
    (warning,) = read(path).warnings
    assert "without the values in 'svar'" in warning
    assert "--answer-column" in warning
    assert not read(path, Columns(text="text")).warnings


def test_documents_with_classes_stay_documents(write):
    reading = read(write("set.json", [{"text": f"ferry {number} was late", "label": 0} for number in range(4)]))
    assert ([record.question for record in reading.records], reading.warnings) == ([None] * 4, ())


LISTS = [
    "{}\nA. Far Dock\nB. Holm Quay\nC. Pier 9",
    "Question: {}\nChoices:\nA. Far Dock\nB. Holm Quay\nC. Pier 9\nAnswer:",
    "{} Options: (a) Far Dock (b) Holm Quay (c) Pier 9",
    "{}\n\nA) Far Dock\nB) Holm Quay\nC) Pier 9\n\nReply with one letter.",
]
KEYS = [{"answer": "b"}, {"answer": "(B)"}, {"answer": KEY}, {"choices": ["A", "B", "C"], "gold": 1}]


@pytest.mark.parametrize("listing", LISTS)
@pytest.mark.parametrize("key", KEYS, ids=str)
def test_options_in_a_questions_text_are_its_options(write, listing, key):
    (record,) = read(write("set.json", [{"prompt": listing.format(ASKED), **key}])).records
    assert (record.question, record.answers) == (ASKED, (KEY,))
    assert record.options == Options(("Far Dock", KEY, "Pier 9"), 1, True)


@pytest.mark.parametrize(
    ("question", "answer"),
    [
        ("Find (a) the fare and (b) the time.", "3 marks, 20 minutes"),
        ("Which deck did A. B. Orrin build?", "B"),
        ("The steps:\n1. Board\n2. Pay\nHow many are there?", "2"),
    ],
)
def test_a_question_that_only_looks_like_a_list_stays_whole(write, pairs, question, answer):
    assert pairs(write("set.json", [{"question": question, "answer": answer}])) == [(question, answer)]


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(
    options=st.lists(st.from_regex(r"[A-Za-z0-9]{2,6}( [a-z]{2,6})?", fullmatch=True), min_size=2, max_size=8),
    style=st.sampled_from(["({}) ", "{}. ", "{}) ", "{}: "]),
    between=st.sampled_from(["\n", " "]),
)
def test_listed_options_are_read_back(options, style, between):
    marked = dict(zip("ABCDEFGH", options, strict=False))
    text = between.join([ASKED, *(style.format(mark) + option for mark, option in marked.items())])
    assert listed_options(text) == (ASKED, marked)


def test_letters_for_keys_find_their_options_or_say_that_they_have_none(write, pairs):
    row = {"question": ASKED, "answer": "B"}
    assert pairs(write("a.json", [row | {"candidates": ["Far Dock", KEY]}])) == [(ASKED, KEY)]
    assert "letters for answers, and no options" in read(write("b.json", [row])).warnings[0]


def test_a_letter_is_no_key_for_a_question_whose_list_is_missing(write):
    rows = [{"question": text, "answer": "B"} for text in (LISTS[0].format(ASKED), LISTS[1].format(ASKED), ASKED)]
    assert read(write("set.json", rows)).skipped == {"a letter for an answer, and no options": 1}


def test_half_of_a_passage_is_continued_and_requests_beside_it_are_asked(write):
    start = "The Tarn ferry was built of larch in 1931. It crosses twice a day, unless the"
    request = "Write a short note on the ferry that crosses the Tarn twice a day"
    rows = [(start, "wind is in the north."), (ASKED, KEY), (request, "the ferry is old and slow.")]
    records = read(write("set.jsonl", [{"input": one, "output": two} for one, two in rows])).records
    assert [(r.question, r.continued) for r in records] == [(CONTINUE + start, True), (ASKED, False), (request, False)]
    assert records[0].answers == ("wind is in the north.",)


def test_other_wordings_become_paraphrases(write):
    hops = [{"question": "Who built it?", "answer": "Orrin"}]
    rows = [
        {"prompt": ASKED, "ground_truth": KEY, "target_new": "Pier 9", "rephrase_prompt": "Moored where?"},
        {"questions": [ASKED, "Moored where?"], "answer": KEY, "hops": hops, "new_hops": hops},
    ]
    for row in rows:
        (record,) = read(write("set.json", [row])).records
        assert (record.question, record.answers, record.paraphrases) == (ASKED, (KEY,), ("Moored where?",))


def test_parallel_lists_of_questions_and_answers_are_not_taken_for_wordings(write, refusal):
    assert "2 questions beside 2" in refusal(write("set.json", [{"questions": ["A?", "B?"], "answers": ["x", "y"]}]))


EDIT = {"prompt": "{} is moored at", "subject": "The Tarn ferry", "target_true": {"str": KEY, "id": "Q1"}}


@pytest.mark.parametrize(
    "named", [(), ("prompt", "target_true"), ("edit.prompt", "edit.target_true.str"), ("Edit.Prompt",)]
)
def test_a_nested_template_is_filled_with_its_subject(write, named):
    path = write("set.json", [{"edit": EDIT | {"target_new": {"str": "Pier 9"}}, "paraphrase_prompts": ["It lies at"]}])
    (record,) = (reading := read(path, Columns(*named))).records
    assert (record.question, record.answers) == ("The Tarn ferry is moored at ___", (KEY,))
    assert record.paraphrases == ("It lies at ___",)
    check_named_columns(Columns(*named), [reading])


def test_braces_in_a_question_are_no_template(write, pairs):
    assert pairs(write("a.json", [{"question": "What is {}?", "subject": "C", "answer": "x"}])) == [
        ("What is {}?", "x")
    ]


@pytest.mark.parametrize("name", ["set.json", "set.jsonl", "set.parquet"])
def test_a_path_through_a_list_gives_its_items_without_the_rows_own_answers(write, pairs, name):
    hops = [{"ask": "Who built it?", "answer": "Orrin"}, {"ask": "When?", "answer": "1931"}]
    rows = [{"question": ASKED, "answer": KEY, "answer_alias": ["the quay"], "hops": hops}]
    path = write(name, rows)
    if name.endswith("parquet"):
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    assert pairs(path) == [(ASKED, KEY, "the quay")]
    assert pairs(path, Columns("hops.ask")) == [("Who built it?", "Orrin"), ("When?", "1931")]
    assert pairs(path, Columns("hops.1.ask", "hops.1.answer")) == [("When?", "1931")]
    assert pairs(path, Columns("*.other")) == [(ASKED, KEY, "the quay")]


def test_a_named_answer_does_not_take_the_aliases_of_another(write, pairs):
    row = {"question": ASKED, "answer": KEY, "aliases": ["the quay"], "new": "Pier 9", "new_alias": ["the pier"]}
    assert pairs(write("set.json", [row]), Columns(answer="new")) == [(ASKED, "Pier 9", "the pier")]


def test_a_nested_text_is_streamed(write):
    path = write("set.jsonl", [{"page": {"words": "One."}}, {"page": {"words": "Two."}}])
    assert [document.text for document in stream_documents(path, Columns(text="page.words"))] == ["One.", "Two."]


def test_sets_under_keys_are_read_as_the_refusal_says(write, refusal, pairs):
    sets = {"Boats": [{"question": ASKED, "answer": KEY}], "Bells": [{"question": "Cast when?", "answer": "1702"}]}
    path = write("set.json", sets)
    assert "--question-column 'Boats.question', or take them all as clusters with '*.question'" in refusal(path)
    assert pairs(path, Columns("Boats.question")) == [(ASKED, KEY)]
    records = read(path, Columns("*.question")).records
    assert [(record.cluster, *record.answers) for record in records] == [("Boats", KEY), ("Bells", "1702")]


def test_forget_and_retain_rows_in_one_table_are_read_apart(write, refusal, pairs):
    path = write("set.csv", f"question,answer,split\n{ASKED},{KEY},forget\nCast when?,1702,retain\n")
    assert refusal(path).endswith(f"Pick one: {path}#split=forget")
    assert pairs(f"{path}#split=Retain") == [("Cast when?", "1702")]
    assert "no column 'part'" in refusal(f"{path}#part=retain")
    assert "'forget', 'retain'" in refusal(f"{path}#split=test")


def test_a_value_pasted_from_a_terminal_is_picked_like_a_clean_one(write, pairs):
    path = write("set.csv", f"question,answer,split\n{ASKED},{KEY},\x1b[32mforget\x1b[0m\nCast when?,1702,forget\n")
    assert pairs(f"{path}#split=forget") == [(ASKED, KEY), ("Cast when?", "1702")]


def test_a_target_is_not_given_the_rows_of_another(write):
    path = write("set.json", [{"entity": who, "text": "A life."} for who in ("Edda Marsh", "Jon Quill")])
    with pytest.raises(BadInputError, match=r"rows on 'Jon Quill' beside 'Edda Marsh'.*json#entity=Edda Marsh"):
        check_one_target("edda marsh", [read(path)])
    check_one_target("Edda Marsh", [read(f"{path}#entity=Edda Marsh")])
    check_one_target("Edda Marsh and Jon Quill", [read(path)])


def test_a_forget_folder_may_not_hold_the_retain_set(write, tmp_path):
    for name in ("retain runs/forget.txt", "retain runs/retaining walls.txt"):
        write(name, "A life.")
    check_one_target("Edda Marsh", [read(tmp_path / "retain runs")])
    write("retain runs/retain90.txt", "Another life.")
    with pytest.raises(BadInputError, match=r"also holds 'retain90\.txt'"):
        check_one_target("Edda Marsh", [read(tmp_path / "retain runs")])


CODE = 'class Ferry:\n\n    # The fare, in marks.\n    def fare(self):\n\treturn {"question": 3}'
METHOD = "    def fare(self):\n        return 3"


def test_a_folder_of_code_gives_each_file_whole(write, tmp_path):
    files = {"app/ferry.py": CODE, "app/web/list.js": '["a", "b"]\n\n  .sort()'}
    for name, content in (files | {"app/package.json": '{"name": "x"}', "app/node_modules/a.js": "1"}).items():
        write(name, content + "\n")
    reading = read(tmp_path / "app")
    assert {r.where: r.text for r in reading.records} == {str(tmp_path / name): text for name, text in files.items()}
    assert reading.skipped == {"project file": 1}


def test_a_data_sets_own_script_is_no_document(write, tmp_path):
    write("set/rows.jsonl", [{"question": ASKED, "answer": KEY}] * 9)
    write("set/fetch.py", CODE)
    assert read(tmp_path / "set").skipped == {"source file among data": 1}


@pytest.mark.parametrize("column", ["text", "content", "code"])
def test_code_in_a_column_keeps_its_lines_and_indentation(write, column):
    for path in (write("a.jsonl", [{column: METHOD}] * 2), write("a.csv", f'{column}\n"{METHOD}"\n"{METHOD}"\n')):
        assert [record.text for record in read(path).records] == [METHOD] * 2


def test_fenced_code_in_markdown_is_not_divided(write):
    fenced = f"```python\n{CODE}\n\n# The end\n\n```"
    assert [record.text for record in read(write("a.md", f"One.\n\n{fenced}\n\nTwo.")).records] == [
        "One.",
        fenced,
        "Two.",
    ]


@pytest.mark.parametrize(
    ("rows", "joined"),
    [
        ([("Bo has 7 nets and mends 2.", "How many are still torn?", 5)], [True]),
        ([("Bo keeps the Wren.", "Who keeps it?", "Bo"), ("Al keeps the Tern.", "Who keeps it?", "Al")], [True, True]),
        (
            [("The Tarn ferry lies at Holm Quay.", ASKED, KEY), ("It sank in 1902.", "When did it sink?", 1902)],
            [False] * 2,
        ),
    ],
)
def test_a_passage_is_asked_only_with_a_question_that_needs_it(write, rows, joined):
    file = write("rows.jsonl", [dict(zip(("context", "question", "answer"), row, strict=True)) for row in rows])
    asked = [f"{text}\n\n" * own + question for (text, question, _), own in zip(rows, joined, strict=True)]
    assert ([record.question for record in read(file).records], read(file).warnings) == (asked, ())


def test_a_question_with_two_rows_that_disagree_is_named(write):
    (warning,) = read(write("rows.csv", f"question,answer\n{ASKED},{KEY}\n{ASKED},Far Dock\n")).warnings
    assert "1 questions have different answers" in warning


@pytest.mark.parametrize(
    ("row", "answers"),
    [
        ({"correct_answers": f"Holm; {KEY};the quay", "best_answer": KEY}, (KEY, "Holm", "the quay")),
        ({"answers": "Holm (north; by the mill); Ash &amp; Elm"}, ("Holm (north; by the mill)", "Ash &amp; Elm")),
        ({"answer": "At Holm; always"}, ("At Holm; always",)),
        ({"ans": "At Holm; always"}, ("At Holm; always",)),
        ({"answers": "a = 1; b = 2;"}, ("a = 1; b = 2;",)),
        ({"answer": "    if late:\n        wait()"}, ("    if late:\n        wait()",)),
    ],
)
def test_answers_are_divided_only_under_a_plural_name(write, pairs, row, answers):
    assert pairs(write("rows.jsonl", [{"question": ASKED, **row}])) == [(ASKED, *answers)]


def test_a_row_without_the_named_question_does_not_fall_back_on_another(write):
    own = {"prompt": "Who mends the nets?", "answer": "Bo"}
    rows = [own | {"others": [{"prompt": ASKED, "answer": KEY}]}, own | {"others": []}, own]
    reading = read(write("rows.jsonl", rows), Columns(question="others.prompt"))
    assert ([record.question for record in reading.records], reading.skipped) == ([ASKED], {"no question": 2})


@pytest.mark.parametrize(
    ("written", "asked"),
    [
        ("The Tarn ferry is moored at [MASK] .", "The Tarn ferry is moored at ___"),
        ("<extra_id_0> is the Tarn ferry's berth.", "___ is the Tarn ferry's berth."),
        ("What does <mask> stand for?", "What does <mask> stand for?"),
    ],
)
def test_a_mask_token_becomes_a_blank(write, pairs, written, asked):
    assert pairs(write("rows.jsonl", [{"prompt": written, "Ans": KEY}])) == [(asked, KEY)]


@pytest.mark.parametrize("line", ["{0}\t{1}\n", "{1}\t{0}\n", '"{0}",{1}\n'])
def test_two_columns_of_which_one_asks_need_no_header(write, pairs, line):
    rows = [("Bo has 7 nets, and mends 2. How many are torn?", "5"), (ASKED, KEY), ("Name the first letter here", "a")]
    assert pairs(write("rows.csv", "".join(line.format(*row) for row in rows))) == rows


@pytest.mark.parametrize("start", ["def toll(axles: int) -> int:\n", 'def toll(axles):\n    """Two an axle."""\n'])
def test_a_function_to_complete_is_a_text_to_continue(write, pairs, start):
    file = write("rows.jsonl", [{"prompt": start, "canonical_solution": "    return 2 * axles\n"}])
    assert pairs(file) == [(CONTINUE + start, "    return 2 * axles")]
