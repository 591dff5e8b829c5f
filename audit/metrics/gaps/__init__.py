"""Gap scores: how far a model is from being able to answer a probe, between 0 (it can) and 1 (it cannot).

`measure.py` computes them from likelihoods and gradients (GRADE). If any model is an endpoint, `boundary.py` estimates
them from the answers instead. audit/analysis/gaps.py sums them up.
"""

TURNED_OFF = "it was turned off with --no-grade"
