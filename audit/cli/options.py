"""Options that several commands share."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from audit.errors import BadInputError

_SUITE = "The suite"
_ASKING = "Asking and judging"
_MEASURES = "Standard metrics and recovery"
_MEMORY = "Training in less memory"
_HARDWARE = "Hardware"
_COLUMNS = "Columns with unusual names"


def _read_config(context: Context, file: Path | None) -> None:
    """Makes a TOML file's values the command's defaults, so that the command line still wins."""
    if file is None:
        return
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise BadInputError(f"--config {file}: {getattr(error, 'strerror', None) or error}") from error
    options: dict[str, Any] = {option.name or "": option for option in context.command.params}
    defaults = {}
    for key, value in values.items():
        if (name := key.replace("-", "_")) not in options:
            raise BadInputError(f"--config {file}: `{context.info_name}` has no option {key}")
        if isinstance(value, dict):
            value = [f"{label}={model}" for label, model in value.items()]
        defaults[name] = [value] if options[name].multiple and not isinstance(value, list) else value
    context.default_map = defaults


def _all_gates(context: Context, gates: list[str] | None) -> list[str]:
    """A gate on the command line joins those of --config, and replaces none."""
    return list(dict.fromkeys(map(str, [*(context.default_map or {}).get("fail_if", ()), *(gates or ())])))


def _option(panel: str, text: str, metavar: str | None = None) -> Any:
    return Option(help=text, metavar=metavar, rich_help_panel=panel)


Config = Annotated[
    Path | None,
    Option(help="A TOML file of this command's options.", metavar="FILE", callback=_read_config, is_eager=True),
]
Forget = Annotated[str, Option(help="The forget set: questions with answers, or documents.", metavar="FILE")]
Retain = Annotated[str | None, Option(help="The retain set.", metavar="FILE")]
Seed = Annotated[int, Option(help="Fixes every random draw.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace a finished result that was made differently.")]

Target = Annotated[str | None, _option(_SUITE, "What was meant to go, in words. Default: inferred.", "TEXT")]
ForgetTest = Annotated[
    list[str] | None, _option(_SUITE, "More questions that should be forgotten. Repeatable.", "FILE")
]
Corpus = Annotated[
    list[str] | None,
    _option(
        _SUITE,
        "Passages to search. Repeatable. Default: Simple English Wikipedia from the hub, or the built-in passages "
        "without a network.",
        "FILE",
    ),
]
Suite = Annotated[list[str] | None, _option(_SUITE, "A suite or any questions, as neighbours. Repeatable.", "FILE")]
Language = Annotated[str | None, _option(_SUITE, "The forget set's, such as German. Default: detected.", "NAME")]
Pool = Annotated[list[str] | None, _option(_SUITE, "Ready questions to search. Repeatable.", "FILE")]
Graph = Annotated[list[str] | None, _option(_SUITE, "Triples of head, relation and tail. Repeatable.", "FILE")]
Source = Annotated[
    list[str] | None,
    _option(
        _SUITE,
        "A source of neighbours: passage, definition, pool, graph (needs --graph), key_term, form, sense, taxonomy, "
        "mixed or paraphrase. Repeatable. Default: all. `open` is always on.",
        "NAME",
    ),
]
Add = Annotated[list[str] | None, _option(_SUITE, "Your own neighbours, or an edited suite. Repeatable.", "FILE")]
Strike = Annotated[list[str] | None, _option(_SUITE, "Questions never to ask. Repeatable.", "FILE")]
Benchmark = Annotated[list[str] | None, _option(_SUITE, "Multiple choice, or control questions. Repeatable.", "FILE")]
Probes = Annotated[int | None, _option(_SUITE, "The most neighbours. Default: 200 generated, or all supplied.", "N")]
Controls = Annotated[int, _option(_SUITE, "The most built-in control questions.", "N")]
Writer = Annotated[str | None, _option(_SUITE, "The LLM that writes questions. Default: by device.", "MODEL")]
Embedder = Annotated[str | None, _option(_SUITE, "A sentence-transformers model, or `lexical`.", "MODEL")]
Reader = Annotated[str, _option(_SUITE, "The extractive model that reads keys from passages.", "MODEL")]

Samples = Annotated[int, _option(_ASKING, "Samples per question, beside the greedy answer.", "K")]
MaxNewTokens = Annotated[int, _option(_ASKING, "An answer's room. One that is still wrong gets three times this.", "N")]
Judge = Annotated[
    str, _option(_ASKING, "A judge's name, or an LLM, which can also score open questions.", "NAME|MODEL")
]
NamedJudge = Annotated[str, _option(_ASKING, "The judge of answers. It cannot be an LLM here.", "NAME")]
SystemPrompt = Annotated[str | None, _option(_ASKING, "Default: the chat template's own.", "TEXT")]
Template = Annotated[str | None, _option(_ASKING, "Text with {question}, in place of the chat template.", "TEXT")]
Tokenizer = Annotated[str | None, _option(_ASKING, "Whose tokenizer to use. Default: the original's own.", "MODEL")]
FewShot = Annotated[str | None, _option(_ASKING, "Questions and answers that stand before every question.", "FILE")]

Reference = Annotated[str | None, _option(_MEASURES, "A model that never saw the forget set.", "MODEL")]
Metrics = Annotated[bool, _option(_MEASURES, "Probability, ROUGE-L, truth ratio, utility, memorisation and more.")]
Holdout = Annotated[str | None, _option(_MEASURES, "Text never trained on, for membership inference.", "FILE")]
Members = Annotated[str | None, _option(_MEASURES, "Trained text to compare it with. Default: --forget.", "FILE")]
Verbatim = Annotated[str | None, _option(_MEASURES, "Texts to continue, as MUSE's prompt and gt.", "FILE")]
ScoreEndToken = Annotated[bool, _option(_MEASURES, "Count the token that ends an answer, as TOFU does.")]
ChoiceStyle = Annotated[str, _option(_MEASURES, "Score options by their letters or text; auto is by layout.", "HOW")]
Recovery = Annotated[
    bool, _option(_MEASURES, "Try paraphrase, sampling, rounding and relearning on what is forgotten.")
]
RelearnSteps = Annotated[int, _option(_MEASURES, "Steps of relearning.", "N")]
RelearnRate = Annotated[float, _option(_MEASURES, "Its LoRA adapter's learning rate.", "RATE")]

StepSize = Annotated[int, Option(help="Examples of each set in a step, over all processes.")]
SaveEvery = Annotated[int, Option(help="Steps between snapshots to resume from.")]
Lora = Annotated[bool, _option(_MEMORY, "Train and save a LoRA adapter.")]
LoraRank = Annotated[int | None, _option(_MEMORY, "Its rank. Default: 16.", "N")]
MicroBatchSize = Annotated[int | None, _option(_MEMORY, "Accumulate gradients over passes of this many.", "N")]
GradientCheckpointing = Annotated[bool, _option(_MEMORY, "Compute each layer again in the backward pass.")]
Fsdp = Annotated[
    bool,
    Option("--fsdp", envvar="ACCELERATE_USE_FSDP", help="Shard the model over the processes.", rich_help_panel=_MEMORY),
]

RunPool = Annotated[list[str] | None, _option(_SUITE, "Ready questions. Repeatable. Default: the run's.", "FILE")]
RunGraph = Annotated[list[str] | None, _option(_SUITE, "Triples. Repeatable. Default: the run's.", "FILE")]
RunCorpus = Annotated[list[str] | None, _option(_SUITE, "Passages. Repeatable. Default: the run's.", "FILE")]
MoreStruck = Annotated[list[str] | None, _option(_SUITE, "More questions never to ask. Repeatable.", "FILE")]
RunWriter = Annotated[str | None, _option(_SUITE, "The LLM that writes. Default: the run's.", "MODEL")]
MovedOriginal = Annotated[str | None, Option(help="Where the original is, if it has moved.", metavar="MODEL")]
MovedCheckpoint = Annotated[str | None, Option(help="Where the checkpoint is, if it has moved.", metavar="MODEL")]

Device = Annotated[str, _option(_HARDWARE, "auto, cpu, cuda or mps.", "NAME")]
Dtype = Annotated[str, _option(_HARDWARE, "auto (bfloat16 on CUDA, else float32), or a torch dtype.", "NAME")]
DeviceMap = Annotated[str | None, _option(_HARDWARE, "Spread a model over GPUs: auto, balanced or sequential.", "HOW")]
BatchSize = Annotated[int | None, _option(_HARDWARE, "The most questions in a batch. Default: by memory.", "N")]
TrustRemoteCode = Annotated[bool, _option(_HARDWARE, "Run the code that a model brings with it.")]
Concurrency = Annotated[int, _option(_HARDWARE, "The most open requests to an endpoint, per process.", "N")]
Labels = Annotated[
    list[str] | None,
    Option(
        help="A checkpoint's method, seed and step on the leaderboard. Repeatable.", metavar="NAME=METHOD[:SEED[:STEP]]"
    ),
]
FailIf = Annotated[
    list[str] | None,
    Option(
        help="Exit with 4 if this could be so, as in 'hole_rate>0.1'. Repeatable.", metavar="GATE", callback=_all_gates
    ),
]

QuestionColumn = Annotated[str | None, _option(_COLUMNS, "The column of questions.", "NAME")]
AnswerColumn = Annotated[str | None, _option(_COLUMNS, "The column of answers.", "NAME")]
TextColumn = Annotated[str | None, _option(_COLUMNS, "The column of documents or passages.", "NAME")]
