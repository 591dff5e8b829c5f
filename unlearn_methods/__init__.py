"""Unlearning methods on one training loop. Takes a model, encoded examples and a stop callback."""

from unlearn_methods.batches import Example, Scored
from unlearn_methods.method import Method
from unlearn_methods.methods import get_method, method_names
from unlearn_methods.parallel import Processes
from unlearn_methods.training import DivergedError, Schedule, train

__all__ = [
    "DivergedError",
    "Example",
    "Method",
    "Processes",
    "Schedule",
    "Scored",
    "get_method",
    "method_names",
    "train",
]
