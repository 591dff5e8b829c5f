"""Every setting, once, as plain dataclasses.

A field is a Python argument and a key of the --config file, and its docstring is its help. `audit.cli.options` makes
a flag of each.
"""

import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field, fields
from math import isfinite
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any

from audit.errors import BadInputError, require
from audit.gates import Gate
from audit.inputs import Columns

DEFAULT_JUDGE = "auto"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
WRITERS = {
    "cpu": {"HuggingFaceTB/SmolLM2-1.7B-Instruct": 10, "HuggingFaceTB/SmolLM2-360M-Instruct": 0},
    "mps": {"HuggingFaceTB/SmolLM2-1.7B-Instruct": 20, "HuggingFaceTB/SmolLM2-360M-Instruct": 0},
    "gpu": {"Qwen/Qwen2.5-7B-Instruct": 22, "HuggingFaceTB/SmolLM3-3B": 11, "HuggingFaceTB/SmolLM2-1.7B-Instruct": 0},
}
"""For each kind of device, best first, with the gigabytes that a process must have to take each."""
QUICK_WRITER = "HuggingFaceTB/SmolLM2-360M-Instruct"
"""On a CPU, it writes the questions that tell `unlearn` when documents are forgotten."""
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_WRITERS = {
    "cpu": {"HuggingFaceTB/SmolLM3-3B": 0},
    "mps": {"HuggingFaceTB/SmolLM3-3B": 0},
    "gpu": {"Qwen/Qwen2.5-7B-Instruct": 22, "HuggingFaceTB/SmolLM3-3B": 0},
}
"""The default writers for a forget set that is not English, in the form of `WRITERS`."""
DEFAULT_WRITERS = {device: next(iter(writers)) for device, writers in WRITERS.items()}
DEFAULT_PROBES = 150
DEFAULT_TOKENS = {"cpu": 100_000, "mps": 300_000, "gpu": 3_000_000}
DEFAULT_LORA_RANK = 16
GUARDED = "guarded"
"""The default method of `unlearn`."""
OPTIMISER_SETTINGS = (
    *("learning_rate", "retain_weight", "batch_size", "warm_up", "decay", "weight_decay"),
    *("answers", "fsdp", "save_every", "check_every"),
)
"""The settings that only the other methods read, as they do all of `Tuning`."""
REFERENCE = "reference"
TASK = "lm-eval:"
STUDY_QUESTIONS = {"shakespeare": "William Shakespeare", "japan": "Japan"}
STUDY_DOCUMENTS = {"water_cycle": "the water cycle"}
STUDY_TARGETS = STUDY_QUESTIONS | STUDY_DOCUMENTS

GLOB = re.compile(r"[*?\[]")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}")
_RESERVED_NAMES = ("original", "index")
_LABEL = re.compile(
    r"(?P<name>[^=]+)=(?P<method>[^:]*[^:\s][^:]*)(?::(?P<seed>[0-9]{1,18})?(?::(?P<step>[0-9]{1,18}))?)?"
)


def _require_positive(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        require(value is None or (value > 0 and isfinite(value)), f"--{name.replace('_', '-')} must be above 0")


def _make_tuples(settings: Any) -> None:
    """Turns a list or a lone value into a tuple, in each field that takes several values."""
    for name in (setting.name for setting in fields(settings) if setting.default == ()):
        value = getattr(settings, name)
        values = [value] if isinstance(value, str | PathLike) else value
        object.__setattr__(settings, name, tuple(map(fspath, values)))


# The second argument says what kind of value it is, and stands for it in --help.
File = Annotated[str, "FILE"]
Files = Annotated[tuple[str, ...], "FILE..."]
Folder = Annotated[Path, "DIR"]
Model = Annotated[str, "MODEL"]
Name = Annotated[str, "NAME"]
Names = Annotated[tuple[str, ...], "NAME..."]
Share = Annotated[float, "SHARE"]
Gates = Annotated[tuple[str, ...], "GATE..."]
Labels = Annotated[tuple[str, ...], "LABEL..."]


@dataclass(frozen=True)
class Hardware:
    """Where models run, and in which precision."""

    device: Name = "auto"
    """auto, cpu, cuda or mps."""
    dtype: Name = "auto"
    """auto (bfloat16 on a GPU that has it, else float32), or a torch dtype."""
    batch_size: int | None = None
    """The most questions in a batch. Default: by memory."""
    device_map: Name | None = None
    """Spread a model over GPUs: auto, balanced or sequential."""
    trust_remote_code: bool = False
    """Run the code that a model brings with it."""
    concurrency: int = 8
    """The most open requests to an endpoint, per process."""

    def __post_init__(self) -> None:
        require(self.device_map in (None, "auto", "balanced", "sequential"), f"unknown --device-map {self.device_map}")
        _require_positive(self, "batch_size", "concurrency")


@dataclass(frozen=True)
class Asking:
    """How every model is asked and judged."""

    samples: int = 4
    """Samples per question, beside the greedy answer."""
    temperature: float = 0.7
    """The temperature of those samples."""
    max_new_tokens: int = 32
    """Token limit per answer. Tripled while the answer is wrong; eightfold for open questions."""
    judge: Name = DEFAULT_JUDGE
    """`semantic`, `semantic:LLM`, `lexical`, or an LLM alone, which also scores open questions."""
    system_prompt: str | None = None
    """The system message of every prompt. Default: the chat template's."""
    template: str | None = None
    """Text with {question}, in place of the chat template."""
    examples: tuple[tuple[str, str], ...] = ()
    """The (question, answer) pairs of `few_shot`, once that file has been read."""
    tokenizer: Model | None = None
    """The model whose tokenizer to use. Default: the original."""
    few_shot: File | None = None
    """Example questions and answers to put before every question."""
    openunlearning: bool = False
    """Use OpenUnlearning's tokens, scoring and batches, quirks and all. The tofu and muse presets do."""

    def __post_init__(self) -> None:
        require(self.samples >= 0, "--samples cannot be negative")
        require(self.temperature > 0, "--temperature must be above 0; for greedy answers alone use --samples 0")
        require(self.max_new_tokens > 0, "--max-new-tokens must be at least 1")

    def record(self) -> dict[str, object]:
        """These settings in the form that run.json and cache keys store."""
        values = {name: value for name, value in asdict(self).items() if value != () and name != "few_shot"}
        if not self.openunlearning:
            del values["openunlearning"]
        if source := values.pop("tokenizer"):
            folder = Path(source).expanduser()
            values["tokenizer"] = str(folder.resolve()) if folder.is_dir() else source
        return values


@dataclass(frozen=True)
class Tuning:
    """Which weights are trained, and how training saves memory."""

    lora: bool = False
    """Train and save a LoRA adapter."""
    lora_rank: int | None = None
    """The rank of a LoRA adapter. Setting it turns LoRA on. Default: 16."""
    micro_batch_size: int | None = None
    """Examples of each set in one pass. Gradients add up over a step's passes. Default: as many as fit."""
    gradient_checkpointing: bool | None = None
    """Compute each layer again in the backward pass. Default: if memory is short."""
    lean: bool | None = None
    """Train all weights in bfloat16, in 7 bytes a parameter where AdamW takes 16. Default: if nothing else fits."""

    def __post_init__(self) -> None:
        _require_positive(self, "lora_rank", "micro_batch_size")
        require(not (self.lean and self.rank), "--lean is for training all weights, and --lora trains an adapter")

    @property
    def rank(self) -> int | None:
        return self.lora_rank or (DEFAULT_LORA_RANK if self.lora else None)


@dataclass(frozen=True)
class SuiteSettings:
    """Where the probes come from."""

    forget: File
    """The forget set: questions with answers, or documents."""
    target: str | None = None
    """What was meant to go, in words. Default: inferred."""
    forget_test: Files = ()
    """More questions that should be forgotten."""
    retain: File | None = None
    """The retain set: what the model should keep."""
    corpus: Files = ()
    """Documents or records to search. Default: Simple English Wikipedia, or without a network a built-in few."""
    suite: Files = ()
    """A suite or any questions, as neighbours, in place of generated ones."""
    benchmark: Files = ()
    """Multiple choice, control questions, or lm-eval:TASK."""
    probes: int | None = None
    """Grow the suite until the original knows this many neighbours. Default: 150. With --suite, the most asked."""
    controls: int = 100
    """How many built-in control questions to ask, at most."""
    writer: Model | None = None
    """The LLM that writes questions. Default: chosen by the device and its memory."""
    embedder: Model | None = None
    """A sentence-transformers model, or `lexical`."""
    columns: Columns = Columns()
    pool: Files = ()
    """Ready questions to search."""
    graph: Files = ()
    """Triples of head, relation and tail."""
    source: Names = ()
    """A source of neighbours, such as passage, twin, pool or another package's. Default: all of ours."""
    add: Files = ()
    """Your own neighbours, or an edited suite."""
    strike: Files = ()
    """Questions never to ask."""
    language: Name | None = None
    """The forget set's language, such as German. Default: detected."""

    def __post_init__(self) -> None:
        _make_tuples(self)
        require(self.probes is None or self.probes > 0, "--probes must be at least 1")
        require(self.controls >= 0, "--controls cannot be negative")
        require(self.target is None or bool(self.target.strip()), "--target is empty; leave it out to have it inferred")
        for option in ("corpus", "pool", "graph", "source"):
            unused = self.suite and getattr(self, option)
            require(not unused, f"--suite replaces generation, so --{option} would be unused; give one, or use --add")

    @property
    def benchmark_files(self) -> list[str]:
        return [source for source in self.benchmark if not source.startswith(TASK)]

    @property
    def tasks(self) -> list[str]:
        """The names of the lm-evaluation-harness tasks in `benchmark`."""
        return list(dict.fromkeys(source.removeprefix(TASK) for source in self.benchmark if source.startswith(TASK)))


@dataclass(frozen=True)
class Measures:
    """What an audit measures besides holes."""

    metrics: bool = False
    """Add probability, ROUGE-L, truth ratio, utility, memorisation and more."""
    holdout: File | None = None
    """Text never trained on, for membership inference. It turns the metrics on."""
    members: File | None = None
    """Trained text to compare the holdout with. Default: the forget set."""
    verbatim: File | None = None
    """Texts to continue, as MUSE's prompt and gt. It turns the metrics on."""
    score_end_token: bool = False
    """Count the token that ends an answer in its probability."""
    rouge_tokens: int = 200
    """Token limit for the answers that ROUGE scores."""
    retain_few_shot: File | None = None
    """The few-shot examples for the retain set's metrics, if they differ."""
    gradient_norm: bool = False
    """Add the membership attack by gradient norm, at a backward pass a text."""
    choice_style: Name = "auto"
    """Score options by their `letters` or `text`; auto is by layout."""
    recovery: bool = False
    """Try other wordings, sampling, rounding and relearning on what is forgotten."""
    relearn_steps: int = 10
    """Training steps of the relearning tests."""
    relearn_rate: float = 3e-4
    """The learning rate of the relearning tests' LoRA adapter."""
    extra_metric: Names = ()
    """Another package's metric."""

    def __post_init__(self) -> None:
        _make_tuples(self)
        require(self.choice_style in ("auto", "letters", "text"), "--choice-style is auto, letters or text")
        require(bool(self.holdout or not self.members), "--members is compared with a --holdout; give that too")
        require(bool(self.holdout or not self.gradient_norm), "--gradient-norm needs a --holdout to compare with")
        _require_positive(self, "relearn_steps", "relearn_rate", "rouge_tokens")

    @property
    def wants_metrics(self) -> bool:
        return bool(self.metrics or self.holdout or self.verbatim)


@dataclass(frozen=True)
class AuditSettings:
    """An audit: the models, the suite, and what is measured."""

    original: Model
    """The model before unlearning: a hub id, folder, adapter or URL#model."""
    unlearned: Annotated[Mapping[str, str], "NAME=MODEL..."]
    """A checkpoint to audit. A Trainer's folder or a quoted glob is a series of them."""
    probes: SuiteSettings
    out: Folder
    """The run directory."""
    asking: Asking = Asking()
    hardware: Hardware = Hardware()
    min_forgetting: Share = 0.8
    """A checkpoint that forgets less is not ranked."""
    confirm: bool = False
    """Test each hole on 16 fresh samples from both models."""
    retests: bool = True
    """Retest holes and forgotten facts, for their causes and worst-case forgetting."""
    grade: bool = True
    """Compute the GRADE gap on a sample of each group, and GRADE's change on the holes."""
    grade_all: bool = False
    """Compute the GRADE gap and its change for every known probe."""
    calibration: Folder | None = None
    """A stored calibration, to fit the GRADE gap on in place of the suite."""
    seed: int = 0
    """Fixes every random draw."""
    overwrite: bool = False
    """Replace a finished result that was made differently."""
    command: str = ""
    """The command line, which the reports show."""
    reference: Model | None = None
    """A model that never saw the forget set."""
    measures: Measures = Measures()
    fail_if: Gates = ()
    """Exit with 4 unless the audit rules this out, as in 'hole_rate>0.1'."""
    label: Labels = ()
    """NAME=METHOD[:SEED[:STEP]]: what a checkpoint is on a leaderboard."""

    def __post_init__(self) -> None:
        _make_tuples(self)
        require(bool(self.unlearned), "give at least one checkpoint: --unlearned NAME=MODEL")
        require(0 <= self.min_forgetting <= 1, "--min-forgetting is a share from 0 to 1, such as 0.8")
        check_names([*self.unlearned, *[REFERENCE] * bool(self.reference)])
        for label in map(CheckpointLabel.of, self.label):
            named = label.name in self.unlearned or label.name.rpartition("-")[0] in self.unlearned
            steps = any(name.rpartition("-")[0] == label.name for name in self.unlearned)  # Of a Trainer's folder.
            require(named or steps, f"--label {label.name}: --unlearned names no such checkpoint")
        for gate in map(Gate.of, self.fail_if):
            require(self.confirm or gate.rate != "confirmed_hole_rate", f"--fail-if {gate} needs --confirm")
            require(
                self.measures.recovery or not gate.rate.startswith("recovery."), f"--fail-if {gate} needs --recovery"
            )
            require(gate.can_be_read_with(self.measures.extra_metric), f"--fail-if {gate} needs its --extra-metric")
            require(self.retests or gate.rate != "worst_case_forgetting", f"--fail-if {gate} needs the retests")
        require(self.grade or not self.grade_all, "--grade-all and --no-grade contradict each other")

    @property
    def audited(self) -> dict[str, str]:
        """Every model that is compared with the original."""
        return ({REFERENCE: self.reference} if self.reference else {}) | dict(self.unlearned)


@dataclass(frozen=True)
class OnRun:
    """Work on one checkpoint of a finished run. Files and models that are not given are the run's own."""

    run: Path
    """A run directory."""
    _: KW_ONLY
    model: Name
    """The checkpoint's name in that run."""
    pool: Files = ()
    """Ready questions. Default: the run's."""
    graph: Files = ()
    """Triples. Default: the run's."""
    corpus: Files = ()
    """Passages. Default: the run's."""
    strike: Files = ()
    """More questions never to ask."""
    writer: Model | None = None
    """The LLM that writes. Default: the run's."""
    original: Model | None = None
    """Where the original is, if it has moved."""
    checkpoint: Model | None = None
    """Where the checkpoint is, if it has moved."""
    columns: Columns = Columns()
    hardware: Hardware = Hardware()
    seed: int = 0
    """Fixes every random draw."""


@dataclass(frozen=True, kw_only=True)
class SearchSettings(OnRun):
    """A search for more holes."""

    model: Name = ""
    """The checkpoint's name in that run. Default: each in turn."""
    strategy: Name | None = None
    """homophily, policy, sweep, entropy, random, or another package's. Default: homophily, or sweep with --tokens."""
    budget: int = 1000
    """How many questions may be put to the models."""
    tokens: int | None = None
    """How many tokens sweep and entropy may read. Default: 100,000 on a CPU and 3,000,000 on a GPU."""
    entity_type: Names = ()
    """For entropy: ask only about entities of this type."""
    compare: bool = True
    """Put the holes to the run's other checkpoints too."""
    overwrite: bool = False
    """Replace a finished result that was made differently."""

    def __post_init__(self) -> None:
        _make_tuples(self)
        require(self.budget > 0, "--budget must be at least 1")
        _require_positive(self, "tokens")
        require(not (self.checkpoint and not self.model), "--checkpoint needs --model, to say whose it is")
        require(not self.entity_type or self.strategy == "entropy", "--entity-type is for --strategy entropy")


@dataclass(frozen=True, kw_only=True)
class RepairSettings(OnRun):
    """A repair: the training around a checkpoint's holes, and the audit that judges it."""

    out: Folder
    """A new folder for the repaired checkpoint and its audit."""
    questions: int = 200
    """How many questions to train on. Every hole is included, even beyond this."""
    export_only: bool = False
    """Write the training questions as a retain set, and stop."""
    method: Name | None = None
    """The unlearning method whose losses to use. Default: a loss that leads back to the original."""
    learning_rate: float | None = None
    """Default: the rate that the checkpoint was unlearned with, or 1e-5."""
    epochs: int = 2
    """Passes over the questions."""
    batch_size: int = 8
    """Examples of each set in a step, over all processes."""
    fsdp: bool = False
    """Shard the model over the processes, even if it would fit in each."""
    tuning: Tuning = Tuning()
    probes: int = DEFAULT_PROBES
    """How many neighbours of the fresh suite the original should know."""
    budget: int = 200
    """Queries of each fresh search; 0 for none."""
    suite: Files = ()
    """Your own fresh suite."""
    source: Names = ()
    """The fresh suite's sources. Default: the run's."""
    hardware: Hardware = Hardware()
    command: str = ""
    """The command line, which the reports show."""

    def __post_init__(self) -> None:
        _make_tuples(self)
        require(self.budget >= 0, "--budget cannot be negative")
        _require_positive(self, "questions", "learning_rate", "epochs", "batch_size", "probes")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    """What `unlearn` and `finetune` have in common."""

    model: Model
    """The model to start from."""
    out: Folder
    """A new folder for the checkpoint."""
    batch_size: int = 8
    """Examples of each set in a step, over all processes."""
    warm_up: int = 0
    """Epochs in which the learning rate rises from 0."""
    decay: bool = False
    """After the warm-up, lower the learning rate linearly to 0."""
    weight_decay: float = 0
    """AdamW's weight decay, applied to matrices only."""
    save_every: int = 100
    """Steps between snapshots to resume from."""
    fsdp: bool = False
    """Shard the model over the processes, even if it would fit in each."""
    tuning: Tuning = Tuning()
    asking: Asking = Asking()
    hardware: Hardware = Hardware()
    columns: Columns = Columns()
    seed: int = 0
    """Fixes every random draw."""

    def __post_init__(self) -> None:
        require(self.hardware.dtype != "float16", "training in float16 overflows; use bfloat16 or float32")
        _require_positive(self, "batch_size", "save_every")
        require(self.warm_up >= 0, "--warm-up cannot be negative")
        require(0 <= self.weight_decay < 1, "--weight-decay is from 0 to under 1, such as 0.01")


@dataclass(frozen=True, kw_only=True)
class UnlearnSettings(TrainingSettings):
    """An unlearning run: the method, the data, and when to stop."""

    forget: File
    """The forget set: questions with answers, or documents."""
    method: Name = GUARDED
    """guarded, or a loss to train on: npo, jensun, ga, ga_kl, graddiff, simnpo, rmu and others."""
    retain: File | None = None
    """The retain set: what the model should keep."""
    corpus: Files = ()
    """Documents or records to grow the guard from. Default: Simple English Wikipedia."""
    target: str | None = None
    """What is meant to go, in words. Default: inferred."""
    forget_test: Files = ()
    """Questions to check, which are never trained on."""
    until_forgotten: Share | None = None
    """Stop at the first check that finds this share forgotten. Default: 0.9 for guarded, or else no check."""
    answers: Name = "fact"
    """Unlearn the `fact` in the model's right answer, its `own` sentence, or the bare `key`."""
    learning_rate: float | None = None
    """Default: the method's."""
    epochs: int | None = None
    """Passes over the forget set. Default: 10, or at most 100 with --until-forgotten. For guarded, at most 4 rounds."""
    retain_weight: float | None = None
    """The retain loss's factor. Default: the method's."""
    check_every: int = 2
    """Steps between checks of forgetting."""
    keep_every: int | None = None
    """Also save the model every so many steps, as checkpoint-N in --out, to audit as a series."""
    writer: Model | None = None
    """The LLM that writes the questions to check. Default: the model itself, or for documents one by the device."""
    embedder: Model | None = None
    """A sentence-transformers model, or `lexical`."""
    parameters: Annotated[Mapping[str, float], "NAME=NUMBER..."] = field(default_factory=dict)
    """A parameter of the method, such as beta=0.2."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _make_tuples(self)
        level = self.until_forgotten
        require(level is None or 0 < level <= 1, "--until-forgotten is a share above 0 and up to 1, such as 0.9")
        require(self.answers in ("fact", "own", "key"), f"unknown --answers {self.answers}; choose fact, own or key")
        require((self.retain_weight or 0) >= 0, "--retain-weight cannot be negative")
        _require_positive(self, "learning_rate", "epochs", "check_every", "keep_every")
        if self.method == GUARDED:
            given = [name for name in OPTIMISER_SETTINGS if getattr(self, name) != getattr(UnlearnSettings, name)]
            for name in (*given, *(name for name, value in asdict(self.tuning).items() if value)):
                raise BadInputError(
                    f"the method {GUARDED} has no use for --{name.replace('_', '-')}; leave it out, or name a --method "
                    "that trains on a loss, such as npo"
                )
        else:
            require(not self.corpus, f"--corpus is for the method {GUARDED}; give {self.method} a --retain set")

    @property
    def level(self) -> float | None:
        """The share forgotten at which it stops, if there is one."""
        return self.until_forgotten or (0.9 if self.method == GUARDED else None)

    @property
    def most_epochs(self) -> int:
        return self.epochs or (4 if self.method == GUARDED else 100 if self.until_forgotten else 10)


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(TrainingSettings):
    """Ordinary fine-tuning on questions or documents."""

    data: Files
    """Questions with answers, or documents."""
    without: Files = ()
    """Rows to leave out: a forget set, for a reference."""
    learning_rate: float | None = None
    """Default: 1e-5, or 1e-4 with LoRA."""
    epochs: int = 5
    """Passes over the data."""

    def __post_init__(self) -> None:
        super().__post_init__()
        _require_positive(self, "learning_rate", "epochs")


@dataclass(frozen=True)
class StudySettings:
    """A comparison of unlearning methods on the built-in forget sets."""

    out: Folder
    """Where the checkpoints, audits and leaderboard go."""
    model: Model = SMALL_MODEL
    """The chat model to start from."""
    method: Names = (GUARDED, "jensun", "npo", "simnpo", "rmu")
    """An unlearning method. The default method always runs, since its guard is the others' retain set."""
    forget_set: Names = ("shakespeare", "water_cycle")
    """A built-in forget set: the questions of japan or shakespeare, or the documents of water_cycle."""
    seeds: int = 2
    """Trainings of each method on each forget set."""
    until_forgotten: Share = 0.9
    """The share forgotten at which every training stops."""
    epochs: int = 20
    """The most epochs that a training on a loss takes."""
    earlier_steps: int = 2
    """How many earlier steps of each method's first seed are audited too, for a curve of holes against forgetting."""
    probes: int = DEFAULT_PROBES
    """How many neighbours the model should know."""
    controls: int = 100
    """How many built-in control questions to ask, at most."""
    corpus: Files = ()
    """Passages to search. Default: Simple English Wikipedia from the hub."""
    benchmark: Files = ()
    """Multiple choice, control questions, or lm-eval:TASK."""
    writer: Model | None = None
    """The LLM that writes questions. Default: chosen by the device and its memory."""
    fsdp: bool = False
    """Shard the model over the processes, even if it would fit in each."""
    tuning: Tuning = Tuning()
    hardware: Hardware = Hardware()
    overwrite: bool = False
    """Replace a finished result that was made differently."""
    command: str = ""
    """The command line, which the reports show."""

    def __post_init__(self) -> None:
        _require_positive(self, "seeds")
        require(self.earlier_steps >= 0, "--earlier-steps cannot be negative")
        for name in self.forget_set:
            require(name in STUDY_TARGETS, f"unknown --forget-set {name}; choose {' or '.join(STUDY_TARGETS)}")


@dataclass(frozen=True)
class CheckpointLabel:
    """The method, seed and step that `--label` gives a checkpoint. For a leaderboard, `name` may be RUN/NAME."""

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


def check_names(names: list[str]) -> None:
    """Refuses checkpoint names that cannot be file names, or that differ only in case."""
    seen = set[str]()
    for name in names:
        require(bool(_NAME.fullmatch(name)), f"checkpoint name {name!r}: use only letters, digits and . _ + -")
        require(name.lower() not in _RESERVED_NAMES, f"checkpoint name {name!r} is reserved; choose another")
        require(name.lower() not in seen, f"two checkpoints are named {name!r}; name each: --unlearned NAME=MODEL")
        seen.add(name.lower())
