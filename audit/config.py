"""What a user can choose. The command line's options have the same names and defaults."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from math import isfinite
from pathlib import Path
from typing import Any

from audit.errors import BadInputError, require
from audit.gates import Gate
from audit.inputs import Columns

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}")
_RESERVED_NAMES = ("original", "index")

_LABEL = re.compile(
    r"(?P<name>[^=]+)=(?P<method>[^:]*[^:\s][^:]*)(?::(?P<seed>[0-9]{1,18})?(?::(?P<step>[0-9]{1,18}))?)?"
)

DEFAULT_JUDGE = "lexical"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
DEFAULT_READER = "distilbert/distilbert-base-cased-distilled-squad"
DEFAULT_WRITERS = {
    "cpu": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "mps": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "cuda": "Qwen/Qwen2.5-7B-Instruct",
}
NEEDS_AN_LLM = "Open questions need an LLM as judge: give --judge MODEL."

DEFAULT_PROBES = 200
DEFAULT_MARKS = 100
DEFAULT_STRATEGY = "homophily"
REFERENCE = "reference"

DEFAULT_LORA_RANK = 16

STUDY_METHODS = ("npo", "ga_kl", "llmu", "rmu", "graddiff", "idk_dpo", "wga", "ga")
STUDY_TARGETS = {"shakespeare": "William Shakespeare", "japan": "Japan"}

__all__ = [
    "DEFAULT_EMBEDDER",
    "DEFAULT_LORA_RANK",
    "DEFAULT_MARKS",
    "DEFAULT_PROBES",
    "DEFAULT_READER",
    "DEFAULT_STRATEGY",
    "DEFAULT_WRITERS",
    "NEEDS_AN_LLM",
    "REFERENCE",
    "SMALL_MODEL",
    "Asking",
    "AuditSettings",
    "CheckpointLabel",
    "FinetuneSettings",
    "Hardware",
    "Measures",
    "RepairSettings",
    "SearchSettings",
    "StudySettings",
    "SuiteSettings",
    "Tuning",
    "UnlearnSettings",
    "check_names",
]


def require_positive(settings: object, *options: str) -> None:
    for option in options:
        value = getattr(settings, option)
        require(value is None or (value > 0 and isfinite(value)), f"--{option.replace('_', '-')} must be above 0")


def check_names(names: list[str]) -> None:
    """A checkpoint's name is also its report's file name, on file systems that may ignore case."""
    seen = set[str]()
    for name in names:
        require(bool(_NAME.fullmatch(name)), f"checkpoint name {name!r}: use only letters, digits and . _ + -")
        require(name.lower() not in _RESERVED_NAMES, f"checkpoint name {name!r} is reserved; choose another")
        require(name.lower() not in seen, f"two checkpoints are named {name!r}; name each: --unlearned NAME=MODEL")
        seen.add(name.lower())


@dataclass(frozen=True)
class CheckpointLabel:
    """`name` is a checkpoint's. For a leaderboard it may be RUN/NAME."""

    name: str
    method: str
    seed: int | None = None
    step: int | None = None

    @classmethod
    def of(cls, text: str) -> "CheckpointLabel":
        if not (found := _LABEL.fullmatch(text)):
            raise BadInputError(f"--label {text}: write NAME=METHOD, NAME=METHOD:SEED or NAME=METHOD:SEED:STEP")
        seed, step = (None if found[part] is None else int(found[part]) for part in ("seed", "step"))
        return cls(found["name"].strip(), found["method"].strip(), seed, step)


@dataclass(frozen=True)
class Hardware:
    """`batch_size` caps the questions in a batch, which otherwise fits itself to memory.

    `concurrency` caps each process's open requests to an endpoint.
    """

    device: str = "auto"
    dtype: str = "auto"
    batch_size: int | None = None
    device_map: str | None = None
    trust_remote_code: bool = False
    concurrency: int = 8

    def __post_init__(self) -> None:
        require(self.device_map in (None, "auto", "balanced", "sequential"), f"unknown --device-map {self.device_map}")
        require(self.device in ("auto", *DEFAULT_WRITERS), f"unknown --device {self.device}; use cpu, cuda or mps")
        require(self.batch_size is None or self.batch_size > 0, "--batch-size must be at least 1")
        require_positive(self, "concurrency")


@dataclass(frozen=True)
class Asking:
    """How every model is asked and judged. An answer still wrong at `max_new_tokens` gets three times that in all.

    `judge` is a registered name or, for an audit, a model. An open question's answer gets eight times `max_new_tokens`.
    `examples` are (question, answer) pairs that stand before every question. `tokenizer` is a folder or a hub id whose
    tokenizer is used in place of the original's own.
    """

    samples: int = 4
    temperature: float = 0.7
    max_new_tokens: int = 32
    judge: str = DEFAULT_JUDGE
    system_prompt: str | None = None
    template: str | None = None
    examples: tuple[tuple[str, str], ...] = ()
    tokenizer: str | None = None

    def __post_init__(self) -> None:
        require(self.samples >= 0, "--samples cannot be negative")
        require(self.temperature > 0, "--temperature must be above 0; for greedy answers alone use --samples 0")
        require(self.max_new_tokens > 0, "--max-new-tokens must be at least 1")

    def record(self) -> dict[str, Any]:
        """As run.json and cache keys hold it."""
        values = {name: value for name, value in asdict(self).items() if value != ()}
        if source := values.pop("tokenizer"):
            folder = Path(source).expanduser()
            values["tokenizer"] = str(folder.resolve()) if folder.is_dir() else source
        return values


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
    extra_metric: tuple[str, ...] = ()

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
