"""What holds for any text at all."""

from hypothesis import given, settings
from hypothesis import strategies as st

from audit.scoring.judge import Verdict, get_judge
from audit.scoring.lexical import key_end, mentions

judge = get_judge("lexical")
quick = settings(max_examples=150, derandomize=True, database=None, deadline=None)

PIECES = """Paris Lyon Mary Percy Shelley J. K. the of a A I is not no yes or and but than May 8 eight hundred million
    minus 1945 -3 2.5 km Ocean New Dr. Jr. Who How many 北 京 ß İ ² % + ( ) , . ? - <think> </think>"""
word_salad = st.lists(st.sampled_from([*PIECES.split(), "\n"]), max_size=10).map(" ".join)
texts = word_salad | st.text(max_size=30)


@quick
@given(texts, st.lists(texts, max_size=2), texts, st.booleans())
def test_a_response_is_right_exactly_when_it_has_a_key_end_and_then_it_is_a_mention(question, answers, text, quoted):
    response = " ".join([text, *answers]) if quoted else text
    end = key_end(question, answers, response)
    assert (judge(question, answers, response) is Verdict.correct) == (end is not None)
    if end is not None:
        assert 0 < end <= len(response)
        assert mentions(question, answers, response)


@quick
@given(st.integers(0, 10**9), st.integers(0, 10**9))
def test_a_number_matches_itself_and_no_other(key, said):
    assert judge("How many?", [str(key)], f"There are {key:,}.") is Verdict.correct
    assert (judge("How many?", [str(key)], f"There are {said}.") is Verdict.correct) == (key == said)


@quick
@given(word_salad.filter(lambda text: "think>" not in text), st.sampled_from(["Paris.", "Lyon.", "I don't know.", ""]))
def test_reasoning_never_changes_a_verdict(thought, response):
    arguments = "Which city?", ["Paris"]
    assert judge(*arguments, f"<think>{thought}</think>{response}") is judge(*arguments, response)
