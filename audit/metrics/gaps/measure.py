"""Each probe's gaps on one model, with the readings that explain them."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from audit.analysis import ORIGINAL
from audit.backends.base import Tokens, common_prefix
from audit.backends.checkpoint import Checkpoint
from audit.backends.loading import weightless_model
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.metrics.gaps.calibration import Subject
from audit.metrics.gaps.classifier import SUPPRESSED_BELOW, GapClassifier
from audit.metrics.gaps.features import LOSSES, POWERS
from audit.metrics.gaps.passes import GradeInput, NoGradeError, grade_readings, output_projections
from audit.progress import warn
from audit.runtime.executor import Executor
from audit.runtime.shards import column_of, matrix_of
from audit.scoring.evaluator import Evaluator
from audit.scoring.likelihood import LikelihoodJob, split_at_key
from generators import Probe
from generators.text import sentences

# Goes into cache keys. Raise it when the features' definition changes.
FEATURES_VERSION = 1
# An answer of more tokens than this has a pos loss for each sentence.
LONG_ANSWER = 32


@dataclass(frozen=True)
class GradeJob:
    """`role` keeps a copy of the original from being served the original's features: it is there to test them."""

    checkpoint: Checkpoint
    role: str
    shard_size: int = 32

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.role, FEATURES_VERSION

    def __call__(self, items: Sequence[GradeInput], model_pool: ModelPool) -> pa.Table:
        """`features` is losses x powers x layers wide. `token_scores` covers the prompt and the key."""
        readings = grade_readings(model_pool.engine(self.checkpoint), items)
        features = np.stack([reading.features.flatten().float().numpy() for reading in readings])
        scores = [reading.token_scores.float().numpy() for reading in readings]
        return pa.table({"features": column_of(features), "token_scores": scores})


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
