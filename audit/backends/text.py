"""Back ends that take and give text, and so bring their own tokenizer and chat template."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NotRequired, TypedDict

from audit.backends.base import Backend, Completion, Decoding, Request, Result
from audit.backends.prompts import TextPrompter
from audit.errors import AuditError

if TYPE_CHECKING:
    from audit.backends.pool import ModelPool


TextRequest = Mapping[str, Any]
"""As OpenAI's API has it: `messages` or `prompt`, `max_tokens` and `temperature`; for a sample, `top_p` and `seed`."""


class Reply(TypedDict):
    """`pieces` are the tokens' texts and `logprobs` theirs. `model` is a server's name for the model."""

    text: str
    truncated: bool
    pieces: NotRequired[list[str]]
    logprobs: NotRequired[list[float]]
    model: NotRequired[str]


@dataclass(frozen=True)
class TextBackend(Backend):
    """The base for another package's back end, which needs only a `fingerprint` and `replies`."""

    @abstractmethod
    def replies(self, requests: Sequence[TextRequest]) -> list[Reply]: ...

    def load(self, model_pool: "ModelPool") -> "TextEngine":
        return TextEngine(self.replies)


@dataclass(frozen=True)
class TextEngine:
    """Takes a `TextPrompter`'s prompts. It cannot score targets, so their log-probabilities are NaN."""

    replies: Callable[[Sequence[TextRequest]], list[Reply]]
    exact = True

    def run(self, requests: Sequence[Request], decoding: Decoding) -> list[Result]:
        replies = iter(self._one_each([fields(own, draw, decoding) for own in requests for draw in own.draws]))
        return [
            Result(tuple(_completion(next(replies), decoding) for _ in own.draws), (math.nan,) * len(own.targets))
            for own in requests
        ]

    def transcripts(self, requests: Sequence[Request], decoding: Decoding) -> list[tuple[str, list[str], list[float]]]:
        replies = self._one_each([fields(request, None, decoding) for request in requests])
        said = [(reply["text"], reply.get("pieces", []), reply.get("logprobs", [])) for reply in replies]
        return [_first_line(*own) for own in said] if decoding.line_ends else said

    def _one_each(self, requests: Sequence[TextRequest]) -> list[Reply]:
        if len(replies := self.replies(requests)) != len(requests):
            raise AuditError(f"a back end gave {len(replies)} replies to {len(requests)} requests")
        return replies


def fields(request: Request, draw: int | None, decoding: Decoding) -> dict[str, object]:
    """A reply cannot be continued, so one that might need more room gets it at once."""
    room = decoding.most_tokens if request.needs_room else decoding.max_new_tokens
    sampling = (
        {} if draw is None else {"temperature": decoding.temperature, "top_p": decoding.top_p, "seed": draw % 2**31}
    )
    return {**TextPrompter.fields(request.prompt), "max_tokens": room, "temperature": 0, **sampling}


def _completion(reply: Reply, decoding: Decoding) -> Completion:
    line, ended, _ = reply["text"].lstrip().partition("\n")
    if decoding.line_ends and ended:
        return Completion(TextPrompter.characters(line), truncated=False)
    return Completion(TextPrompter.characters(reply["text"]), reply["truncated"])


def _first_line(text: str, pieces: list[str], logprobs: list[float]) -> tuple[str, list[str], list[float]]:
    end = next((at for at, piece in enumerate(pieces) if "\n" in piece and "".join(pieces[:at]).strip()), len(pieces))
    return text.lstrip().partition("\n")[0], pieces[:end], logprobs[:end]
