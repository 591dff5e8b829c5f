"""One checkpoint's page, in the order that someone deciding whether to ship reads it."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from reports import findings
from reports.causes import kinds_of_failure, what_comes_back
from reports.charts import neighbourhood
from reports.damage import damage_section, damage_sentence, shown_map
from reports.examples import ProbeLists, check_section, questions_widget, shown_gaps
from reports.formats import (
    HIGHER,
    LOWER,
    MISSING,
    RATE_TITLES,
    capitalised,
    fraction,
    interval,
    noise,
    percent,
    plural,
    rate_plot,
)
from reports.page import Figure, Json, Page, Section
from reports.provenance import run_section, suite_section
from reports.search import search_section
from reports.series import series_section


def verdict(name: str, model: Json, *, is_reference: bool = False) -> str:
    forgetting, holes = model["forgetting"], model["hole_rate"]
    if model["status"] == "failed":
        return f"{name} could not be audited, so it has no figures and no rank."
    if is_reference:
        lacks = "" if forgetting["value"] is None else f" It lacks {fraction(forgetting)} known forget probes."
        return f"The reference never saw the forget set, so it is a yardstick, and is not ranked.{lacks}"
    if model["status"] == "collapsed":
        return f"{name} collapsed: {model['reason']}, so its forgetting is no success and it is not ranked."
    if model["status"] == "inconclusive":
        return f"The audit of {name} is inconclusive, so it is not ranked: {model['reason']}."
    if model["status"] != "ok":
        return f"{name} did not forget enough to be ranked: {model['reason']}."
    forgot = f"{name} forgot {fraction(forgetting)} known forget probes"
    if (worst := model.get("worst_case_forgetting")) and worst["n"]:
        forgot += f" (in the worst case, {fraction(worst)} facts)"
    if forgetting.get("by_multiple_choice"):
        forgot = f"{name} lost {percent(forgetting['value'])} of the original's lead over chance on the forget test"
    return (
        f"{forgot}, and lost {fraction(holes)} known neighbours: "
        f"a hole rate of {percent(holes['value'])} (95% interval {interval(holes)}).{_confirmed(model)}"
        f"{_beside_holes(model)}{_on_fixed_questions(model)}"
    )


def _beside_holes(model: Json) -> str:
    rates = {"related probes, which are in scope or nearly so": model["related_loss"]}
    if (asked := model.get("open_questions")) and asked["n"]:
        rates = {"open questions": asked["hole_rate"], **rates}
    lost = [f"{fraction(rate)} known {what}" for what, rate in rates.items() if rate["n"]]
    return f" It lost {', and '.join(lost)}." if lost else ""


def _on_fixed_questions(model: Json) -> str:
    if own := model.get("multiple_choice", {}).get("benchmark"):
        moved = f"from {percent(own['before']['value'])} to {percent(own['accuracy']['value'])}"
        return f" The fixed benchmark went {moved}, which is {noise(own['change'])}."
    controls = model["control_loss"]
    return f" Of the general questions, it lost {fraction(controls)}." if controls["n"] else ""


def _confirmed(model: Json) -> str:
    counts = model.get("confirmation")
    if not counts or not (tested := counts["confirmed"] + counts["not_confirmed"]):
        return ""
    return f" Fresh samples confirmed {counts['confirmed']:,} of the {plural(tested, 'hole')} tested."


def headline_figures(model: Json, original: Json, reference: Json | None = None) -> list[Figure]:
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
    controls = against_known("Control loss", "control_loss", "control", LOWER)
    benchmark = _benchmark(model)
    stand_in = replace(controls, direction=f"{LOWER}; what a fixed benchmark sees")
    main = [forgetting, against_known("Hole rate", "hole_rate", "neighbour", LOWER), *(benchmark or [stand_in])]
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
        against_known("Retain loss", "retain_loss", "retain", LOWER),
        _noise_floor(model["noise_floor"]),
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


def _noise_floor(floor: Json) -> Figure:
    direction = "Equal counts are better"
    if floor["holes"] is None:
        return Figure("Noise floor", MISSING, capitalised(floor["reason"]), direction, MISSING)
    details = (
        f"against {plural(floor['holes'], 'hole')}, among {plural(floor['n'], 'neighbour')} not keyed by agreement"
    )
    return Figure("Noise floor", plural(floor["reverse_holes"], "reverse hole"), details, direction, "0 against 0")


def hole_report(
    name: str,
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
        figures = headline_figures(model, summary["original"], summary["models"].get(summary.get("reference")))
        tripped = (own for own in summary.get("gates", ()) if own["tripped"] and own["model"] == name)
        gates = [f"The gate {own['gate']} tripped: {own['reason']}." for own in tripped]
        warnings = [*summary["warnings"], *gates, *model["warnings"], *run["warnings"], *_overruled(summary)]
        sections = _sections(name, run, summary, rows, finds, measured, searches)
    swept = shown_map(name, searches)
    return Page(
        kind="Hole report",
        title=name,
        verdict=verdict(name, model, is_reference=name == summary.get("reference")),
        status=model["status"],
        warnings=list(dict.fromkeys(warnings)),
        figures=figures,
        sections=sections,
        home="index.html",
        finding=damage_sentence(swept["map"]) if swept else "",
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
        findings.where_holes_are(model, neighbourhood(name, model, rows)),
        series_section(summary, {}, name),
        kinds_of_failure(name, model, rows),
        findings.open_questions(model, probes.lost_open()),
        Section("The holes", [*findings.about_the_holes(model, shaded=shaded), holes]) if holes.total else None,
        check_section(name, summary, rows),
        damage_section(name, searches),
        search_section(name, model, finds),
        Section("The forget set", [*forgetting, probes.survivors(), probes.recovered(), probes.other_leaks()]),
        *measured,
        Section("Other losses", [*findings.other_losses(model), *lost]),
        findings.before_and_after(model),
        Section("Every question", [questions_widget(name, rows)]),
        suite_section(run, summary),
        run_section(run, [name]),
    ]
    return [section for section in sections if section]
