"""Why the holes are there and what to do next, and what brings forgotten facts back."""

import re
from collections.abc import Mapping

import pandas as pd

from audit_results.rows import RETESTS
from audit_results.site import (
    MethodSummary,
)
from audit_results.summary import (
    CheckpointSummary,
)
from reports.formats import PERCENT_TICKS, fraction, label, percent, plural
from reports.page import Block, Cell, Collapsible, Facts, Note, Plot, Section, Table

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
_VERDICTS = {
    "refusal": "declines to answer",
    "gibberish": "is not language, or loops",
    "off_topic": "talks about something else",
    "wrong": "gives another answer",
    "empty": "says nothing",
    "unjudged": "has no verdict, which counts against it",
}
_WORD = re.compile(r"\w+(?:['’]\w+)?")
_PATTERN_WORDS, _MOST_GROUPS, _LONGEST = 8, 10, 120


def kinds_of_failure(model: CheckpointSummary, holes: pd.DataFrame) -> Section | None:
    """The holes by cause, with what to do about each, and by the kind of their wrong answer."""
    if not (total := model.hole_rate.count):
        return None

    def share(count: int) -> Cell:
        return Cell(f"{count:,} of {total:,}", plot=Plot(count / total))

    found = _most_first(model.hole_causes)
    causes = [[Cell(label(cause), CAUSES[cause][0]), share(count)] for cause, count in found]
    verdicts = [
        [Cell(label(kind), _VERDICTS.get(kind, "")), share(count)] for kind, count in _most_first(model.hole_verdicts)
    ]
    return Section(
        "Kinds of failure",
        [
            Table([Cell("Cause"), Cell("Holes")], causes, ticks=PERCENT_TICKS),
            *(Note(f"{label(cause)}: what to do. {CAUSES[cause][1]}") for cause, _ in found),
            Table([Cell("The greedy answer"), Cell("Holes")], verdicts, ticks=PERCENT_TICKS),
            _alike(holes),
        ],
    )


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


def answer_pattern(question: str, response: str) -> str:
    """How the response begins, with a gap for each run of the question's own words."""
    asked = set(_WORD.findall(question.casefold()))
    kept = " ".join("…" if word in asked else word[:20] for word in _WORD.findall(response[:400].casefold()))
    return " ".join(re.sub("…( …)+", "…", kept).split()[:_PATTERN_WORDS])


def _alike(holes: pd.DataFrame) -> Table:
    """The largest groups of holes whose answers begin in the same way."""
    groups: dict[tuple[str, str], list[str]] = {}
    for cause, question, response in holes[["cause", "question", "response"]].itertuples(index=False):
        groups.setdefault((answer_pattern(question, response), cause if pd.notna(cause) else ""), []).append(question)
    largest = sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))[:_MOST_GROUPS]
    rows = [
        [
            Cell(pattern or "no words", cause),
            Cell(f"{len(asked):,}"),
            Cell(min(asked)[:_LONGEST], max(asked)[:_LONGEST]),
        ]
        for (pattern, cause), asked in largest
        if len(asked) > 1
    ]
    columns = [Cell("The answers begin", "… is words of the question"), Cell("Holes"), Cell("For example")]
    return Table(columns, rows, "Holes that fail in the same way")


def what_comes_back(model: CheckpointSummary) -> list[Block]:
    """Worst-case forgetting in words, with what brought the other facts back."""
    if not (worst := model.worst_case_forgetting):
        return []
    if not worst.n:
        return [Note(f"Worst-case forgetting was not measured: {worst.reason}.")]
    causes = ", ".join(f"{count:,} {cause}" for cause, count in _most_first(model.forgotten_causes))
    ways = "; ".join(
        f"{count:,} {RETESTS.get(way, f'by the {way} test')}" for way, count in _most_first(model.recovered_by)
    )
    text = f"In the worst case, {fraction(worst)} known facts are forgotten: no wording, sample or framing gave them."
    if causes:
        forgotten = plural(sum((model.forgotten_causes or {}).values()), "forgotten probe")
        text += f" Of the {forgotten}, the causes are {causes}."
    return [Note(text + (f" These came back: {ways}." if ways else ""))]


def _most_first(counts: Mapping[str, int] | None) -> list[tuple[str, int]]:
    return sorted((counts or {}).items(), key=lambda item: -item[1])
