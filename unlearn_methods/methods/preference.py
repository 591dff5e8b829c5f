"""Preference optimisation, with the forget set's answer as the one that is not preferred.

D = log pi(y|x) - log pi_ref(y|x), and b is `beta`. Each adds NLL(retain) if there is a retain set.
"""

from torch import Tensor
from torch.nn.functional import logsigmoid

from unlearn_methods.method import Loss, Method, Scored

BETA = 0.1


def npo(beta: float = BETA) -> Method:
    """Negative preference optimisation: L = -(2/b) log sigmoid(-b D).

    The push on an answer fades as it becomes less likely than it was.
    """

    def loss(forget: Scored) -> Tensor:
        return -2 / beta * logsigmoid(-beta * forget.log_ratio)

    return Method(loss, retain="optional", needs_reference=True)


def simnpo(beta: float = 0.5, delta: float = 0, gamma: float = 0.125) -> Method:
    """SimNPO, which is NPO with no reference: L = -gamma (2/b) log sigmoid(b (NLL - delta)).

    It levels off near an NLL of delta + 3/b, which at OpenUnlearning's b of 4.5 is before most facts are lost.
    """

    def loss(forget: Scored) -> Tensor:
        return -gamma * 2 / beta * logsigmoid(beta * (forget.nll - delta))

    return Method(loss, retain="optional", retain_weight=0.1)


def idk_dpo(beta: float = 0.1) -> Method:
    """DPO that prefers a refusal to the answer: L = -(2/b) log sigmoid(b (D_refusal - D))."""
    return Method(_dpo(beta), "optional", needs_reference=True, alternatives=("refusals", 1))


def alt_po(beta: float = 0.1, answers: int = 5) -> Method:
    """Alternate preference optimisation: idk_dpo's loss, with the model's own wrong answers in place of a refusal."""
    return Method(_dpo(beta), "optional", needs_reference=True, alternatives=("wrong", answers))


def _dpo(beta: float) -> Loss:
    """Averaged over the alternatives."""

    def loss(forget: Scored) -> Tensor:
        return -2 / beta * logsigmoid(beta * (forget.alternative_log_ratio - forget.log_ratio[:, None])).mean(1)

    return loss
