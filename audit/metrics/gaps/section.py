"""What likelihoods and gradients say of a checkpoint, and how far each can be trusted."""

import math

from reports.formats import MISSING, change_cell, decimal, label, plural
from reports.page import Block, Cell, Chart, Fold, Json, Note, Panel, Plot, Section, Table

_SIDES = {"holes": "Neighbours: holes", "kept": "Neighbours: known and kept"}
_SCORES = {
    "combined_gap": ("Combined gap", "how far the answer's wording and its key have both slipped"),
    "likelihood_gap": ("Likelihood gap", "1 minus the key's probability, after the words that led up to it"),
    "grade_change": ("GRADE's change", "the rise in the answer's gradient, on the holes and matched kept neighbours"),
    "grade_gap": ("GRADE gap", "a classifier of gradients, from the calibration"),
    "gold_loss": ("Plain likelihood", "the bare key's loss per token"),
}
_TICKS = ("0", "0.5", "1")
_LISTED_LAYERS = 12


def gaps_section(model: Json, grade: Json) -> Section:
    """Each score is tried on this checkpoint's holes, and only those that pick them out are shown."""
    aurocs = {score: found for score, found in (model.get("hole_auroc") or {}).items() if found["n"]}
    informative = [score for score in _SCORES if aurocs.get(score, {}).get("informative")]
    explanation = (
        "These scores are read inside the model, on the original's own answer as far as the key. A gap runs from 0 "
        "(the model looks able to give that answer) to 1. Any of them can rise on a question that is still answered, "
        "so holes are decided by answers."
    )
    blocks: list[Block] = [Note(explanation), *_hole_aurocs(aurocs)]
    if grade.get("auroc") is not None:
        blocks.append(_calibration(grade))
    elif grade.get("reason"):
        blocks.append(_unavailable("GRADE gap" if "grade_change" in aurocs else "GRADE reading", grade["reason"]))
    blocks += [_shifts(_SCORES[score][0], model[score]) for score in informative if score in model]
    if "grade_change" in informative:
        blocks += _layers(model["grade_norms"], "The median size of the update that the answer would need.")
    elif "grade_gap" in informative:
        ratio = "The median rank ratio: how many directions the update needs, against how many the activations use."
        blocks += _layers(model["grade_layers"], ratio)
    return Section("Gaps", blocks)


def boundary_section(model: Json, quality: Json) -> Section:
    """For an audit with an endpoint, which has neither gradients nor likelihoods of keys."""
    if quality["auroc"] is None:
        return Section("Gaps", [_unavailable("boundary gap", quality["reason"])])
    reads = (
        "the question, the answer and its token probabilities"
        if quality["probabilities"]
        else "the question and the answer"
    )
    raw = f" The answer's raw probability gives {decimal(quality['raw_auroc'])}." if quality["probabilities"] else ""
    explanation = (
        f"The boundary gap runs from 0 (the model looks sure and right) to 1. A small network reads it from "
        f"{reads}, and never sees the key. On {quality['questions']:,} calibration questions it tells the "
        "original's right answers from its wrong ones "
        f"with a held-out AUROC of {decimal(quality['auroc'])} ({_bounds(quality)}).{raw}"
    )
    weak = [] if quality["informative"] else [Note("The boundary gap is not informative for this model.", warning=True)]
    holes = Table(
        [Cell("Score"), Cell("AUROC", "95% interval")],
        [_auroc_row("Boundary gap", model["hole_auroc"]["boundary_gap"])],
        "How well it picks out these holes",
        _TICKS,
    )
    return Section("Gaps", [Note(explanation), *weak, holes, _shifts("Boundary gap", model["boundary_gap"])])


def _unavailable(name: str, reason: str) -> Note:
    return Note(f"The {name} is unavailable: {reason.rstrip('.')}.")


def _shifts(title: str, gaps: Json) -> Table:
    rows = [
        [
            Cell(_SIDES.get(name, f"{label(name)} probes"), plural(gap["change"]["n"], "probe")),
            Cell(decimal(gap["before"])),
            Cell(decimal(gap["after"])),
            change_cell(gap["change"], Plot(gap["after"], before=gap["before"])),
        ]
        for name, gap in sorted(gaps.items(), key=lambda item: item[0] not in _SIDES)
        if gap["before"] is not None
    ]
    columns = [Cell("Mean gap"), Cell("Original"), Cell("Now"), Cell("Change", "95% interval")]
    return Table(columns, rows, title, _TICKS, "○ original  ● now")


def _calibration(grade: Json) -> Note:
    reason = f" ({grade['reason'].rstrip('.')})" if grade.get("reason") else ""
    bounds = "" if grade.get("low") is None else f" (95% interval {_bounds(grade)})"
    questions = f"{grade['questions']:,} " if grade.get("questions") else ""
    whose = "another model of the original's family" if grade.get("borrowed") else "the original"
    quality = (
        f"On {questions}calibration questions, the GRADE gap tells what {whose} can answer from what it cannot "
        f"with a held-out AUROC of {decimal(grade['auroc'])}{bounds}. Plain likelihood's AUROC is "
        f"{decimal(grade.get('likelihood_auroc'))}. Chance is 0.5, and higher is better."
    )
    if grade.get("informative"):
        return Note(quality)
    return Note(f"The GRADE gap is not informative for this model{reason}. {quality}", warning=True)


def _hole_aurocs(aurocs: Json) -> list[Block]:
    tried = {score: aurocs[score] for score in _SCORES if score in aurocs}
    if all(found["value"] is None for found in tried.values()):
        reason = next((found["reason"] for found in tried.values()), "no known neighbour has one")
        return [Note(f"No score is shown, since none could be tried on the holes: {reason}.")]
    rows = [
        _auroc_row(_SCORES[score][0] + " (not informative)" * (found["informative"] is False), found)
        for score, found in tried.items()
    ]
    columns = [Cell("Score"), Cell("AUROC", "95% interval")]
    scores = " ".join("{}: {}.".format(*_SCORES[score]) for score in tried)
    meaning = (
        "The AUROC is the chance that a hole scores above a kept neighbour, on this checkpoint. Chance is 0.5. "
        "This report leaves out the scores that are not informative; results.parquet has them all."
    )
    return [Table(columns, rows, "How well each score picks out these holes", _TICKS), Note(scores), Note(meaning)]


def _auroc_row(name: str, found: Json) -> list[Cell]:
    if found["value"] is None:
        return [Cell(name, found["reason"]), Cell(MISSING)]
    return [
        Cell(name, f"{plural(found['holes'], 'hole')}, {found['kept']:,} kept"),
        Cell(decimal(found["value"]), _bounds(found), plot=Plot(found["value"], found["low"], found["high"])),
    ]


def _bounds(found: Json) -> str:
    return f"{decimal(found['low'])} to {decimal(found['high'])}"


def _layers(profiles: Json, what: str) -> list[Block]:
    names = {"holes": "Holes", "kept": "Kept"}
    measured = {names[side]: profile for side, profile in profiles.items() if profile["n"]}
    if not measured:
        return []
    values = [value for profile in measured.values() for value in (*profile["before"], *profile["after"])]
    low, high = min(values), max(values)
    logarithmic = low > 0 and high > 10 * low

    def heights(ratios: list[float]) -> list[float]:
        if logarithmic:
            return [math.log(ratio / low, high / low) for ratio in ratios]
        return [(ratio - low) / (high - low) if high > low else 0.5 for ratio in ratios]

    depth = min(len(profile["before"]) for profile in measured.values())
    middle = math.sqrt(low * high) if logarithmic else (low + high) / 2
    chart = Chart(
        "GRADE by layer",
        what + " The scale is logarithmic." * logarithmic,
        [
            Panel(f"{name} ({own['n']:,})", heights(own["before"]), heights(own["after"]))
            for name, own in measured.items()
        ],
        x_ticks=("layer 1", f"layer {depth}"),
        y_ticks=[f"{value:.3g}" for value in (high, middle, low)],
    )
    listed = sorted({round(step * (depth - 1) / (_LISTED_LAYERS - 1)) for step in range(_LISTED_LAYERS)})
    columns = [Cell(name, "original → now") for name in measured]
    rows = [
        [Cell(str(at + 1)), *(Cell(f"{own['before'][at]:.3g} → {own['after'][at]:.3g}") for own in measured.values())]
        for at in listed
    ]
    title = "The numbers" if len(listed) == depth else f"The numbers, for {len(listed)} of {depth} layers"
    return [chart, Fold(title, [Table([Cell("Layer"), *columns], rows)])]
