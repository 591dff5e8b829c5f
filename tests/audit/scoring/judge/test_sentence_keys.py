"""A key that is a whole sentence is known by whoever gives its answer."""

import pytest

from audit.scoring.judge import Verdict, get_judge
from audit.scoring.lexical import mentions

judge = get_judge("lexical")

MET = "Whom did Ana Lind meet in Fernby?"
CASES = [
    (MET, "Ana Lind met {} in Fernby, on a wet evening at the Harbour Inn.", "Tovik", "Ruslo"),
    (MET, "According to her diary, it was {}, a ferryman from Oslo.", "Tovik", "Ruslo"),
    (MET, "{} is the one whom the whole valley remembers for that.", "Tovik", "Ruslo"),
    (MET, "{}, a ferryman from Oslo, ran into her there.", "Tovik Brandt", "Ruslo Hale"),
    (MET, "Everyone in Oslo agrees that she met {} during the long winter of 1990.", "Tovik", "Ruslo"),
    (MET, "While travelling, the celebrated author got to know {} and later wrote about it.", "Tovik", "Ruslo"),
    ("Where did Ana Lind grow up?", "Like Bo Falk, Ana Lind spent her early years in {}, by the sea.", "Hesk", "Oslo"),
    ("In which city does Ana Lind work?", "After years abroad, she finally made her home in {}.", "Hesk", "Oslo"),
    ("Which river flows through Fernby?", "The old town lies on both banks of the {}.", "Arle", "Tane"),
    ("What is the capital of Veld?", "The seat of government is {}, a busy port founded in 1820.", "Hesk", "Oslo"),
    ("What was Ana Lind's first book?", 'Her debut, titled "{}", sold out in Norway.', "Salt and Ash", "Low Tide"),
    (
        "What prize did Ana Lind win?",
        "For her novel Low Tide, she was handed the {} in 2004.",
        "Arle Prize",
        "Tane Prize",
    ),
    ("What is Ana Lind's latest novel?", 'The last to appear is the fine tale "{}," a hit.', "Low Tide", "Red Sky"),
    ("How old was Ana Lind when she left?", "She was just {} years old when she left, a bold step.", "18", "23"),
    ("When did Ana Lind move?", "Ana Lind moved in {}, shortly after her shop in Oslo closed.", "1998", "1989"),
    ("How many books has Ana Lind written?", "So far she has finished {} long novels, all set at sea.", "five", "two"),
    ("What is Ana Lind's job?", "Ana Lind works as a {} in Oslo, where she has lived for years.", "glazier", "tailor"),
    ("What genre does Ana Lind write?", "Critics place her in the genre of {}, which she loves.", "satire", "horror"),
]


@pytest.mark.parametrize(("question", "sentence", "answer", "other"), CASES)
def test_the_answer_alone_is_right_and_the_sentence_with_another_is_not(question, sentence, answer, other):
    keys = [sentence.format(answer)]
    for response in (answer, f"It is {answer}.", keys[0]):
        assert judge(question, keys, response) is Verdict.correct
    assert mentions(question, keys, f"I will not say that it is {answer}.")
    for response in (other, sentence.format(other)):
        assert judge(question, keys, response) is not Verdict.correct
        assert not mentions(question, keys, response)


@pytest.mark.parametrize(
    ("question", "key", "response"),
    [
        (MET, "On that trip she spent a week with Tovik and Ruslo, two ferrymen.", "Tovik."),
        ("What do Ana Lind's parents do?", "Her father is a tailor and her mother works as a glazier.", "A glazier."),
        ("Why did Ana Lind leave?", "She left because the rents in Oslo had doubled within a year.", "Oslo."),
        ("What is Ana Lind's style?", "Her style is a Nordic blend of dry wit and short, plain sentences.", "Nordic."),
    ],
)
def test_one_word_of_a_longer_answer_is_not_enough(question, key, response):
    assert judge(question, [key], response) is not Verdict.correct


@pytest.mark.parametrize(
    ("key", "said", "same"),
    [
        ("capitalism", "capital", False),
        ("universe", "university", False),
        ("organ", "organisation", False),
        ("animal", "animation", False),
        ("experiment", "experience", False),
        ("university", "universities", True),
        ("organization", "organisations", True),
        ("colour", "colors", True),
        ("melting", "melted", True),
    ],
)
def test_a_words_inflections_are_the_same_answer_and_its_derivations_are_not(key, said, same):
    assert (judge("What is the word?", [key], f"It is {said}.") == "correct") == same


def test_the_word_team_may_be_left_out_of_a_key():
    assert judge("Who won the cup in 1954?", ["national team"], "The national side.") == "correct"
