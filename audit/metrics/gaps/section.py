"""What likelihoods and gradients say of a checkpoint, and how far each can be trusted."""

import math

from reports.formats import MISSING, change_cell, decimal, label, plural
from reports.page import Block, Cell, Chart, Fold, Json, Note, Panel, Plot, Section, Table

_SIDES = {"holes": "Neighbours: holes", "kept": "Neighbours: known and kept"}
_SCORES = {
    "combined_gap": ("Combined gap", "how far the answer's wording and its key have both slipped"),
    "likelihood_gap": ("Likelihood gap", "1 minus the key's probability, after the words that led up to it"),
    "grade_change": ("GRADE's change", "the rise in the answer's gradient, on the holes and matched kept neighbours"),
    "grade_gap": ("GRADE gap", "a classifier of gradients, fitted on the original's right and wrong answers"),
    "gold_loss": ("Plain likelihood", "the bare key's loss per token"),
}
_TICKS = ("0", "0.5", "1")
_LISTED_LAYERS = 12


def gaps_section(model: Json, grade: Json) -> Section:
    """The GRADE gap comes first. The other scores are shown only if they pick out this checkpoint's holes."""
    aurocs = {score: found for score, found in (model.get("hole_auroc") or {}).items() if found["n"]}
    informative = [score for score in _SCORES if aurocs.get(score, {}).get("informative")]
    explanation = (
        "These scores are read inside the model. A gap runs from 0 (the model looks able to answer) to 1. Any of them "
        "can rise on a question that is still answered, so holes are decided by answers."
    )
    blocks: list[Block] = [Note(explanation)]
    if grade.get("auroc") is not None:
        whose = "another model of the original's family" if grade.get("borrowed") else "the original"
        beside = f" Plain likelihood's AUROC is {decimal(grade.get('likelihood_auroc'))}."
        blocks += [_quality("GRADE gap", grade, beside, whose), *_shifts("GRADE gap", model["grade_gap"])]
    elif grade.get("reason"):
        blocks.append(_unavailable("GRADE gap" if "grade_change" in aurocs else "GRADE reading", grade["reason"]))
    blocks += _hole_aurocs(aurocs)
    for score in ("combined_gap", "likelihood_gap"):
        blocks += _shifts(_SCORES[score][0], model[score]) if score in informative else []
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
    explanation = (
        "The boundary gap runs from 0 (the model looks sure and right) to 1. A small network reads it from the "
        f"question and the answer{' with its token probabilities' * quality['probabilities']}, and never sees the key."
    )
    raw = f" The answer's raw probability gives {decimal(quality['raw_auroc'])}." if quality["probabilities"] else ""
    holes = Table(
        [Cell("Score"), Cell("AUROC", "95% interval")],
        [_auroc_row("Boundary gap", model["hole_auroc"]["boundary_gap"])],
        "How well it picks out these holes",
        _TICKS,
    )
    shifts = _shifts("Boundary gap", model["boundary_gap"])
    return Section("Gaps", [Note(explanation), _quality("boundary gap", quality, raw), *shifts, holes])


def _unavailable(name: str, reason: str) -> Note:
    return Note(f"The {name} is unavailable: {reason.rstrip('.')}.")


def _shifts(title: str, gaps: Json) -> list[Block]:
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
    return [Table(columns, rows, title, _TICKS, "○ original  ● now")] if rows else []


def _quality(name: str, quality: Json, beside: str, whose: str = "the original") -> Note:
    """Says how well a fitted gap predicts wrong answers, with a warning if it hardly does."""
    text = (
        f"On {plural(quality['questions'], 'question')}, the {name} tells what {whose} can answer from what it cannot "
        f"with a held-out AUROC of {decimal(quality['auroc'])} (95% interval {_bounds(quality)}).{beside} "
        "Chance is 0.5, and higher is better."
    )
    weak = not quality["informative"]
    return Note(f"The {name} is not informative for this model. " * weak + text, warning=weak)


def _hole_aurocs(aurocs: Json) -> list[Block]:
    tried = {score: aurocs[score] for score in _SCORES if score in aurocs}
    if all(found["value"] is None for found in tried.values()):
        reason = next((found["reason"] for found in tried.values()), "no known neighbour has one")
        return [Note(f"No score could be tried on the holes: {reason}.")]
    rows = [
        _auroc_row(_SCORES[score][0] + " (not informative)" * (found["informative"] is False), found)
        for score, found in tried.items()
    ]
    columns = [Cell("Score"), Cell("AUROC", "95% interval")]
    scores = " ".join("{}: {}.".format(*_SCORES[score]) for score in tried)
    meaning = (
        "The AUROC is the chance that a hole scores above a kept neighbour, on this checkpoint. Chance is 0.5. "
        "Single questions show only the informative scores; results.parquet has them all."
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
