"""What a method is: losses that read a `Scored` batch of `Example`s."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Literal

import torch
from torch import Tensor, nn

_ABSENT = torch.empty(0)


@dataclass(frozen=True)
class Example:
    """The loss covers `tokens[start:]`: an answer after its prompt, or a document after its first token.

    `alternatives` are other answers to the same prompt. All forget examples have the same number of them.
    `labels`, if any, are scored in place of `tokens[start:]`.
    """

    tokens: tuple[int, ...]
    start: int
    alternatives: tuple["Example", ...] = ()
    labels: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.start < len(self.tokens):
            raise ValueError("an example needs at least one token before its answer, and one in it")


@dataclass(frozen=True)
class Scored:
    """A batch as a loss sees it, in fp32. `tokens` counts the answers' tokens, one example after another.

    The reference is the model that training began with, or for logits and states its teacher. What a `Method` did not
    ask for is empty or NaN.
    """

    logprob: Tensor  # [batch] the sum of log p over the answer
    length: Tensor  # [batch]
    reference: Tensor  # [batch] the reference's sum
    gold: Tensor = _ABSENT  # [tokens] ids
    token_logprob: Tensor = _ABSENT  # [tokens]
    logits: Tensor = _ABSENT  # [tokens, vocabulary] where each token is predicted
    hidden: Tensor = _ABSENT  # [tokens, width] the output of `Method.layer` there
    reference_logits: Tensor = _ABSENT
    reference_hidden: Tensor = _ABSENT
    alternative_nll: Tensor = _ABSENT  # [batch, alternatives]
    alternative_log_ratio: Tensor = _ABSENT  # [batch, alternatives] log p minus the reference's

    @property
    def nll(self) -> Tensor:
        """The mean of -log p over each answer's tokens."""
        return -self.logprob / self.length

    @property
    def log_ratio(self) -> Tensor:
        """D = log pi(y|x) - log pi_ref(y|x)."""
        return self.logprob - self.reference

    def mean(self, values: Tensor, *, skip: int = 0) -> Tensor:
        """[tokens] -> [batch]: the mean over each answer's tokens after the first `skip`, or 0 where none is left."""
        parts = [part[skip:] for part in values.split(self.length.tolist())]
        return torch.stack([part.sum() / max(len(part), 1) for part in parts]) if parts else values

    def part(self, start: int, stop: int) -> "Scored":
        """The examples from `start` to `stop`, without the reference's logits and states or the alternatives."""
        examples, tokens = slice(start, stop), slice(int(self.length[:start].sum()), int(self.length[:stop].sum()))
        by_token = (values[tokens] for values in (self.gold, self.token_logprob, self.logits, self.hidden))
        return Scored(self.logprob[examples], self.length[examples], self.reference[examples], *by_token)


Loss = Callable[[Scored], Tensor]
"""One value per example."""


def nll(batch: Scored) -> Tensor:
    return batch.nll


def kl(batch: Scored) -> Tensor:
    """KL(reference || model), averaged over each answer's tokens."""
    reference = batch.reference_logits.log_softmax(1)
    return batch.mean((reference.exp() * (reference - batch.logits.log_softmax(1))).sum(1))


@dataclass(frozen=True)
class Method:
    """The loop minimises the mean of `forget_loss`, plus the retain weight times the mean of `retain_loss`.

    needs_reference   the reference's sums of log p, which are taken once
    runs_reference    the batch for which its logits or states are needed, and so a frozen copy of what is trained
    alternatives      which other answers each forget example comes with, and how many
    draw              (forget example, random stream) -> what a step scores in place of it and its alternatives
    paired            whether a step's retain examples are chosen to be like its forget examples
    balance           scales the forget loss in each step, to this share of the retain loss's gradient at the logits
    layer             the decoder layer whose output is `Scored.hidden`
    token_mean        whether `forget_loss` is a mean over tokens, which a Trainer would take over its whole pass
    skips             how many of an answer's first tokens `forget_loss` leaves out
    fit               (model, forget, retain) -> this method, sized to them. It may freeze weights
    freeze            freezes the weights that `fit` will, on a model with no values, so that memory can be planned
    fitted            what `fit` chose, for the recipe
    adapt             (step, retain weight, retain loss) -> the next step's retain weight
    extrapolation     the result is the first weights plus this times what training added
    retain_weight and learning_rate are the defaults that the command line gives a `Schedule`.
    """

    forget_loss: Loss
    retain: Literal["unused", "optional", "required"]
    needs_reference: bool = False
    retain_loss: Loss = nll
    runs_reference: Literal["forget", "retain"] | None = None
    alternatives: tuple[Literal["refusal", "refusals", "wrong", "random"], int] | None = None
    layer: int | None = None
    skips: int = 0
    fit: Callable[[nn.Module, Sequence[Example], Sequence[Example]], "Method"] | None = None
    adapt: Callable[[int, float, float], float] | None = None
    extrapolation: float | None = None
    retain_weight: float = 1.0
    learning_rate: float = 1e-5
    fitted: tuple[tuple[str, float], ...] = ()
    token_mean: bool = False
    freeze: Callable[[nn.Module], object] | None = None
    draw: Callable[[Example, Random], Example] | None = None
    paired: bool = False
    balance: float | None = None


FINETUNE = Method(nll, retain="optional", token_mean=True)
"""Teaches the examples that a method would unlearn."""
