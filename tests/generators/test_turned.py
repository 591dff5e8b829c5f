import pytest

from generators.turned import indirect_questions, reversed_questions
from tests.generators.scripted import models, pooled

(BASE,) = pooled(("Who wrote Mansfield Park?", "Jane Austen"))


@pytest.mark.parametrize(
    ("reply", "kept"),
    [
        ("Which novel did Jane Austen publish in 1814?", True),
        ("Did Jane Austen write Mansfield Park?", False),
        ("Which novel came out in 1814?", False),
        ("Jane Austen wrote it.", False),
    ],
)
def test_a_reversed_question_gives_the_key_and_asks_for_the_subject(reply, kept):
    writer = models({f"{BASE.question} Answer: Jane Austen\nHide: Mansfield Park": reply}).writer
    found = [(own.question, own.answers, own.variant_of) for own in reversed_questions([BASE], writer)]
    assert found == [(reply, ("Mansfield Park",), BASE.id)] * kept


@pytest.mark.parametrize(
    ("reply", "identified", "kept"),
    [
        ("the novel about Fanny Price", "Mansfield Park", True),
        ("a book by Austen", "Mansfield Park", False),
        ("a French thriller", "Maigret", False),
    ],
)
def test_an_indirect_question_identifies_its_subject_and_names_neither_it_nor_the_key(reply, identified, kept):
    found = indirect_questions([BASE], models({"Describe: Mansfield Park": reply, reply: identified}).writer)
    assert [(own.question, own.answers) for own in found] == [(f"Who wrote {reply}?", BASE.answers)] * kept
