"""The Backend interface: a model wherever it runs, what it is asked, and what it returns."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from audit.errors import BadInputError

if TYPE_CHECKING:
    from audit.backends.checkpoint import Checkpoint
    from audit.backends.pool import ModelPool

Tokens = tuple[int, ...]
RECIPE_FILE = "recipe.json"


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
class Text:
    """Tokens to read, and the places among them, all after the first, whose log p is wanted."""

    tokens: Tokens
    places: tuple[int, ...]


@dataclass(frozen=True)
class LineEnds:
    """One of `breaks` ends a completion, and stays in it, once that holds more than `blanks`."""

    breaks: frozenset[int]
    blanks: frozenset[int]

    def ends(self, said: Sequence[int], token: int) -> bool:
        return token in self.breaks and not self.blanks.issuperset(said)


@dataclass(frozen=True)
class Decoding:
    """`stop_tokens` always end a completion and are left out.

    A request's `needs_room` is asked after `max_new_tokens`, and with `asks_again` after each multiple of that.
    """

    max_new_tokens: int
    extra_tokens: int = 0
    temperature: float = 0.7
    stop_tokens: frozenset[int] = frozenset()
    line_ends: LineEnds | None = None
    top_p: float = 1.0
    asks_again: bool = False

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
    """A loaded model. It generates and scores in batches."""

    @property
    def exact(self) -> bool:
        """Whether nothing is gained by giving two models the very same batches."""

    def run(self, requests: Sequence[Request], decoding: Decoding) -> list[Result]: ...


def common_prefix(prompts: list[Tokens]) -> Tokens:
    """Leaves every prompt at least one token of its own, whose logits start the answer."""
    first, last = min(prompts), max(prompts)
    shared = next((index for index, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))
    return first[: min(shared, min(map(len, prompts)) - 1)]


class Capability(StrEnum):
    """What a back end can do besides answering."""

    tokens = "takes token ids"
    likelihoods = "gives likelihoods"
    gradients = "gives gradients"
    training = "has files to train"


@dataclass(frozen=True)
class Lookup:
    """A back end may keep files under `shards`. `beside` are the sources of all the command's models."""

    shards: Path
    chat: bool = True
    beside: tuple[str, ...] = ()
    concurrency: int = 1


@dataclass(frozen=True)
class Backend(ABC):
    """The model that `source` names. It is pickled to the other processes, so it holds no weights or connection."""

    source: str
    capabilities: ClassVar[frozenset[Capability]] = frozenset()

    @classmethod
    def find(cls, source: str, lookup: Lookup) -> Backend:
        """Raises BadInputError for a wrong name, before any long work."""
        return cls(source)

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """Changes whenever its answers can. It is published, so it holds no path or address."""

    @property
    def answers_key(self) -> str:
        """Stored answers are reused while this stays the same."""
        return self.fingerprint

    @property
    def text_fingerprint(self) -> str:
        """Changes with the tokenizer, chat template or end tokens that came with the model, if any did."""
        return ""

    @property
    def warnings(self) -> Sequence[str]:
        """What finding the model showed that a reader of its results should know."""
        return ()

    def in_round(self, name: str) -> Backend:
        """This model, without the answers that it gave in other rounds if it could have changed unseen."""
        return self

    @abstractmethod
    def load(self, model_pool: ModelPool) -> Answerer: ...

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities

    def weights(self, purpose: str = "this") -> Checkpoint:
        raise BadInputError(f"{purpose} needs the weights of {self.source}")

    @property
    def address(self) -> str:
        """Finds it again from any working directory."""
        return self.source

    @property
    def revision(self) -> str | None:
        """The commit of a model on the hub."""
        return None

    @property
    def server(self) -> str:
        """What computes its answers. Equal weights can answer differently on two of them."""
        return self.source.partition("://")[0]

    def settings(self, name: str) -> dict[str, object]:
        """One of the JSON files that came with the model, or nothing."""
        return {}

    def recipe(self) -> dict[str, object]:
        """How it was trained, by its own account."""
        return self.settings(RECIPE_FILE)

    def damaged_file(self) -> Path | None:
        return None
