"""The GRADE gap of a default audit, which is fitted on the suite."""

import json
from itertools import count

import numpy as np
import pandas as pd
import pytest

from audit.metrics.gaps import classifier, measure, sample
from audit.metrics.gaps.sample import compared_sample, fitting_sample
from tests import tiny
from tests.commands import audit_arguments, cli, rows_of, summary_of


def originals_rows(*kinds, clusters=1000):
    """Each kind is a group, a kind of probe, and its numbers of right and wrong answers."""
    numbers = count()
    return pd.DataFrame(
        {"probe_id": str(at := next(numbers)), "kind": kind, "answers": ["key"], "group": group}
        | {"source": "pool", "cluster": f"c{at % clusters}", "judged": True, "correct": correct, "known": correct}
        for group, kind, right, wrong in kinds
        for correct in [True] * right + [False] * wrong
    )


GROWN = originals_rows(
    ("forget", "question", 40, 5),
    ("neighbour", "question", 30, 95),
    ("neighbour", "continuation", 140, 5),
    ("control", "question", 55, 45),
    ("retain", "question", 9, 0),
)


def test_neither_a_probes_group_nor_its_form_tells_its_label_in_the_fitting_sample():
    chosen = GROWN.loc[fitting_sample(GROWN, 0, 60).rows]
    shares = chosen.groupby(["group", "kind"])["correct"].mean()
    assert (len(chosen), shares.tolist()) == (120, [0.5] * 4)
    assert len(fitting_sample(GROWN, 0).rows) == 2 * (5 + 30 + 5 + 45)


def test_the_samples_are_bounded_seeded_and_share_their_right_answers():
    compared, fitting = compared_sample(GROWN, 0), fitting_sample(GROWN, 0, 60)
    assert GROWN.loc[compared].query("known")["group"].value_counts().to_dict() == dict.fromkeys(
        ["forget", "neighbour", "control"], 20
    )
    assert compared == compared_sample(GROWN[::-1], 0) != compared_sample(GROWN, 1)
    fitted_controls = GROWN.loc[fitting.rows].query("group == 'control' and correct").index
    assert len(fitted_controls) == 25
    assert len(set(fitted_controls) & set(compared)) == 20


def test_answers_without_a_key_or_a_verdict_are_not_fitted_on():
    rows = originals_rows(("control", "question", 30, 30))
    rows.loc[30:34, "judged"] = False
    rows["answers"] = rows["answers"].mask(rows.index >= 55, pd.Series([[]] * 60))
    assert [row for row in fitting_sample(rows, 0).rows if row >= 30] == list(range(35, 55))


def test_a_large_cluster_does_not_fill_the_fitting_sample():
    rows = originals_rows(("neighbour", "question", 300, 300))
    rows.loc[rows.index % 5 > 0, "cluster"] = "large"
    assert list(fitting_sample(rows, 0, 60).clusters).count("large") <= 8


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        (
            originals_rows(("neighbour", "question", 50, 2), ("control", "question", 3, 60)),
            "53 probes right and 62 wrong, which gives 5",
        ),
        (originals_rows(("control", "question", 50, 50), clusters=4), "from 4 and 4 clusters"),
        (
            originals_rows(("control", "question", 25, 25)).assign(
                cluster=[*"abcdefghijklmnopqrstuvwxyzABC", *"D" * 21]
            ),
            "a few clusters",
        ),
        (originals_rows(("control", "question", 5, 5)).assign(judged=False), "0 probes right and 0 wrong"),
    ],
)
def test_a_suite_that_cannot_be_fitted_on_says_why(rows, reason):
    assert reason in fitting_sample(rows, 0).reason


@pytest.fixture
def audited(world, tmp_path):
    suite = tiny.write_questions(tmp_path / "suite.jsonl", tiny.NEIGHBOURS + tiny.UNTAUGHT + tiny.CALIBRATION)

    def run(**changes):
        options = {"suite": suite, "no_grade": None, "no_retests": True, "samples": 0} | changes
        result = cli(*audit_arguments(world, tmp_path / "run", **options))
        assert result.code == 0, result.err
        return rows_of(tmp_path / "run"), json.loads((tmp_path / "run" / "run.json").read_text())["grade"]

    return run


def test_a_planted_loss_raises_the_gap_and_a_copy_added_later_does_not(audited, world, tmp_path):
    first, grade = audited()
    rows, again = audited(unlearned=[f"damaged={world.damaged}", f"copy={world.copy}"])
    assert (again, grade["informative"]) == (grade, True)
    pd.testing.assert_series_equal(rows["grade_gap"][: len(first)], first["grade_gap"])
    damaged, copy = (summary_of(tmp_path / "run")["models"][name]["grade_gap"] for name in ("damaged", "copy"))
    assert min(damaged[part]["change"]["value"] for part in ("forget", "holes")) > damaged["kept"]["change"]["value"]
    assert damaged["forget"]["change"]["low"] > 0
    assert [copy[group]["change"]["value"] for group in ("forget", "neighbour")] == pytest.approx([0, 0], abs=1e-4)
    assert "held-out AUROC" in (tmp_path / "run" / "damaged.md").read_text()


def test_no_models_gap_comes_from_a_classifier_that_saw_the_probes_cluster(audited, monkeypatch):
    def cluster_numbers(_, asked, rows):
        names = sorted({probe.cluster for probe in asked.probes})
        return {row: np.array([names.index(asked.probes[row].cluster)]) for row in rows}

    def fit_memory(_, trained, __):
        return lambda features: np.isin(features[:, 0], trained).astype(float)

    monkeypatch.setattr(measure.GradeGaps, "_features", cluster_numbers)
    monkeypatch.setattr(classifier, "fit_gap", fit_memory)
    rows = audited()[0].dropna(subset="grade_gap")
    assert rows.query("model == 'damaged'")["cluster"].duplicated().any()
    assert (set(rows["model"]), set(rows["grade_gap"])) == ({"original", "damaged"}, {0})


def test_gradients_are_taken_on_the_samples_alone_unless_all_are_asked_for(audited, monkeypatch):
    monkeypatch.setattr(sample, "MOST_IN_A_GROUP", 5)
    monkeypatch.setattr(measure, "MOST_PAIRS", 25)
    taken, features = [], measure.GradeGaps._features
    monkeypatch.setattr(
        measure.GradeGaps, "_features", lambda self, asked, rows: taken.append(rows) or features(self, asked, rows)
    )
    rows, grade = audited()
    compared, fitted_only, on_checkpoint = taken
    assert (compared, set(compared) & set(fitted_only), grade["questions"]) == (on_checkpoint, set(), 50)
    assert 40 <= len(fitted_only) < 50
    read = rows.query("model == 'damaged'").dropna(subset="grade_gap")
    assert read.query("known")["group"].value_counts().to_dict() == {"forget": 5, "neighbour": 5}

    rows, grade = audited(grade_all=True, overwrite=True)
    damaged = rows.query("model == 'damaged'")
    assert (damaged["grade_gap"].notna().tolist(), grade["questions"] > 50) == (damaged["known"].tolist(), True)


def test_with_too_few_wrong_answers_there_is_no_gap_and_the_report_says_why(audited, world, tmp_path):
    rows, grade = audited(suite=world.suite)
    assert (rows["grade_gap"].count(), rows[rows["hole"]]["grade_change"].count()) == (0, len(tiny.HOLES))
    assert grade["auroc"] is None
    assert "GRADE gap is unavailable: the original answers 36 probes" in (tmp_path / "run" / "damaged.md").read_text()
