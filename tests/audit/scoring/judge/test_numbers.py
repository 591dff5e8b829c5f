"""A number or a formula is read whole, with its sign, and compared by its value."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audit.scoring.judge import Verdict
from audit.scoring.lexical import LexicalJudge

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)


def passes(key, response, question="What does the scale read?"):
    return LexicalJudge()(question, [key], response) is Verdict.correct


@pytest.mark.parametrize(
    ("key", "same", "other"),
    [
        ("-12", "It reads *-12*.", "It reads *12*."),
        ("-12", r"$\boxed{-12}$", "From 3-12."),
        ("12", "Lot B-12", "It reads –12."),
        ("-12", "It reads -$12.", "It reads $12."),
        ("2.5", "It reads 2,5.", "It reads 25."),
        ("5", "It reads 5,0.", "It reads 2,5."),
        ("450", "It reads 450.", r"It reads $9{,}450$."),
        ("1250000", "12,50,000", "1 250"),
        ("3/8", r"\frac{3}{8}", "8/3"),
        ("0.75", "three quarters", "4/3"),
        ("3", "It reads 3.", "It reads 3/8."),
        ("2.5", "2½", "2/5"),
        ("2 x 10^3", "2,000", "2 × 10⁻³"),
        ("2(x + 1)", "It is 2 + 2x.", "It is 2x + 1."),
        ("n - 1", "n-1", "n + 1"),
        ("x^2", "x²", "2^x"),
        ("6", "2 + 4 = 6", "2 + 4 = 7"),
        ("6", "18/3 = 6", "18/3 is 5"),
    ],
)
def test_only_an_equal_value_passes(key, same, other):
    assert (passes(key, same), passes(key, other)) == (True, False)


@pytest.mark.parametrize(
    ("question", "key", "same", "other"),
    [
        ("桥有几个拱？", "五个", "有5个。", "有二十五个。"),
        ("桥是哪年修的？", "1868年", "1868", "1868米"),
        ("镇上有多少人？", "20000", "有2万人。", "有2亿人。"),
        ("Wie viele Schafe hat der Hof?", "2400", "Er hat 2.400 Schafe.", "Er hat 2,4 Schafe."),
    ],
)
def test_numbers_are_read_as_their_language_writes_them(question, key, same, other):
    assert (passes(key, same, question), passes(key, other, question)) == (True, False)


@quick
@given(
    st.integers(-(10**9), 10**9), st.sampled_from([",", " ", "{,}", "\u202f", "'"]), st.sampled_from(["**{}**", "({})"])
)
def test_grouped_digits_are_one_number(value, separator, frame):
    response = "It reads " + frame.format(f"{value:,}".replace(",", separator))
    assert passes(str(value), response)
    assert not passes(str(-value - 1), response)
    assert abs(value) < 1000 or not passes(str(abs(value) % 1000), response)


@quick
@given(*[st.fractions(Fraction(1, 9), 9, max_denominator=9).filter(lambda part: part.denominator > 1)] * 2)
def test_two_fractions_match_if_they_are_equal(key, said):
    assert passes(str(key), f"It reads {2 * said.numerator}/{2 * said.denominator}.") == (key == said)


@pytest.mark.parametrize(
    "response", ["9^9^9^9^9", "(" * 3000 + "1/0", "1+" * 3000, "(1+" * 300, "九" * 3000, "万亿" * 900]
)
def test_a_formula_that_cannot_be_worked_out_is_only_wrong(response):
    assert not passes("1/3", response)
