"""Gradient ascent on the forget set, and the methods that weigh it, hold it back or take its steps in reverse.

NLL is the mean of -log p over an answer's tokens, and sg stops the gradient.
"""

from torch import Tensor

from unlearn_methods.method import Method, Scored, kl, nll


def ascent(forget: Scored) -> Tensor:
    return -forget.nll


GA = Method(ascent, retain="unused", token_mean=True)
"""Gradient ascent: L = -NLL(forget). Nothing holds the rest of the model in place."""

GRADDIFF = Method(ascent, retain="required", token_mean=True)
"""Gradient difference: L = -NLL(forget) + NLL(retain)."""

GA_KL = Method(ascent, retain="required", retain_loss=kl, runs_reference="retain", token_mean=True)
"""Gradient ascent held by KL: L = -NLL(forget) + KL(reference || model) on the retain set."""


def llmu(gamma: float = 0.5, answers: int = 5) -> Method:
    """LLMU: L = -gamma NLL(forget) + NLL(random answers to the same question) + KL on the retain set."""

    def loss(forget: Scored) -> Tensor:
        return -gamma * forget.nll + forget.alternative_nll.mean(1)

    return Method(
        loss, "required", retain_loss=kl, runs_reference="retain", alternatives=("random", answers), learning_rate=2e-6
    )


def wga(beta: float = 1) -> Method:
    """Weighted gradient ascent: L = mean sg(p)^b log p. A token that is already unlikely is left alone."""

    def loss(forget: Scored) -> Tensor:
        return forget.mean(forget.token_logprob.detach().exp() ** beta * forget.token_logprob)

    return Method(loss, retain="optional", token_mean=True)


def satimp(beta1: float = 1, beta2: float = 1, gamma: float = 0.1) -> Method:
    """SatImp, which weighs by saturation and importance: L = gamma mean sg(p^b1 (1 - p)^b2) log p.

    At OpenUnlearning's b1 of 5, a token is left alone while it is still likely enough to be sampled.
    """

    def loss(forget: Scored) -> Tensor:
        p = forget.token_logprob.detach().exp()
        return gamma * forget.mean(p**beta1 * (1 - p) ** beta2 * forget.token_logprob)

    return Method(loss, retain="optional", token_mean=True, retain_weight=0.01)


def task_vector(scale: float = 2) -> Method:
    """Task-vector negation: fine-tune on the forget set, and then take theta - a (theta_tuned - theta)."""
    return Method(nll, retain="unused", extrapolation=-scale)
