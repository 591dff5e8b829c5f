"""`unlearn`: train a model to forget."""

from math import isfinite
from pathlib import Path
from typing import Annotated

from typer import Option

from audit.cli import options as o
from audit.cli.gather import gather
from audit.cli.outcome import say
from audit.config import Asking, Hardware, Tuning, UnlearnSettings
from audit.errors import AuditError, BadInputError
from audit.progress import is_first_process

_DEFAULT = UnlearnSettings
_METHODS = (
    "alt_po, ceu, ga, ga_kl, graddiff, idk_dpo, llmu, npo, pdu, rmu, satimp, simnpo, task_vector, undial, wga, "
    "or another package's."
)


def unlearn(
    model: Annotated[str, Option(help="The model to start from.", metavar="MODEL")],
    method: Annotated[str, Option(help=_METHODS, metavar="NAME")],
    forget: o.Forget,
    out: Annotated[Path, Option(help="A new folder for the checkpoint.", metavar="DIR")],
    retain: o.Retain = None,
    until_forgotten: Annotated[
        float | None, Option(help="Stop at the first check that finds this share forgotten.", metavar="SHARE")
    ] = None,
    forget_test: Annotated[
        list[str] | None, Option(help="Questions to check, for a forget set of documents.", metavar="FILE")
    ] = None,
    answers: Annotated[
        str, Option(help="Unlearn the `fact` in the model's right answer, its `own` sentence, or the bare `key`.")
    ] = _DEFAULT.answers,
    learning_rate: Annotated[float | None, Option("--learning-rate", "--lr", help="Default: the method's.")] = None,
    epochs: Annotated[int | None, Option(help="Default: 10, or at most 100 with --until-forgotten.")] = None,
    batch_size: o.StepSize = _DEFAULT.batch_size,
    retain_weight: Annotated[float | None, Option(help="The retain loss's factor. Default: the method's.")] = None,
    check_every: Annotated[int, Option(help="Steps between checks of forgetting.")] = _DEFAULT.check_every,
    save_every: o.SaveEvery = _DEFAULT.save_every,
    fsdp: o.Fsdp = False,
    writer: o.Writer = None,
    judge: o.NamedJudge = Asking.judge,
    samples: o.Samples = Asking.samples,
    max_new_tokens: o.MaxNewTokens = Asking.max_new_tokens,
    system_prompt: o.SystemPrompt = None,
    template: o.Template = None,
    tokenizer: o.Tokenizer = None,
    seed: o.Seed = 0,
    device: o.Device = Hardware.device,
    dtype: o.Dtype = Hardware.dtype,
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
    text_column: o.TextColumn = None,
    config: o.Config = None,
    few_shot: o.FewShot = None,
    parameter: Annotated[
        list[str] | None, Option(help="One of the method's, such as beta=0.2. Repeatable.", metavar="NAME=NUMBER")
    ] = None,
    lora: o.Lora = False,
    lora_rank: o.LoraRank = None,
    micro_batch_size: o.MicroBatchSize = None,
    gradient_checkpointing: o.GradientCheckpointing = False,
    trust_remote_code: o.TrustRemoteCode = False,
    concurrency: o.Concurrency = Hardware.concurrency,
) -> None:
    """Unlearn a forget set, and save an ordinary checkpoint. The same command resumes a run that was stopped."""
    options = dict(locals())
    parts = {
        "asking": gather(Asking, options),
        "tuning": gather(Tuning, options),
        "hardware": Hardware(device, dtype, trust_remote_code=trust_remote_code, concurrency=concurrency),
    }
    settings = gather(UnlearnSettings, options, parameters=dict(map(_number, parameter or ())), **parts)
    from audit.commands.unlearn import unlearn as run_unlearning

    recipe = run_unlearning(settings)
    forgotten = "" if recipe["forgetting"] is None else f", with {recipe['forgetting']:.0%} forgotten"
    say(f"Saved {out} after {recipe['steps']} steps{forgotten}")
    if until_forgotten and recipe["forgetting"] < until_forgotten and is_first_process():
        raise AuditError(f"forgetting stayed under {until_forgotten:.0%}; raise --learning-rate or --epochs")


def _number(text: str) -> tuple[str, float]:
    name, _, value = text.partition("=")
    try:
        if isfinite(number := float(value)):
            return name.strip().replace("-", "_"), int(number) if number.is_integer() else number
    except ValueError:
        pass
    raise BadInputError(f"--parameter {text}: write a name and a number, such as beta=0.2")
