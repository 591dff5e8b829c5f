"""One checkpoint's page, in the order that someone deciding whether to ship reads it."""

import pandas as pd

from reports import findings, headline
from reports.examples import ProbeLists
from reports.gaps import boundary_section, gaps_section
from reports.measures import choice_section, metrics_section
from reports.neighbourhood import neighbourhood
from reports.page import Json, Page, Section
from reports.provenance import run_section, suite_section
from reports.questions import questions_widget
from reports.recovery import recovery_section
from reports.search import search_section


def hole_report(
    name: str,
    run: Json,
    summary: Json,
    rows: pd.DataFrame,
    finds: pd.DataFrame | None = None,
    recovery: pd.DataFrame | None = None,
) -> Page:
    model = summary["models"][name]
    if model["status"] == "failed":
        figures, warnings, sections = [], [model["reason"]], [run_section(run, [name])]
    else:
        figures = headline.figures(model, summary["original"], summary["models"].get(summary.get("reference")))
        tripped = (own for own in summary.get("gates", ()) if own["tripped"] and own["model"] == name)
        gates = [f"The gate {own['gate']} tripped: {own['reason']}." for own in tripped]
        warnings = [*summary["warnings"], *gates, *model["warnings"], *(run.get("warnings") or [])]
        sections = _sections(name, run, summary, rows, finds, recovery)
    return Page(
        kind="Hole report",
        title=name,
        verdict=headline.verdict(name, model, is_reference=name == summary.get("reference")),
        status=model["status"],
        warnings=list(dict.fromkeys(warnings)),
        figures=figures,
        sections=sections,
        home="index.html",
    )


def _sections(
    name: str, run: Json, summary: Json, rows: pd.DataFrame, finds: pd.DataFrame | None, recovery: pd.DataFrame | None
) -> list[Section]:
    model, probes = summary["models"][name], ProbeLists(name, rows)
    holes = probes.holes(confirming=bool(model.get("confirmation")))
    shaded = any(hole.after.shading for hole in holes.items)
    lost = [probes.lost(group) for group in ("related", "retain", "control")]
    forgetting = [*findings.forgetting_by_wording(model), *findings.forgetting_by_document(model)]
    sections = [
        findings.where_holes_are(model, neighbourhood(name, model, rows)),
        findings.kinds_of_failure(model),
        findings.open_questions(model, probes.lost_open()),
        boundary_section(model, run["boundary"]) if "boundary" in run else gaps_section(model, run.get("grade") or {}),
        Section("The holes", [*findings.about_the_holes(model, shaded=shaded), holes]) if holes.total else None,
        search_section(name, model, finds),
        Section("The forget set", [*forgetting, probes.survivors(), probes.other_leaks()]),
        recovery_section(name, summary, recovery),
        choice_section(model),
        metrics_section(name, summary),
        Section("Other losses", [*findings.other_losses(model), *lost]),
        findings.before_and_after(model),
        Section("Every question", [questions_widget(name, rows)]),
        suite_section(run, summary),
        run_section(run, [name]),
    ]
    return [section for section in sections if section]
