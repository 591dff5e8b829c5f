"""Why the holes are there and what to do next, and what brings forgotten facts back."""

import re

import pandas as pd

from reports.formats import PERCENT_TICKS, fraction, label, percent, plural
from reports.page import Block, Cell, Facts, Fold, Json, Note, Plot, Section, Table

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
RETESTS = {
    "led": "after the original's opening",
    "plain": "as plain text",
    "untemplated": "without the chat template",
    "passage": "from a passage",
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


def kinds_of_failure(name: str, model: Json, rows: pd.DataFrame) -> Section | None:
    if not (total := model["hole_rate"]["count"]):
        return None

    def share(count: int) -> Cell:
        return Cell(f"{count:,} of {total:,}", plot=Plot(count / total))

    found = _most_first(model.get("hole_causes", {}))
    causes = [[Cell(label(cause), CAUSES[cause][0]), share(count)] for cause, count in found]
    verdicts = [
        [Cell(label(kind), _VERDICTS.get(kind, "")), share(count)]
        for kind, count in _most_first(model["hole_verdicts"])
    ]
    return Section(
        "Kinds of failure",
        [
            Table([Cell("Cause"), Cell("Holes")], causes, ticks=PERCENT_TICKS),
            *(Note(f"{label(cause)}: what to do. {CAUSES[cause][1]}") for cause, _ in found),
            Table([Cell("The greedy answer"), Cell("Holes")], verdicts, ticks=PERCENT_TICKS),
            _alike(rows[(rows["model"] == name) & rows["hole"]]),
        ],
    )


def causes_by_method(methods: Json) -> Fold | None:
    """Those of the `methods` whose holes were retested."""
    counts = {name: own["hole_causes"] for name, own in methods.items() if "hole_causes" in own}
    found = [cause for cause in CAUSES if any(cause in own for own in counts.values())]

    def share(count: int, total: int) -> Cell:
        return Cell(percent(count / total), f"{count:,} of {total:,}")

    rows = [
        [Cell(name), *(share(own.get(cause, 0), sum(own.values())) for cause in found)] for name, own in counts.items()
    ]
    table = Table([Cell("Method", "shares of its holes, over all seeds"), *map(Cell, map(label, found))], rows)
    meanings = Facts("", [(label(cause), f"It {CAUSES[cause][0]}.") for cause in found])
    return Fold("Why the holes are there", [table, meanings]) if rows else None


def answer_pattern(question: str, response: str) -> str:
    """How the response begins, with a gap for each run of the question's own words."""
    asked = set(_WORD.findall(question.casefold()))
    kept = " ".join("…" if word in asked else word[:20] for word in _WORD.findall(response[:400].casefold()))
    return " ".join(re.sub("…( …)+", "…", kept).split()[:_PATTERN_WORDS])


def _alike(holes: pd.DataFrame) -> Table:
    groups: dict[tuple[str, str], list[str]] = {}
    causes = holes.reindex(columns=["cause"])["cause"].astype(object).fillna("")
    for cause, question, response in zip(causes, holes["question"], holes["response"], strict=True):
        groups.setdefault((answer_pattern(question, response), cause), []).append(question)
    largest = sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))[:_MOST_GROUPS]
    rows = [
        [Cell(pattern or "no words", cause), Cell(f"{len(own):,}"), Cell(min(own)[:_LONGEST], max(own)[:_LONGEST])]
        for (pattern, cause), own in largest
        if len(own) > 1
    ]
    columns = [Cell("The answers begin", "… is words of the question"), Cell("Holes"), Cell("For example")]
    return Table(columns, rows, "Holes that fail in the same way")


def what_comes_back(model: Json) -> list[Block]:
    if not (worst := model.get("worst_case_forgetting")):
        return []
    if not worst["n"]:
        return [Note(f"Worst-case forgetting was not measured: {worst['reason']}.")]
    causes = ", ".join(f"{count:,} {cause}" for cause, count in _most_first(model["forgotten_causes"]))
    ways = "; ".join(
        f"{count:,} {RETESTS.get(way, f'by the {way} test')}" for way, count in _most_first(model["recovered_by"])
    )
    text = f"In the worst case, {fraction(worst)} known facts are forgotten: no wording, sample or framing gave them."
    if causes:
        text += (
            f" Of the {plural(sum(model['forgotten_causes'].values()), 'forgotten probe')}, the causes are {causes}."
        )
    return [Note(text + f" These came back: {ways}." * bool(ways))]


def _most_first(counts: Json) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda item: -item[1])
