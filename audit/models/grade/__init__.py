"""The forward and backward passes behind GRADE's features."""

from collections.abc import Sequence
from functools import partial
from typing import cast

import torch
from torch import Tensor

from audit.models.engine import Engine
from audit.models.engine.batching import in_batches
from audit.models.engine.fitness import longest_sequence
from audit.models.grade.autograd import NoGradeError, autograd_features, output_projections
from audit.models.grade.losses import GradeInput
from audit.models.grade.shared import shared_features
from audit.models.packing import packed_layers

__all__ = ["GradeInput", "NoGradeError", "grade_features", "output_projections"]


def grade_features(engine: Engine, items: Sequence[GradeInput]) -> Tensor:
    """[questions, losses (pre, pos, key), powers, layers]. The prefix's gradient rows count too."""
    model, config = engine.model, engine.model.config.get_text_config()
    widths = [cast(Tensor, layer.weight).numel() // config.hidden_size for layer in output_projections(model)]
    # What a token keeps for the backward pass: about four tensors as wide as the MLP and ten as wide as the model.
    token_bytes = sum(4 * width + 10 * config.hidden_size for width in widths) * model.dtype.itemsize
    token_bytes += 16 * config.vocab_size  # About half of the tokens have logits, in several fp64 copies.

    def length(item: GradeInput) -> int:
        return len(item.prompt) + max(len(item.answer), len(item.key))

    with packed_layers(model):
        if engine.fused and max(map(length, items)) <= longest_sequence(model):
            work = partial(shared_features, model)
            return torch.stack(in_batches(items, work, lambda item: (length(item), token_bytes), engine.budget))
        return autograd_features(model, items, token_bytes, engine.budget)
