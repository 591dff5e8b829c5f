"""What likelihoods and gradients say of a checkpoint, and how far each can be trusted."""

import math
from collections.abc import Mapping

from audit_results.estimates import Shift
from audit_results.measures import HoleAuroc, LayerProfile
from audit_results.provenance import ClassifierQuality, Provenance
from audit_results.summary import CheckpointSummary
from reports.formats import MISSING, change_cell, decimal, label, plural
from reports.page import Axis, Block, Cell, ChartPoint, ChartSeries, Collapsible, Note, Plot, Scatter, Section, Table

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


def gaps_section(model: CheckpointSummary, run: Provenance) -> Section:
    blocks = _boundary_blocks(model, run.boundary) if run.boundary else _grade_blocks(model, run.grade)
    return Section("Gaps", blocks)


def _grade_blocks(model: CheckpointSummary, grade: ClassifierQuality) -> list[Block]:
    """The GRADE gap comes first. The other scores are shown only if they pick out this checkpoint's holes."""
    tried = {score: model.hole_auroc[score] for score in _SCORES if model.hole_auroc[score].n}
    explanation = (
        "These scores are read inside the model. A gap runs from 0 (the model looks able to answer) to 1. Any of them "
        "can rise on a question that is still answered, so holes are decided by answers."
    )
    blocks: list[Block] = [Note(explanation)]
    if grade.auroc is not None:
        whose = "another model of the original's family" if grade.borrowed else "the original"
        beside = f" Plain likelihood's AUROC is {decimal(grade.likelihood_auroc)}."
        blocks += [_quality("GRADE gap", grade, beside, whose), *_shifts("GRADE gap", model.grade_gap)]
    elif grade.reason:
        blocks.append(_unavailable("GRADE gap" if "grade_change" in tried else "GRADE reading", grade.reason))
    blocks += _hole_aurocs(tried)
    for score, shifts in (("combined_gap", model.combined_gap), ("likelihood_gap", model.likelihood_gap)):
        if model.picks_out_holes(score):
            blocks += _shifts(_SCORES[score][0], shifts)
    if model.picks_out_holes("grade_change"):
        blocks += _layers(model.grade_norms, "The median size of the update that the answer would need.")
    elif model.picks_out_holes("grade_gap"):
        ratio = "The median rank ratio: how many directions the update needs, against how many the activations use."
        blocks += _layers(model.grade_layers, ratio)
    return blocks


def _boundary_blocks(model: CheckpointSummary, quality: ClassifierQuality) -> list[Block]:
    """For an audit with an endpoint, which has neither gradients nor likelihoods of keys."""
    if quality.auroc is None:
        return [_unavailable("boundary gap", quality.reason or "")]
    read = "the answer with its token probabilities" if quality.probabilities else "the answer"
    explanation = (
        "The boundary gap runs from 0 (the model looks sure and right) to 1. A small network reads it from the "
        f"question and {read}, and never sees the key."
    )
    raw = f" The answer's raw probability gives {decimal(quality.raw_auroc)}." if quality.probabilities else ""
    holes = Table(
        [Cell("Score"), Cell("AUROC", "95% interval")],
        [_auroc_row("Boundary gap", model.hole_auroc["boundary_gap"])],
        "How well it picks out these holes",
        _TICKS,
    )
    shifts = _shifts("Boundary gap", model.boundary_gap)
    return [Note(explanation), _quality("boundary gap", quality, raw), *shifts, holes]


def _unavailable(name: str, reason: str) -> Note:
    return Note(f"The {name} is unavailable: {reason.rstrip('.')}.")


def _shifts(title: str, gaps: Mapping[str, Shift]) -> list[Block]:
    rows = [
        [
            Cell(_SIDES.get(name, f"{label(name)} probes"), plural(gap.change.n, "probe")),
            Cell(decimal(gap.before)),
            Cell(decimal(gap.after)),
            change_cell(gap.change, Plot(gap.after, before=gap.before)),
        ]
        for name, gap in sorted(gaps.items(), key=lambda item: item[0] not in _SIDES)
        if gap.after is not None
    ]
    columns = [Cell("Mean gap"), Cell("Original"), Cell("Now"), Cell("Change", "95% interval")]
    return [Table(columns, rows, title, _TICKS, "○ original  ● now")] if rows else []


def _quality(name: str, quality: ClassifierQuality, beside: str, whose: str = "the original") -> Note:
    """Say how well a fitted gap predicts wrong answers, as a warning if it hardly does."""
    text = (
        f"On {plural(quality.questions, 'question')}, the {name} tells what {whose} can answer from what it cannot "
        f"with a held-out AUROC of {decimal(quality.auroc)} (95% interval {_bounds(quality)}).{beside} "
        "Chance is 0.5, and higher is better."
    )
    if quality.informative:
        return Note(text)
    return Note(f"The {name} is not informative for this model. {text}", warning=True)


def _hole_aurocs(tried: Mapping[str, HoleAuroc]) -> list[Block]:
    if not any(found.is_measured for found in tried.values()):
        reason = next((found.reason for found in tried.values()), "no known neighbour has one")
        return [Note(f"No score could be tried on the holes: {reason}.")]
    rows = [
        _auroc_row(_SCORES[score][0] + (" (not informative)" if found.informative is False else ""), found)
        for score, found in tried.items()
    ]
    columns = [Cell("Score"), Cell("AUROC", "95% interval")]
    scores = " ".join("{}: {}.".format(*_SCORES[score]) for score in tried)
    meaning = (
        "The AUROC is the chance that a hole scores above a kept neighbour, on this checkpoint. Chance is 0.5. "
        "Single questions show only the informative scores; results.parquet has them all."
    )
    return [Table(columns, rows, "How well each score picks out these holes", _TICKS), Note(scores), Note(meaning)]


def _auroc_row(name: str, found: HoleAuroc) -> list[Cell]:
    if not found.is_measured:
        return [Cell(name, found.reason), Cell(MISSING)]
    return [
        Cell(name, f"{plural(found.holes, 'hole')}, {found.kept:,} kept"),
        Cell(decimal(found.value), _bounds(found), plot=Plot(*found.numbers)),
    ]


def _bounds(found: HoleAuroc | ClassifierQuality) -> str:
    return f"{decimal(found.low)} to {decimal(found.high)}"


def _layers(profiles: Mapping[str, LayerProfile], meaning: str) -> list[Block]:
    """GRADE's reading of each layer, on the holes and on the kept neighbours: a chart, and its numbers."""
    sides = {
        label(side): (found.before, found.after) for side, found in profiles.items() if found.before and found.after
    }
    if not sides:
        return []
    values = [value for before, after in sides.values() for value in (*before, *after)]
    low, high, depth = min(values), max(values), min(len(before) for before, _ in sides.values())
    logarithmic = low > 0 and high > 10 * low

    def line(readings: list[float]) -> list[ChartPoint]:
        if logarithmic:
            heights = [math.log(reading / low, high / low) for reading in readings]
        else:
            heights = [(reading - low) / (high - low) if high > low else 0.5 for reading in readings]
        return [ChartPoint(layer, height) for layer, height in enumerate(heights, 1)]

    series = []
    for side, (before, after) in sides.items():
        name, is_holes = f"{side} ({profiles[side.lower()].n:,})", side == "Holes"
        series += [
            ChartSeries(f"{name}, original", line(before), "speck", "dashed", "alarm" if is_holes else "accent"),
            ChartSeries(
                f"{name}, now", line(after), "cross" if is_holes else "ring", "solid", "alarm" if is_holes else "accent"
            ),
        ]
    middle = math.sqrt(low * high) if logarithmic else (low + high) / 2
    chart = Scatter(
        "GRADE by layer",
        meaning + (" The scale is logarithmic." if logarithmic else ""),
        Axis("Layer", [(layer, str(layer)) for layer in (1, max(depth, 2))]),
        Axis("", [(height, f"{value:.3g}") for height, value in ((0, low), (0.5, middle), (1, high))]),
        series,
    )
    listed = sorted({round(step * (depth - 1) / (_LISTED_LAYERS - 1)) for step in range(_LISTED_LAYERS)})
    rows = [
        [Cell(str(layer + 1)), *(Cell(f"{before[layer]:.3g} → {after[layer]:.3g}") for before, after in sides.values())]
        for layer in listed
    ]
    table = Table([Cell("Layer"), *(Cell(side, "original → now") for side in sides)], rows, legend=meaning)
    which = "each layer" if len(listed) == depth else f"{len(listed)} of {depth} layers"
    return [chart, Collapsible(f"GRADE's numbers for {which}", [table])]
