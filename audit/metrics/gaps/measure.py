"""Each probe's gaps on one model, with the readings that explain them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from audit.analysis import ORIGINAL
from audit.backends.base import Tokens, common_prefix
from audit.backends.checkpoint import Checkpoint
from audit.backends.loading import weightless_model
from audit.backends.prompts import Prompter
from audit.metrics import Asked
from audit.metrics.gaps import TURNED_OFF, Gaps
from audit.metrics.gaps.calibration import (
    Calibrator,
    GradeJob,
    Subject,
    content_of,
    grade_inputs,
)
from audit.metrics.gaps.classifier import SUPPRESSED_BELOW, GapClassifier, GapQuality
from audit.metrics.gaps.features import LOSSES, POWERS
from audit.metrics.gaps.passes import GradeInput, NoGradeError, output_projections
from audit.progress import warn
from audit.runtime.shards import matrix_of
from audit.scoring.likelihood import LikelihoodJob, split_at_key
from audit.storage import digest
from reports.page import Json

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan
_BORROWED = (
    "The calibration was made on other weights of the original's family, so its AUROC is that model's. "
    "Leave --calibration out to fit the gap on this original."
)


class Explainer:
    def __init__(self, prompter: Prompter) -> None:
        self._template = prompter.prompt("")
        # Some tokenizers drop the space before a text's first word, so each piece is decoded after another word.
        anchor, decode = prompter.document("a"), prompter.tokenizer.decode

        @cache
        def text(tokens: Tokens) -> str:
            return str(decode([*anchor, *tokens])).removeprefix(str(decode([*anchor])))

        self._text = text

    def __call__(self, item: GradeInput, scores: NDArray[np.float32]) -> tuple[list[str], NDArray[np.float32]]:
        """Texts, and their scores with the largest as 1. A key's token gets that of the position that predicts it."""
        start = len(common_prefix([(*self._template, -1), item.prompt]))
        end = len(item.prompt) - len(common_prefix([(*self._template[start:][::-1], -1), item.prompt[start:][::-1]]))
        question = self._pieces(item.prompt[start:end], scores[start:end])
        (first, score), *rest = self._pieces(item.key, scores[len(item.prompt) - 1 : -1])
        texts, values = zip(*question, (f" {first.lstrip()}", score), *rest, strict=True)
        return list(texts), np.array(values, np.float32) / max(*values, 1e-30)

    def _pieces(self, tokens: Tokens, scores: Sequence[float] | NDArray[np.float32]) -> list[tuple[str, float]]:
        """Tokens that hold only part of a character are joined, and their scores added."""
        pieces, start = [], 0
        for end in range(1, len(tokens) + 1):
            if not (text := self._text(tokens[start:end])).endswith("\ufffd") or end == len(tokens):
                pieces.append((text, float(sum(scores[start:end]))))
                start = end
        return pieces


class GradeGaps(Gaps):
    """The likelihood gap and GRADE's. A checkpoint outside the original's family has other layers, so no GRADE gap."""

    def __init__(self, plan: Plan) -> None:
        super().__init__("gaps")
        self.plan, self.evaluator, self.calibrator = plan, plan.evaluator, Calibrator.of(plan)
        self.calibration = self.calibrator.given(plan.settings.calibration) if plan.settings.calibration else None
        self._columns: dict[str, pd.DataFrame] = {}

    @property
    def key(self) -> str:
        return digest(self.plan.settings.grade, self.calibration and content_of(self.calibration))

    def measure(self, asked: Asked) -> None:
        if asked.name == ORIGINAL:
            self.probes, self._original, plan = asked.probes, asked.answers, self.plan
            self.classifier = GapClassifier(GapQuality(0, reason=TURNED_OFF))
            if plan.settings.grade:
                self.classifier = self.calibrator.classifier(
                    plan.executor, self.calibration, self.probes, plan.directory.shards
                )
            self.warnings = [_BORROWED] * self.classifier.quality.borrowed
        checkpoint = asked.model.weights()
        columns = self._likelihood(asked.name, checkpoint) | self._grade(asked.name, checkpoint, asked.answers)
        self._columns[asked.name] = pd.DataFrame(columns)

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        rows = rows.join(pd.concat([self._columns[name] for name in rows["model"].unique()], ignore_index=True))
        return rows.assign(suppressed=rows["suppressed"].where(rows["hole"])), {
            "grade": asdict(self.classifier.quality)
        }

    def _likelihood(self, name: str, checkpoint: Checkpoint) -> dict[str, object]:
        """The gap is 1 - P(key | prompt, the original's answer up to the key), or NaN if that gave no key.

        Where the original began with the key, there is no opening that could bring a suppressed one back.
        """
        prompter, items, led = self.evaluator.prompter, {}, np.zeros(len(self.probes), dtype=bool)
        for row, (probe, response) in enumerate(zip(self.probes, self._original["response"].to_pylist(), strict=True)):
            if probe.answers and (split := split_at_key(prompter, probe.question, probe.answers, response)):
                items[row], led[row] = (prompter.prompt(probe.question) + split[0], split[1]), bool(split[0])
        gaps = np.full(len(self.probes), np.nan)
        if items:
            job = LikelihoodJob(checkpoint)
            scored = self.plan.executor.map(
                f"Likelihoods on {name}", job, list(items.values()), self.plan.directory.shards, quick=True
            )
            gaps[list(items)] = -np.expm1(scored["logprob"].to_numpy())
        return {"likelihood_gap": gaps, "suppressed": pd.arrays.BooleanArray(gaps < SUPPRESSED_BELOW, ~led)}

    def _grade(self, name: str, checkpoint: Checkpoint, answers: pa.Table) -> dict[str, object]:
        gaps, keyed = np.full(len(self.probes), np.nan), [row for row, probe in enumerate(self.probes) if probe.answers]
        if not (self.classifier.pipeline and keyed and Subject.family_of(checkpoint) == self.calibrator.subject.family):
            return {"grade_gap": gaps}
        try:
            output_projections(weightless_model(checkpoint))
        except NoGradeError as error:
            warn(f"{name} gets no GRADE gap: {error}.")
            return {"grade_gap": gaps}
        items = grade_inputs(self.evaluator, [self.probes[row] for row in keyed], answers.take(keyed))
        job = GradeJob(checkpoint, ORIGINAL if name == ORIGINAL else "unlearned")
        table = self.plan.executor.map(f"GRADE on {name}", job, items, self.plan.directory.shards)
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
