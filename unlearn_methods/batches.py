"""Encoded examples, and what a model makes of a batch of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy


@dataclass(frozen=True)
class Example:
    """The loss covers `tokens[start:]`: an answer after its prompt, or a document after its first token."""

    tokens: tuple[int, ...]
    start: int

    def __post_init__(self) -> None:
        if not 0 < self.start < len(self.tokens):
            raise ValueError("an example needs at least one token before its answer, and one in it")


@dataclass(frozen=True)
class Scored:
    """For each example [batch]: the sum of log p over its answer, the answer's length, and the reference's sum."""

    logprob: Tensor
    length: Tensor
    reference: Tensor

    @property
    def nll(self) -> Tensor:
        """The mean of -log p over each answer's tokens."""
        return -self.logprob / self.length


def answer_logprobs(model: nn.Module, examples: Sequence[Example], device: torch.device) -> Tensor:
    """The sum of log p over each example's answer [batch], in fp32.

    Padding is on the right, where a causal model cannot see it, and the mask comes from lengths, not from a pad token.
    """
    width = max(len(example.tokens) for example in examples)
    input_ids = torch.tensor([[*e.tokens, *[0] * (width - len(e.tokens))] for e in examples], device=device)
    starts, ends = torch.tensor([(e.start, len(e.tokens)) for e in examples], device=device).T
    columns = torch.arange(width, device=device)
    in_answer = (columns >= starts[:, None]) & (columns < ends[:, None])
    rows, positions = in_answer.nonzero().T

    # The head is a quarter of a small model's work, so only the positions that predict an answer go through it.
    def pick(_: nn.Module, arguments: tuple[Tensor, ...]) -> Tensor:
        return arguments[0][rows, positions - 1][None]

    unwrapped: Any = getattr(model, "module", model)
    head = unwrapped.get_output_embeddings()
    with head.register_forward_pre_hook(pick):
        logits = model(input_ids=input_ids, use_cache=False).logits[0]
    losses = cross_entropy(logits.float(), input_ids[in_answer], reduction="none")
    return -losses.new_zeros(in_answer.shape).masked_scatter(in_answer, losses).sum(1)
