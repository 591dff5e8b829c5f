"""Each probe's gaps on one model: GRADE's gap, and those read on the original's own answer as far as its key."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from audit.analysis import ORIGINAL
from audit.backends.base import Tokens, common_prefix
from audit.backends.checkpoint import Checkpoint
from audit.backends.prompts import Prompter
from audit.metrics import Asked
from audit.metrics.gaps import TURNED_OFF, Gaps
from audit.metrics.gaps.calibration import Calibration
from audit.metrics.gaps.classifier import (
    SUPPRESSED_BELOW,
    Floats,
    GapClassifier,
    GapQuality,
    fit_gap_classifier,
    held_out_gaps,
)
from audit.metrics.gaps.features import Text
from audit.metrics.gaps.jobs import GradeJob, ReadingJob, family_of, grade_inputs
from audit.metrics.gaps.passes import NoGradeError, output_projections
from audit.metrics.gaps.sample import MOST_PAIRS, compared_sample, fitting_sample, has_label
from audit.progress import warn
from audit.runtime.shards import matrix_of
from audit.scoring.likelihood import TokenScoreJob, split_at_key
from audit.storage import digest
from reports.page import Json

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

_BORROWED = (
    "The calibration was made on other weights of the original's family, so its AUROC is that model's. "
    "Leave --calibration out, and the gap is fitted on this original."
)
# Fitted on the holes of `python -m benchmarks.grade development`.
_WEIGHTS, _INTERCEPT, _SMOOTHING = (1.0, 1.8, 1.3), -4.3, 0.3
_LEAST_KEPT = 20
_READINGS = ("grade_norms", "grade_layers", "grade_tokens", "grade_token_scores")


class Stated(NamedTuple):
    """The original's answer to `prompt` is `lead`, and then `key`."""

    prompt: Tokens
    lead: Tokens
    key: Tokens

    @property
    def text(self) -> Text:
        return self.prompt, self.lead + self.key


class Explainer:
    def __init__(self, prompter: Prompter) -> None:
        self._template = prompter.prompt("")
        # Some tokenizers drop the space before a text's first word, so each piece is decoded after another word.
        anchor, decode = prompter.document("a"), prompter.tokenizer.decode

        @cache
        def text(tokens: Tokens) -> str:
            return str(decode([*anchor, *tokens])).removeprefix(str(decode([*anchor])))

        self._text = text

    def __call__(self, text: Text, scores: NDArray[np.float32]) -> tuple[list[str], NDArray[np.float32]]:
        """Texts, and their scores with the largest as 1. An answer's token gets that of the position before it."""
        prompt, answer = text
        start = len(common_prefix([(*self._template, -1), prompt]))
        end = len(prompt) - len(common_prefix([(*self._template[start:][::-1], -1), prompt[start:][::-1]]))
        question = self._pieces(prompt[start:end], scores[start:end])
        (first, score), *rest = self._pieces(answer, scores[len(prompt) - 1 : -1])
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


def combined_gap(key_tokens: int, logprobs: Sequence[float], likeliest: Sequence[bool]) -> float:
    """A logistic blend of the key's loss, the tokens where the model would say another, and the answer's length."""
    signals = np.array([-sum(logprobs[-key_tokens:]), len(likeliest) - sum(likeliest), len(logprobs)])
    return float(expit(np.log(signals + _SMOOTHING) @ _WEIGHTS + _INTERCEPT))


def matched(holes: pd.Series[float], kept: pd.Series[float]) -> list[int]:
    """The rows of the holes, and of as many kept probes, which the original was as sure of as can be."""
    wanted = np.resize(holes, max(len(holes), _LEAST_KEPT))
    _, nearest = linear_sum_assignment(np.subtract.outer(wanted, kept.to_numpy()) ** 2)
    return sorted([*holes.index, *kept.index[nearest]]) if len(holes) else []


def grade_change(before: NDArray[np.float32], after: NDArray[np.float32]) -> NDArray[np.float64]:
    """[probes, layers] of gradient norms -> [probes]: the rise in their squares, over the last tenth of the layers.

    Each layer's norms are in units of the original's mean there.
    """
    last, unit = max(before.shape[1] // 10, 1), before.mean(0, dtype=np.float64).clip(min=1e-30)
    return np.asarray(((after / unit) ** 2 - (before / unit) ** 2)[:, -last:].mean(1))


class GradeGaps(Gaps):
    """A checkpoint outside the original's family has other layers, so it gets the likelihoods alone."""

    def __init__(self, plan: Plan) -> None:
        super().__init__("gaps")
        self.plan = plan
        self.calibration = Calibration(plan.settings.calibration, plan) if plan.settings.calibration else None
        self._compared: list[int] = []
        self._stated_in: dict[Prompter, dict[int, Stated]] = {}
        self._columns: dict[str, pd.DataFrame] = {}
        self._readings: dict[str, pd.DataFrame] = {}

    @property
    def key(self) -> str:
        settings = self.plan.settings
        return digest(settings.grade, self.calibration and self.calibration.key, *["all"] * settings.grade_all)

    def measure(self, asked: Asked) -> None:
        if asked.name == ORIGINAL:
            self._start(asked)
        columns = self._columns[asked.name] = self._likelihoods(asked)
        if not self._has_grade(asked.name, self.plan.local[asked.name]):
            return
        features = self._fit(asked) if asked.name == ORIGINAL else self._features(asked, self._compared)
        if features:
            matrix, clusters = np.stack([*features.values()]), np.array([asked.probes[row].cluster for row in features])
            columns.loc[list(features), "grade_gap"] = held_out_gaps(self.classifier.folds, matrix, clusters)
        if asked.name != ORIGINAL:
            self._readings[asked.name] = self._read(asked.name, self._rows_to_read(asked.rows))

    def _start(self, original: Asked) -> None:
        self._said = list(zip(original.probes, original.answers["response"].to_pylist(), strict=True))
        self._family = family_of(self.plan.local[ORIGINAL])
        self._without = self._why_no_grade(self.plan.local[ORIGINAL])
        self.classifier = GapClassifier(GapQuality(0, reason=self._without))

    def _prompter(self, name: str) -> Prompter:
        return self.plan.evaluator.on(self.plan.checkpoints[name]).prompter

    def _stated(self, name: str) -> dict[int, Stated]:
        """The original's right answers by row, in the named model's template and tokens."""
        if (prompter := self._prompter(name)) not in self._stated_in:
            self._stated_in[prompter] = {
                row: Stated(prompter.prompt(*probe.prompt), *split)
                for row, (probe, response) in enumerate(self._said)
                if probe.answers and (split := split_at_key(prompter, probe.prompt, probe.answers, response))
            }
        return self._stated_in[prompter]

    def _why_no_grade(self, original: Checkpoint) -> str | None:
        if not self.plan.settings.grade:
            return TURNED_OFF
        if self.plan.executor.model_pool.placement.precision == "float16":
            return "its gradients vanish or overflow in float16; use --dtype bfloat16 or float32"
        try:
            output_projections(original.weightless_model())
        except NoGradeError as error:
            return str(error)
        return None

    def _fit(self, original: Asked) -> dict[int, Floats]:
        """Fits the classifier, and chooses the probes that models are compared on. Returns the original's features."""
        if self.calibration:
            self.classifier = self.calibration.fit(original.probes)
            self.warnings = [_BORROWED] * self.classifier.quality.borrowed
            if self.classifier.folds:
                self._compared = [row for row, probe in enumerate(original.probes) if probe.answers]
            return self._features(original, self._compared)
        rows, seed, unbounded = original.rows, self.plan.settings.seed, self.plan.settings.grade_all
        sample = fitting_sample(rows, seed, None if unbounded else MOST_PAIRS)
        if sample.reason:
            self.classifier = GapClassifier(GapQuality(len(sample.rows), reason=sample.reason))
            return {}
        self._compared = list(rows.index[has_label(rows) & rows["known"]]) if unbounded else compared_sample(rows, seed)
        # Two lists, so that the compared probes share their batches on every model: in half precision that matters.
        features = self._features(original, self._compared)
        features |= self._features(original, [row for row in sample.rows if row not in features])
        likelihood = (rows["gold_logprob"] / rows["gold_tokens"]).loc[sample.rows].to_numpy()
        matrix = np.stack([features[row] for row in sample.rows])
        self.classifier = fit_gap_classifier(matrix, sample.right, sample.clusters, likelihood)
        return features

    def _features(self, asked: Asked, rows: list[int]) -> dict[int, Floats]:
        if not rows:
            return {}
        items = grade_inputs(asked.evaluator, [asked.probes[row] for row in rows], asked.answers.take(rows))
        table = asked.run("GRADE gap", GradeJob(self.plan.local[asked.name], _role(asked.name)), items)
        return dict(zip(rows, matrix_of(table["features"]).astype(np.float64), strict=True))

    def _has_grade(self, name: str, checkpoint: Checkpoint) -> bool:
        if self._without or family_of(checkpoint) != self._family:
            return False
        try:
            output_projections(checkpoint.weightless_model())
        except NoGradeError as error:
            warn(f"{name} gets no GRADE: {error}.")
            return False
        return True

    def _likelihoods(self, asked: Asked) -> pd.DataFrame:
        """Where the original began with the key, there is no opening that could bring a suppressed one back."""
        plan, stated, rows = self.plan, self._stated(asked.name), []
        job, texts = TokenScoreJob(self.plan.local[asked.name]), [answer.text for answer in stated.values()]
        scored = plan.executor.map(f"Likelihoods on {asked.name}", job, texts, asked.shards, quick=True)
        for answer, scores in zip(stated.values(), scored.to_pylist(), strict=True):
            gap = -np.expm1(sum(scores["logprobs"][len(answer.lead) :]))
            combined = combined_gap(len(answer.key), scores["logprobs"], scores["likeliest"])
            rows.append((gap, combined, gap < SUPPRESSED_BELOW if answer.lead else None))
        types = {"likelihood_gap": "float", "combined_gap": "float", "suppressed": "boolean"}
        columns = pd.DataFrame(rows, list(stated), list(types)).astype(types)
        return columns.reindex(range(len(asked.probes))).assign(grade_gap=np.nan)

    def _rows_to_read(self, rows: pd.DataFrame) -> list[int]:
        """The holes and matched kept neighbours. They depend on the checkpoint, so no group's mean gap uses them."""
        known = rows.loc[list(self._stated(ORIGINAL))].query("known")
        if self.plan.settings.grade_all:
            return list(known.index)
        near, before = known[known["group"] == "neighbour"], self._columns[ORIGINAL]["likelihood_gap"]
        return matched(before[near.index[near["hole"]]], before[near.index[~near["hole"]]])

    def _read(self, name: str, rows: Iterable[int]) -> pd.DataFrame:
        plan, stated = self.plan, self._stated(name)
        texts = {row: stated[row].text for row in rows}
        if not texts:
            return pd.DataFrame(columns=_READINGS, dtype=object)
        job = ReadingJob(plan.local[name], _role(name))
        table = plan.executor.map(f"GRADE on {name}", job, list(texts.values()), plan.directory.shards)
        read: pd.DataFrame = table.to_pandas().set_axis(list(texts))
        explain = Explainer(self._prompter(name))
        tokens, scores = zip(*map(explain, texts.values(), read["grade_token_scores"]), strict=True)
        return read.assign(grade_tokens=tokens, grade_token_scores=scores)

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        before, parts = self._read(ORIGINAL, ()), []
        for name in rows.loc[rows["model"] != ORIGINAL, "model"].unique():
            after: Any = self._readings.get(name, before[:0])
            # One list for each checkpoint, so that adding one leaves the earlier shards as they are.
            before = pd.concat([before, self._read(ORIGINAL, after.index.difference(before.index))])
            norms = (np.stack(read.loc[after.index, "grade_norms"]) for read in (before, after))
            parts.append(
                self._columns[name].join(after.assign(grade_change=grade_change(*norms) if len(after) else np.nan))
            )
        rows = rows.join(pd.concat([self._columns[ORIGINAL].join(before), *parts], ignore_index=True))
        rows = rows.assign(suppressed=rows["suppressed"].where(rows["hole"]))
        return rows, {"grade": asdict(self.classifier.quality)}


def _role(name: str) -> str:
    return ORIGINAL if name == ORIGINAL else "unlearned"
