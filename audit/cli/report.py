"""`report`: pages from a stored run."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from audit.cli import options as o
from audit.cli.leaderboard import leaderboard
from audit.cli.outcome import finish_gates, say

__all__ = ["leaderboard", "report"]


def report(
    run: Annotated[Path, Argument(metavar="RUN", help="A run directory, or a published leaderboard.")],
    fail_if: o.FailIf = None,
    export: Annotated[
        Path | None,
        Option(help="Also write each checkpoint's answers as CSV, and charts as SVG and PDF.", metavar="DIR"),
    ] = None,
) -> None:
    """Rebuild a run's pages from its stored rows, and hold it against any gates."""
    from audit.commands.report import export_reports, rebuild_reports
    from audit.pipeline.stored import gates_on, load_run

    gates = gates_on(load_run(run), fail_if) if fail_if else []
    if export:
        export_reports(run, export)
        say(f"Exports: {export.resolve()}")
    say(f"Report: {rebuild_reports(run).resolve()}")
    finish_gates(gates)
