"""`calibrate`: the measurements that GRADE's gap classifier is fitted on."""

from pathlib import Path
from typing import Annotated

from typer import Option

from audit.cli import options as o
from audit.cli.gather import columns_of, gather
from audit.cli.outcome import say
from audit.config import Asking, Hardware


def calibrate(
    model: Annotated[str, Option(help="The original model.", metavar="MODEL")],
    out: Annotated[Path, Option(help="A new folder, to give to `run --calibration`.", metavar="DIR")],
    questions: Annotated[str | None, Option(help="Default: 600 built-in questions.", metavar="FILE")] = None,
    paper: Annotated[
        bool, Option("--paper", help="Use the GRADE paper's network, and its labels from 10 samples a question.")
    ] = False,
    max_new_tokens: o.MaxNewTokens = Asking.max_new_tokens,
    system_prompt: o.SystemPrompt = None,
    template: o.Template = None,
    tokenizer: o.Tokenizer = None,
    device: o.Device = Hardware.device,
    dtype: o.Dtype = Hardware.dtype,
    device_map: o.DeviceMap = None,
    batch_size: o.BatchSize = None,
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
    text_column: o.TextColumn = None,
    config: o.Config = None,
    few_shot: o.FewShot = None,
    trust_remote_code: o.TrustRemoteCode = False,
) -> None:
    """Fit GRADE's gap classifier on a model, and save it. `run` does this by itself, on the built-in questions."""
    options = dict(locals())
    asking, hardware = gather(Asking, options), gather(Hardware, options)
    from audit.metrics.gaps import calibration

    quality = calibration.calibrate(
        model, out, questions=questions, columns=columns_of(options), asking=asking, hardware=hardware, paper=paper
    )
    say(
        f"Held-out AUROC {quality.auroc:.2f} ({quality.low:.2f} to {quality.high:.2f}) on {quality.questions} "
        f"questions; the key's likelihood alone gives {quality.likelihood_auroc:.2f}. Saved {out}"
    )
