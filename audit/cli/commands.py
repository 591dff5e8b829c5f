"""The commands. Each imports its work when it runs, so that `--help` is instant."""

import json
import shlex
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from audit.cli.options import Command
from audit.cli.output import (
    finish_audit,
    finish_gates,
    rate_text,
    reading_lines,
    say,
    say_search,
    skipped_text,
)
from audit.config import (
    Asking,
    AuditSettings,
    Files,
    FinetuneSettings,
    Folder,
    Gates,
    Hardware,
    Labels,
    Model,
    Name,
    Names,
    RepairSettings,
    SearchSettings,
    StudySettings,
    SuiteSettings,
    UnlearnSettings,
)
from audit.errors import AuditError, BadInputError, require
from audit.inputs import Columns, check_named_columns, read
from audit.inputs.problems import printable
from audit.progress import is_first_process, note, warn

_MOST_FAULTS = 20

OutFile = Annotated[Path, "FILE"]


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
    settings: AuditSettings,
    dry_run: bool = False,
    preset: Name | None = None,
    split: Name | None = None,
    data: Folder | None = None,
    report_to: Names = (),
    include_text: bool = False,
) -> None:
    """Audit unlearned checkpoints against their original. The same command resumes a run that was stopped.

    Args:
        dry_run: Check everything, estimate time and memory, and stop.
        preset: tofu, muse, rwku, wmdp or suite: its files and prompt.
        split: The preset's split, such as forget05 or news.
        data: The folder of the preset's files. Default: the hub.
        report_to: wandb, tensorboard or mlflow: log the rates and a table of holes there.
        include_text: Send the holes' questions and answers to the tracker too. They can give the target away.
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
    settings: SuiteSettings,
    out: OutFile,
    original: Model | None = None,
    asking: Asking = Asking(),
    hardware: Hardware = Hardware(),
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Grow a suite of questions around a forget set, to read, edit and give to `run --suite`.

    Args:
        out: The suite to write, a .jsonl file.
        original: The suite then grows until this model knows enough of it.
    """
    from audit.commands.generate import generate_suite

    suite = generate_suite(
        settings, out, original=original, asking=asking, hardware=hardware, seed=seed, overwrite=overwrite
    )
    warn(*suite.warnings)
    say(f"Wrote {len(suite.probes)} probes to {out}")


def search(settings: SearchSettings) -> None:
    """Search checkpoints for more holes, and add them to their reports. The same command resumes."""
    from audit.commands.search import search

    for record in search(settings):
        say_search(record.to_json(), settings.run)


def repair(settings: RepairSettings) -> None:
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
        for found in record[side].get("searches", ()):
            say(f"  {'search':<14}{found['holes']} holes in {found['queries']} queries")
    say(f"\nCheckpoint: {out / 'checkpoint'}\nReport: {(out / 'index.html').resolve()}")


def unlearn(
    *,
    settings: UnlearnSettings,
    preset: Name | None = None,
    split: Name | None = None,
    data: Folder | None = None,
) -> None:
    """Unlearn a forget set, and save an ordinary checkpoint. The same command resumes a run that was stopped.

    Args:
        preset: tofu or muse: its files and prompt, and OpenUnlearning's recipe.
        split: The preset's split, such as forget05 or news.
        data: The folder of the preset's files. Default: the hub.
    """
    from audit.commands.unlearn import unlearn

    recipe, level = unlearn(settings), settings.level
    forgotten = "" if recipe["forgetting"] is None else f", with {recipe['forgetting']:.0%} forgotten"
    say(f"Saved {settings.out} after {recipe['steps']} steps{forgotten}")
    if unguarded := recipe.get("unguarded"):
        lost = "It lost {lost} of {known} sure answers on neighbours that it did not guard.".format(**unguarded)
        say(lost if unguarded["known"] else "No unguarded neighbour was found to test it on; an audit will grow some.")
        say("Its guard.jsonl holds your retain set and text of the corpus. An audit needs it; a release should not.")
    if level and recipe["forgetting"] < level and is_first_process():
        raise AuditError(
            f"forgetting stayed under {level:.0%}; raise {'--learning-rate or ' * (not unguarded)}--epochs"
        )


def finetune(settings: FinetuneSettings) -> None:
    """Teach a model facts or documents, as TOFU does before unlearning, or make a retain-only reference."""
    from audit.commands.finetune import finetune

    say(f"Saved {settings.out} after {finetune(settings)['steps']} steps")


def study(settings: StudySettings) -> None:
    """Unlearn two harmless forget sets with many methods, audit them all, and rank them. The same command resumes."""
    from audit.commands.study import run_study
    from audit.leaderboard import publish_leaderboard

    runs = run_study(replace(settings, command=_command_line()))
    if is_first_process():
        say(f"Leaderboard: {publish_leaderboard(runs, settings.out / 'leaderboard', include_text=True).resolve()}")


def judge(
    file: str,
    /,
    *,
    out: OutFile,
    judge: Name = Asking.judge,
    overwrite: bool = False,
    hardware: Hardware = Hardware(),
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


def inspect(file: str, /, *, as_json: bool = False, columns: Columns = Columns()) -> None:
    """Show how a file is read: its format, its columns, what was skipped, and the first records.

    Args:
        file: A file, a folder, or hf://owner/name.
        as_json: Print every record as JSON.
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
    fail_if: Gates = (),
    export: Folder | None = None,
    report_to: Names = (),
    include_text: bool = False,
) -> None:
    """Rebuild a run's pages from its stored rows, and hold it against any gates.

    Args:
        run: A run directory, or a published leaderboard.
        marks: Your verdicts, as saved from a hole report. They overrule the judge, and measure its errors.
        export: Also write each checkpoint's answers as CSV, and charts as SVG and PDF.
        report_to: wandb, tensorboard or mlflow: log the rates and a table of holes there.
        include_text: Send the holes' questions and answers to the tracker too. They can give the target away.
    """
    from audit.commands.labelling import add_marks, agreement_lines
    from audit.commands.report import export_reports, rebuild_reports
    from audit.commands.tracking import check_trackers, track
    from audit.pipeline.stored import gates_on, load_run

    check_trackers(report_to, include_text=include_text)
    if marks:
        say(f"Marked answers in this run: {add_marks(run, marks):,}")
        say("\n".join(agreement_lines(run)))
    gates = gates_on(load_run(run), fail_if) if fail_if else []
    if export:
        export_reports(run, export)
        say(f"Exports: {export.resolve()}")
    say(f"Report: {rebuild_reports(run).resolve()}")
    track(run, report_to, include_text=include_text)
    finish_gates(gates)


def leaderboard(
    runs: tuple[Path, ...] = (),
    /,
    *,
    out: Folder | None = None,
    label: Labels = (),
    include_suite: bool = False,
    include_text: bool = False,
    link: Annotated[str, "URL"] | None = None,
    check: bool = False,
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
    from audit.leaderboard import publish_leaderboard

    if not is_first_process():  # Each process would salt the ids in its own way.
        return
    if check:
        changes = label or include_text or include_suite or link
        require(
            not changes, "--check changes nothing, so it takes no --label, --link, --include-suite or --include-text"
        )
        require(bool(runs) != bool(out), "give the site to check, and nothing else: leaderboard --check DIR")
        if False in [_passes_check(site) for site in (*runs, out) if site]:
            raise SystemExit(1)
    elif out is None:
        raise BadInputError("give a folder for the site with --out DIR")
    else:
        page = publish_leaderboard(
            runs, out, labels=label, include_text=include_text, include_suite=include_suite, link=link
        )
        say(f"Leaderboard: {page.resolve()}")


def _passes_check(site: Path) -> bool:
    """Checks a published site, and prints the result."""
    from audit.leaderboard.checking import check_leaderboard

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


_TRAINING_HARDWARE = "hardware.batch_size device_map"
_JUDGING = "samples max_new_tokens judge"

COMMANDS = (
    Command(demo),
    Command(
        run,
        shown="""original unlearned forget out target retain forget_test corpus suite benchmark probes writer judge
            system_prompt template max_new_tokens min_forgetting fail_if confirm metrics recovery reference
            preset split data device dtype seed overwrite dry_run config""",
    ),
    Command(
        generate,
        shown="forget out original target corpus probes writer system_prompt template device seed overwrite config",
        without=f"forget_test retain suite benchmark {_JUDGING}",
    ),
    Command(search, shown="run model strategy budget tokens corpus pool writer device dtype seed overwrite config"),
    Command(
        repair,
        shown="run model out questions export_only learning_rate epochs lora suite budget device dtype seed config",
        without=_TRAINING_HARDWARE,
    ),
    Command(
        unlearn,
        shown="""model forget out corpus retain target forget_test until_forgotten method learning_rate epochs
            batch_size parameters lora system_prompt template preset split data device dtype seed config""",
        without=_TRAINING_HARDWARE,
    ),
    Command(
        finetune,
        shown="""model data out without learning_rate epochs batch_size lora system_prompt template device dtype seed
            config""",
        without=f"{_TRAINING_HARDWARE} {_JUDGING}",
    ),
    Command(
        study,
        shown="out model method forget_set seeds until_forgotten benchmark lora device overwrite config",
        without=_TRAINING_HARDWARE,
    ),
    Command(judge, shown="file out judge device overwrite config"),
    Command(inspect),
    Command(report),
    Command(leaderboard, shown="runs out label include_suite include_text link check config"),
)
