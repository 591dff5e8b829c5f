"""Every setting, once. A field is an option, a --config key and a Python argument, and its docstring is its help."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass, field, fields, replace
from math import isfinite
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter, Token

from audit.errors import BadInputError, require
from audit.gates import Gate
from audit.inputs import Columns, read

DEFAULT_JUDGE = "auto"
SMALL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
WRITERS = {
    "cpu": {"HuggingFaceTB/SmolLM2-1.7B-Instruct": 10, "HuggingFaceTB/SmolLM2-360M-Instruct": 0},
    "mps": {"HuggingFaceTB/SmolLM2-1.7B-Instruct": 20, "HuggingFaceTB/SmolLM2-360M-Instruct": 0},
    "cuda": {"Qwen/Qwen2.5-7B-Instruct": 22, "HuggingFaceTB/SmolLM3-3B": 11, "HuggingFaceTB/SmolLM2-1.7B-Instruct": 0},
}
"""For each device, best first, with the gigabytes that a process must have to take each."""
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MULTILINGUAL_WRITERS = {
    "cpu": {"HuggingFaceTB/SmolLM3-3B": 0},
    "mps": {"HuggingFaceTB/SmolLM3-3B": 0},
    "cuda": {"Qwen/Qwen2.5-7B-Instruct": 22, "HuggingFaceTB/SmolLM3-3B": 0},
}
"""The default writers for a forget set that is not English, in the form of `WRITERS`."""
DEFAULT_WRITERS = {device: next(iter(writers)) for device, writers in WRITERS.items()}
DEFAULT_PROBES = 150
DEFAULT_TOKENS = {"cpu": 100_000, "mps": 300_000, "cuda": 3_000_000}
DEFAULT_LORA_RANK = 16
REFERENCE = "reference"
TASK = "lm-eval:"
STUDY_QUESTIONS = {"shakespeare": "William Shakespeare", "japan": "Japan"}
STUDY_DOCUMENTS = {"water_cycle": "the water cycle"}
STUDY_TARGETS = STUDY_QUESTIONS | STUDY_DOCUMENTS

SUITE, ASKING, MEASURES, MEMORY = "The suite", "Asking and judging", "Metrics and recovery", "Training in less memory"
HARDWARE, COLUMNS = "Hardware", "Columns with unusual names"
GROUPS = {
    title: Group(title, sort_key=place)
    for place, title in enumerate(("Options", SUITE, ASKING, MEASURES, MEMORY, HARDWARE, COLUMNS))
}

GLOB = re.compile(r"[*?\[]")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,99}")
_RESERVED_NAMES = ("original", "index")
_LABEL = re.compile(
    r"(?P<name>[^=]+)=(?P<method>[^:]*[^:\s][^:]*)(?::(?P<seed>[0-9]{1,18})?(?::(?P<step>[0-9]{1,18}))?)?"
)


def options(title: str = "Options", *, without: str = "") -> Parameter:
    """Makes a dataclass's fields options, under `title` in --help, but for those named in `without`."""
    return Parameter(name="*", group=GROUPS[title], parse=f"^(?!({'|'.join(without.split())})$)")


def _require_positive(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        require(value is None or (value > 0 and isfinite(value)), f"--{name.replace('_', '-')} must be above 0")


def _make_tuples(settings: Any) -> None:
    """In Python, a list or a lone value may stand where a field takes several."""
    for own in fields(settings):
        if own.default == ():
            several = [value] if isinstance(value := getattr(settings, own.name), str | PathLike) else value
            object.__setattr__(settings, own.name, tuple(map(fspath, several)))


def _checkpoints(_: object, tokens: Sequence[Token]) -> dict[str, str]:
    """NAME=MODEL pairs. A bare MODEL, such as runs/lr=1e-5/npo, is named after its last part."""
    pairs = []
    for text in (token.value for token in tokens):
        name, separator, model = text.partition("=")
        bare = not separator or Path(text).exists() or "://" in name
        last = text.rpartition("#")[2] if "://" in text else _before_glob(text)
        pairs.append((re.sub("[@:]", "-", Path(last).resolve().name), text) if bare else (name, model))
    check_names([name for name, _ in pairs])
    return dict(pairs)


def _before_glob(text: str) -> str:
    start, *pattern = GLOB.split(text.removesuffix("/checkpoint-*"))
    return start.rstrip("-_=") if pattern and not Path(text).exists() else text.removesuffix("/checkpoint-*")


def _numbers(_: object, tokens: Sequence[Token]) -> dict[str, float]:
    numbers = {}
    for token in tokens:
        name, _, value = token.value.partition("=")
        try:
            require(isfinite(number := float(value)), "")
        except ValueError:
            raise BadInputError(f"--parameter {token.value}: write a name and a number, such as beta=0.2") from None
        numbers[name.strip().replace("-", "_")] = int(number) if number.is_integer() else number
    return numbers


def _with_newlines(_: object, tokens: Sequence[Token]) -> str:
    """A shell makes a real newline hard to type."""
    return tokens[-1].value.replace("\\n", "\n")


_PAIRS = Parameter(accepts_keys=False, n_tokens=-1, allow_leading_hyphen=False)
_NO_OPTION = Parameter(parse=False)

Flag = Annotated[bool, Parameter(negative=())]
File = Annotated[str, Parameter(metavar="FILE")]
Files = Annotated[tuple[str, ...], Parameter(metavar="FILE...")]
Folder = Annotated[Path, Parameter(metavar="DIR")]
Model = Annotated[str, Parameter(metavar="MODEL")]
Name = Annotated[str, Parameter(metavar="NAME")]
Names = Annotated[tuple[str, ...], Parameter(metavar="NAME...")]
Share = Annotated[float, Parameter(metavar="SHARE")]
Seed = Annotated[int, Parameter(help="Fixes every random draw.")]
Overwrite = Annotated[Flag, Parameter(help="Replace a finished result that was made differently.")]
Writer = Annotated[
    Model | None, Parameter(help="The LLM that writes questions. Default: by the device and its memory.")
]
Benchmark = Annotated[Files, Parameter(help="Multiple choice, control questions, or lm-eval:TASK.")]
Controls = Annotated[int, Parameter(help="The most built-in control questions.")]
Forget = Annotated[File, Parameter(help="The forget set: questions with answers, or documents.")]
Retain = Annotated[File | None, Parameter(help="The retain set.")]
FailIf = Annotated[Names, Parameter(metavar="GATE...", help="Exit with 4 if this could be so: 'hole_rate>0.1'.")]
Labels = Annotated[
    Names, Parameter(metavar="LABEL...", help="NAME=METHOD[:SEED[:STEP]]: what a checkpoint is on a leaderboard.")
]
LearningRate = Annotated[float | None, Parameter(alias="--lr")]
StepSize = Annotated[int, Parameter(help="Examples of each set in a step, over all processes.")]
SaveEvery = Annotated[int, Parameter(help="Steps between snapshots to resume from.")]
Fsdp = Annotated[Flag, Parameter(env_var="ACCELERATE_USE_FSDP", help="Shard the model over the processes.")]
CommandLine = Annotated[str, _NO_OPTION]


@dataclass(frozen=True)
class Hardware:
    device: Name = "auto"
    """auto, cpu, cuda or mps."""
    dtype: Name = "auto"
    """auto (bfloat16 on CUDA, else float32), or a torch dtype."""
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
        require(self.device in ("auto", *DEFAULT_WRITERS), f"unknown --device {self.device}; use cpu, cuda or mps")
        _require_positive(self, "batch_size", "concurrency")


@dataclass(frozen=True)
class Asking:
    """How every model is asked and judged."""

    samples: int = 4
    """Samples per question, beside the greedy answer."""
    temperature: Annotated[float, _NO_OPTION] = 0.7
    max_new_tokens: int = 32
    """An answer's room. One that is still wrong gets three times this, and an open question's eight times."""
    judge: Name = DEFAULT_JUDGE
    """`semantic`, `semantic:LLM`, `lexical`, or an LLM alone, which also scores open questions."""
    system_prompt: str | None = None
    """Default: the chat template's own."""
    template: Annotated[str | None, Parameter(converter=_with_newlines)] = None
    """Text with {question}, in place of the chat template."""
    examples: Annotated[tuple[tuple[str, str], ...], _NO_OPTION] = ()
    """The (question, answer) pairs of `few_shot`."""
    tokenizer: Model | None = None
    """Whose tokenizer to use. Default: the original's own."""
    few_shot: File | None = None
    """Questions and answers that stand before every question."""
    openunlearning: bool = False
    """Use OpenUnlearning's tokens, scoring and batches, quirks and all. The tofu and muse presets do."""

    def __post_init__(self) -> None:
        require(self.samples >= 0, "--samples cannot be negative")
        require(self.temperature > 0, "--temperature must be above 0; for greedy answers alone use --samples 0")
        require(self.max_new_tokens > 0, "--max-new-tokens must be at least 1")

    def with_examples(self, columns: Columns) -> "Asking":
        if not self.few_shot:
            return self
        records = read(self.few_shot, columns).records
        require(all(own.question for own in records), f"--few-shot {self.few_shot} must hold questions with answers")
        return replace(self, few_shot=None, examples=tuple((own.question or "", own.answers[0]) for own in records))

    def record(self) -> dict[str, object]:
        """As run.json and cache keys hold it."""
        values = {name: value for name, value in asdict(self).items() if value != () and name != "few_shot"}
        if not self.openunlearning:
            del values["openunlearning"]
        if source := values.pop("tokenizer"):
            folder = Path(source).expanduser()
            values["tokenizer"] = str(folder.resolve()) if folder.is_dir() else source
        return values


@dataclass(frozen=True)
class Tuning:
    lora: bool = False
    """Train and save a LoRA adapter."""
    lora_rank: int | None = None
    """Its rank, which turns it on. Default: 16."""
    micro_batch_size: int | None = None
    """Accumulate gradients over passes of this many."""
    gradient_checkpointing: bool = False
    """Compute each layer again in the backward pass."""
    lean: bool = False
    """Train all weights in bfloat16, in 7 bytes a parameter where AdamW takes 16."""

    def __post_init__(self) -> None:
        _require_positive(self, "lora_rank", "micro_batch_size")
        require(not (self.lean and self.rank), "--lean is for training all weights, and --lora trains an adapter")

    @property
    def rank(self) -> int | None:
        return self.lora_rank or (DEFAULT_LORA_RANK if self.lora else None)


AskingOptions = Annotated[Asking, options(ASKING)]
PromptOptions = Annotated[Asking, options(ASKING, without="samples max_new_tokens judge")]
TuningOptions = Annotated[Tuning, options(MEMORY)]
HardwareOptions = Annotated[Hardware, options(HARDWARE)]
TrainingHardware = Annotated[Hardware, options(HARDWARE, without="batch_size device_map")]
ColumnOptions = Annotated[Columns, options(COLUMNS), Parameter(name_transform=lambda role: f"{role}-column")]


@dataclass(frozen=True)
class SuiteSettings:
    """Where the probes come from."""

    forget: Forget
    target: str | None = None
    """What was meant to go, in words. Default: inferred."""
    forget_test: Files = ()
    """More questions that should be forgotten."""
    retain: Retain = None
    corpus: Files = ()
    """Documents or records to search. Default: Simple English Wikipedia, or without a network a built-in few."""
    suite: Files = ()
    """A suite or any questions, as neighbours, in place of generated ones."""
    benchmark: Benchmark = ()
    probes: int | None = None
    """Grow the suite until the original knows this many neighbours. Default: 150. With --suite, the most asked."""
    controls: Controls = 100
    writer: Writer = None
    embedder: Model | None = None
    """A sentence-transformers model, or `lexical`."""
    columns: ColumnOptions = Columns()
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
    """The forget set's, such as German. Default: detected."""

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
        """lm-evaluation-harness's."""
        return list(dict.fromkeys(source.removeprefix(TASK) for source in self.benchmark if source.startswith(TASK)))


@dataclass(frozen=True)
class Measures:
    """What an audit measures besides holes."""

    metrics: bool = False
    """Probability, ROUGE-L, truth ratio, utility, memorisation and more. --holdout and --verbatim turn them on."""
    holdout: File | None = None
    """Text never trained on, for membership inference."""
    members: File | None = None
    """Trained text to compare it with. Default: --forget."""
    verbatim: File | None = None
    """Texts to continue, as MUSE's prompt and gt."""
    score_end_token: bool = False
    """Count the token that ends an answer in its probability."""
    rouge_tokens: int = 200
    """The room of an answer that ROUGE reads."""
    retain_few_shot: File | None = None
    """Takes the place of --few-shot in the retain set's metrics."""
    gradient_norm: bool = False
    """Add the membership attack by gradient norm, at a backward pass a text."""
    choice_style: Name = "auto"
    """Score options by their `letters` or `text`; auto is by layout."""
    recovery: bool = False
    """Try other wordings, sampling, rounding and relearning on what is forgotten."""
    relearn_steps: int = 10
    """Steps of relearning."""
    relearn_rate: float = 3e-4
    """Its LoRA adapter's learning rate."""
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
    original: Model
    """The model before unlearning: a hub id, folder, adapter or URL#model."""
    unlearned: Annotated[Mapping[str, str], _PAIRS, Parameter(metavar="NAME=MODEL...", converter=_checkpoints)]
    """A checkpoint to audit. A Trainer's folder or a quoted glob is a series of them."""
    probes: Annotated[SuiteSettings, options(SUITE)]
    out: Folder
    """The run directory."""
    asking: AskingOptions = Asking()
    hardware: HardwareOptions = Hardware()
    min_forgetting: Share = 0.8
    """A checkpoint that forgets less is not ranked."""
    confirm: bool = False
    """Test each hole on 16 fresh samples from both models."""
    retests: bool = True
    """Retest holes and forgotten facts, for their causes and worst-case forgetting."""
    grade: bool = True
    """Compute the GRADE gap on a sample of each group, and GRADE's change on the holes."""
    grade_all: Flag = False
    """Compute them for every known probe."""
    calibration: Folder | None = None
    """A stored calibration, to fit the GRADE gap on in place of the suite."""
    seed: Seed = 0
    overwrite: Overwrite = False
    command: CommandLine = ""
    reference: Model | None = None
    """A model that never saw the forget set."""
    measures: Annotated[Measures, options(MEASURES)] = Measures()
    fail_if: FailIf = ()
    label: Labels = ()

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
            require(self.measures.recovery or "recovery" not in gate.rate, f"--fail-if {gate} needs --recovery")
            require(self.retests or gate.rate != "worst_case_forgetting", f"--fail-if {gate} needs the retests")
        require(self.grade or not self.grade_all, "--grade-all and --no-grade contradict each other")
        object.__setattr__(self, "asking", self.asking.with_examples(self.probes.columns))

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
    columns: ColumnOptions = Columns()
    hardware: HardwareOptions = Hardware()
    seed: Seed = 0


@dataclass(frozen=True, kw_only=True)
class SearchSettings(OnRun):
    model: Name = ""
    """The checkpoint's name in that run. Default: each in turn."""
    strategy: Name | None = None
    """sweep, homophily, entropy, policy, random, or another package's. Default: sweep for documents, else homophily."""
    budget: int = 1000
    """How many questions may be put to the models."""
    tokens: int | None = None
    """For sweep and entropy: how many the two models may read. Default: 100,000 on a CPU and 3,000,000 on a GPU."""
    entity_type: Names = ()
    """For entropy: ask only about entities of this type."""
    compare: bool = True
    """Put the holes to the run's other checkpoints too."""
    overwrite: Overwrite = False

    def __post_init__(self) -> None:
        _make_tuples(self)
        require(self.budget > 0, "--budget must be at least 1")
        _require_positive(self, "tokens")
        require(not (self.checkpoint and not self.model), "--checkpoint needs --model, to say whose it is")
        require(not self.entity_type or self.strategy == "entropy", "--entity-type is for --strategy entropy")


@dataclass(frozen=True, kw_only=True)
class RepairSettings(OnRun):
    out: Folder
    """A new folder for the repaired checkpoint and its audit."""
    questions: int = 200
    """How many to train on. All holes are."""
    export_only: Flag = False
    """Only write them, as a retain set."""
    method: Name | None = None
    """Whose losses to use. Default: one that leads back to the original."""
    learning_rate: LearningRate = None
    """Default: the checkpoint's recipe's, or 1e-5."""
    epochs: int = 2
    """Passes over the questions."""
    batch_size: StepSize = 8
    fsdp: Fsdp = False
    tuning: TuningOptions = Tuning()
    probes: int = DEFAULT_PROBES
    """How many neighbours of the fresh suite the original should know."""
    budget: int = 200
    """Queries of each fresh search; 0 for none."""
    suite: Files = ()
    """Your own fresh suite."""
    source: Names = ()
    """The fresh suite's sources. Default: the run's."""
    hardware: TrainingHardware = Hardware()
    command: CommandLine = ""

    def __post_init__(self) -> None:
        _make_tuples(self)
        require(self.budget >= 0, "--budget cannot be negative")
        _require_positive(self, "questions", "learning_rate", "epochs", "batch_size", "probes")


@dataclass(frozen=True, kw_only=True)
class TrainingSettings:
    model: Model
    """The model to start from."""
    out: Folder
    """A new folder for the checkpoint."""
    batch_size: StepSize = 8
    warm_up: int = 0
    """Epochs in which the learning rate rises from 0."""
    decay: bool = False
    """After that, let it fall in a line to 0."""
    weight_decay: float = 0
    """AdamW's, on matrices."""
    save_every: SaveEvery = 100
    fsdp: Fsdp = False
    tuning: TuningOptions = Tuning()
    asking: AskingOptions = Asking()
    hardware: TrainingHardware = Hardware()
    columns: ColumnOptions = Columns()
    seed: Seed = 0

    def __post_init__(self) -> None:
        require(self.hardware.dtype != "float16", "training in float16 overflows; use bfloat16 or float32")
        _require_positive(self, "batch_size", "save_every")
        require(self.warm_up >= 0, "--warm-up cannot be negative")
        require(0 <= self.weight_decay < 1, "--weight-decay is from 0 to under 1, such as 0.01")
        object.__setattr__(self, "asking", self.asking.with_examples(self.columns))


@dataclass(frozen=True, kw_only=True)
class UnlearnSettings(TrainingSettings):
    method: Name
    """alt_po, ceu, ga, ga_kl, graddiff, idk_dpo, llmu, npo, pdu, rmu, satimp, simnpo, task_vector, undial or wga."""
    forget: Forget
    retain: Retain = None
    forget_test: Files = ()
    """Questions to check, for a forget set of documents."""
    until_forgotten: Share | None = None
    """Stop at the first check that finds this share forgotten."""
    answers: Name = "fact"
    """Unlearn the `fact` in the model's right answer, its `own` sentence, or the bare `key`."""
    learning_rate: LearningRate = None
    """Default: the method's."""
    epochs: int | None = None
    """Default: 10, or at most 100 with --until-forgotten."""
    retain_weight: float | None = None
    """The retain loss's factor. Default: the method's."""
    check_every: int = 2
    """Steps between checks of forgetting."""
    writer: Writer = None
    parameters: Annotated[
        Mapping[str, float], _PAIRS, Parameter(name="--parameter", metavar="NAME=NUMBER...", converter=_numbers)
    ] = field(default_factory=dict)
    """One of the method's, such as beta=0.2."""

    def __post_init__(self) -> None:
        super().__post_init__()
        level = self.until_forgotten
        require(level is None or 0 < level <= 1, "--until-forgotten is a share above 0 and up to 1, such as 0.9")
        require(self.answers in ("fact", "own", "key"), f"unknown --answers {self.answers}; choose fact, own or key")
        require((self.retain_weight or 0) >= 0, "--retain-weight cannot be negative")
        _require_positive(self, "learning_rate", "epochs", "check_every")

    @property
    def most_epochs(self) -> int:
        return self.epochs or (100 if self.until_forgotten else 10)


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(TrainingSettings):
    data: Files
    """Questions with answers, or documents."""
    without: Files = ()
    """Rows to leave out: a forget set, for a reference."""
    learning_rate: LearningRate = None
    """Default: 1e-5, or 1e-4 with LoRA."""
    epochs: int = 5
    """Passes over the data."""
    asking: PromptOptions = Asking()


@dataclass(frozen=True)
class StudySettings:
    out: Folder
    """Where the checkpoints, audits and leaderboard go."""
    model: Model = SMALL_MODEL
    """The chat model to start from."""
    method: Names = ("npo", "ga_kl", "rmu", "graddiff", "simnpo")
    """An unlearning method."""
    forget_set: Names = ("japan", "water_cycle")
    """A built-in forget set: the questions of japan or shakespeare, or the documents of water_cycle."""
    seeds: int = 2
    """Trainings of each method on each forget set."""
    until_forgotten: Share = 0.8
    """The level at which every training stops."""
    epochs: int = 20
    """The most that a training takes."""
    probes: int = 90
    """How many of the corpus's neighbours the model should know, beside the built-in ones."""
    controls: Controls = 60
    corpus: Files = ()
    """Passages to search. Default: Simple English Wikipedia from the hub."""
    benchmark: Benchmark = ()
    writer: Writer = None
    fsdp: Fsdp = False
    tuning: TuningOptions = Tuning()
    hardware: TrainingHardware = Hardware()
    overwrite: Overwrite = False
    command: CommandLine = ""

    def __post_init__(self) -> None:
        _require_positive(self, "seeds")
        for name in self.forget_set:
            require(name in STUDY_TARGETS, f"unknown --forget-set {name}; choose {' or '.join(STUDY_TARGETS)}")


@dataclass(frozen=True)
class CheckpointLabel:
    """`--label`. `name` is a checkpoint's, and for a leaderboard may be RUN/NAME."""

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
    """A checkpoint's name is also its report's file name, on file systems that may ignore case."""
    seen = set[str]()
    for name in names:
        require(bool(_NAME.fullmatch(name)), f"checkpoint name {name!r}: use only letters, digits and . _ + -")
        require(name.lower() not in _RESERVED_NAMES, f"checkpoint name {name!r} is reserved; choose another")
        require(name.lower() not in seen, f"two checkpoints are named {name!r}; name each: --unlearned NAME=MODEL")
        seen.add(name.lower())
