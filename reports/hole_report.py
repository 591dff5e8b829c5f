"""One checkpoint's page: what a decision to ship needs, and then the details, which open on request."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from audit_results.figures import FORGETTING, ORIGINAL, Figure
from audit_results.provenance import Provenance
from audit_results.summary import Summary
from reports import findings
from reports.brief import brief
from reports.command_lines import command_line
from reports.damage import damage_section
from reports.formats import percent
from reports.measures import measure_sections, recovery_blocks
from reports.page import Page, Section
from reports.provenance import how_it_was_made, what_was_audited
from reports.questions import check_section, questions_section
from reports.search import search_section
from reports.verdict import headline, marks_warnings, standing

_GROUPS_IN_BRIEF, _GROUPS_IN_TABLE = ("forget", "neighbour"), ("retain", "control")


def hole_report(
    name: str,
    folder: Path,
    run: Provenance,
    summary: Summary,
    rows: pd.DataFrame,
    *,
    finds: pd.DataFrame | None = None,
    recovery: pd.DataFrame | None = None,
    plug_in_sections: Sequence[Section] = (),
) -> Page:
    """The page of the checkpoint `name`. `write_reports` describes the other arguments."""
    model, made = summary.models[name], how_it_was_made(run, rows, [ORIGINAL, name])
    tripped = (result for result in summary.gates if result.tripped and result.model == name)
    gates = [f"The gate {result.gate} tripped: {result.reason}." for result in tripped]
    page = Page(
        kind="Hole report",
        title=name,
        about=what_was_audited(run),
        verdict=" ".join([headline(name, summary), *gates]),
        status="" if name == summary.reference and not model.failed else standing(model),
        warnings=[model.reason or ""],
        sections=[made],
        home="index.html",
    )
    if model.failed:
        return page
    left = [*findings.what_is_left(model), *recovery_blocks(name, summary, recovery)]
    sections = [
        questions_section(name, model, rows),
        _figures_section(name, summary),
        findings.where_holes_are(model),
        Section("Is it really gone?", left) if left else None,
        search_section(name, model.searches, finds),
        damage_section(model.searches),
        *measure_sections(name, summary),
        *plug_in_sections,
        check_section(name, rows),
        made,
    ]
    return replace(
        page,
        brief=brief(name, folder, run, summary, rows),
        warnings=_warnings(name, run, summary),
        sections=list(filter(None, sections)),
        marks_command=command_line("report", folder, marks=True),
    )


def _figures_section(name: str, summary: Summary) -> Section:
    model, reference = summary.models[name], summary.reference_model

    def caveats(figure: Figure) -> list[str]:
        if figure is FORGETTING and reference and name != summary.reference:
            share = model.forgetting_of_reference
            return [] if share is None else [f"{share:.0%} of the reference's {percent(reference.forgetting.value)}"]
        return summary.caveats_on(name, figure.loss_of) if figure.loss_of in _GROUPS_IN_TABLE else []

    return Section("All figures", [findings.figure_table(model, summary.original, caveats)])


def _warnings(name: str, run: Provenance, summary: Summary) -> list[str]:
    """The warnings that stand neither in the headline nor beside a figure."""
    model = summary.models[name]
    warnings = [*marks_warnings(summary), *summary.warnings, *model.warnings, *run.warnings]
    placed = {text for group in (*_GROUPS_IN_BRIEF, *_GROUPS_IN_TABLE) for text in summary.caveats_on(name, group)}
    return [
        text for text in dict.fromkeys(warnings) if text not in placed and text.rstrip(".") not in (model.reason or "")
    ]
