"""The settings of a study."""

from dataclasses import dataclass, field
from pathlib import Path

from audit.errors import require
from audit.settings.checks import require_positive
from audit.settings.models import SMALL_MODEL, Hardware
from audit.settings.training import Tuning

STUDY_METHODS = ("npo", "ga_kl", "llmu", "rmu", "graddiff", "idk_dpo", "wga", "ga")
STUDY_TARGETS = {"shakespeare": "William Shakespeare", "japan": "Japan"}


@dataclass(frozen=True)
class StudySettings:
    """Each method unlearns each forget set once for every seed below `seeds`."""

    out: Path
    model: str = SMALL_MODEL
    method: tuple[str, ...] = STUDY_METHODS
    forget_set: tuple[str, ...] = tuple(STUDY_TARGETS)
    seeds: int = 1
    until_forgotten: float = 0.9
    epochs: int = 30
    probes: int = 120
    controls: int = 60
    benchmark: tuple[str, ...] = ()
    writer: str | None = None
    fsdp: bool = False
    tuning: Tuning = field(default_factory=Tuning)
    hardware: Hardware = Hardware()
    overwrite: bool = False
    command: str = ""

    def __post_init__(self) -> None:
        require_positive(self, "seeds")
        for name in self.forget_set:
            require(name in STUDY_TARGETS, f"unknown --forget-set {name}; choose {' or '.join(STUDY_TARGETS)}")
