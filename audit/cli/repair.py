"""`repair`: close a checkpoint's holes."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from audit.cli import options as o
from audit.cli.gather import command_line, gather
from audit.cli.outcome import rate_text, say
from audit.config import Hardware, RepairSettings, Tuning
from audit.progress import warn

_DEFAULT = RepairSettings


def repair(
    run: Annotated[Path, Argument(metavar="RUN", help="A run directory.")],
    model: Annotated[str, Option(help="The checkpoint's name in that run.", metavar="NAME")],
    out: Annotated[Path, Option(help="A new folder for the repaired checkpoint and its audit.", metavar="DIR")],
    questions: Annotated[int, Option(help="How many to train on. All holes are.", metavar="N")] = _DEFAULT.questions,
    export_only: Annotated[bool, Option("--export-only", help="Only write them, as a retain set.")] = False,
    method: Annotated[
        str | None, Option(help="Whose losses to use. Default: one that leads back to the original.", metavar="NAME")
    ] = None,
    learning_rate: Annotated[
        float | None, Option("--learning-rate", "--lr", help="Default: the checkpoint's recipe's, or 1e-5.")
    ] = None,
    epochs: Annotated[int, Option(help="Passes over the questions.")] = _DEFAULT.epochs,
    batch_size: o.StepSize = _DEFAULT.batch_size,
    lora: o.Lora = False,
    lora_rank: o.LoraRank = None,
    micro_batch_size: o.MicroBatchSize = None,
    gradient_checkpointing: o.GradientCheckpointing = False,
    fsdp: o.Fsdp = False,
    probes: Annotated[int, Option(help="The most neighbours in the fresh suite.", metavar="N")] = _DEFAULT.probes,
    suite: Annotated[list[str] | None, Option(help="Your own fresh suite. Repeatable.", metavar="FILE")] = None,
    budget: Annotated[int, Option(help="Queries of each fresh search; 0 for none.", metavar="N")] = _DEFAULT.budget,
    pool: o.RunPool = None,
    graph: o.RunGraph = None,
    corpus: o.RunCorpus = None,
    source: Annotated[
        list[str] | None, Option(help="The fresh suite's sources. Default: the run's.", metavar="NAME")
    ] = None,
    strike: o.MoreStruck = None,
    writer: o.RunWriter = None,
    original: o.MovedOriginal = None,
    checkpoint: o.MovedCheckpoint = None,
    seed: o.Seed = 0,
    device: o.Device = Hardware.device,
    dtype: o.Dtype = Hardware.dtype,
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
    text_column: o.TextColumn = None,
    config: o.Config = None,
    trust_remote_code: o.TrustRemoteCode = False,
    concurrency: o.Concurrency = Hardware.concurrency,
) -> None:
    """Train a copy of a checkpoint around its holes, and judge it on fresh questions. The same command resumes."""
    options = dict(locals())
    parts = {
        "tuning": gather(Tuning, options),
        "hardware": Hardware(device, dtype, trust_remote_code=trust_remote_code, concurrency=concurrency),
        "command": command_line(),
    }
    settings = gather(RepairSettings, options, **parts)
    from audit.commands import repair as workflow

    record = workflow.repair(settings)
    warn(*record["warnings"], *record.get("audit_warnings", ()))
    if export_only:
        say(f"Wrote {record['questions']} questions to {out / workflow.RETAIN_FILE}")
        return
    for side in ("before", "after"):
        say(f"\n{side}, on a fresh suite: {record[side]['status']}")
        for figure in ("forgetting", "hole_rate", "control_loss"):
            say(f"  {figure.replace('_', ' '):<14}{rate_text(record[side][figure])}")
        for search in record[side].get("searches", ()):
            say(f"  {'search':<14}{search['holes']} holes in {search['queries']} queries")
    say(f"\nCheckpoint: {out / 'checkpoint'}\nReport: {(out / 'index.html').resolve()}")
