"""`report`: pages and exports from stored rows, with no model."""

from dataclasses import replace
from pathlib import Path

from audit.commands.leaderboard import rebuild_leaderboard
from audit.commands.leaderboard.folder import Site
from audit.errors import require
from audit.pipeline.stored import NOT_FINISHED, load_run, write_pages
from audit.progress import warn
from audit.runtime.directory import UNFINISHED, RunDirectory, check_unclaimed
from audit.runtime.searches import Searches, with_searches
from audit.storage import private_folder, write_json, write_whole
from reports import report_exports

_EXPORTS = ".unlearn-audit-export"


def rebuild_reports(run: Path) -> Path:
    """`run` may also be a published leaderboard."""
    if Site(run).exists():
        return rebuild_leaderboard(run)
    stored = load_run(run)
    records = Searches(run).records(stored.run)
    before = RunDirectory(run).summary()
    if before.get("outcome") == UNFINISHED:
        warn(f"{NOT_FINISHED}.")
    if (on_disk := with_searches(stored.summary if stored.marks or "marks" in before else before, records)) != before:
        write_json(run / "summary.json", on_disk)
    return write_pages(run, replace(stored, summary=with_searches(stored.summary, records)), records)


def export_reports(run: Path, out: Path) -> None:
    """Each checkpoint's questions and answers as CSV, and its charts as SVG and PDF. They are as private as the run."""
    require(not Site(run).exists(), f"--export is for a run; the leaderboard {run} holds its exports already")
    stored = load_run(run)
    check_unclaimed(out, _EXPORTS, option="--export")
    private_folder(out)
    write_whole(out / _EXPORTS, b"")
    for name, content in report_exports(stored.summary, stored.rows):
        write_whole(out / name, content)
