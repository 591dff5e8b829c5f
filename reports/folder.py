"""A run's pages, written to its folder, and their questions and charts as files of their own."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd

from reports import render
from reports.charts import distance_chart, map_chart
from reports.drawing import drawings
from reports.examples import every_question
from reports.hole_report import hole_report
from reports.leaderboard import run_index
from reports.page import Json, Section
from reports.render import as_csv
from reports.repair import repair_report


def write_reports(
    out: Path,
    run: Json,
    summary: Json,
    rows: pd.DataFrame,
    finds: pd.DataFrame | None = None,
    measured: Mapping[str, Sequence[Section]] | None = None,
    searches: Sequence[Json] = (),
) -> Path:
    """Write NAME.html and NAME.md for each checkpoint, and index.html, whose path is returned.

    The arguments are the contents of run.json, summary.json and results.parquet, the rows of the holes that
    search found, each checkpoint's sections from the metrics, and the searches' records.
    The pages quote the forget set.
    """
    if missing := sorted({"known", "lost", "hole", "forgotten"} - set(rows.columns)):
        raise ValueError(f"the rows have no outcomes yet: {', '.join(missing)} missing")
    stems = file_stems(summary["models"])
    for name, stem in stems.items():
        page = hole_report(name, out.resolve(), run, summary, rows, finds, (measured or {}).get(name, ()), searches)
        _write(out / f"{stem}.html", render.html(page))
        _write(out / f"{stem}.md", render.markdown(page))
    links = {name: f"{stem}.html" for name, stem in stems.items()}
    return _write(out / "index.html", render.html(run_index(run, summary, rows, links)))


def write_repair_report(out: Path, record: Json) -> Path:
    """Write repair.md and index.html, whose path is returned, from the contents of repair.json."""
    page = repair_report(record)
    _write(out / "repair.md", render.markdown(page))
    return _write(out / "index.html", render.html(page))


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """Each name itself, unless it could leave the folder or, where case is ignored, overwrite another page."""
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


def report_exports(summary: Json, rows: pd.DataFrame) -> Iterator[tuple[str, bytes]]:
    """File names and contents: NAME.csv, and NAME.distance and NAME.map as .svg and .pdf."""
    for name, stem in file_stems(summary["models"]).items():
        if (model := summary["models"][name])["status"] != "failed":
            yield f"{stem}.csv", as_csv(every_question(name, rows)).encode("utf-8-sig")  # Excel needs the mark.
            for kind, chart in (("distance", distance_chart(model)), ("map", map_chart(name, model, rows))):
                yield from drawings(chart, f"{stem}.{kind}").items() if chart else ()
