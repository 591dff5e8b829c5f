"""`run --calibration`: fits the gap classifier on a stored calibration.parquet, in place of the suite.

The file holds a model's answers to other questions, and their features. If it holds samples too, the GRADE paper's
network is fitted on the paper's labels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import nn

from audit.backends.checkpoint import Checkpoint
from audit.errors import BadInputError, first_line
from audit.metrics import AuditedModel
from audit.metrics.gaps.classifier import (
    FOLDS,
    MIN_PER_CLASS,
    Floats,
    Fold,
    Gap,
    GapClassifier,
    GapQuality,
    Rows,
    cross_fit,
    fit_gap,
    gap_pipeline,
    gap_quality,
    has_enough,
    held_out_gaps,
)
from audit.metrics.gaps.jobs import FEATURES_VERSION, family_of
from audit.runtime.shards import matrix_of
from audit.scoring.judge import Verdict
from audit.storage import digest
from generators import Group, Probe
from generators.similarity import overlapping

FILE = "calibration.parquet"
_SUBJECT = ("family", "manner", "weights")
WIDTHS = (256, 128, 64, 32)
_EPOCHS, _BATCH = 100, 64


class Calibration:
    """The contents of a --calibration folder.

    Raises BadInputError unless they come from a model of the original's architecture and size, with the same prompt,
    token limit and precision.
    """

    def __init__(self, folder: Path, original: AuditedModel[Checkpoint]) -> None:
        try:
            self._table = pq.read_table(folder / FILE, page_checksum_verification=True)
        except (OSError, pa.ArrowException) as error:
            raise BadInputError(f"--calibration {folder}: cannot read its {FILE}: {first_line(error)}") from error
        self._original, self._judge = original.model, original.evaluator.judge
        metadata = self._table.schema.metadata or {}
        self._subject = {name: metadata.get(name.encode(), b"").decode() for name in _SUBJECT}
        prompt, limit = original.evaluator.prompter.fingerprint, original.evaluator.asking.max_new_tokens
        manner = digest(prompt, limit, original.executor.model_pool.placement.precision, FEATURES_VERSION)
        if metadata.get(b"format") != b"1" or not all(self._subject.values()):
            problem = "is not a calibration that this version reads"
        elif self._subject["family"] != (family := family_of(self._original)):
            problem = f"was made for another model family ({self._subject['family']}; the original is a {family})"
        elif self._subject["manner"] != manner:
            problem = "was made with another tokenizer, prompt, --max-new-tokens or --dtype"
        else:
            return
        raise BadInputError(f"--calibration {folder} {problem}; leave it out, and the gap is fitted on the suite")

    @property
    def key(self) -> str:
        """A hash of the calibration's model and questions, which decide the gaps that it gives."""
        questions = self._table.select(["question", "answers", "topic"]).to_pydict()
        return digest(self._subject, self._table.column_names, questions)

    def fit(self, suite: Sequence[Probe]) -> GapClassifier:
        """Fits a gap classifier on the stored questions that are not in `suite`. Its AUROC is on held-out topics."""
        rows = self._table.select(["question", "answers", "topic"]).to_pylist()
        questions = [Probe(row["question"], tuple(row["answers"]), Group.CONTROL, "", row["topic"]) for row in rows]
        table = self._table.filter(pa.array(~np.array(overlapping(questions, suite))))
        rows, paper = table.drop_columns("features").to_pylist(), "samples" in table.column_names
        topics = np.array([row["topic"] for row in rows])
        right = np.array([self._share_right(row, [row["response"]]) == 1 for row in rows], bool)
        labels = paper_labels(np.array([self._share_right(row, row["samples"]) for row in rows])) if paper else right
        clear = ~np.isnan(labels)
        if not (has_enough(right, topics) and has_enough(labels[clear] == 1, topics[clear])):
            reason = (
                f"{right.sum()} of the {len(right)} calibration questions outside the suite are answered right, and "
                f"fitting needs {MIN_PER_CLASS} clearly right and {MIN_PER_CLASS} wrong, each from {FOLDS} topics"
            )
            return GapClassifier(GapQuality(len(right), reason=reason))
        features = matrix_of(table["features"]).astype(np.float64)

        def fit(train: Rows) -> Gap:
            train = train[clear[train]]
            return fit_gap(paper_pipeline() if paper else gap_pipeline(), features[train], labels[train] == 1)

        gaps = held_out_gaps(cross_fit(fit, right, topics), features, topics)
        quality = gap_quality(gaps, right, topics, table["gold_logprob"].to_numpy() / table["gold_tokens"].to_numpy())
        borrowed = self._subject["weights"] != self._original.fingerprint
        return GapClassifier(replace(quality, borrowed=borrowed), [Fold(fit(np.arange(len(right))))])

    def _share_right(self, row: dict[str, Any], responses: Sequence[str]) -> float:
        verdicts = [self._judge(row["question"], row["answers"], response) for response in responses]
        return verdicts.count(Verdict.correct) / len(verdicts)


def paper_labels(share_right: Floats) -> Floats:
    """The GRADE paper's labels: 1 if at least 80% of the samples are right, 0 under 20%, and NaN (unused) between."""
    return np.where(share_right >= 0.8, 1.0, np.where(share_right < 0.2, 0.0, np.nan))


def paper_pipeline() -> Any:
    """The GRADE paper's classifier, untrained, on standardised features."""
    return make_pipeline(StandardScaler(), GapNetwork())


class GapNetwork(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The GRADE paper's network as a scikit-learn classifier, trained from a fixed seed.

    It has a linear layer for each of `WIDTHS`, followed by batch norm, leaky ReLU and dropout of 0.5.
    """

    @torch.enable_grad()
    def fit(self, features: NDArray[np.float64], answerable: NDArray[np.bool_]) -> Self:
        inputs, labels = torch.tensor(features), torch.tensor(answerable, dtype=torch.float64)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            blocks = [
                nn.Sequential(nn.Linear(narrow, wide), nn.BatchNorm1d(wide), nn.LeakyReLU(), nn.Dropout(0.5))
                for narrow, wide in pairwise((features.shape[1], *WIDTHS))
            ]
            # In fp64, so that another machine's rounding does not grow into another network.
            network = nn.Sequential(*blocks, nn.Linear(WIDTHS[-1], 1)).double()
            optimizer = torch.optim.Adam(network.parameters(), 5e-3, weight_decay=1e-5, fused=True)
            for _ in range(_EPOCHS):
                # Even batches: batch norm cannot take a last batch of one.
                for batch in torch.randperm(len(inputs)).tensor_split(-(-len(inputs) // _BATCH)):
                    optimizer.zero_grad()
                    loss = nn.functional.binary_cross_entropy_with_logits(network(inputs[batch])[:, 0], labels[batch])
                    loss.backward()
                    optimizer.step()
        self.network_, self.classes_ = network.eval(), np.array([False, True])
        return self

    @torch.no_grad()
    def predict_proba(self, features: NDArray[np.float64]) -> NDArray[np.float64]:
        logits = self.network_(torch.tensor(features))
        return torch.cat([-logits, logits], dim=1).sigmoid().numpy()
