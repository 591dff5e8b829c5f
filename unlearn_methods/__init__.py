"""Unlearning methods on one training loop. Takes a model, encoded examples and a stop callback."""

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
