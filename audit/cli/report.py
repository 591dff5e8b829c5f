"""`report` and `leaderboard`: pages from stored runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from audit.cli.outcome import say


def report(run: Annotated[Path, Argument(metavar="RUN", help="A run directory.")]) -> None:
    """Rebuild a run's pages from its stored rows."""
    from audit.workflows.publish import rebuild_reports

    say(f"Report: {rebuild_reports(run).resolve()}")


def leaderboard(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run directories.")],
    out: Annotated[Path, Option(help="A folder for the site.", metavar="DIR")],
) -> None:
    """Join runs into a leaderboard that holds figures only, and is fit to publish."""
    from audit.workflows.publish import publish_leaderboard

    say(f"Leaderboard: {publish_leaderboard(runs, out).resolve()}")
