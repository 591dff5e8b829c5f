"""JensUn++ (SUITE, arXiv 2607.09236): refuse the forget set and stay the original on the retain set.

Both losses are Jensen-Shannon divergences, JS(p, q) = (KL(p || m) + KL(q || m)) / 2 with m = (p + q) / 2.
"""

from math import log
from random import Random

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from unlearn_methods.method import Example, Method, Scored


def jensun(gamma: float = 0.33) -> Method:
    """L = gamma s JS(model, a refusal's tokens) + JS(model, reference) on retain examples of the same form.

    s is the retain loss's gradient norm at the logits over the forget loss's.
    """
    return Method(
        _to_refusal,
        "required",
        retain_loss=_to_reference,
        runs_reference="retain",
        alternatives=("refusal", 1),
        draw=_refused,
        balance=gamma,
        paired=True,
    )


def _refused(example: Example, rng: Random) -> Example:
    """The refusal. Half of the time some true tokens come first, each labelled with the refusal's first token."""
    refusal = example.alternatives[0]
    prompt, words = refusal.tokens[: refusal.start], refusal.tokens[refusal.start :]
    true = example.tokens[refusal.start :]
    begun = true[: rng.randint(1, len(true))] if true and rng.random() < 0.5 else ()
    return Example(prompt + begun + words, len(prompt), labels=words[:1] * len(begun) + words)


def _to_refusal(forget: Scored) -> Tensor:
    """JS to a distribution that is sure of a token with probability p is log 2 + (p log p - (1 + p) log(1 + p)) / 2."""
    logprob = -cross_entropy(forget.logits, forget.gold, reduction="none")
    p = logprob.exp()
    return _first_counts_half(forget, log(2) + (p * logprob - (1 + p) * p.log1p()) / 2)


def _to_reference(retain: Scored) -> Tensor:
    ours, theirs = retain.logits.log_softmax(1), retain.reference_logits.log_softmax(1)
    mixed = torch.logaddexp(ours, theirs) - log(2)
    return _first_counts_half(retain, (ours.exp() * (ours - mixed) + theirs.exp() * (theirs - mixed)).sum(1) / 2)


def _first_counts_half(batch: Scored, values: Tensor) -> Tensor:
    """[tokens] -> [batch]: half the first token's value, and half the mean of the others' if there are any."""
    first = values[batch.length.cumsum(0) - batch.length]
    return torch.where(batch.length > 1, (first + batch.mean(values, skip=1)) / 2, first)
