"""`generate`: a suite without an audit."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from audit.cli import options as o
from audit.cli.gather import gather
from audit.cli.outcome import say
from audit.config import Asking, Hardware, SuiteSettings
from audit.progress import warn


def generate(
    forget: o.Forget,
    out: Annotated[Path, Option(help="The suite to write, a .jsonl file.", metavar="FILE")],
    original: Annotated[
        str | None, Option(help="Adds questions with no passage, where it agrees with the writer.", metavar="MODEL")
    ] = None,
    target: o.Target = None,
    language: o.Language = None,
    corpus: o.Corpus = None,
    pool: o.Pool = None,
    graph: o.Graph = None,
    source: o.Source = None,
    add: o.Add = None,
    strike: o.Strike = None,
    open_questions: Annotated[
        bool, Option("--open-questions", help="Write open questions even if --source leaves them out.")
    ] = False,
    probes: o.Probes = None,
    controls: o.Controls = SuiteSettings.controls,
    writer: o.Writer = None,
    embedder: o.Embedder = None,
    reader: o.Reader = SuiteSettings.reader,
    system_prompt: o.SystemPrompt = None,
    template: o.Template = None,
    tokenizer: o.Tokenizer = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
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
    concurrency: o.Concurrency = Hardware.concurrency,
) -> None:
    """Grow a suite of questions around a forget set, to read, edit and give to `run --suite`."""
    options = dict(locals())
    settings, asking, hardware = gather(SuiteSettings, options), gather(Asking, options), gather(Hardware, options)
    if open_questions and settings.source:
        settings = replace(settings, source=(*settings.source, "open"))
    from audit.commands.generate import generate_suite

    suite = generate_suite(
        settings,
        out,
        original=original,
        asking=asking,
        hardware=hardware,
        seed=seed,
        overwrite=overwrite,
    )
    warn(*suite.warnings)
    say(f"Wrote {len(suite.probes)} probes to {out}")
