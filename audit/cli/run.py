"""`run`: a whole audit."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from audit.cli import options as o
from audit.cli.gather import command_line, gather
from audit.cli.outcome import finish_audit, say
from audit.config import Asking, AuditSettings, Hardware, Measures, SuiteSettings, check_names
from audit.errors import require
from audit.progress import note


def run(
    *,
    context: Context,
    original: Annotated[
        str, Option(help="The model before unlearning: a hub id, folder, adapter or URL#model.", metavar="MODEL")
    ],
    unlearned: Annotated[list[str], Option(help="A checkpoint to audit. Repeatable.", metavar="NAME=MODEL")],
    forget: Annotated[
        str | None, Option(help="The forget set: questions with answers, or documents. Or --preset.", metavar="FILE")
    ] = None,
    out: Annotated[Path, Option(help="The run directory.", metavar="DIR")],
    retain: o.Retain = None,
    target: o.Target = None,
    forget_test: o.ForgetTest = None,
    language: o.Language = None,
    corpus: o.Corpus = None,
    pool: o.Pool = None,
    graph: o.Graph = None,
    source: o.Source = None,
    add: o.Add = None,
    strike: o.Strike = None,
    suite: o.Suite = None,
    benchmark: o.Benchmark = None,
    probes: o.Probes = None,
    controls: o.Controls = SuiteSettings.controls,
    writer: o.Writer = None,
    embedder: o.Embedder = None,
    reader: o.Reader = SuiteSettings.reader,
    judge: o.Judge = Asking.judge,
    samples: o.Samples = Asking.samples,
    max_new_tokens: o.MaxNewTokens = Asking.max_new_tokens,
    system_prompt: o.SystemPrompt = None,
    template: o.Template = None,
    tokenizer: o.Tokenizer = None,
    min_forgetting: Annotated[
        float, Option(help="A checkpoint that forgets less is not ranked.", metavar="SHARE")
    ] = AuditSettings.min_forgetting,
    confirm: Annotated[bool, Option("--confirm", help="Test each hole on 16 fresh samples from both models.")] = False,
    grade: Annotated[bool, Option(help="Compute GRADE gaps.")] = True,
    calibration: Annotated[Path | None, Option(help="A folder made by `calibrate`.", metavar="DIR")] = None,
    seed: o.Seed = 0,
    overwrite: o.Overwrite = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check everything, estimate time and memory, and stop.")] = False,
    device: o.Device = Hardware.device,
    dtype: o.Dtype = Hardware.dtype,
    device_map: o.DeviceMap = None,
    batch_size: o.BatchSize = None,
    question_column: o.QuestionColumn = None,
    answer_column: o.AnswerColumn = None,
    text_column: o.TextColumn = None,
    config: o.Config = None,
    few_shot: o.FewShot = None,
    preset: Annotated[str | None, Option(help="tofu, muse or rwku: its files and prompt.", metavar="NAME")] = None,
    split: Annotated[str | None, Option(help="The preset's, such as forget05 or news.", metavar="NAME")] = None,
    data: Annotated[Path | None, Option(help="The preset's folder. Default: the hub.", metavar="DIR")] = None,
    reference: o.Reference = None,
    metrics: o.Metrics = False,
    holdout: o.Holdout = None,
    members: o.Members = None,
    verbatim: o.Verbatim = None,
    score_end_token: o.ScoreEndToken = False,
    choice_style: o.ChoiceStyle = Measures.choice_style,
    recovery: o.Recovery = False,
    relearn_steps: o.RelearnSteps = Measures.relearn_steps,
    relearn_rate: o.RelearnRate = Measures.relearn_rate,
    trust_remote_code: o.TrustRemoteCode = False,
    concurrency: o.Concurrency = Hardware.concurrency,
    fail_if: o.FailIf = None,
    label: o.Labels = None,
) -> None:
    """Audit unlearned checkpoints against their original. The same command resumes a run that was stopped."""
    options = dict(locals())
    require(bool(preset or not (split or data)), "--split and --data belong to a --preset; give that too")
    options |= _from_preset(context, options) if preset else {}
    require(options["forget"] is not None, "give the forget set with --forget FILE, or a --preset")
    settings = gather(
        AuditSettings,
        options,
        unlearned=_named(unlearned),
        probes=gather(SuiteSettings, options),
        asking=gather(Asking, options),
        hardware=gather(Hardware, options),
        measures=gather(Measures, options),
        command=command_line(),
    )
    from audit.pipeline import audit

    if dry_run:
        say(f"Every input and model is in order. {audit.dry_run(settings)}")
    else:
        finish_audit(audit.run_audit(settings), out)


def _from_preset(context: Context, options: dict[str, Any]) -> dict[str, Any]:
    """What the user gave stands. Their --benchmark, --forget-test and --add files join the preset's."""
    from audit.cli.presets import preset_options

    given = {name for name in options if (source := context.get_parameter_source(name)) and source.name != "DEFAULT"}
    prompted_as = options["tokenizer"] or options["original"]
    wanted, taken = preset_options(options["preset"], options["split"], options["data"], prompted_as), {}
    for name, value in wanted.items():
        if isinstance(value, list):
            taken[name] = list(dict.fromkeys([*value, *(options[name] or ())]))
        elif name not in given and not (name == "system_prompt" and "template" in given):
            taken[name] = value
    note(
        "The preset gives:"
        + "".join(f"\n  --{name.replace('_', '-')} {_shown(value)}" for name, value in taken.items())
    )
    return taken


def _shown(value: Any) -> str:
    return "" if value is True else ", ".join(value) if isinstance(value, list) else str(value)


def _named(checkpoints: list[str]) -> dict[str, str]:
    """NAME=MODEL pairs. A bare MODEL, such as runs/lr=1e-5/npo, is named after its last part."""
    pairs = []
    for text in checkpoints:
        name, separator, model = text.partition("=")
        bare = not separator or Path(text).exists() or "://" in name
        last = text.rpartition("#")[2] if "://" in text else text.removesuffix("/checkpoint-*")
        pairs.append((re.sub("[@:]", "-", Path(last).resolve().name), text) if bare else (name, model))
    check_names([name for name, _ in pairs])
    return dict(pairs)
