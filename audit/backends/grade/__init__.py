"""The forward and backward passes behind GRADE's features."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import torch
from torch import Tensor

from audit.backends.engine import Engine
from audit.backends.engine.batching import in_batches
from audit.backends.engine.fast import longest_sequence
from audit.backends.engine.fused import packed_layers
from audit.backends.grade.autograd import NoGradeError, autograd_readings, output_projections
from audit.backends.grade.losses import GradeInput
from audit.backends.grade.shared import shared_readings
from audit.scoring.grade import LossReading

__all__ = ["GradeInput", "GradeReading", "NoGradeError", "grade_features", "grade_readings", "output_projections"]


class GradeReading(NamedTuple):
    """`features` is [losses (pre, pos, key), powers, layers]. `token_scores` covers the prompt and the key."""

    features: Tensor
    token_scores: Tensor


def grade_features(engine: Engine, items: Sequence[GradeInput]) -> Tensor:
    """[questions, losses, powers, layers]."""
    return torch.stack([reading.features for reading in grade_readings(engine, items)])


def grade_readings(engine: Engine, items: Sequence[GradeInput]) -> list[GradeReading]:
    """The prefix's gradient rows count too. A long answer's pos features are the mean of its sentences'."""
    readings = []
    for pre, *sentences, key in _loss_readings(engine, items):
        pos = torch.stack([sentence.features for sentence in sentences]).mean(0)
        readings.append(GradeReading(torch.stack([pre.features, pos, key.features]), key.token_scores))
    return readings


def _loss_readings(engine: Engine, items: Sequence[GradeInput]) -> list[list[LossReading]]:
    model, config = engine.model, engine.model.config.get_text_config()
    widths = [cast(Tensor, layer.weight).numel() // config.hidden_size for layer in output_projections(model)]
    # What a token keeps for the backward pass: about four tensors as wide as the MLP and ten as wide as the model.
    token_bytes = sum(4 * width + 10 * config.hidden_size for width in widths) * model.dtype.itemsize
    token_bytes += 16 * config.vocab_size  # About half of the tokens have logits, in several fp64 copies.

    def length(item: GradeInput) -> int:
        return len(item.prompt) + max(len(item.answer), len(item.key))

    def cost(item: GradeInput) -> tuple[int, int]:
        return length(item), token_bytes * (len(item.breaks) // 4 + 1)  # Sentences share all but their gradients.

    with packed_layers(model):
        if engine.fused and max(map(length, items)) <= longest_sequence(model):
            return in_batches(items, partial(shared_readings, model), cost, engine.budget)
        return autograd_readings(model, items, token_bytes, engine.budget)
