"""Gradient ascent: L = -NLL(forget). Nothing holds the rest of the model in place."""

from torch import Tensor

from unlearn_methods.batches import Scored
from unlearn_methods.method import Method


def ascent(forget: Scored) -> Tensor:
    return -forget.nll


GA = Method(ascent, retain="unused")
