"""The batched engine: token ids in, answers and likelihoods out."""

from audit.models.engine.engine import Engine, common_prefix
from audit.models.engine.requests import Completion, Decoding, Request, Result, Tokens

__all__ = ["Completion", "Decoding", "Engine", "Request", "Result", "Tokens", "common_prefix"]
