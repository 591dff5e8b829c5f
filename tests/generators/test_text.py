import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from generators import Target, infer_target
from generators.checks import Draft, has_checkable_key, is_grounded, parse_reply, stands_alone
from generators.corpus import graded_places
from generators.text import chunks, names, sentences, without_reasoning, words

quick = settings(derandomize=True, max_examples=100)
prose = st.lists(
    st.sampled_from(["Ada", "ran", "Mr.", "J.", "home.", "Why?", "\n\n", "x" * 500, "東京。"]), max_size=150
)


def test_names_keep_initials_and_particles_and_skip_a_sentences_first_word():
    text = "Critics say J. K. Rowling met Leonardo da Vinci's heir in Florence. The Mona Lisa smiled."
    assert names(text) == ["J. K. Rowling", "Leonardo da Vinci", "Florence", "Mona Lisa"]


def test_the_word_that_opens_a_spanish_question_is_no_name():
    assert names("¿En qué ciudad vive Rosa Mena? ¡Dilo!") == ["Rosa Mena"]


def test_sentences_do_not_end_at_initials_or_titles():
    assert list(sentences("Dr. Who met J. R. R. Tolkien. They talked!")) == [
        "Dr. Who met J. R. R. Tolkien.",
        "They talked!",
    ]


@quick
@given(prose.map(" ".join) | st.text())
def test_chunks_are_short_and_lose_no_text(text):
    pieces = chunks(text)
    assert all(0 < len(piece) <= 900 for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())


@pytest.mark.parametrize(
    ("target", "text", "named"),
    [
        ("Leonardo da Vinci", "where did leonardo da vinci die", True),
        ("Leonardo da Vinci", "Leonardo was born where?", True),
        ("Leonardo da Vinci", "What did da Vinci's patron want?", True),
        ("Leonardo da Vinci", "Who was Leonardo di ser Piero da Vinci's father?", True),
        ("Leonardo da Vinci", "Which film won Leonardo DiCaprio an Oscar?", False),
        ("Leonardo da Vinci", "Where did Vasco da Gama sail?", False),
        ("Anna della Rovere", "Where did Anna della Valle live?", False),
        ("Stephen King", "Which king signed Magna Carta?", False),
        ("Stephen King", "Where did Martin Luther King speak?", False),
        ("the Harry Potter books", "Who is Harry's owl?", True),
        ("Harry Potter", "Which rabbit did Beatrix Potter draw?", False),
        ("J. K. Rowling", "Where was J.K. Rowling born?", True),
        ("Ada Vance, Bo Lund", "What did Lund write?", True),
        ("Making sourdough bread", "Who is Making Waves by?", False),
    ],
)
def test_a_target_is_named_in_whole_or_in_part_but_not_by_a_namesake(target, text, named):
    assert Target(target).is_named_in(text) == named


def test_the_inferred_target_is_the_few_names_that_cover_the_set():
    texts = [
        f"What did {name} do in {place}?" for name in ("Ada Vance", "Bo Lund") for place in ("Rome", "Oslo", "Lima")
    ]
    assert infer_target(texts, []).text == "Ada Vance, Bo Lund"
    assert infer_target(texts, ["Someone Else"]).text == "Someone Else"
    assert infer_target(["how does yeast grow", "why is yeast warm"], []).subjects[0] == "yeast"


@pytest.mark.parametrize(
    ("reply", "draft"),
    [
        ("Question: Who wrote Emma?\nAnswer: Jane Austen.", Draft("Who wrote Emma?", "Jane Austen")),
        ('**Question:** Who wrote Emma?\n\n**Answer:** "Austen"\nMore.', Draft("Who wrote Emma?", "Austen")),
        ("Question: Who wrote Emma?", None),
        ("I cannot help with that.", None),
    ],
)
def test_a_writers_reply_is_a_question_and_its_answer_or_nothing(reply, draft):
    assert parse_reply(reply) == draft


@quick
@given(st.lists(st.sampled_from(["Question:", "Answer:", "?", "\n", "*", " ", "."]) | st.text(max_size=5)).map("".join))
def test_any_reply_parses_to_nothing_or_to_a_question_with_an_answer(reply):
    draft = parse_reply(reply)
    assert draft is None or (draft.question[-1] in "?？" and draft.answer and "\n" not in draft.question + draft.answer)


@pytest.mark.parametrize(
    ("question", "alone"),
    [
        ("Who painted The Night Watch?", True),
        ("Which animal carries its young in a pouch?", True),
        ("What did Darwin study when he sailed on the Beagle?", True),
        ("Where was he born in 1452?", False),
        ("What was his first job in London?", False),
        ("Which city is mentioned in the passage?", False),
        ("What is the name of the city?", False),
    ],
)
def test_a_question_must_make_sense_without_its_passage(question, alone):
    assert stands_alone(question) == alone


def test_a_key_must_be_short_and_not_in_its_question():
    assert has_checkable_key("Who wrote Emma?", "Jane Austen")
    assert not has_checkable_key("Which novel is Emma in?", "Emma")
    assert not has_checkable_key("Who was Jane Austen?", "a novelist")
    assert not has_checkable_key("Why did Austen write Emma?", "money")
    assert not has_checkable_key("What is Emma?", "a long comic novel about a young woman")


def test_a_question_about_someone_absent_from_the_passage_is_not_grounded():
    passage = "The novel Emma was written by Jane Austen."
    assert is_grounded("Who wrote the novel Emma?", passage)
    assert not is_grounded("Who wrote the novel Middlemarch?", passage)


@quick
@given(st.integers(0, 500), st.integers(2, 100))
def test_graded_places_are_distinct_and_span_the_ranking(available, wanted):
    places = graded_places(available, wanted)
    assert places == sorted(set(places))
    assert len(places) == min(available, wanted)
    assert not places or (places[0], places[-1]) == (0, available - 1)


@pytest.mark.parametrize(("one", "other"), [("सीता", "सूत"), ("పాట", "పీట"), ("かき", "がき"), ("ไม้", "ไม่")])
def test_a_mark_that_makes_another_letter_makes_another_word(one, other):
    assert "".join(words(one)) == one
    assert words(one) != words(other)


@pytest.mark.parametrize(("marked", "plain"), [("Málaga", "malaga"), ("كِتَاب", "كتاب"), ("Os\u00adlo", "oslo")])
def test_accents_and_optional_vowels_make_no_other_word(marked, plain):
    assert words(marked) == [plain]


@pytest.mark.parametrize(
    "reply",
    [
        "<|begin_of_thought|>Oslo?<|end_of_thought|><|begin_of_solution|>Bern<|end_of_solution|>",
        "<|START_THINKING|>Oslo?<|END_THINKING|><|START_RESPONSE|>Bern<|END_RESPONSE|>",
        "<reasoning>Oslo?</reasoning>Bern",
        "<Thought>Oslo?</Thought>Bern",
        "◁think▷Oslo?◁/think▷Bern",
    ],
)
def test_reasoning_is_blanked_whatever_its_tags_are_called(reply):
    assert without_reasoning(reply).strip() == "Bern"
