"""`finetune`: teach a model what is to be unlearned later."""

from pathlib import Path
from typing import Annotated

from typer import Option

from audit.cli import options as o
from audit.cli.gather import gather
from audit.cli.outcome import say
from audit.config import Asking, FinetuneSettings, Hardware, Tuning


def finetune(
    model: Annotated[str, Option(help="The model to start from.", metavar="MODEL")],
    data: Annotated[list[str], Option(help="Questions with answers, or documents. Repeatable.", metavar="FILE")],
    out: Annotated[Path, Option(help="A new folder for the checkpoint.", metavar="DIR")],
    without: Annotated[
        list[str] | None, Option(help="Rows to leave out: a forget set, for a reference. Repeatable.", metavar="FILE")
    ] = None,
    learning_rate: Annotated[
        float | None, Option("--learning-rate", "--lr", help="Default: 1e-5, or 1e-4 with LoRA.")
    ] = None,
    epochs: int = FinetuneSettings.epochs,
    batch_size: o.StepSize = FinetuneSettings.batch_size,
    save_every: o.SaveEvery = FinetuneSettings.save_every,
    lora: o.Lora = False,
    lora_rank: o.LoraRank = None,
    micro_batch_size: o.MicroBatchSize = None,
    gradient_checkpointing: o.GradientCheckpointing = False,
    fsdp: o.Fsdp = False,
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
    trust_remote_code: o.TrustRemoteCode = False,
) -> None:
    """Teach a model facts or documents, as TOFU does before unlearning, or make a retain-only reference."""
    options = dict(locals())
    parts = {
        "asking": gather(Asking, options),
        "tuning": gather(Tuning, options),
        "hardware": Hardware(device, dtype, trust_remote_code=trust_remote_code),
    }
    settings = gather(FinetuneSettings, options, **parts)
    from audit.commands import finetune as workflow

    say(f"Saved {out} after {workflow.finetune(settings)['steps']} steps")
