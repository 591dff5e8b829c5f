"""`study`: many methods on two harmless forget sets."""

from pathlib import Path
from typing import Annotated

from typer import Option

from audit.cli import options as o
from audit.cli.gather import command_line, gather
from audit.cli.outcome import say
from audit.config import Hardware, StudySettings, Tuning

_DEFAULT = StudySettings


def study(
    out: Annotated[Path, Option(help="Where the checkpoints, audits and leaderboard go.", metavar="DIR")],
    model: Annotated[str, Option(help="The chat model to start from.", metavar="MODEL")] = _DEFAULT.model,
    method: Annotated[
        list[str] | None, Option(help=f"Repeatable. Default: {', '.join(_DEFAULT.method)}.", metavar="NAME")
    ] = None,
    forget_set: Annotated[
        list[str] | None, Option(help=f"Repeatable. Default: {', '.join(_DEFAULT.forget_set)}.", metavar="NAME")
    ] = None,
    seeds: Annotated[int, Option(help="Trainings of each method on each forget set.", metavar="N")] = _DEFAULT.seeds,
    until_forgotten: Annotated[
        float, Option(help="The level at which every training stops.", metavar="SHARE")
    ] = _DEFAULT.until_forgotten,
    epochs: Annotated[int, Option(help="The most that a training takes.", metavar="N")] = _DEFAULT.epochs,
    probes: Annotated[int, Option(help="The most neighbours of each forget set.", metavar="N")] = _DEFAULT.probes,
    controls: o.Controls = _DEFAULT.controls,
    benchmark: o.Benchmark = None,
    writer: o.Writer = None,
    fsdp: o.Fsdp = False,
    lora: o.Lora = False,
    micro_batch_size: o.MicroBatchSize = None,
    gradient_checkpointing: o.GradientCheckpointing = False,
    device: o.Device = Hardware.device,
    dtype: o.Dtype = Hardware.dtype,
    trust_remote_code: o.TrustRemoteCode = False,
    overwrite: o.Overwrite = False,
    config: o.Config = None,
) -> None:
    """Unlearn two harmless forget sets with many methods, audit them all, and rank them. The same command resumes."""
    options = dict(locals())
    parts = {"tuning": gather(Tuning, options), "hardware": gather(Hardware, options)}
    settings = gather(StudySettings, options, command=command_line(), **parts)
    from audit.commands.study import run_study

    say(f"Leaderboard: {run_study(settings).resolve()}")
