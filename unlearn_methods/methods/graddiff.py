"""Gradient difference: L = -NLL(forget) + NLL(retain)."""

from unlearn_methods.method import Method
from unlearn_methods.methods.ga import ascent

GRADDIFF = Method(ascent, retain="required")
