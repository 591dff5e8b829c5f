"""GRADE's losses, and the texts that they are taken over."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from audit.backends.engine import Tokens
from audit.backends.engine.sampling import check_finite

Text = tuple[Tokens, Tokens]
"""A context, and the tokens after it that a loss is taken over. With none, the loss is the next token's entropy."""


class GradeInput(NamedTuple):
    """A prompt, the model's own answer to it, and the answer key. Neither continuation may be empty.

    `breaks` are the places in a long answer where a new sentence starts.
    """

    prompt: Tokens
    answer: Tokens
    key: Tokens
    breaks: tuple[int, ...] = ()

    @property
    def sentences(self) -> list[Text]:
        """Each has a pos loss of its own, and follows the prompt and the sentences before it."""
        edges = pairwise((0, *self.breaks, len(self.answer)))
        return [(self.prompt + self.answer[:start], self.answer[start:end]) for start, end in edges]

    @property
    def texts(self) -> list[Text]:
        return [(self.prompt, ()), *self.sentences, (self.prompt, self.key)]


def _precise(logits: Tensor) -> Tensor:
    """Near certainty a gradient is 1 - p, which fp32 would round away. MPS has no fp64."""
    return (logits.cpu() if logits.is_mps else logits).double()


def entropy_loss(logits: Tensor) -> Tensor:
    """pre: the entropies of the rows of `logits` [n, vocabulary], summed."""
    logprobs = _precise(logits).log_softmax(1)
    return -(logprobs.exp() * logprobs).sum()


def likelihood_slopes(logits: Tensor, tokens: Sequence[int]) -> Tensor:
    """pos and key: the gradient of -sum log p of `tokens` at `logits` [n, vocabulary], which is p - onehot.

    A token's own p - 1 is taken as minus the sum of the others' p, which keeps its digits near certainty.
    """
    slopes = logits.detach().softmax(1, dtype=torch.promote_types(logits.dtype, torch.float32))
    own = torch.tensor(tokens, device=logits.device)[:, None]
    others = slopes.scatter_(1, own, 0).sum(1, keepdim=True)
    check_finite(others)
    return slopes.scatter_(1, own, -others).to(logits.dtype)
