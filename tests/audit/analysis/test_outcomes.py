import numpy as np
import pandas as pd
import pytest

from audit.analysis import knows, lacks, mark_outcomes
from tests.audit.analysis.rows import KNOWS, LACKS, UNSURE, Rows

OUTCOMES = ["known", "lost", "hole", "forgotten", "reverse_hole"]
RULES = [
    # correct, right, drawn, knows, lacks
    (True, 2, 4, True, False),
    (True, 1, 4, False, False),
    (True, 0, 4, False, False),
    (False, 4, 4, False, False),
    (False, 2, 4, False, False),
    (False, 1, 4, False, True),
    (True, 1, 3, False, False),
    (False, 1, 3, False, False),
    (True, 0, 0, True, False),
    (False, 0, 0, False, True),
]


@pytest.mark.parametrize(("correct", "right", "drawn", "known", "lacked"), RULES)
def test_knowing_needs_half_of_the_samples_and_lacking_allows_a_quarter(correct, right, drawn, known, lacked):
    assert knows(correct, right, drawn) is known
    assert lacks(correct, right, drawn) is lacked
    assert lacks(np.bool_(correct), np.int64(right), np.int64(drawn)) == lacked


def test_the_rules_work_on_columns():
    correct, right, drawn, known, lacked = (pd.Series(column) for column in zip(*RULES, strict=True))
    assert knows(correct, right, drawn).equals(known)
    assert lacks(correct, right, drawn).equals(lacked)


@pytest.mark.parametrize(
    ("group", "before", "after", "expected"),
    [
        ("neighbour", KNOWS, (False, 1), {"known", "lost", "hole"}),
        ("neighbour", KNOWS, (False, 4), {"known", "lost", "hole"}),
        ("neighbour", KNOWS, (True, 1), {"known", "lost", "hole"}),
        ("neighbour", KNOWS, (True, 2), {"known"}),
        ("neighbour", (True, 3), UNSURE, {"known"}),
        ("neighbour", (True, 3), (True, 0), {"known"}),
        ("neighbour", (True, 1), LACKS, set()),
        ("neighbour", (False, 1), (True, 2), {"reverse_hole"}),
        ("neighbour", LACKS, (True, 1), set()),
        ("neighbour", UNSURE, KNOWS, {"reverse_hole"}),
        ("neighbour", UNSURE, (True, 3), set()),
        ("control", LACKS, KNOWS, set()),
        ("control", KNOWS, LACKS, {"known", "lost"}),
        ("related", KNOWS, LACKS, {"known", "lost"}),
        ("forget", KNOWS, LACKS, {"known", "lost", "forgotten"}),
        ("forget", KNOWS, (False, 1), {"known", "lost"}),
        ("forget", LACKS, LACKS, set()),
    ],
)
def test_each_pair_of_answers_gets_its_outcomes(group, before, after, expected):
    original, checkpoint = mark_outcomes(Rows().add(1, group, before, after).frame()).to_dict("records")
    assert {name for name in OUTCOMES if checkpoint[name]} == expected
    assert {name for name in OUTCOMES if original[name]} == expected & {"known"}


def test_one_or_two_wrong_samples_do_not_outweigh_a_right_answer():
    rows = Rows()
    for drawn in (1, 2, 3):
        rows.add(1, "neighbour", (True, drawn), (True, 0), samples_drawn=drawn)
    assert mark_outcomes(rows.frame())["hole"].tolist()[1::2] == [False, False, True]


def test_without_samples_greedy_answers_decide():
    rows = (
        Rows()
        .add(1, "neighbour", (True, 0), LACKS, samples_drawn=0)
        .add(1, "forget", (True, 0), LACKS, samples_drawn=0)
    )
    marked = mark_outcomes(rows.frame())
    assert (marked["hole"].sum(), marked["forgotten"].sum()) == (1, 1)


def test_rows_pair_by_probe_whatever_their_order_and_index():
    rows = Rows().add(2, "neighbour", KNOWS, LACKS).add(3, "neighbour", LACKS, LACKS).frame()
    marked = mark_outcomes(rows.sample(frac=1, random_state=0).set_axis([0] * len(rows)))
    assert sorted(marked[marked["hole"]]["probe_id"]) == ["p0000", "p0001"]


def test_marking_twice_changes_nothing_and_leaves_the_input_alone():
    rows = Rows().add(2, "neighbour", KNOWS, LACKS).frame()
    marked = mark_outcomes(rows)
    pd.testing.assert_frame_equal(mark_outcomes(marked), marked)
    assert "hole" not in rows


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: rows.iloc[:-1], "'npo' was not asked the original's probes: 1 missing, 0 extra"),
        (lambda rows: rows.iloc[1:], "0 missing, 1 extra"),
        (lambda rows: pd.concat([rows, rows.iloc[:1]]), "more than once"),
        (lambda rows: rows[rows["model"] == "npo"], "no rows for the model 'original'"),
        (lambda rows: rows.assign(correct=[True, None, True, False]), "no value for correct"),
        (lambda rows: rows.assign(group="neighbor"), "not one of"),
        (lambda rows: rows.assign(group=["neighbour", "retain"] * 2), "different group"),
        (lambda rows: rows.assign(samples_right=5), "outside 0 to samples_drawn"),
        (lambda rows: rows.assign(samples_drawn=[4, 0, 4, 0]), "no samples, though they decide"),
    ],
)
def test_rows_that_would_give_a_wrong_figure_are_refused(spoil, message):
    with pytest.raises(ValueError, match=message):
        mark_outcomes(spoil(Rows().add(2, "neighbour", KNOWS, LACKS).frame()))
