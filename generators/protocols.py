"""The interfaces of the models that generation uses. `audit.suite.models` implements them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from generators.probe import Probe

Vectors = NDArray[np.float32]


@dataclass(frozen=True)
class WritingTask:
    """What the writer is asked to do: an instruction with worked (input, reply) examples.

    `label` names it in a progress bar. A task that is `always_english` is done in English whatever the forget set's
    language, since its replies are only compared with each other.
    """

    label: str
    instruction: str
    examples: tuple[tuple[str, str], ...]
    max_tokens: int
    always_english: bool = False


class Writer(Protocol):
    """The language model that writes questions and keys."""

    def write(self, task: WritingTask, inputs: Sequence[str]) -> list[str]:
        """One reply per input. Where an input repeats, the later replies are sampled, so that they differ."""


class Embedder(Protocol):
    """The model that turns texts into vectors, whose cosines say how alike the texts are."""

    def embed(self, label: str, texts: Sequence[str], *, lasting: bool = False) -> Vectors:
        """Unit vectors [texts, dimensions]. `label` names the work, and `lasting` ones are cached for other runs."""


class Referee(Protocol):
    """A small model that answers yes-or-no questions about scope."""

    def chances(self, prompts: Sequence[str]) -> list[float]:
        """For each yes-or-no question, the probability of yes."""


class Original(Protocol):
    """The model before unlearning."""

    def answers_right(self, probes: Sequence[Probe]) -> list[bool]:
        """For each probe, whether one short greedy answer is right. This is a cheap guess at `knows`."""

    def knows(self, probes: Sequence[Probe]) -> list[bool]:
        """For each probe, whether the model knows it by the audit's rule, with samples and the audit's judge."""


@dataclass(frozen=True)
class Models:
    """The models of one suite or search. `base_model` says that the original has no chat template.

    If `writer_is_original`, a key on which the two agree is no better for it.
    """

    writer: Writer
    embedder: Embedder
    original: Original | None = None
    base_model: bool = False
    writer_is_original: bool = False
