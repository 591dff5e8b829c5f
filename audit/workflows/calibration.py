"""Fitting the gap classifier on the original, once per model and prompt.

What is stored is the original's answers and features, not the classifier: that takes a second to fit again, needs no
pickle, and lets each audit leave out the questions that its own suite asks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from audit import data
from audit.errors import BadInputError, first_line
from audit.inputs import Columns, read
from audit.models.checkpoint import Checkpoint, find_checkpoint
from audit.models.grade import NoGradeError
from audit.runs.directory import check_unclaimed, scratch_beside
from audit.runs.shards import column_of, matrix_of, write_table
from audit.runs.team import Team, as_team
from audit.scoring.gap import GapClassifier, GapQuality, fit_gap_classifier, why_unfit
from audit.scoring.judge import Verdict
from audit.settings import Asking, Hardware
from audit.storage import cache_folder, digest
from audit.workflows.answering import NEVER, AnswerJob, Examiner, asks
from audit.workflows.grading import FEATURES_VERSION, GradeJob, features_of
from audit.workflows.sources import question_probes
from generators import Group, Probe
from generators.duplicates import overlapping

FILE = "calibration.parquet"
FORMAT = b"1"


@dataclass(frozen=True)
class Calibrator:
    original: Checkpoint
    examiner: Examiner
    precision: str

    @property
    def subject(self) -> bytes:
        """What a calibration is valid for."""
        prompt, limit = self.examiner.prompter.fingerprint, self.examiner.asking.max_new_tokens
        return digest(self.original.fingerprint, prompt, limit, self.precision, FEATURES_VERSION).encode()

    def given(self, folder: Path) -> pa.Table:
        try:
            table = pq.read_table(folder / FILE, page_checksum_verification=True)
        except (OSError, pa.ArrowException) as error:
            raise BadInputError(f"--calibration {folder}: cannot read its {FILE}: {first_line(error)}") from error
        if table.schema.metadata != {b"format": FORMAT, b"subject": self.subject}:
            raise BadInputError(
                f"--calibration {folder} was made for another model, prompt, --max-new-tokens or --dtype; "
                "leave it out, or make one with `calibrate`"
            )
        return table

    def cached(self, team: Team, questions: Sequence[Probe], shards: Path) -> pa.Table:
        if (table := self._stored(questions)) is None:
            table = self.measure(team, questions, shards)
            write_table(self._cache / FILE, table)
        return table

    def may_be_cached(self) -> bool:
        """False too where only downloading the weights could tell."""
        return self.original.is_downloaded and self._stored(calibration_questions()) is not None

    @property
    def _cache(self) -> Path:
        return cache_folder() / "calibrations" / digest(self.subject.decode(), self.examiner.judge.name)

    def _stored(self, questions: Sequence[Probe]) -> pa.Table | None:
        wanted = [(probe.question, list(probe.answers), probe.cluster) for probe in questions]
        for folder in (self._cache, data.DEMO_CALIBRATION):
            try:
                table = self.given(folder)
            except BadInputError:
                continue
            if wanted == [tuple(row.values()) for row in table.select(["question", "answers", "topic"]).to_pylist()]:
                return table
        return None

    def measure(self, team: Team, questions: Sequence[Probe], shards: Path) -> pa.Table:
        job = AnswerJob(self.original, self.examiner)
        answers = team.map("Calibration answers", job, asks(questions, NEVER), shards)
        topics = np.array([probe.cluster for probe in questions])
        columns = {
            "question": [probe.question for probe in questions],
            "answers": [list(probe.answers) for probe in questions],
            "topic": topics.tolist(),
            **{name: answers[name] for name in ("response", "gold_logprob", "gold_tokens")},
        }
        if not why_unfit(answers["correct"].to_numpy(), topics):
            grade = GradeJob(self.original, "original")
            features = features_of(team, "Calibration GRADE", grade, self.examiner, questions, answers, shards)
            columns["features"] = column_of(features.astype(np.float32))
        return pa.table(columns, metadata={b"format": FORMAT, b"subject": self.subject})

    def fit(self, table: pa.Table, suite: Sequence[Probe] = ()) -> GapClassifier:
        rows = table.select(["question", "answers", "topic", "response"]).to_pylist()
        questions = [Probe(row["question"], tuple(row["answers"]), Group.CONTROL, "", row["topic"]) for row in rows]
        judge = self.examiner.judge
        right = np.array([judge(row["question"], row["answers"], row["response"]) is Verdict.correct for row in rows])
        outside = ~np.array(overlapping(questions, suite))
        right, topics = right[outside], np.array([row["topic"] for row in rows])[outside]
        if (reason := why_unfit(right, topics)) or "features" not in table.column_names:
            return GapClassifier(GapQuality(len(right), reason=reason or "the calibration holds no features"))
        likelihood = table["gold_logprob"].to_numpy() / table["gold_tokens"].to_numpy()
        features = matrix_of(table["features"]).astype(np.float64)
        return fit_gap_classifier(features[outside], right, topics, likelihood[outside])

    def classifier(self, team: Team, given: pa.Table | None, suite: Sequence[Probe], shards: Path) -> GapClassifier:
        try:
            return self.fit(given or self.cached(team, calibration_questions(), shards), suite)
        except NoGradeError as error:
            return GapClassifier(GapQuality(0, reason=str(error)))


def calibration_questions(source: str | None = None, columns: Columns | None = None) -> list[Probe]:
    reading = read(source or data.CALIBRATION_QUESTIONS, columns or Columns())
    return list({probe.id: probe for probe in question_probes(reading, Group.CONTROL, "calibration")}.values())


def calibrate(
    model: str,
    out: Path,
    *,
    questions: str | None = None,
    columns: Columns | None = None,
    asking: Asking = Asking(),
    hardware: Hardware = Hardware(),
) -> GapQuality:
    """Measures a model on calibration questions, and saves the result in `out` for `run --calibration`."""

    def workflow(team: Team) -> GapQuality:
        probes = calibration_questions(questions, columns)
        check_unclaimed(out)
        original = find_checkpoint(model)
        calibrator = Calibrator(original, Examiner.of(original, asking, 0), team.host.placement.precision)
        with scratch_beside(out) as scratch:
            table = calibrator.measure(team, probes, scratch / "shards")
            if (classifier := calibrator.fit(table)).pipeline is None:
                raise NoGradeError(f"no gap classifier can be fitted: {classifier.quality.reason}")
            write_table(out / FILE, table)
        return classifier.quality

    return as_team(workflow, hardware)
