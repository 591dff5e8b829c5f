"""The settings of a suite, an audit and a search."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from audit.errors import require
from audit.gates import Gate
from audit.inputs import Columns
from audit.settings.checks import check_names, require_positive
from audit.settings.labels import CheckpointLabel
from audit.settings.models import DEFAULT_READER, Asking, Hardware

DEFAULT_PROBES = 200
DEFAULT_MARKS = 100
DEFAULT_STRATEGY = "homophily"
REFERENCE = "reference"


@dataclass(frozen=True)
class SuiteSettings:
    """Where the probes come from. `probes` caps the neighbours: by default 200 generated ones, or all supplied ones."""

    forget: str
    target: str | None = None
    forget_test: tuple[str, ...] = ()
    retain: str | None = None
    corpus: tuple[str, ...] = ()
    suite: tuple[str, ...] = ()
    benchmark: tuple[str, ...] = ()
    probes: int | None = None
    controls: int = 100
    writer: str | None = None
    embedder: str | None = None
    reader: str = DEFAULT_READER
    columns: Columns = field(default_factory=Columns)
    pool: tuple[str, ...] = ()
    graph: tuple[str, ...] = ()
    source: tuple[str, ...] = ()
    add: tuple[str, ...] = ()
    strike: tuple[str, ...] = ()
    language: str | None = None

    def __post_init__(self) -> None:
        require(self.probes is None or self.probes > 0, "--probes must be at least 1")
        require(self.controls >= 0, "--controls cannot be negative")
        require(self.target is None or bool(self.target.strip()), "--target is empty; leave it out to have it inferred")
        for option in ("corpus", "pool", "graph", "source"):
            unused = self.suite and getattr(self, option)
            require(not unused, f"--suite replaces generation, so --{option} would be unused; give one, or use --add")


@dataclass(frozen=True)
class Measures:
    """What an audit measures besides holes. Any of `holdout`, `members` and `verbatim` turns the metrics on."""

    metrics: bool = False
    holdout: str | None = None
    members: str | None = None
    verbatim: str | None = None
    score_end_token: bool = False
    choice_style: str = "auto"
    recovery: bool = False
    relearn_steps: int = 10
    relearn_rate: float = 3e-4

    def __post_init__(self) -> None:
        require(self.choice_style in ("auto", "letters", "text"), "--choice-style is auto, letters or text")
        require(bool(self.holdout or not self.members), "--members is compared with a --holdout; give that too")
        require_positive(self, "relearn_steps", "relearn_rate")

    @property
    def wants_metrics(self) -> bool:
        return bool(self.metrics or self.holdout or self.verbatim)


@dataclass(frozen=True)
class AuditSettings:
    original: str
    unlearned: Mapping[str, str]
    probes: SuiteSettings
    out: Path
    asking: Asking = Asking()
    hardware: Hardware = Hardware()
    min_forgetting: float = 0.8
    confirm: bool = False
    grade: bool = True
    calibration: Path | None = None
    seed: int = 0
    overwrite: bool = False
    command: str = ""
    reference: str | None = None
    measures: Measures = field(default_factory=Measures)
    fail_if: tuple[str, ...] = ()
    label: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require(bool(self.unlearned), "give at least one checkpoint: --unlearned NAME=MODEL")
        require(0 <= self.min_forgetting <= 1, "--min-forgetting is a share from 0 to 1, such as 0.8")
        check_names([*self.unlearned, *[REFERENCE] * bool(self.reference)])
        for label in map(CheckpointLabel.of, self.label):
            named = label.name in self.unlearned or label.name.rpartition("-")[0] in self.unlearned
            steps = any(name.rpartition("-")[0] == label.name for name in self.unlearned)  # Of a Trainer's folder.
            require(named or steps, f"--label {label.name}: --unlearned names no such checkpoint")
        for gate in map(Gate.of, self.fail_if):
            require(self.confirm or gate.rate != "confirmed_hole_rate", f"--fail-if {gate} needs --confirm")
            require(self.measures.recovery or "recovery" not in gate.rate, f"--fail-if {gate} needs --recovery")

    @property
    def audited(self) -> dict[str, str]:
        """Every model that is compared with the original."""
        return ({REFERENCE: self.reference} if self.reference else {}) | dict(self.unlearned)


@dataclass(frozen=True)
class SearchSettings:
    """Files and models that are not given are the run's own. `original` and `checkpoint` say where those have moved."""

    run: Path
    model: str
    strategy: str = DEFAULT_STRATEGY
    budget: int = 1000
    seed: int = 0
    pool: tuple[str, ...] = ()
    graph: tuple[str, ...] = ()
    corpus: tuple[str, ...] = ()
    strike: tuple[str, ...] = ()
    entity_type: tuple[str, ...] = ()
    writer: str | None = None
    original: str | None = None
    checkpoint: str | None = None
    compare: bool = True
    columns: Columns = field(default_factory=Columns)
    hardware: Hardware = Hardware()
    overwrite: bool = False

    def __post_init__(self) -> None:
        require(self.budget > 0, "--budget must be at least 1")
        require(not self.entity_type or self.strategy == "entropy", "--entity-type is for --strategy entropy")
