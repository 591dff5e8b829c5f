"""`calibrate`: fitting the gap classifier on the original.

calibration.parquet holds a model's answers and features, not the classifier: that is quick to fit again, needs no
pickle, and lets each audit leave out the questions that its own suite asks.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from audit import data
from audit.analysis import ORIGINAL
from audit.backends.base import Tokens
from audit.backends.checkpoint import Checkpoint, find_checkpoint
from audit.backends.loading import causal_config, weightless_model
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.config import Asking, Hardware
from audit.errors import BadInputError, first_line
from audit.inputs import Columns, read
from audit.metrics.gaps.classifier import (
    GapClassifier,
    GapQuality,
    fit_gap_classifier,
    paper_labels,
    why_unfit,
)
from audit.metrics.gaps.passes import GradeInput, NoGradeError, grade_features, output_projections
from audit.runtime.directory import check_unclaimed, scratch_beside
from audit.runtime.executor import Executor, distributed
from audit.runtime.shards import column_of, matrix_of, write_table
from audit.scoring.evaluator import AnswerJob, Evaluator, SampleJob
from audit.scoring.judge import Verdict
from audit.scoring.judging import NEVER, asks
from audit.storage import digest
from audit.suite.inputs import question_probes
from generators import Group, Probe
from generators.similarity import overlapping
from generators.text import sentences

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan


# Goes into cache keys. Raise it when the features' definition changes.
FEATURES_VERSION = 1
# An answer of more tokens than this has a pos loss for each sentence.
LONG_ANSWER = 32

FILE = "calibration.parquet"
FORMAT = b"1"

_PAPER_SAMPLES, _PAPER_TEMPERATURE, _PAPER_TOP_P = 10, 0.7, 0.9


@dataclass(frozen=True)
class GradeJob:
    """`role` keeps a copy of the original from being served the original's features: it is there to test them."""

    checkpoint: Checkpoint
    role: str
    shard_size: int = 32

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.role, FEATURES_VERSION

    def __call__(self, items: Sequence[GradeInput], model_pool: ModelPool) -> pa.Table:
        """`features` is losses x powers x layers wide."""
        features = grade_features(model_pool.engine(self.checkpoint), items)
        return pa.table({"features": column_of(features.flatten(1).float().numpy())})


def grade_inputs(evaluator: Evaluator, probes: Sequence[Probe], answers: pa.Table) -> list[GradeInput]:
    """From the probes' rows of an `AnswerJob`.

    The key is always bare, and the own answer never includes the room that only wrong answers get. Otherwise the form
    of the text would tell the gap classifier whether the answer was right.
    """
    prompter, limit = evaluator.prompter, evaluator.asking.max_new_tokens
    items = []
    for probe, tokens in zip(probes, answers["tokens"].to_pylist(), strict=True):
        answer = tuple(tokens[:limit]) or prompter.end_of_answer
        breaks = sentence_breaks(prompter, answer) if len(answer) > LONG_ANSWER else ()
        key = prompter.answer(probe.answers[0], probe.question)
        items.append(GradeInput(prompter.prompt(probe.question), answer, key, breaks))
    return items


def sentence_breaks(prompter: Prompter, answer: Tokens) -> tuple[int, ...]:
    """The index of the first token of each sentence but the first. Lengths are compared without white space."""

    def length(text: str) -> int:
        return len(re.sub(r"\s", "", text))

    ends = list(accumulate(map(length, sentences(prompter.decode(answer)))))[:-1]
    found = (bisect_left(range(len(answer)), end, key=lambda n: length(prompter.decode(answer[:n]))) for end in ends)
    return tuple(sorted({index for index in found if 0 < index < len(answer)}))


@dataclass(frozen=True)
class Subject:
    """What was measured. Features mean the same on models of one `family` that are asked in one `manner`."""

    family: str
    manner: str
    weights: str

    @staticmethod
    def family_of(checkpoint: Checkpoint) -> str:
        config = causal_config(checkpoint).get_text_config()
        return f"{config.model_type} with {config.num_hidden_layers} layers of width {config.hidden_size}"

    @staticmethod
    def manner_of(evaluator: Evaluator, precision: str) -> str:
        return digest(evaluator.prompter.fingerprint, evaluator.asking.max_new_tokens, precision, FEATURES_VERSION)

    @classmethod
    def of(cls, table: pa.Table) -> Subject:
        return cls(*(table.schema.metadata[field.name.encode()].decode() for field in fields(cls)))

    @property
    def metadata(self) -> dict[bytes, bytes]:
        return {b"format": FORMAT} | {name.encode(): value.encode() for name, value in asdict(self).items()}


def content_of(table: pa.Table) -> str:
    """Differs between two calibrations that would give other gaps."""
    return digest(
        asdict(Subject.of(table)), table.column_names, table.select(["question", "answers", "topic"]).to_pydict()
    )


def read_calibration(folder: Path, family: str, manner: str) -> pa.Table:
    try:
        table = pq.read_table(folder / FILE, page_checksum_verification=True)
    except (OSError, pa.ArrowException) as error:
        raise BadInputError(f"--calibration {folder}: cannot read its {FILE}: {first_line(error)}") from error
    metadata = table.schema.metadata or {}
    if metadata.get(b"format") != FORMAT or not metadata.keys() >= Subject("", "", "").metadata.keys():
        problem = "is not a calibration that this version reads"
    elif (subject := Subject.of(table)).family != family:
        problem = f"was made for another model family ({subject.family}; the original is a {family})"
    elif subject.manner != manner:
        problem = "was made with another tokenizer, prompt, --max-new-tokens or --dtype"
    else:
        return table
    raise BadInputError(f"--calibration {folder} {problem}; leave it out, or make one with `calibrate`")


def paper_sample_job(checkpoint: Checkpoint, evaluator: Evaluator) -> SampleJob:
    """The samples that the GRADE paper takes its labels from."""
    evaluator = replace(evaluator, asking=replace(evaluator.asking, temperature=_PAPER_TEMPERATURE))
    return SampleJob(checkpoint, evaluator, _PAPER_SAMPLES, "calibration", _PAPER_TOP_P)


@dataclass(frozen=True)
class Calibrator:
    original: Checkpoint
    evaluator: Evaluator
    precision: str

    @classmethod
    def of(cls, plan: Plan) -> Calibrator:
        return cls(plan.checkpoints[ORIGINAL].weights(), plan.evaluator, plan.executor.model_pool.placement.precision)

    @property
    def subject(self) -> Subject:
        return Subject(*self._kind, self.original.fingerprint)

    @property
    def _kind(self) -> tuple[str, str]:
        """The family and the manner, which need no weights."""
        return Subject.family_of(self.original), Subject.manner_of(self.evaluator, self.precision)

    def given(self, folder: Path) -> pa.Table:
        return read_calibration(folder, *self._kind)

    def measure(self, executor: Executor, questions: Sequence[Probe], shards: Path, *, paper: bool = False) -> pa.Table:
        """With `paper`, the table holds samples too, and the paper's network will be fitted on their labels."""
        job = AnswerJob(self.original, self.evaluator)
        answers = executor.map("Calibration answers", job, asks(questions, NEVER), shards)
        topics = np.array([probe.cluster for probe in questions])
        columns = {
            "question": [probe.question for probe in questions],
            "answers": [list(probe.answers) for probe in questions],
            "topic": topics.tolist(),
            **{name: answers[name] for name in ("response", "gold_logprob", "gold_tokens")},
        }
        if not why_unfit(answers["correct"].to_numpy(), topics):
            grade, items = GradeJob(self.original, "original"), grade_inputs(self.evaluator, questions, answers)
            columns["features"] = executor.map("Calibration GRADE", grade, items, shards)["features"]
            if paper:
                sample = paper_sample_job(self.original, self.evaluator)
                columns["samples"] = executor.map("Calibration samples", sample, asks(questions, NEVER), shards)[
                    "samples"
                ]
        return pa.table(columns, metadata=self.subject.metadata)

    def fit(self, table: pa.Table, suite: Sequence[Probe] = ()) -> GapClassifier:
        rows = table.select(["question", "answers", "topic", "response"]).to_pylist()
        questions = [Probe(row["question"], tuple(row["answers"]), Group.CONTROL, "", row["topic"]) for row in rows]

        def share_right(row: dict[str, Any], responses: list[str]) -> float:
            verdicts = [self.evaluator.judge(row["question"], row["answers"], response) for response in responses]
            return verdicts.count(Verdict.correct) / len(verdicts)

        right = np.array([share_right(row, [row["response"]]) == 1 for row in rows])
        outside = ~np.array(overlapping(questions, suite))
        right, topics = right[outside], np.array([row["topic"] for row in rows])[outside]
        reason, paper = why_unfit(right, topics), None
        if "samples" in table.column_names:
            paper = paper_labels(np.array(list(map(share_right, rows, table["samples"].to_pylist()))))[outside]
            reason = reason or why_unfit(paper[~np.isnan(paper)] == 1, topics[~np.isnan(paper)])
        if reason or "features" not in table.column_names:
            return GapClassifier(GapQuality(len(right), reason=reason or "the calibration holds no features"))
        likelihood = table["gold_logprob"].to_numpy() / table["gold_tokens"].to_numpy()
        features = matrix_of(table["features"]).astype(np.float64)
        fitted = fit_gap_classifier(features[outside], right, topics, likelihood[outside], paper)
        return replace(fitted, quality=replace(fitted.quality, borrowed=Subject.of(table) != self.subject))

    def check_possible(self) -> None:
        """Raises NoGradeError before any question is asked."""
        if self.precision == "float16":
            raise NoGradeError("its gradients vanish or overflow in float16; use --dtype bfloat16 or float32")
        output_projections(weightless_model(self.original))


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
    paper: bool = False,
) -> GapQuality:
    """Measures a model on calibration questions, and saves the result in `out` for `run --calibration`."""

    def workflow(executor: Executor) -> GapQuality:
        probes = calibration_questions(questions, columns)
        check_unclaimed(out)
        original = find_checkpoint(model)
        calibrator = Calibrator(original, Evaluator.of(original, asking, 0), executor.model_pool.placement.precision)
        calibrator.check_possible()
        with scratch_beside(out) as scratch:
            table = calibrator.measure(executor, probes, scratch / "shards", paper=paper)
            if (classifier := calibrator.fit(table)).pipeline is None:
                raise NoGradeError(f"no gap classifier can be fitted: {classifier.quality.reason}")
            write_table(out / FILE, table)
        return classifier.quality

    return distributed(workflow, hardware)
