"""The `Backend` interface, which names a model wherever it runs, and the engine's requests and results in tokens."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from pathlib import Path
from typing import Any, ClassVar

Tokens = tuple[int, ...]
RECIPE_FILE, GUARD_FILE = "recipe.json", "guard.jsonl"
# Some chat templates print today's date, which would change every answer overnight.
TEMPLATE_DATE = datetime(2025, 1, 1)
TEMPLATE_SETTINGS: dict[str, Any] = {"enable_thinking": False, "date_string": TEMPLATE_DATE.strftime("%d %b %Y")}


@dataclass(frozen=True)
class Request:
    """One prompt, with everything that is wanted from it, so that it is computed once.

    `draws` has one entry per completion: None for the greedy one, or the number of a sample's random stream.
    `targets` are continuations to score. `wants_more` is shown a completion that reaches the token limit, and says
    whether to let it go on. With `detailed`, the first target's tokens are also scored one by one.

    To go on with a completion, its tokens are put at the end of `prompt`, and `written` counts them. That number is the
    same for all requests of one call.
    """

    prompt: Tokens
    draws: tuple[int | None, ...] = ()
    targets: tuple[Tokens, ...] = ()
    wants_more: Callable[[Tokens], bool] | None = None
    detailed: bool = False
    written: int = 0

    def going_on(self, draw: int | None, tokens: Tokens) -> Request:
        """The request that takes up one of this one's completions, which has come as far as `tokens`."""
        asked = self.prompt[: len(self.prompt) - self.written]
        return Request(asked + tokens, (draw,), wants_more=self.wants_more, written=len(tokens))


@dataclass(frozen=True)
class ScoredText:
    """Tokens for a model to read, and the positions among them whose log p is wanted. Position 0 has none."""

    tokens: Tokens
    places: tuple[int, ...]


@dataclass(frozen=True)
class LineEnds:
    """Ends a completion at its first line break after some text.

    `breaks` are the tokens that hold a line break, and `blanks` those that are only white space.
    """

    breaks: frozenset[int]
    blanks: frozenset[int]

    def ends(self, said: Sequence[int], token: int) -> bool:
        return token in self.breaks and not self.blanks.issuperset(said)


@dataclass(frozen=True)
class Decoding:
    """How long a completion may be, how it is sampled, and what ends it.

    At `max_new_tokens` a request's `wants_more` decides whether it gets the `extra_tokens`. With `checks_repeatedly` it
    decides again at each multiple of that limit. A stop token ends a completion and is left out of it.
    """

    max_new_tokens: int
    extra_tokens: int = 0
    temperature: float = 0.7
    stop_tokens: frozenset[int] = frozenset()
    line_ends: LineEnds | None = None
    top_p: float = 1.0
    checks_repeatedly: bool = False

    @property
    def most_tokens(self) -> int:
        return self.max_new_tokens + self.extra_tokens


@dataclass(frozen=True)
class Completion:
    """`truncated` if a token limit ended it. A `paused` one left its batch early, and the engine resumes it."""

    tokens: Tokens
    truncated: bool
    paused: bool = False


@dataclass(frozen=True)
class TokenScores:
    """For each token: log p, the same in standard deviations of log p under the model, and whether it is the argmax."""

    logprobs: tuple[float, ...]
    standardised: tuple[float, ...]
    likeliest: tuple[bool, ...]


@dataclass(frozen=True)
class RequestResult:
    """One completion per draw, and the sum of log p over each target's tokens."""

    completions: tuple[Completion, ...]
    logprobs: tuple[float, ...]
    tokens: TokenScores | None = None


def common_prefix(prompts: list[Tokens]) -> Tokens:
    """The tokens that all prompts start with. Each keeps at least one after them, whose logits start its answer."""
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
    """What a back end may need to find a model.

    It may keep files under `shards`. `chat` says whether the model will get chat messages, and `beside` are the sources
    of all the command's models.
    """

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
        """Looks the model up. Raises BadInputError for a wrong name, before any long work."""
        return cls(source)

    @property
    @abstractmethod
    def fingerprint(self) -> str:
        """A hash that changes whenever the model's answers can. It is published, so it holds no path or address."""

    @property
    def answers_key(self) -> str:
        """The key under which the model's answers are cached."""
        return self.fingerprint

    @property
    def text_fingerprint(self) -> str:
        """A hash of the model's tokenizer, chat template and end tokens. Empty if a server keeps those."""
        return ""

    @property
    def warnings(self) -> Sequence[str]:
        """What finding the model showed that a reader of its results should know."""
        return ()

    def in_round(self, name: str) -> Backend:
        """This model with a cache of its own for one attempt at an audit, if it could have changed unseen, as a server
        can.
        """
        return self

    def ignores_batches(self, precision: str) -> bool:
        """Whether its answers are the same however prompts are batched, when models are loaded in this precision."""
        return True

    def can(self, capability: Capability) -> bool:
        return capability in self.capabilities

    @property
    def context_length(self) -> int | None:
        """How many tokens the model reads. A server does not say, and refuses a longer prompt when it gets one."""
        return None

    @property
    def parameter_count(self) -> int:
        """How many of its parameters this machine has to hold."""
        return 0

    def weight_bytes(self, item_size: int) -> float:
        """The memory that its weights take on this machine, if models are loaded with `item_size` bytes a number."""
        return self.parameter_count * item_size

    def converted_bytes(self, precision: str) -> float:
        """The size of its files, if loading it in this precision has to convert them."""
        return 0

    @property
    def address(self) -> str:
        """A source that finds the model again from any working directory."""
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
        """How the model was trained, as its own files say."""
        return self.settings(RECIPE_FILE)

    def damaged_file(self) -> Path | None:
        return None
