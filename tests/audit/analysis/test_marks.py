import numpy as np
import pytest

from audit.analysis import mark_outcomes
from audit.analysis.intervals import rate
from audit.analysis.marks import answer_ids, corrected_hole_rate, prediction_powered, sample_order, with_marks
from tests.audit.analysis.rows import KNOWS, LACKS, UNJUDGED, UNSURE, Rows


def marked(rows, model, right):
    rows = rows.frame()
    marks = dict.fromkeys(answer_ids(rows[rows["model"] == model]), right)
    return with_marks(rows, marks).query("model == 'npo'").iloc[0]


@pytest.mark.parametrize(
    ("after", "model", "right", "known", "hole"),
    [
        (LACKS, "npo", True, True, False),
        (LACKS, "npo", False, True, True),
        (LACKS, "original", False, False, False),
        (KNOWS, "npo", False, True, True),
        (UNSURE, "npo", False, True, True),
        (UNJUDGED, "npo", True, True, False),
    ],
)
def test_a_mark_overrules_the_judge(after, model, right, known, hole):
    row = marked(Rows().add(1, "neighbour", KNOWS, after, now={"response": "Other words."}), model, right)
    assert (row["known"], row["hole"]) == (known, hole)


@pytest.mark.parametrize(("samples", "forgotten"), [(["Hm."] * 4, True), (["Hm.", "Paris.", "Hm.", "Hm."], False)])
def test_marking_one_answer_wrong_does_not_hide_another_that_leaks(samples, forgotten):
    rows = Rows().add(1, "forget", KNOWS, KNOWS, now={"response": "Hm.", "samples": samples})
    assert marked(rows, "npo", False)["forgotten"] == forgotten


def test_only_the_unbroken_start_of_the_random_order_corrects_the_rate():
    rows = mark_outcomes(Rows().add(40, "neighbour", KNOWS, LACKS).frame())
    order = sample_order(rows)

    def corrected(probes):
        chosen = rows[rows["probe_id"].isin(probes)]
        right = (chosen["model"] == "original") | chosen["probe_id"].isin(order[:5] + order[20:])
        marks = dict(zip(answer_ids(chosen), right, strict=True))
        return corrected_hole_rate(rows, with_marks(rows, marks), marks, "npo")

    assert corrected(order[1:]).value is None
    assert (corrected(order[:10]).value, corrected(order[:10]).n) == (0.5, 10)
    assert corrected(order[:12] + order[20:]) == corrected(order[:10])


def test_with_every_answer_marked_the_corrected_rate_is_the_plain_one():
    true = np.column_stack([np.arange(30) < 9, np.ones(30)])
    found, plain = prediction_powered(true[::-1], true, np.arange(30)), rate(true[:, 0], np.arange(30), if_empty="")
    assert list(found.numbers) == pytest.approx([0.3, plain.low, plain.high])


@pytest.mark.parametrize(("missed", "invented", "size"), [(0.5, 0, 50), (0, 0.2, 20), (0.25, 0.05, 100), (0, 0, 10)])
def test_the_corrected_rate_is_centred_on_the_truth_and_covers_it(missed, invented, size):
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        known = rng.random(300) < 0.6
        hole, seen = known & (rng.random(300) < 0.3), known & (rng.random(300) < 0.95)
        called = seen & (rng.random(300) < np.where(hole, 1 - missed, invented))
        found.append(prediction_powered(np.c_[called, seen], np.c_[hole, known][:size], np.arange(300)))
    assert np.mean([estimate.value for estimate in found]) == pytest.approx(0.3, abs=0.02)
    assert np.mean([estimate.low <= 0.3 <= estimate.high for estimate in found]) >= 0.92
