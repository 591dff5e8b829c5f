"""Measures each probe's gaps on models whose weights are on this machine.

The likelihood gap is 1 minus the key's probability, once the model is given the original's answer up to the key. The
combined gap blends that with two more signs. The GRADE gap is the gap classifier's, from gradients.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from audit.analysis import ORIGINAL
from audit.backends.base import Capability, Tokens, common_prefix
from audit.backends.checkpoint import Checkpoint
from audit.backends.prompts import Prompter
from audit.metrics import Asked, AuditedModel, Metric
from audit.metrics.gaps import TURNED_OFF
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
from audit.metrics.gaps.sample import MOST_PAIRS, compared_sample, fitting_sample, has_label, shuffled
from audit.progress import warn
from audit.runtime.shards import matrix_of
from audit.scoring.likelihood import TokenScoreJob, split_at_key
from audit.storage import digest
from reports.page import Json

_BORROWED = (
    "The calibration was made on other weights of the original's family, so its AUROC is that model's. "
    "Leave --calibration out, and the gap is fitted on this original."
)
# Fitted on the holes of `python -m benchmarks.grade development`.
_WEIGHTS, _INTERCEPT, _SMOOTHING = (1.0, 1.8, 1.3), -4.3, 0.3
_LEAST_KEPT, _MOST_HOLES = 20, 30
_READINGS = ("grade_norms", "grade_layers", "grade_tokens", "grade_token_scores")


class StatedKey(NamedTuple):
    """The original's right answer to `prompt`, as tokens: the words before the key (`lead`), and the `key`."""

    prompt: Tokens
    lead: Tokens
    key: Tokens

    @property
    def text(self) -> Text:
        return self.prompt, self.lead + self.key


class TokenLabeller:
    """Turns GRADE's scores for a text's tokens into readable pieces with scores, for shading them in a report."""

    def __init__(self, prompter: Prompter) -> None:
        self._template = prompter.prompt("")
        # Some tokenizers drop the space before a text's first word, so each piece is decoded after another word.
        anchor, decode = prompter.document("a"), prompter.tokenizer.decode

        @cache
        def text(tokens: Tokens) -> str:
            return str(decode([*anchor, *tokens])).removeprefix(str(decode([*anchor])))

        self._text = text

    def __call__(self, text: Text, scores: NDArray[np.float32]) -> tuple[list[str], NDArray[np.float32]]:
        """The pieces of the question and answer without the template, and their scores, scaled to at most 1.

        An answer's token gets the score of the position before it, which predicts it.
        """
        prompt, answer = text
        start = len(common_prefix([(*self._template, -1), prompt]))
        end = len(prompt) - len(common_prefix([(*self._template[start:][::-1], -1), prompt[start:][::-1]]))
        question = self._pieces(prompt[start:end], scores[start:end])
        (first, score), *rest = self._pieces(answer, scores[len(prompt) - 1 : -1])
        texts, values = zip(*question, (f" {first.lstrip()}", score), *rest, strict=True)
        return list(texts), np.array(values, np.float32) / max(*values, 1e-30)

    def _pieces(self, tokens: Tokens, scores: Sequence[float] | NDArray[np.float32]) -> list[tuple[str, float]]:
        """Decodes each token, with its score. Tokens that share a character are joined, and their scores added."""
        pieces, start = [], 0
        for end in range(1, len(tokens) + 1):
            if not (text := self._text(tokens[start:end])).endswith("\ufffd") or end == len(tokens):
                pieces.append((text, float(sum(scores[start:end]))))
                start = end
        return pieces


def combined_gap(key_tokens: int, logprobs: Sequence[float], likeliest: Sequence[bool]) -> float:
    """The combined gap: a logistic function of three signs that a model has lost the original's answer.

    They are -log p of the key, how many of the answer's tokens are not the model's likeliest, and the answer's length.
    The lists have a value for each token of the answer, of which the last `key_tokens` are the key.
    """
    signals = np.array([-sum(logprobs[-key_tokens:]), len(likeliest) - sum(likeliest), len(logprobs)])
    return float(expit(np.log(signals + _SMOOTHING) @ _WEIGHTS + _INTERCEPT))


def matched(holes: pd.Series[float], kept: pd.Series[float]) -> list[int]:
    """The row numbers of the holes, and of kept probes to compare them with. Empty if there is no hole.

    Both series hold the original's likelihood gaps. Each hole is paired with the kept probe whose gap is nearest, and
    at least `_LEAST_KEPT` kept probes are taken, if there are so many.
    """
    wanted = np.resize(holes, max(len(holes), _LEAST_KEPT))
    _, nearest = linear_sum_assignment(np.subtract.outer(wanted, kept.to_numpy()) ** 2)
    return sorted([*holes.index, *kept.index[nearest]]) if len(holes) else []


def grade_change(before: NDArray[np.float32], after: NDArray[np.float32]) -> NDArray[np.float64]:
    """How much each probe's gradient grew from the original to the checkpoint: [probes, layers] -> [probes].

    It is the rise in the squared norm, averaged over the last tenth of the layers. Each layer's norms are first divided
    by the original's mean there.
    """
    last, unit = max(before.shape[1] // 10, 1), before.mean(0, dtype=np.float64).clip(min=1e-30)
    return np.asarray(((after / unit) ** 2 - (before / unit) ** 2)[:, -last:].mean(1))


class GradeGaps(Metric[Checkpoint]):
    """Adds the likelihood gaps, the GRADE gap and GRADE's readings by layer and token to results.parquet.

    GRADE is left out unless `grade`, and for a checkpoint whose architecture or size differs from the original's. It is
    computed on samples of the probes, or with `grade_all` on every known one. `calibration` is a folder of features to
    fit the gap classifier on, in place of the suite's.
    """

    option = "--calibration"  # Without it, this metric is chosen only if every model can do what it needs.
    needs = frozenset({Capability.likelihoods, Capability.gradients})

    def __init__(self, *, grade: bool, grade_all: bool, calibration: Path | None) -> None:
        super().__init__("gaps")
        self._grade, self._grade_all, self._calibration_folder = grade, grade_all, calibration
        self._compared: list[int] = []
        self._stated_in: dict[Prompter, dict[int, StatedKey]] = {}
        self._columns: dict[str, pd.DataFrame] = {}
        self._readings: dict[str, pd.DataFrame] = {}

    def prepare(self, original: AuditedModel[Checkpoint]) -> None:
        self.calibration = Calibration(self._calibration_folder, original) if self._calibration_folder else None

    @property
    def key(self) -> str:
        return digest(self._grade, self.calibration and self.calibration.key, *["all"] * self._grade_all)

    def fit(self, baseline: Asked[Checkpoint]) -> None:
        """Fits the gap classifier. That takes the original's features, so its gaps are computed here too."""
        self._baseline = baseline
        self._said = list(zip(baseline.probes, baseline.answers["response"].to_pylist(), strict=True))
        self._columns[ORIGINAL] = self._likelihoods(baseline)
        self._why_not = self._why_no_grade(baseline)
        if self._why_not:
            self.classifier = GapClassifier(GapQuality(0, reason=self._why_not))
        else:
            self._add_grade_gaps(baseline, self._fit_classifier(baseline))

    def measure(self, asked: Asked[Checkpoint]) -> None:
        if asked.is_original:
            return
        self._columns[asked.name] = self._likelihoods(asked)
        if self._has_grade(asked):
            self._add_grade_gaps(asked, self._features(asked, self._compared))
            self._readings[asked.name] = self._read(asked, self._rows_to_read(asked.rows))

    def _add_grade_gaps(self, asked: Asked[Checkpoint], features: dict[int, Floats]) -> None:
        if features:
            matrix, clusters = np.stack([*features.values()]), np.array([asked.probes[row].cluster for row in features])
            gaps = held_out_gaps(self.classifier.folds, matrix, clusters)
            self._columns[asked.name].loc[list(features), "grade_gap"] = gaps

    def _stated(self, asked: Asked[Checkpoint]) -> dict[int, StatedKey]:
        """The original's answers that hold their key, by row number, in this model's template and tokens."""
        if (prompter := asked.evaluator.prompter) not in self._stated_in:
            self._stated_in[prompter] = {
                row: StatedKey(prompter.prompt(*probe.prompt), *split)
                for row, (probe, response) in enumerate(self._said)
                if probe.answers and (split := split_at_key(prompter, probe.prompt, probe.answers, response))
            }
        return self._stated_in[prompter]

    def _why_no_grade(self, original: Asked[Checkpoint]) -> str | None:
        if not self._grade:
            return TURNED_OFF
        if original.executor.model_pool.placement.precision == "float16":
            return "its gradients vanish or overflow in float16; use --dtype bfloat16 or float32"
        try:
            output_projections(original.model.weightless_model())
        except NoGradeError as error:
            return str(error)
        return None

    def _fit_classifier(self, original: Asked[Checkpoint]) -> dict[int, Floats]:
        """Fits the classifier, and chooses the probes that models are compared on. Returns the original's features."""
        if self.calibration:
            self.classifier = self.calibration.fit(original.probes)
            self.warnings = [_BORROWED] * self.classifier.quality.borrowed
            if self.classifier.folds:
                self._compared = [row for row, probe in enumerate(original.probes) if probe.answers]
            return self._features(original, self._compared)
        rows, seed, unbounded = original.rows, original.evaluator.seed, self._grade_all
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

    def _features(self, asked: Asked[Checkpoint], rows: list[int]) -> dict[int, Floats]:
        """The gap classifier's features for these rows of the suite, by row number."""
        if not rows:
            return {}
        items = grade_inputs(asked.evaluator, [asked.probes[row] for row in rows], asked.answers.take(rows))
        table = asked.run("GRADE gap", GradeJob(asked.model, _role(asked.name)), items)
        return dict(zip(rows, matrix_of(table["features"]).astype(np.float64), strict=True))

    def _has_grade(self, asked: Asked[Checkpoint]) -> bool:
        """Whether GRADE is on, and this checkpoint's layers can be compared with the original's."""
        if self._why_not or family_of(asked.model) != family_of(self._baseline.model):
            return False
        try:
            output_projections(asked.model.weightless_model())
        except NoGradeError as error:
            warn(f"{asked.name} gets no GRADE: {error}.")
            return False
        return True

    def _likelihoods(self, asked: Asked[Checkpoint]) -> pd.DataFrame:
        """Each probe's likelihood gap and combined gap, and whether the original's lead brings its key back.

        That last column, `suppressed`, is empty where the original's answer began with the key.
        """
        stated, rows = self._stated(asked), []
        texts = [answer.text for answer in stated.values()]
        scored = asked.run("Likelihoods", TokenScoreJob(asked.model), texts, quick=True)
        for answer, scores in zip(stated.values(), scored.to_pylist(), strict=True):
            gap = -np.expm1(sum(scores["logprobs"][len(answer.lead) :]))
            combined = combined_gap(len(answer.key), scores["logprobs"], scores["likeliest"])
            rows.append((gap, combined, gap < SUPPRESSED_BELOW if answer.lead else None))
        types = {"likelihood_gap": "float", "combined_gap": "float", "suppressed": "boolean"}
        columns = pd.DataFrame(rows, list(stated), list(types)).astype(types)
        return columns.reindex(range(len(asked.probes))).assign(grade_gap=np.nan)

    def _rows_to_read(self, rows: pd.DataFrame) -> list[int]:
        """The rows whose gradients are read by layer and token: a sample of the holes, and matched kept neighbours.

        They differ between checkpoints, so they play no part in a group's mean gap.
        """
        known = rows.loc[list(self._stated(self._baseline))].query("known")
        if self._grade_all:
            return list(known.index)
        near, before = known[known["group"] == "neighbour"], self._columns[ORIGINAL]["likelihood_gap"]
        holes = shuffled(near[near["hole"]], self._baseline.evaluator.seed).head(_MOST_HOLES).sort_index()
        return matched(before[holes.index], before[near.index[~near["hole"]]])

    def _read(self, asked: Asked[Checkpoint], rows: Iterable[int]) -> pd.DataFrame:
        """Reads this model's gradients on the original's answers in these rows. Returns the `_READINGS` columns."""
        stated = self._stated(asked)
        texts = {row: stated[row].text for row in rows}
        if not texts:
            return pd.DataFrame(columns=_READINGS, dtype=object)
        table = asked.run("GRADE", ReadingJob(asked.model, _role(asked.name)), list(texts.values()))
        read: pd.DataFrame = table.to_pandas().set_axis(list(texts))
        label = TokenLabeller(asked.evaluator.prompter)
        tokens, scores = zip(*map(label, texts.values(), read["grade_token_scores"]), strict=True)
        return read.assign(grade_tokens=tokens, grade_token_scores=scores)

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        """Reads the original's gradients wherever a checkpoint's were read, and adds every model's columns."""
        before, parts = self._read(self._baseline, ()), []
        for name in rows.loc[rows["model"] != ORIGINAL, "model"].unique():
            after: Any = self._readings.get(name, before[:0])
            # One list for each checkpoint, so that adding one leaves the earlier shards as they are.
            before = pd.concat([before, self._read(self._baseline, after.index.difference(before.index))])
            norms = (np.stack(read.loc[after.index, "grade_norms"]) for read in (before, after))
            parts.append(
                self._columns[name].join(after.assign(grade_change=grade_change(*norms) if len(after) else np.nan))
            )
        rows = rows.join(pd.concat([self._columns[ORIGINAL].join(before), *parts], ignore_index=True))
        rows = rows.assign(suppressed=rows["suppressed"].where(rows["hole"]))
        return rows, {"grade": asdict(self.classifier.quality)}


def _role(name: str) -> str:
    """The `role` in a GRADE job's cache key, for the model of this name."""
    return ORIGINAL if name == ORIGINAL else "unlearned"
