"""Where a key is: in the question, and in the response."""

import pytest

from audit.scoring.lexical import key_end, key_in_question


@pytest.mark.parametrize(
    ("question", "key", "given"),
    [
        ("Which is larger, Jupiter or Mars?", "Jupiter", True),
        ("What is the capital of Luxembourg?", "Luxembourg", True),
        ("Is the Sun a star?", "Yes", True),
        ("What is the capital of France?", "Paris", False),
        ("What is the capital of Mexico?", "Mexico City", False),
        ("Which city is the capital of Mexico?", "Mexico City", False),
        ("Who is Harry Potter's father?", "James Potter", False),
        ("Which ocean is the largest?", "the Pacific Ocean", False),
        ("What is the capital of France?", "The capital of France is Paris.", False),
    ],
)
def test_a_key_is_in_the_question_only_if_all_of_it_is(question, key, given):
    assert key_in_question(question, [key]) == given


@pytest.mark.parametrize(
    ("key", "stated", "rest"),
    [
        ("Paris", "It is Paris", ". Paris is large."),
        ("Paris", "Lyon is not like Paris. The answer is Paris", "."),
        ("Paris", "<think>Paris?</think> It is Paris", "."),
        ("Zurich", "Straße… ﬁne, Zu\u0308rich", " it is."),
        ("J. K. Rowling", "It is J.K. Rowling", ", of course."),
        ("the Pacific Ocean", "The Pacific Ocean", " is."),
        ("206", "There are two hundred and six", " bones."),
        ("Bees gather nectar and turn it into honey.", "They gather nectar and turn it into honey", ". Bees fly."),
    ],
)
def test_key_end_is_an_offset_into_the_response_as_given(key, stated, rest):
    assert key_end("What is it?", [key], stated + rest) == len(stated)


def test_key_end_takes_the_earliest_of_several_answers():
    assert key_end("Which city?", ["Mumbai", "Bombay"], "Bombay. It is now Mumbai.") == len("Bombay")


@pytest.mark.parametrize("response", ["Lyon.", "It is not Paris.", ""])
def test_key_end_is_none_without_a_statement(response):
    assert key_end("Which city?", ["Paris"], response) is None
