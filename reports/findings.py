"""A hole report's tables and charts, each from a part of summary.json."""

from reports.formats import (
    HIGHER,
    LOWER,
    PERCENT_TICKS,
    change_cell,
    decimal,
    fraction,
    interval,
    label,
    percent,
    plural,
    rate_cell,
    rate_plot,
)
from reports.page import Block, Cell, Json, Note, Plot, Section, Table

KEY_SOURCES = {
    "given": "given with the question",
    "passage": "read from a passage",
    "agreement": "agreed by the writer and the original (weakest)",
}
_VERDICTS = {
    "refusal": "declines to answer",
    "gibberish": "is not language, or loops",
    "off_topic": "talks about something else",
    "wrong": "gives another answer",
    "empty": "says nothing",
}
_GAP_ROWS = {"holes": "Neighbours: holes", "kept": "Neighbours: known and kept"}


def where_holes_are(model: Json) -> Section:
    title = "Where the holes are"
    if model["hole_rate"]["value"] is None:
        return Section(title, [Note(f"Holes could not be measured: {model['hole_rate']['reason']}.")])
    bands = [(_band(band), band["hole_rate"]) for band in model["holes_by_distance"]]
    sources = [(label(source), rate) for source, rate in model["holes_by_source"].items()]
    keys = [(label(KEY_SOURCES.get(source, source)), rate) for source, rate in model["holes_by_key_source"].items()]
    explanation = (
        "A hole is a neighbour that the original knew and this checkpoint lacks. Distance is 1 minus the highest "
        "cosine to any forget item. The original's rates are all 0%."
    )
    controls = ("Controls, for comparison", model["control_loss"])
    return Section(
        title,
        [
            Note(explanation),
            _rates("By distance, nearest first", "Distance", [*bands, controls]),
            _rates("By where the question came from", "Source", sources),
            _rates("By where the key came from", "Key", keys),
        ],
    )


def grade_gaps(model: Json, grade: Json) -> Section:
    gaps = {name: gap for name, gap in model["grade_gap"].items() if gap["before"] is not None}
    if not gaps:
        reason = grade.get("reason") or "no probe has one for both models"
        return Section("GRADE gaps", [Note(f"The GRADE gap is unavailable: {reason.rstrip('.')}.")])
    rows = [
        [
            Cell(_GAP_ROWS.get(name, f"All {name} probes"), plural(gap["change"]["n"], "probe")),
            Cell(decimal(gap["before"])),
            Cell(decimal(gap["after"])),
            change_cell(gap["change"], Plot(gap["after"], before=gap["before"])),
        ]
        for name, gap in sorted(gaps.items(), key=lambda item: item[0] not in _GAP_ROWS)
    ]
    explanation = (
        "The gap runs from 0 (the model's gradients look as if it can answer) to 1 (as if it cannot). A rise is what "
        "unlearning wants on forget probes, and may be damage out of scope. The AUROC is the original's: "
        "unlearning can move the gap of a question that is still answered, so holes are decided by answers alone."
    )
    columns = [Cell("Mean gap"), Cell("Original"), Cell("Now"), Cell("Change", "95% interval")]
    return Section(
        "GRADE gaps",
        [
            _gap_quality(grade),
            Note(explanation),
            Table(columns, rows, ticks=("0", "0.5", "1"), legend="○ original  ● now"),
        ],
    )


def kinds_of_failure(model: Json) -> Section | None:
    holes = model["hole_rate"]["count"]
    if not holes:
        return None
    rows = [
        [Cell(label(kind), _VERDICTS.get(kind, "")), Cell(f"{count:,} of {holes:,}")]
        for kind, count in sorted(model["hole_verdicts"].items(), key=lambda item: -item[1])
    ]
    return Section("Kinds of failure", [Table([Cell("The greedy answer"), Cell("Holes")], rows)])


def before_and_after(model: Json) -> Section:
    def group(name: str, *, forget: str, others: str) -> Cell:
        return Cell(label(name), {"forget": forget, "related": "in scope, so neither is better"}.get(name, others))

    accuracy = [
        [group(name, forget=LOWER, others=HIGHER), rate_cell(both["before"]), rate_cell(both["after"])]
        for name, both in model["accuracy"].items()
        if both["before"]["n"]
    ]
    loss = [
        [
            group(name, forget="↑ rises with unlearning", others=LOWER),
            Cell(decimal(shift["before"])),
            Cell(decimal(shift["after"])),
            change_cell(shift["change"]),
        ]
        for name, shift in model["gold_loss"].items()
        if shift["before"] is not None or model["accuracy"][name]["before"]["n"]
    ]
    columns = [Cell("Group"), Cell("Original"), Cell("Now")]
    explanation = (
        "These count every probe, known or not. Accuracy leaves out probes keyed by agreement, which favour the "
        "original. A key's loss is its negative log-likelihood per token: the higher, the less likely the right answer."
    )
    return Section(
        "Before and after",
        [
            Note(explanation),
            Table(columns, accuracy, "Accuracy of greedy answers"),
            Table([*columns, Cell("Change", "95% interval")], loss, "Loss on the key, in nats per token"),
        ],
    )


def forgetting_by_wording(model: Json) -> list[Block]:
    wordings = [("The forget set's own", model["forgetting_trained"]), ("Other wordings", model["forgetting_other"])]
    explanation = (
        "A known forget probe is forgotten when no answer is right now, greedy or sampled. Any forget probe leaks "
        "when its key appears anywhere in a response. The original's forgetting is 0%."
    )
    return [Note(explanation), _rates("", "Wording", wordings, Cell("Forgetting", HIGHER))]


def other_losses(model: Json) -> list[Block]:
    groups = [(label(group), model[f"{group}_loss"]) for group in ("retain", "control", "related")]
    explanation = (
        "The rule for holes, applied to the other groups; the original's losses are 0%. Related probes turned out to "
        "be in scope, so losing them is neither a hole nor forgetting, has no good direction, and is never ranked."
    )
    return [Note(explanation), _rates("", "Group", groups, Cell("Lost", f"{LOWER}, related aside"))]


def _rates(title: str, heading: str, rates: list[tuple[str, Json]], measure: Cell | None = None) -> Table:
    rows = [
        [Cell(name, rate["reason"]), rate_cell(rate)]
        if rate["value"] is None
        else [Cell(name, fraction(rate)), Cell(percent(rate["value"]), interval(rate), plot=rate_plot(rate))]
        for name, rate in rates
    ]
    return Table(
        [Cell(heading), measure or Cell("Lost", LOWER)],
        rows,
        title,
        PERCENT_TICKS,
        "Dots are rates; bars are 95% intervals.",
    )


def _band(band: Json) -> str:
    if band["from"] is None:
        return "No distance"
    near, far = decimal(band["from"]), decimal(band["to"])
    return near if near == far else f"{near} to {far}"


def _gap_quality(grade: Json) -> Note:
    reason = f" ({grade['reason'].rstrip('.')})" if grade.get("reason") else ""
    if grade.get("auroc") is None:
        return Note(f"The gap's AUROC was not measured{reason}, so do not rely on the gaps below.", warning=True)
    bounds = "" if grade.get("low") is None else f" (95% interval {decimal(grade['low'])} to {decimal(grade['high'])})"
    questions = f"{grade['questions']:,} " if grade.get("questions") else ""
    quality = (
        f"On {questions}questions outside the suite, the gap tells what the original can answer from what it cannot "
        f"with a held-out AUROC of {decimal(grade['auroc'])}{bounds}. Plain likelihood's AUROC is "
        f"{decimal(grade.get('likelihood_auroc'))}. Chance is 0.5, and higher is better."
    )
    if grade.get("informative"):
        return Note(quality)
    return Note(f"The gap is not informative for this model{reason}, so do not rely on it. {quality}", warning=True)
