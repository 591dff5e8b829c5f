"""The models that generation needs. The harness supplies them, and spreads their work over processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Task:
    """An instruction with worked (input, reply) examples. `label` names it in a progress bar."""

    label: str
    instruction: str
    examples: tuple[tuple[str, str], ...]
    max_tokens: int


class Writer(Protocol):
    def write(self, task: Task, inputs: Sequence[str]) -> list[str]:
        """One reply per input. Where an input repeats, the later replies are sampled, so that they differ."""


class Embedder(Protocol):
    @property
    def index_folder(self) -> Path | None:
        """Where large indexes of its vectors may be kept."""

    def embed(self, label: str, texts: Sequence[str], *, lasting: bool = False) -> Vectors:
        """Unit vectors [texts, dimensions]. `lasting` ones, a corpus's, are worth keeping for other runs."""


class Reader(Protocol):
    def read(self, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, float]]:
        """For each (question, passage), the span that answers it and the probability of that span."""


class Referee(Protocol):
    def chances(self, prompts: Sequence[str]) -> list[float]:
        """For each yes-or-no question, the probability of yes."""


class Verifier(Protocol):
    def agrees(self, pairs: Sequence[tuple[str, str]]) -> list[bool]:
        """For each (question, answer), whether a second model gives that answer unprompted."""


@dataclass(frozen=True)
class Models:
    """Without a `verifier` nothing can key a question that has no passage, so the sources of those are not used."""

    writer: Writer
    embedder: Embedder
    reader: Reader
    verifier: Verifier | None = None
