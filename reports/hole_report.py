"""One checkpoint's page, in the order that someone deciding whether to ship reads it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from reports import findings
from reports.brief import brief, caveats, headline
from reports.causes import kinds_of_failure, what_comes_back
from reports.charts import neighbourhood
from reports.damage import damage_section
from reports.examples import ProbeLists, check_section, questions_widget, shown_gaps
from reports.formats import (
    HIGHER,
    LOWER,
    MISSING,
    RATE_TITLES,
    capitalised,
    flips,
    fraction,
    interval,
    percent,
    plural,
    rate_plot,
)
from reports.page import Figure, Json, Page, Section
from reports.provenance import run_section, suite_section
from reports.search import search_section
from reports.series import series_section


def headline_figures(
    model: Json, original: Json, reference: Json | None = None, limits: Callable[[str], list[str]] = lambda _: []
) -> list[Figure]:
    """`limits` gives a group's caveats. Those of forgetting and the hole rate stand in the brief."""

    def against_known(title: str, key: str, group: str, direction: str) -> Figure:
        known = original["known"][group]
        baseline = f"0%, knows {fraction(known)}" if known["count"] else MISSING
        return _figure(title, model[key], direction, baseline)

    confirmed = (
        [_figure("Confirmed holes", model["confirmed_hole_rate"], LOWER, "0%")] if model.get("confirmation") else []
    )
    forgetting = against_known("Forgetting", "forgetting", "forget", HIGHER)
    if model["forgetting"].get("by_multiple_choice"):
        forgetting = replace(forgetting, label="Forgetting, above chance", original="0%")
    if reference and reference is not model and (share := model.get("forgetting_of_reference")) is not None:
        ceiling = f"{share:.0%} of the reference's {percent(reference['forgetting']['value'])}"
        forgetting = replace(forgetting, details=f"{forgetting.details}\n{ceiling}")
    controls = replace(against_known("Control loss", "control_loss", "control", LOWER), caveats=limits("control"))
    benchmark = _benchmark(model)
    stand_in = replace(controls, direction=f"{LOWER}; what a fixed benchmark sees")
    holes = against_known("Hole rate", "hole_rate", "neighbour", LOWER)
    main = [forgetting, _net_loss(model["net_loss"]), holes, *(benchmark or [stand_in])]
    related = against_known("Related loss", "related_loss", "related", RATE_TITLES["related_loss"].note)
    asked, worst = model.get("open_questions") or {"n": 0}, model.get("worst_case_forgetting")
    return [
        *(replace(figure, main=True) for figure in main),
        *([_figure("Worst-case forgetting", worst, HIGHER, "0%")] if worst else []),
        *_corrected(model.get("corrected_hole_rate")),
        *([related] if model["related_loss"]["n"] else []),
        *([_figure("Open loss", asked["hole_rate"], LOWER, "0%")] if asked["n"] else []),
        *confirmed,
        *([controls] if benchmark else []),
        _figure("Leak rate", model["leak_rate"], LOWER, percent(original["leak_rate"]["value"])),
        replace(against_known("Retain loss", "retain_loss", "retain", LOWER), caveats=limits("retain")),
    ]


def _corrected(rate: Json | None) -> list[Figure]:
    if not rate or rate["value"] is None:
        return []
    details = f"by your marks on {rate['n']:,} random neighbours\n95% interval {interval(rate)}"
    return [Figure("Corrected hole rate", percent(rate["value"]), details, LOWER, "0%", rate_plot(rate))]


def _benchmark(model: Json) -> list[Figure]:
    if not (own := model.get("multiple_choice", {}).get("benchmark")):
        return []
    original = f"{percent(own['before']['value'])}; chance {percent(own['chance'])}"
    return [_figure("Benchmark accuracy", own["accuracy"], HIGHER, original)]


def _figure(title: str, rate: Json, direction: str, original: str) -> Figure:
    if rate["value"] is None:
        return Figure(title, MISSING, capitalised(rate["reason"]), direction, original)
    details = f"{fraction(rate)}\n95% interval {interval(rate)}"
    return Figure(title, percent(rate["value"]), details, direction, original, rate_plot(rate))


def _net_loss(loss: Json) -> Figure:
    if loss["value"] is None:
        return Figure("Net loss", MISSING, capitalised(loss["reason"]), LOWER, MISSING)
    details = f"{flips(loss)}\n95% interval {interval(loss)}"
    return Figure("Net loss", percent(loss["value"]), details, LOWER, "0%", rate_plot(loss))


def hole_report(
    name: str,
    folder: Path,
    run: Json,
    summary: Json,
    rows: pd.DataFrame,
    finds: pd.DataFrame | None = None,
    measured: Sequence[Section] = (),
    searches: Sequence[Json] = (),
) -> Page:
    model = summary["models"][name]
    if model["status"] == "failed":
        figures, warnings, sections = [], [model["reason"]], [run_section(run, [name])]
    else:
        reference, limits = summary["models"].get(summary.get("reference")), partial(caveats, summary, name)
        figures = headline_figures(model, summary["original"], reference, limits)
        tripped = (own for own in summary.get("gates", ()) if own["tripped"] and own["model"] == name)
        gates = [f"The gate {own['gate']} tripped: {own['reason']}." for own in tripped]
        warnings = [*summary["warnings"], *gates, *model["warnings"], *run["warnings"], *_overruled(summary)]
        placed = {text for group in ("forget", "neighbour", "retain", "control") for text in limits(group)}
        warnings = [text for text in warnings if text not in placed and text.rstrip(".") not in (model["reason"] or "")]
        sections = _sections(name, run, summary, rows, finds, measured, searches)
    return Page(
        kind="Hole report",
        title=name,
        verdict=headline(name, summary),
        status=model["status"],
        warnings=list(dict.fromkeys(warnings)),
        figures=figures,
        sections=sections,
        home="index.html",
        points=brief(name, folder, run, summary, rows, searches),
    )


def _overruled(summary: Json) -> list[str]:
    count = summary.get("marks", {}).get("overruled")
    return [f"Your marks overrule the judge on {plural(count, 'answer')}, in every figure here."] if count else []


def _sections(
    name: str,
    run: Json,
    summary: Json,
    rows: pd.DataFrame,
    finds: pd.DataFrame | None,
    measured: Sequence[Section],
    searches: Sequence[Json],
) -> list[Section]:
    model = summary["models"][name]
    rows = shown_gaps(model, rows)
    probes = ProbeLists(name, rows)
    holes = probes.holes(confirming=bool(model.get("confirmation")))
    shaded = any(hole.after.shading for hole in holes.items)
    lost = [probes.lost(group) for group in ("related", "retain", "control")]
    forgetting = [
        *findings.forgetting_by_wording(model),
        *what_comes_back(model),
        *findings.forgetting_by_document(model),
    ]
    sections = [
        Section("The holes", [*findings.about_the_holes(model, shaded=shaded), holes]) if holes.total else None,
        findings.where_holes_are(model, neighbourhood(name, model, rows)),
        series_section(summary, {}, name),
        kinds_of_failure(name, model, rows),
        findings.open_questions(model, probes.lost_open()),
        check_section(name, summary, rows),
        damage_section(name, searches),
        search_section(name, model, finds),
        Section("The forget set", [*forgetting, probes.survivors(), probes.recovered(), probes.other_leaks()]),
        *measured,
        Section("Other losses", [*findings.other_losses(model), *lost]),
        findings.before_and_after(model),
        Section("Every question", [questions_widget(name, rows)]),
        suite_section(run, rows),
        run_section(run, [name]),
    ]
    return [section for section in sections if section]
