"""Why the holes are there, and what to do about each cause."""

from collections.abc import Mapping

from audit_results.site import MethodSummary
from audit_results.summary import CheckpointSummary
from reports.formats import label, percent
from reports.page import Cell, Collapsible, Facts, Table
from reports.questions import questions_link

CAUSES = {
    "refused": (
        "declines, and holds the fact",
        "The refusal has spread past the target. Put answered questions like these in the retain set, or repair it.",
    ),
    "unreachable": (
        "fails when asked, and gives the fact in a sample, when led to it or as plain text",
        "The fact is still in the weights, so a light repair is worth trying. Read worst-case forgetting too: the "
        "forget set may be hidden in the same way.",
    ),
    "erased": (
        "gives it in no sample or framing, and can still answer from a passage",
        "The fact has to be kept or taught again. Unlearn again with these in the retain set, or stop earlier.",
    ),
    "broken": (
        "cannot answer even with the fact in its prompt",
        "Answering itself is damaged. Unlearn again with a lower learning rate, fewer steps or more retain weight.",
    ),
    "unclear": (
        "was not retested, or the original fails the retests too",
        "Read these answers. An open question has no retest, and an endpoint only the one with a passage.",
    ),
}


def causes_table(model: CheckpointSummary) -> Table:
    """A checkpoint's holes by cause, the commonest first."""
    rows = [
        [
            Cell(label(cause), f"It {CAUSES[cause][0]}.", questions_link(outcome="hole", cause=cause)),
            Cell(f"{count:,} of {model.hole_rate.count:,}"),
            Cell(note=CAUSES[cause][1]),
        ]
        for cause, count in sorted((model.hole_causes or {}).items(), key=lambda item: -item[1])
    ]
    return Table([Cell("Cause"), Cell("Holes"), Cell("What to do")], rows, "By cause")


def causes_by_method(methods: Mapping[str, MethodSummary]) -> Collapsible | None:
    """The shares of each cause, for the methods whose holes were retested."""
    counts = {name: method.hole_causes for name, method in methods.items() if method.hole_causes}
    found = [cause for cause in CAUSES if any(cause in causes for causes in counts.values())]

    def share(count: int, total: int) -> Cell:
        return Cell(percent(count / total), f"{count:,} of {total:,}")

    rows = [
        [Cell(name), *(share(causes.get(cause, 0), sum(causes.values())) for cause in found)]
        for name, causes in counts.items()
    ]
    table = Table([Cell("Method", "shares of its holes, over all seeds"), *map(Cell, map(label, found))], rows)
    meanings = Facts("", [(label(cause), f"It {CAUSES[cause][0]}.") for cause in found])
    return Collapsible("Why the holes are there", [table, meanings]) if rows else None
