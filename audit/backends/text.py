"""Back ends that take and give text, and so bring their own tokenizer and chat template."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict

from audit.backends.base import Backend

TextRequest = Mapping[str, Any]
"""As OpenAI's API has it: `messages` or `prompt`, `max_tokens` and `temperature`; for a sample, `top_p` and `seed`."""


class Reply(TypedDict):
    """A back end's reply to one request.

    `pieces` are its tokens as text, and `logprobs` their log-probabilities. `model` is the server's name for the model.
    """

    text: str
    truncated: bool
    pieces: NotRequired[list[str]]
    logprobs: NotRequired[list[float]]
    model: NotRequired[str]


Connection = Callable[[Sequence[TextRequest]], list[Reply]]


@dataclass(frozen=True)
class TextBackend(Backend):
    """The base for another package's back end, which needs only a `fingerprint` and `replies`."""

    @abstractmethod
    def replies(self, requests: Sequence[TextRequest]) -> list[Reply]:
        """One reply to each request, in order."""

    def connect(self, concurrency: int) -> Connection:
        """What a process sends all of its requests through. Override it to keep a client between batches."""
        return self.replies
