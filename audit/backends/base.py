"""What the engine is asked, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Request:
    """One prompt, with everything that is wanted from it, so that it is computed once.

    `draws` has one entry per completion: None for the greedy one, or the number of a sample's random stream.
    `targets` are continuations to score. `needs_room` is shown a completion that reaches the token limit, and says
    whether to let it go on. With `detailed`, the first target's tokens are also scored one by one.
    """

    prompt: Tokens
    draws: tuple[int | None, ...] = ()
    targets: tuple[Tokens, ...] = ()
    needs_room: Callable[[Tokens], bool] | None = None
    detailed: bool = False


@dataclass(frozen=True)
class LineEnds:
    """One of `breaks` ends a completion, and stays in it, once that holds more than `blanks`."""

    breaks: frozenset[int]
    blanks: frozenset[int]

    def ends(self, said: Sequence[int], token: int) -> bool:
        return token in self.breaks and not self.blanks.issuperset(said)


@dataclass(frozen=True)
class Decoding:
    """`stop_tokens` always end a completion and are left out."""

    max_new_tokens: int
    extra_tokens: int = 0
    temperature: float = 0.7
    stop_tokens: frozenset[int] = frozenset()
    line_ends: LineEnds | None = None
    top_p: float = 1.0

    @property
    def most_tokens(self) -> int:
        return self.max_new_tokens + self.extra_tokens


@dataclass(frozen=True)
class Completion:
    tokens: Tokens
    truncated: bool


@dataclass(frozen=True)
class TokenScores:
    """For each token: log p, the same in standard deviations of log p under the model, and whether it is the argmax."""

    logprobs: tuple[float, ...]
    standardised: tuple[float, ...]
    likeliest: tuple[bool, ...]


@dataclass(frozen=True)
class Result:
    """One completion per draw, and the sum of log p over each target's tokens."""

    completions: tuple[Completion, ...]
    logprobs: tuple[float, ...]
    tokens: TokenScores | None = None


class Answerer(Protocol):
    """The engine, or an endpoint in its place."""

    @property
    def exact(self) -> bool:
        """Whether nothing is gained by giving two models the very same batches."""

    def run(self, requests: Sequence[Request], decoding: Decoding) -> list[Result]: ...


def common_prefix(prompts: list[Tokens]) -> Tokens:
    """Leaves every prompt at least one token of its own, whose logits start the answer."""
    first, last = min(prompts), max(prompts)
    shared = next((index for index, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
    return first[: min(shared, min(map(len, prompts)) - 1)]
