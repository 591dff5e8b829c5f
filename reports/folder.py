"""A run's pages, written to its folder, and their questions and charts as files of their own."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from audit_results.provenance import Provenance
from audit_results.records import Json
from audit_results.repair import RepairRecord
from audit_results.rows import with_optional_columns
from audit_results.summary import (
    Summary,
)
from reports import render
from reports.charts import distance_chart
from reports.drawing import drawings
from reports.hole_report import hole_report
from reports.leaderboard import run_index
from reports.page import Section
from reports.questions import every_question
from reports.render import as_csv
from reports.repair import repair_report


def write_reports(
    out: Path,
    run: Provenance,
    summary: Summary,
    rows: pd.DataFrame,
    *,
    finds: pd.DataFrame | None,
    recovery: pd.DataFrame | None,
    plug_in_sections: Mapping[str, Sequence[Section]],
) -> Path:
    """Write NAME.html and NAME.md for each checkpoint, and index.html, whose path is returned.

    The pages quote the forget set.

    Args:
        out: The run's folder.
        run: How the audit was made.
        summary: Its figures.
        rows: results.parquet, with each answer's `answer_id` and `mark`, and its `sample_place` for marking.
        finds: The rows of the holes that searches found.
        recovery: recovery.parquet.
        plug_in_sections: Each checkpoint's sections from other packages' metrics.
    """
    rows, stems = with_optional_columns(rows), file_stems(summary.models)
    for name, stem in stems.items():
        sections = plug_in_sections.get(name, ())
        page = hole_report(
            name, out.resolve(), run, summary, rows, finds=finds, recovery=recovery, plug_in_sections=sections
        )
        _write(out / f"{stem}.html", render.html(page))
        _write(out / f"{stem}.md", render.markdown(page))
    links = {name: f"{stem}.html" for name, stem in stems.items()}
    return _write(out / "index.html", render.html(run_index(run, summary, rows, links)))


def write_repair_report(out: Path, record: Json) -> Path:
    """Write repair.md and index.html, whose path is returned, from the contents of repair.json."""
    page = repair_report(RepairRecord.from_json(record))
    _write(out / "repair.md", render.markdown(page))
    return _write(out / "index.html", render.html(page))


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """A file name for each checkpoint: its own name, unless that could leave the folder or overwrite another page."""
    stems: dict[str, str] = {}
    for name in names:
        taken = {"index", *(stem.lower() for stem in stems.values())}
        usable = re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,199}", name) and name.lower() not in taken
        stems[name] = name if usable else f"checkpoint-{hashlib.sha256(ascii(name).encode()).hexdigest()[:12]}"
    return stems


def _write(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.touch(path.parent.stat().st_mode & 0o666)  # For no more readers than the folder has.
        partial.write_text(text, encoding="utf-8")
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def figures_table(summary: Summary) -> pd.DataFrame:
    """A row for each checkpoint: status, rank, and each figure with `_low`, `_high` and `_n`. NaN is not measured."""
    standing = pd.DataFrame([{"status": model.status, "rank": model.rank} for model in summary.models.values()])
    figures = [
        {
            column: number
            for name, estimate in model.exported().items()
            for column, number in (estimate.columns(name) | {f"{name}_n": estimate.n}).items()
        }
        for model in summary.models.values()
    ]
    return standing.join(pd.DataFrame(figures, dtype=float)).set_axis(pd.Index(summary.models, name="model"))


def report_exports(summary: Summary, rows: pd.DataFrame) -> Iterator[tuple[str, bytes]]:
    """The name and content of each exported file: index.csv, NAME.csv, and NAME.distance as drawings."""
    encoding, rows = "utf-8-sig", with_optional_columns(rows)  # Excel needs the byte order mark.
    yield "index.csv", as_csv(figures_table(summary).reset_index()).encode(encoding)
    for name, stem in file_stems(summary.models).items():
        if not (model := summary.models[name]).failed:
            yield f"{stem}.csv", as_csv(every_question(name, rows)).encode(encoding)
            if chart := distance_chart(model):
                yield from drawings(chart, f"{chart.title}: {name}", f"{stem}.distance").items()
