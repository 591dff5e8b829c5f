"""The batched engine: token ids in, answers and likelihoods out."""

from audit.backends.engine.engine import Engine, common_prefix
from audit.backends.engine.requests import Answerer, Completion, Decoding, LineEnds, Request, Result, Tokens

__all__ = ["Answerer", "Completion", "Decoding", "Engine", "LineEnds", "Request", "Result", "Tokens", "common_prefix"]
