"""Each probe's gaps on one model, with the readings that explain them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from audit.analysis import ORIGINAL
from audit.backends.checkpoint import Checkpoint
from audit.backends.grade import NoGradeError, output_projections
from audit.backends.loading import weightless_model
from audit.progress import warn
from audit.runtime.executor import Executor
from audit.runtime.shards import matrix_of
from audit.scoring.gap import SUPPRESSED_BELOW, GapClassifier
from audit.scoring.grade import LOSSES, POWERS
from audit.workflows.answering import Evaluator
from audit.workflows.calibration_file import Subject
from audit.workflows.explanation import Explainer
from audit.workflows.grading import GradeJob, grade_inputs
from audit.workflows.key_in_place import LikelihoodJob, split_at_key
from generators import Probe


@dataclass(frozen=True)
class GapReader:
    """A checkpoint outside the original's `family` has other layers, and so gets no GRADE gap."""

    executor: Executor
    evaluator: Evaluator
    classifier: GapClassifier
    probes: Sequence[Probe]
    shards: Path
    family: str

    def columns(self, name: str, checkpoint: Checkpoint, answers: pa.Table, original: pa.Table) -> dict[str, Any]:
        """Columns of results.parquet, from this model's rows of an `AnswerJob` and the original's."""
        return self._likelihood(name, checkpoint, original) | self._grade(name, checkpoint, answers)

    def _likelihood(self, name: str, checkpoint: Checkpoint, original: pa.Table) -> dict[str, Any]:
        """The gap is 1 - P(key | prompt, the original's answer up to the key), or NaN if that gave no key.

        Where the original began with the key, there is no opening that could bring a suppressed one back.
        """
        prompter, items, led = self.evaluator.prompter, {}, np.zeros(len(self.probes), dtype=bool)
        for row, (probe, response) in enumerate(zip(self.probes, original["response"].to_pylist(), strict=True)):
            if probe.answers and (split := split_at_key(prompter, probe.question, probe.answers, response)):
                items[row], led[row] = (prompter.prompt(probe.question) + split[0], split[1]), bool(split[0])
        gaps = np.full(len(self.probes), np.nan)
        if items:
            job = LikelihoodJob(checkpoint)
            scored = self.executor.map(f"Likelihoods on {name}", job, list(items.values()), self.shards, quick=True)
            gaps[list(items)] = -np.expm1(scored["logprob"].to_numpy())
        return {"likelihood_gap": gaps, "suppressed": pd.arrays.BooleanArray(gaps < SUPPRESSED_BELOW, ~led)}

    def _grade(self, name: str, checkpoint: Checkpoint, answers: pa.Table) -> dict[str, Any]:
        gaps, keyed = np.full(len(self.probes), np.nan), [row for row, probe in enumerate(self.probes) if probe.answers]
        if not (self.classifier.pipeline and keyed and Subject.family_of(checkpoint) == self.family):
            return {"grade_gap": gaps}
        try:
            output_projections(weightless_model(checkpoint))
        except NoGradeError as error:
            warn(f"{name} gets no GRADE gap: {error}.")
            return {"grade_gap": gaps}
        items = grade_inputs(self.evaluator, [self.probes[row] for row in keyed], answers.take(keyed))
        job = GradeJob(checkpoint, ORIGINAL if name == ORIGINAL else "unlearned")
        table = self.executor.map(f"GRADE on {name}", job, items, self.shards)
        features = matrix_of(table["features"])
        gaps[keyed] = self.classifier.gaps(features.astype(np.float64))
        profiles = features.reshape(len(keyed), len(LOSSES), len(POWERS), -1)[:, LOSSES.index("key"), 0].copy()
        explained = map(Explainer(self.evaluator.prompter), items, table["token_scores"].to_numpy())
        tokens, scores = zip(*explained, strict=True)

        def spread(values: Any) -> list[Any]:
            by_row = dict(zip(keyed, values, strict=True))
            return [by_row.get(row) for row in range(len(self.probes))]

        readings = {"grade_layers": profiles, "grade_tokens": tokens, "grade_token_scores": scores}
        return {"grade_gap": gaps} | {column: spread(values) for column, values in readings.items()}
