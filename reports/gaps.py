"""The gap scores, which are read inside the model, before and after; and how far each can be trusted."""

from audit_results.estimates import Shift
from audit_results.measures import HoleAuroc
from audit_results.provenance import ClassifierQuality, Provenance
from audit_results.summary import CheckpointSummary
from reports.formats import decimal
from reports.page import BriefItem, Cell, Table

_GROUPS = {"forget": "Forget set", "holes": "Holes", "kept": "Kept neighbours", "control": "Controls"}
_NONE = "–"


def gap_scores(model: CheckpointSummary, run: Provenance) -> BriefItem:
    """The brief's part on the gaps. Every gap that was read is shown, with how well it picks out these holes."""
    gaps = {
        "grade_gap": ("GRADE gap", model.grade_gap),
        "boundary_gap": ("Boundary gap", model.boundary_gap),
        "likelihood_gap": ("Likelihood gap", model.likelihood_gap),
        "combined_gap": ("Combined gap", model.combined_gap),
    }
    read = {name: gap for name, gap in gaps.items() if any(shift.after is not None for shift in gap[1].values())}
    rows = [
        [Cell(title), *(_before_and_after(shifts[group]) for _, shifts in read.values())]
        for group, title in _GROUPS.items()
        if any(shifts[group].after is not None for _, shifts in read.values())
    ]
    text = _worth("boundary gap", run.boundary) if run.boundary else _worth("GRADE gap", run.grade)
    if not rows:
        return BriefItem("What do the gap scores say?", text)
    if any(model.hole_auroc[name].is_measured for name in read):
        rows.append([Cell("Picks out holes", "AUROC"), *(_auroc(model.hole_auroc[name]) for name in read)])
    table = Table([Cell("Original → now"), *(Cell(title) for title, _ in read.values())], rows)
    scale = (
        "A gap runs from 0 (looks able to answer) to 1. It can rise where the answer stays right, so it makes no hole."
    )
    return BriefItem("What do the gap scores say?", f"{scale} {text}", table=table)


def _before_and_after(shift: Shift) -> Cell:
    return Cell(_NONE if shift.after is None else f"{decimal(shift.before)} → {decimal(shift.after)}")


def _auroc(found: HoleAuroc) -> Cell:
    if not found.is_measured:
        return Cell(_NONE)
    bounds = f"{decimal(found.low)} to {decimal(found.high)}"
    return Cell(decimal(found.value), bounds if found.informative else f"{bounds}\nnot informative")


def _worth(name: str, quality: ClassifierQuality) -> str:
    """A sentence on how well a fitted gap predicts wrong answers, or on why there is none."""
    if quality.auroc is None:
        return f"The {name} is unavailable: {(quality.reason or 'it was not fitted').rstrip('.')}."
    auroc = f"held-out AUROC {decimal(quality.auroc)}"
    auroc += "" if quality.low is None else f", {decimal(quality.low)} to {decimal(quality.high)}"
    failures = "a related model's failures" if quality.borrowed else "the original's failures"
    if quality.informative:
        return f"The {name} predicts {failures} better than chance ({auroc})."
    how = f"predicts {failures} only weakly" if (quality.low or 0) > 0.5 else f"was not shown to predict {failures}"
    return f"The {name} {how} ({auroc}), so go by the answers."
