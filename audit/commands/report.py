"""`report`: pages and exports from stored rows, with no model."""

from pathlib import Path

from audit.errors import require
from audit.leaderboard import rebuild_leaderboard
from audit.leaderboard.folder import SiteFolder
from audit.pipeline.stored import load_run, rebuild_pages
from audit.runtime.directory import check_unclaimed
from audit.storage import private_folder, write_whole
from reports import report_exports

_EXPORTS = ".unlearn-audit-export"


def rebuild_reports(folder: Path) -> Path:
    """Write the pages of a run, or of a published leaderboard, again. Returns the path of its index page."""
    return rebuild_leaderboard(folder) if SiteFolder(folder).exists() else rebuild_pages(folder)


def export_reports(run: Path, out: Path) -> None:
    """Write a run's figures, questions and answers as CSV, and its charts as SVG and PDF, as privately as the run."""
    require(not SiteFolder(run).exists(), f"--export is for a run; the leaderboard {run} holds its exports already")
    stored = load_run(run)
    check_unclaimed(out, _EXPORTS, option="--export")
    private_folder(out)
    write_whole(out / _EXPORTS, b"")
    for name, content in report_exports(stored.summary, stored.rows):
        write_whole(out / name, content)
