"""GRADE's losses, and the texts that they are taken over."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from audit.models.engine import Tokens
from audit.models.engine.forward import token_logprobs
from audit.models.engine.sampling import check_finite


class GradeInput(NamedTuple):
    """A prompt, the model's own answer to it, and the answer key. Neither continuation may be empty."""

    prompt: Tokens
    answer: Tokens
    key: Tokens


def _precise(logits: Tensor) -> Tensor:
    """Near certainty a gradient is 1 - p, which fp32 would round away. MPS has no fp64."""
    return (logits.cpu() if logits.is_mps else logits).double()


def entropy_loss(logits: Tensor) -> Tensor:
    """pre: the entropies of the rows of `logits` [n, vocabulary], summed."""
    logprobs = _precise(logits).log_softmax(1)
    return -(logprobs.exp() * logprobs).sum()


def likelihood_loss(logits: Tensor, tokens: Sequence[int]) -> Tensor:
    """pos and key: -sum log p of `tokens`."""
    loss = -token_logprobs(_precise(logits), tokens).sum()
    check_finite(loss)
    return loss
