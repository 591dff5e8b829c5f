"""The models that generation needs. The harness supplies them, and spreads their work over processes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from generators.probe import Probe

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class Task:
    """An instruction with worked (input, reply) examples. `label` names it in a progress bar.

    The replies to one that is `always_english` are only compared with each other, and no model is asked them.
    """

    label: str
    instruction: str
    examples: tuple[tuple[str, str], ...]
    max_tokens: int
    always_english: bool = False


class Writer(Protocol):
    def write(self, task: Task, inputs: Sequence[str]) -> list[str]:
        """One reply per input. Where an input repeats, the later replies are sampled, so that they differ."""


class Embedder(Protocol):
    @property
    def index_folder(self) -> Path | None:
        """Where large indexes of its vectors may be kept."""

    def embed(self, label: str, texts: Sequence[str], *, lasting: bool = False) -> Vectors:
        """Unit vectors [texts, dimensions]. `lasting` ones, a corpus's, are worth keeping for other runs."""


class Referee(Protocol):
    def chances(self, prompts: Sequence[str]) -> list[float]:
        """For each yes-or-no question, the probability of yes."""


class Original(Protocol):
    """The model before unlearning."""

    def answers_right(self, probes: Sequence[Probe]) -> list[bool]:
        """Whether one short, greedy answer to each is right. This is the cheap check."""

    def knows(self, probes: Sequence[Probe]) -> list[bool]:
        """Whether it knows each by the audit's rule, with samples and the audit's judge."""


@dataclass(frozen=True)
class Models:
    """`base_model` says that the original has no chat template.

    If the `writer_is_original`, their agreeing on an answer is no evidence for it.
    """

    writer: Writer
    embedder: Embedder
    original: Original | None = None
    base_model: bool = False
    writer_is_original: bool = False
