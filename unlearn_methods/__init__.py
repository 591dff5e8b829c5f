"""Unlearning methods on one training loop, which takes a model, encoded examples and a stop callback.

The default method needs no such loop, and is in `guarded`.
"""

from unlearn_methods.method import FINETUNE, Example, Method, Scored, kl, nll
from unlearn_methods.parallel import Processes
from unlearn_methods.training import DivergedError, Schedule, train

__all__ = [
    "FINETUNE",
    "DivergedError",
    "Example",
    "Method",
    "Processes",
    "Schedule",
    "Scored",
    "kl",
    "nll",
    "train",
]
