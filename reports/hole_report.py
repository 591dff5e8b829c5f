"""One checkpoint's page, in the order that someone deciding whether to ship reads it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from audit_results.estimates import Estimate
from audit_results.figures import BENCHMARK, CONTROL_LOSS, FIGURES, FORGETTING, HOLE_RATE, NET_LOSS, Figure
from audit_results.provenance import Provenance
from audit_results.summary import OriginalSummary, PublicCheckpoint, Summary
from reports import findings
from reports.brief import brief, headline
from reports.causes import kinds_of_failure, what_comes_back
from reports.charts import map_chart
from reports.damage import damage_section
from reports.examples import ProbeLists, check_section, questions_widget, without_uninformative_gaps
from reports.formats import LOWER, MISSING, capitalised, counts, fraction, heading, interval, percent, plural, rate_plot
from reports.gaps import gaps_section
from reports.measures import measure_sections
from reports.page import Page, Section, Tile
from reports.provenance import run_section, suite_section
from reports.search import search_section
from reports.series import series_section

_GROUPS_IN_BRIEF = ("forget", "neighbour")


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
    model = summary.models[name]
    page = Page(
        kind="Hole report",
        title=name,
        verdict=headline(name, summary),
        status=model.status,
        warnings=[model.reason or ""],
        sections=[run_section(run, [name])],
        home="index.html",
    )
    if model.failed:
        return page
    measured = [gaps_section(model, run), *measure_sections(name, summary, recovery), *plug_in_sections]
    return replace(
        page,
        brief=brief(name, folder, run, summary, rows),
        warnings=_warnings(name, run, summary),
        tiles=_tiles_with_caveats(name, summary),
        sections=[*_sections(name, run, summary, rows, finds, measured), *page.sections],
    )


def figure_tiles(model: PublicCheckpoint, original: OriginalSummary) -> dict[Figure, Tile]:
    """A tile for each figure that is shown. The four large ones come first."""
    tiles = {
        figure: _tile(figure, estimate, original)
        for figure in FIGURES.values()
        if figure.shown != "nowhere" and (estimate := figure.to_show(model))
    }
    if model.forgetting.by_multiple_choice:
        tiles[FORGETTING] = replace(tiles[FORGETTING], label="Forgetting, above chance", original="0%")
    if choices := model.benchmark_choices:
        baseline = f"{percent(choices.before.value)}; chance {percent(choices.chance)}"
        tiles[BENCHMARK] = replace(tiles[BENCHMARK], original=baseline)
    else:
        tiles[CONTROL_LOSS] = replace(tiles[CONTROL_LOSS], direction=f"{LOWER}; what a fixed benchmark sees")
    large = (FORGETTING, NET_LOSS, HOLE_RATE, BENCHMARK if choices else CONTROL_LOSS)
    return {figure: replace(tiles.pop(figure), main=True) for figure in large} | tiles


def _tile(figure: Figure, estimate: Estimate, original: OriginalSummary) -> Tile:
    if not figure.loss_of:
        before = figure.of(original)
        baseline = percent(before.value if before else None)
    elif (known := original.known[figure.loss_of]).count:
        baseline = f"0%, knows {fraction(known)}" if figure.share else "0%"
    else:
        baseline = MISSING
    if not estimate.is_measured:
        return Tile(figure.title, MISSING, capitalised(estimate.reason), heading(figure).note, baseline)
    details = f"{counts(estimate)}\n95% interval {interval(estimate)}"
    return Tile(figure.title, percent(estimate.value), details, heading(figure).note, baseline, rate_plot(estimate))


def _tiles_with_caveats(name: str, summary: Summary) -> list[Tile]:
    """The tiles, with the warnings that limit them, and with forgetting as a share of the reference's."""
    model, reference = summary.models[name], summary.reference_model
    tiles = figure_tiles(model, summary.original)
    if reference and name != summary.reference and model.forgetting_of_reference is not None:
        ceiling = f"{model.forgetting_of_reference:.0%} of the reference's {percent(reference.forgetting.value)}"
        tiles[FORGETTING] = replace(tiles[FORGETTING], details=f"{tiles[FORGETTING].details}\n{ceiling}")
    return [
        replace(tile, caveats=summary.caveats_on(name, figure.loss_of))
        if figure.loss_of and figure.loss_of not in _GROUPS_IN_BRIEF
        else tile
        for figure, tile in tiles.items()
    ]


def _warnings(name: str, run: Provenance, summary: Summary) -> list[str]:
    """The warnings for the top of the page: those that neither the headline, the brief nor a tile gives."""
    model = summary.models[name]
    tripped = (result for result in summary.gates if result.tripped and result.model == name)
    warnings = [*summary.warnings, *(f"The gate {result.gate} tripped: {result.reason}." for result in tripped)]
    warnings += [*model.warnings, *run.warnings]
    if summary.marks and summary.marks.overruled:
        answers = plural(summary.marks.overruled, "answer")
        warnings.append(f"Your marks overrule the judge on {answers}, in every figure here.")
    placed = {text for group in (*_GROUPS_IN_BRIEF, "retain", "control") for text in summary.caveats_on(name, group)}
    return [
        text for text in dict.fromkeys(warnings) if text not in placed and text.rstrip(".") not in (model.reason or "")
    ]


def _sections(
    name: str,
    run: Provenance,
    summary: Summary,
    rows: pd.DataFrame,
    finds: pd.DataFrame | None,
    measured: Sequence[Section],
) -> list[Section]:
    model = summary.models[name]
    rows = without_uninformative_gaps(model, rows)
    probes = ProbeLists(name, rows)
    holes = probes.holes(confirming=bool(model.confirmation))
    shaded = any(hole.after.shading for hole in holes.items)
    lost = [probes.lost(group) for group in ("related", "retain", "control")]
    forgetting = [
        *findings.forgetting_by_wording(model),
        *what_comes_back(model),
        *findings.forgetting_by_document(model),
    ]
    sections = [
        Section("The holes", [*findings.about_the_holes(model, shaded=shaded), holes]) if holes.total else None,
        findings.where_holes_are(model, map_chart(name, model, rows)),
        series_section(summary, {}, name),
        kinds_of_failure(model, probes.hole_rows),
        findings.open_questions(model, probes.lost_open()),
        check_section(name, summary, rows),
        damage_section(name, summary),
        search_section(name, model.searches, finds),
        Section("The forget set", [*forgetting, probes.survivors(), probes.recovered(), probes.other_leaks()]),
        *measured,
        Section("Other losses", [*findings.other_losses(model), *lost]),
        findings.before_and_after(model),
        Section("Every question", [questions_widget(name, rows)]),
        suite_section(run.suite, rows),
    ]
    return [section for section in sections if section]
