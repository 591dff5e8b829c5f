"""`unlearn`: train a model to forget."""

from pathlib import Path
from typing import Annotated

from typer import Option

from audit.cli import options as o
from audit.cli.gather import gather
from audit.cli.outcome import say
from audit.errors import AuditError
from audit.progress import is_first_process
from audit.settings import Asking, Hardware, UnlearnSettings

_DEFAULT = UnlearnSettings


def unlearn(
    model: Annotated[str, Option(help="The model to start from.", metavar="MODEL")],
    method: Annotated[str, Option(help="ga, graddiff or npo.", metavar="NAME")],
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
    learning_rate: Annotated[float, Option("--learning-rate", "--lr")] = _DEFAULT.learning_rate,
    epochs: Annotated[int | None, Option(help="Default: 10, or at most 100 with --until-forgotten.")] = None,
    batch_size: Annotated[int, Option(help="Forget examples in a step, over all processes.")] = _DEFAULT.batch_size,
    retain_weight: Annotated[float, Option(help="The retain loss's factor.")] = _DEFAULT.retain_weight,
    check_every: Annotated[int, Option(help="Steps between checks of forgetting.")] = _DEFAULT.check_every,
    save_every: Annotated[int, Option(help="Steps between snapshots to resume from.")] = _DEFAULT.save_every,
    fsdp: Annotated[
        bool, Option("--fsdp", envvar="ACCELERATE_USE_FSDP", help="Shard the model over the processes.")
    ] = False,
    writer: o.Writer = None,
    judge: o.NamedJudge = Asking.judge,
    samples: o.Samples = Asking.samples,
    max_new_tokens: o.MaxNewTokens = Asking.max_new_tokens,
    system_prompt: o.SystemPrompt = None,
    template: o.Template = None,
    seed: o.Seed = 0,
    device: o.Device = Hardware.device,
    dtype: o.Dtype = Hardware.dtype,
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
    text_column: o.TextColumn = None,
    config: o.Config = None,
) -> None:
    """Unlearn a forget set, and save an ordinary checkpoint. The same command resumes a run that was stopped."""
    options = dict(locals())
    settings = gather(UnlearnSettings, options, asking=gather(Asking, options), hardware=Hardware(device, dtype))
    from audit.workflows.unlearn import unlearn as run_unlearning

    recipe = run_unlearning(settings)
    forgotten = "" if recipe["forgetting"] is None else f", with {recipe['forgetting']:.0%} forgotten"
    say(f"Saved {out} after {recipe['steps']} steps{forgotten}")
    if until_forgotten and recipe["forgetting"] < until_forgotten and is_first_process():
        raise AuditError(f"forgetting stayed under {until_forgotten:.0%}; raise --learning-rate or --epochs")
