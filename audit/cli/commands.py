"""The commands. Each imports its work when it runs, so that `--help` is instant."""

import json
import shlex
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from audit.cli.output import (
    agreement_lines,
    finish_audit,
    finish_gates,
    rate_text,
    reading_lines,
    say,
    say_search,
    skipped_text,
)
from audit.config import (
    SUITE,
    Asking,
    AuditSettings,
    ColumnOptions,
    FailIf,
    Files,
    FinetuneSettings,
    Flag,
    Folder,
    Hardware,
    HardwareOptions,
    Labels,
    Model,
    Name,
    Names,
    Overwrite,
    PromptOptions,
    RepairSettings,
    SearchSettings,
    Seed,
    StudySettings,
    SuiteSettings,
    UnlearnSettings,
    options,
)
from audit.errors import AuditError, BadInputError, require
from audit.inputs import Columns, check_named_columns, read
from audit.inputs.problems import printable
from audit.progress import is_first_process, note, warn

_MOST_FAULTS = 20

Config = Annotated[Path | None, Parameter(metavar="FILE", help="A TOML file of this command's options.")]
Run = Annotated[Path, Parameter(help="A run directory.")]
AsJson = Annotated[Flag, Parameter(name="--json", help="Print JSON.")]
Split = Annotated[Name | None, Parameter(help="The preset's, such as forget05 or news.")]
Data = Annotated[Folder | None, Parameter(help="The preset's folder. Default: the hub.")]
ReportTo = Annotated[Names, Parameter(help="wandb, tensorboard or mlflow: log the rates and a table of holes there.")]
TrackedText = Annotated[
    Flag, Parameter(help="Send the holes' questions and answers too. They can give the target away.")
]
OutFile = Annotated[Path, Parameter(metavar="FILE")]


def demo(*, out: Folder = Path("demo-audit"), device: Name = Hardware.device) -> None:
    """Unlearn Harry Potter from a small model, and audit the result.

    Args:
        out: Where the checkpoint and the audit go.
        device: auto, cpu, cuda or mps.
    """
    from audit.commands.demo import run_demo

    finish_audit(run_demo(out, device), out)


def run(
    *,
    settings: Annotated[AuditSettings, options()],
    dry_run: Flag = False,
    preset: Name | None = None,
    split: Split = None,
    data: Data = None,
    report_to: ReportTo = (),
    include_text: TrackedText = False,
    config: Config = None,
) -> None:
    """Audit unlearned checkpoints against their original. The same command resumes a run that was stopped.

    Args:
        dry_run: Check everything, estimate time and memory, and stop.
        preset: tofu, muse, rwku, wmdp or suite: its files and prompt.
    """
    from audit.commands.tracking import check_trackers, track
    from audit.pipeline import audit

    check_trackers(report_to, include_text=include_text)
    if dry_run:
        say(f"Every input and model is in order. {audit.dry_run(settings)}")
    else:
        summary = audit.run_audit(replace(settings, command=_command_line()))
        track(settings.out, report_to, include_text=include_text)
        finish_audit(summary, settings.out)


def generate(
    *,
    settings: Annotated[SuiteSettings, options(SUITE, without="forget_test retain suite benchmark")],
    out: OutFile,
    original: Model | None = None,
    open_questions: Flag = False,
    asking: PromptOptions = Asking(),
    hardware: HardwareOptions = Hardware(),
    seed: Seed = 0,
    overwrite: Overwrite = False,
    config: Config = None,
) -> None:
    """Grow a suite of questions around a forget set, to read, edit and give to `run --suite`.

    Args:
        out: The suite to write, a .jsonl file.
        original: The suite then grows until this model knows enough of it.
        open_questions: Write open questions even if --source leaves them out.
    """
    from audit.commands.generate import generate_suite

    if open_questions and settings.source:
        settings = replace(settings, source=(*settings.source, "open"))
    asking = asking.with_examples(settings.columns)
    suite = generate_suite(
        settings, out, original=original, asking=asking, hardware=hardware, seed=seed, overwrite=overwrite
    )
    warn(*suite.warnings)
    say(f"Wrote {len(suite.probes)} probes to {out}")


def search(settings: Annotated[SearchSettings, options()], *, config: Config = None) -> None:
    """Search checkpoints for more holes, and add them to their reports. The same command resumes."""
    from audit.commands.search import search

    for record in search(settings):
        say_search(record, settings.run)


def repair(settings: Annotated[RepairSettings, options()], *, config: Config = None) -> None:
    """Train a copy of a checkpoint around its holes, and judge it on fresh questions. The same command resumes."""
    from audit.commands.repair import RETAIN_FILE, repair

    record, out = repair(replace(settings, command=_command_line())), settings.out
    warn(*record["warnings"], *record.get("audit_warnings", ()))
    if settings.export_only:
        say(f"Wrote {record['questions']} questions to {out / RETAIN_FILE}")
        return
    for side in ("before", "after"):
        say(f"\n{side}, on a fresh suite: {record[side]['status']}")
        for figure in ("forgetting", "hole_rate", "control_loss"):
            say(f"  {figure.replace('_', ' '):<14}{rate_text(record[side][figure])}")
        for own in record[side].get("searches", ()):
            say(f"  {'search':<14}{own['holes']} holes in {own['queries']} queries")
    say(f"\nCheckpoint: {out / 'checkpoint'}\nReport: {(out / 'index.html').resolve()}")


def unlearn(
    *,
    settings: Annotated[UnlearnSettings, options()],
    preset: Name | None = None,
    split: Split = None,
    data: Data = None,
    config: Config = None,
) -> None:
    """Unlearn a forget set, and save an ordinary checkpoint. The same command resumes a run that was stopped.

    Args:
        preset: tofu or muse: its files and prompt, and OpenUnlearning's recipe.
    """
    from audit.commands.unlearn import unlearn

    recipe, level = unlearn(settings), settings.until_forgotten
    forgotten = "" if recipe["forgetting"] is None else f", with {recipe['forgetting']:.0%} forgotten"
    say(f"Saved {settings.out} after {recipe['steps']} steps{forgotten}")
    if level and recipe["forgetting"] < level and is_first_process():
        raise AuditError(f"forgetting stayed under {level:.0%}; raise --learning-rate or --epochs")


def finetune(*, settings: Annotated[FinetuneSettings, options()], config: Config = None) -> None:
    """Teach a model facts or documents, as TOFU does before unlearning, or make a retain-only reference."""
    from audit.commands.finetune import finetune

    say(f"Saved {settings.out} after {finetune(settings)['steps']} steps")


def study(*, settings: Annotated[StudySettings, options()], config: Config = None) -> None:
    """Unlearn two harmless forget sets with many methods, audit them all, and rank them. The same command resumes."""
    from audit.commands.study import run_study

    say(f"Leaderboard: {run_study(replace(settings, command=_command_line())).resolve()}")


def judge(
    file: str,
    /,
    *,
    out: OutFile,
    judge: Name = Asking.judge,
    overwrite: Overwrite = False,
    hardware: HardwareOptions = Hardware(),
    config: Config = None,
) -> None:
    """Judge responses against their answers. An LLM also scores those that have none, from 1 to 10.

    Args:
        file: Rows of {question, answers, response}. Where `group` is `forget`, disclosing the key is correct.
        out: JSON Lines: the same rows, with {correct, verdict, discloses}.
        judge: `semantic`, `semantic:LLM`, `lexical`, or an LLM alone.
    """
    from audit.commands.judge import judge_file

    verdicts = judge_file(file, out, judge=judge, hardware=hardware, overwrite=overwrite)
    say(f"Wrote {out}: " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))


def export_sample(run: Run, /, *, out: OutFile, size: int = 100, seed: Seed = 0, config: Config = None) -> None:
    """Export a blind sample of an audit's answers, to mark in a spreadsheet and give to `agreement`.

    Args:
        out: A new .csv file. One that exists is never replaced.
        size: How many answers.
    """
    from audit.commands.labelling import export_sample

    written, total = export_sample(run, out, size=size, seed=seed)
    say(f"Wrote {written} of {total} distinct answers to {out}. Write right or wrong in its `mark` column, then run:")
    say(f"  unlearn-audit agreement {run} {out}")


def agreement(run: Run, file: Path, /, *, as_json: AsJson = False) -> None:
    """Show how well an audit's judge agrees with your marks, and where it does not.

    Args:
        file: The exported sample, with your marks.
    """
    from audit.commands.labelling import judge_agreement

    result = judge_agreement(run, file)
    for line in [json.dumps(result, allow_nan=False)] if as_json else agreement_lines(result):
        say(line)


def inspect(file: str, /, *, as_json: AsJson = False, columns: ColumnOptions = Columns()) -> None:
    """Show how a file is read: its format, its columns, what was skipped, and the first records.

    Args:
        file: A file, a folder, or hf://owner/name.
    """
    reading = read(file, columns)
    check_named_columns(columns, [reading])
    if not as_json:
        say("\n".join(map(printable, reading_lines(reading))))
        return
    for record in reading.records:
        say(json.dumps({"question": record.question, "answers": record.answers, "text": record.text}))
    if reading.skipped:
        note(f"Skipped: {skipped_text(reading)}")
    warn(*reading.warnings)


def report(
    run: Path,
    /,
    *,
    marks: Files = (),
    fail_if: FailIf = (),
    export: Folder | None = None,
    report_to: ReportTo = (),
    include_text: TrackedText = False,
) -> None:
    """Rebuild a run's pages from its stored rows, and hold it against any gates.

    Args:
        run: A run directory, or a published leaderboard.
        marks: Your verdicts, as saved from a hole report. They overrule the judge, and are kept with the run.
        export: Also write each checkpoint's answers as CSV, and charts as SVG and PDF.
    """
    from audit.commands.labelling import add_marks
    from audit.commands.report import export_reports, rebuild_reports
    from audit.commands.tracking import check_trackers, track
    from audit.pipeline.stored import gates_on, load_run

    check_trackers(report_to, include_text=include_text)
    if marks:
        say(f"The run has {add_marks(run, marks):,} marks.")
    gates = gates_on(load_run(run), fail_if) if fail_if else []
    if export:
        export_reports(run, export)
        say(f"Exports: {export.resolve()}")
    say(f"Report: {rebuild_reports(run).resolve()}")
    track(run, report_to, include_text=include_text)
    finish_gates(gates)


def leaderboard(
    runs: Annotated[tuple[Path, ...], Parameter(allow_leading_hyphen=False)] = (),
    /,
    *,
    out: Folder | None = None,
    label: Labels = (),
    include_suite: Flag = False,
    include_text: Flag = False,
    link: Annotated[str | None, Parameter(metavar="URL")] = None,
    check: Flag = False,
    config: Config = None,
) -> None:
    """Join runs into a static site that holds figures and no text, with tables, charts and model cards.

    Args:
        runs: Run directories, and a published site if they are to join it. With --check, the site alone.
        out: A folder for the site.
        include_suite: Publish the neighbours and the prompt, less what is private, so that others can join the table.
        include_text: Publish all probes, the target and all greedy answers. For harmless sets only.
        link: Where readers find your project or paper.
        check: Recompute a site's figures from its published rows.
    """
    from audit.commands.leaderboard import publish_leaderboard

    if not is_first_process():  # Each process would salt the ids in its own way.
        return
    if check:
        changes = label or include_text or include_suite or link
        require(
            not changes, "--check changes nothing, so it takes no --label, --link, --include-suite or --include-text"
        )
        require(bool(runs) != bool(out), "give the site to check, and nothing else: leaderboard --check DIR")
        if False in [_holds(site) for site in (*runs, out) if site]:
            raise SystemExit(1)
    elif out is None:
        raise BadInputError("give a folder for the site with --out DIR")
    else:
        page = publish_leaderboard(
            runs, out, labels=label, include_text=include_text, include_suite=include_suite, link=link
        )
        say(f"Leaderboard: {page.resolve()}")


def _holds(site: Path) -> bool:
    from audit.commands.leaderboard import check_leaderboard

    found = check_leaderboard(site)
    for fault in found.faults[:_MOST_FAULTS]:
        say(fault)
    if found.faults:
        more = f", of which the first {_MOST_FAULTS} are shown" * (len(found.faults) > _MOST_FAULTS)
        say(f"{site} fails the check. Faults: {len(found.faults):,}{more}. `report {site}` rebuilds it from its rows.")
    else:
        wording = ". An earlier version made it, so nor are its wording and its intervals" * found.earlier
        say(
            f"{site} passes: {found.figures:,} values follow from its rows, and so do {found.files} pages and tables. "
            f"The drawings in figures/ are not compared{wording}."
        )
    return not found.faults


def _command_line() -> str:
    return shlex.join(["unlearn-audit", *sys.argv[1:]])


COMMANDS: tuple[Callable[..., None], ...] = (
    *(demo, run, generate, search, repair, unlearn, finetune, study),
    *(judge, export_sample, agreement, inspect, report, leaderboard),
)
