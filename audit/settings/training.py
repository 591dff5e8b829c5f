"""The settings of the commands that train."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from audit.errors import require
from audit.inputs import Columns
from audit.settings.auditing import DEFAULT_PROBES
from audit.settings.checks import require_positive
from audit.settings.models import Asking, Hardware

DEFAULT_LORA_RANK = 16


@dataclass(frozen=True)
class Tuning:
    """Ways to train in less memory. A `lora_rank` turns `lora` on."""

    lora: bool = False
    lora_rank: int | None = None
    micro_batch_size: int | None = None
    gradient_checkpointing: bool = False

    def __post_init__(self) -> None:
        require_positive(self, "lora_rank", "micro_batch_size")

    @property
    def rank(self) -> int | None:
        return self.lora_rank or (DEFAULT_LORA_RANK if self.lora else None)


@dataclass(frozen=True)
class UnlearnSettings:
    """`answers` is what is made unlikely: the "fact" in the model's right answer, its "own" sentence, or the "key".

    `learning_rate` and `retain_weight` are by default the method's own. `parameters` are those of its loss.
    """

    model: str
    method: str
    forget: str
    out: Path
    retain: str | None = None
    forget_test: tuple[str, ...] = ()
    until_forgotten: float | None = None
    answers: str = "fact"
    learning_rate: float | None = None
    epochs: int | None = None
    batch_size: int = 8
    retain_weight: float | None = None
    check_every: int = 2
    save_every: int = 100
    fsdp: bool = False
    writer: str | None = None
    columns: Columns = field(default_factory=Columns)
    asking: Asking = Asking()
    hardware: Hardware = Hardware()
    seed: int = 0
    parameters: Mapping[str, float] = field(default_factory=dict)
    tuning: Tuning = field(default_factory=Tuning)

    def __post_init__(self) -> None:
        level = self.until_forgotten
        require(level is None or 0 < level <= 1, "--until-forgotten is a share above 0 and up to 1, such as 0.9")
        require(self.answers in ("fact", "own", "key"), f"unknown --answers {self.answers}; choose fact, own or key")
        require(self.hardware.dtype != "float16", "training in float16 overflows; use bfloat16 or float32")
        require((self.retain_weight or 0) >= 0, "--retain-weight cannot be negative")
        require_positive(self, "learning_rate", "epochs", "batch_size", "check_every", "save_every")

    @property
    def most_epochs(self) -> int:
        return self.epochs or (100 if self.until_forgotten else 10)


@dataclass(frozen=True)
class FinetuneSettings:
    """What is in `without` is left out of `data`."""

    model: str
    data: tuple[str, ...]
    out: Path
    without: tuple[str, ...] = ()
    learning_rate: float | None = None
    epochs: int = 5
    batch_size: int = 8
    save_every: int = 100
    fsdp: bool = False
    tuning: Tuning = field(default_factory=Tuning)
    columns: Columns = field(default_factory=Columns)
    asking: Asking = Asking()
    hardware: Hardware = Hardware()
    seed: int = 0


@dataclass(frozen=True)
class RepairSettings:
    """Files and models that are not given are the run's own. `suite` replaces the fresh suite's generation."""

    run: Path
    model: str
    out: Path
    questions: int = 200
    export_only: bool = False
    method: str | None = None
    learning_rate: float | None = None
    epochs: int = 2
    batch_size: int = 8
    fsdp: bool = False
    tuning: Tuning = field(default_factory=Tuning)
    probes: int = DEFAULT_PROBES
    budget: int = 200
    suite: tuple[str, ...] = ()
    pool: tuple[str, ...] = ()
    graph: tuple[str, ...] = ()
    corpus: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    strike: tuple[str, ...] = ()
    writer: str | None = None
    original: str | None = None
    checkpoint: str | None = None
    columns: Columns = field(default_factory=Columns)
    hardware: Hardware = Hardware()
    seed: int = 0
    command: str = ""

    def __post_init__(self) -> None:
        require(self.budget >= 0, "--budget cannot be negative")
        require_positive(self, "questions", "learning_rate", "epochs", "batch_size", "probes")
