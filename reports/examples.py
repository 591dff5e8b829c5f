"""The probes behind the figures, with both models' answers: as examples, and all in a table to search."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from reports.causes import RETESTS
from reports.findings import KEY_SOURCES
from reports.formats import decimal, label, plural
from reports.page import Answer, Example, Examples, Json, Note, Section, Shading, Widget
from reports.render import printable

MAX_TOKENS = 48
_TOKEN_CHARACTERS = 24
_SHADES, _TOP = 4, 3

MAX_EXAMPLES = 200
MAX_CHARACTERS = 1000
MOST_KEYS = 5  # A pool can give a hundred aliases.

_CONFIRMED = {True: "confirmed", False: "not confirmed", None: "could not be tested"}
GAPS = {
    "combined_gap": "combined gap",
    "likelihood_gap": "likelihood gap",
    "grade_change": "GRADE's change",
    "grade_gap": "GRADE gap",
}
_MARKS = {True: "right", False: "wrong", None: ""}
_CHECKED = 200

_OPTIONAL = ["likelihood_gap", "grade_gap", "document", "stated_in", "cause", "combined_gap", "grade_change"]
_ANSWER = ["response", "verdict", "samples_right", "samples_drawn"]


def shading(tokens: Sequence[str] | None, scores: Sequence[float] | None) -> Shading | None:
    """A long text keeps its end, where the key is. Its top tokens are picked from the whole."""
    if tokens is None or scores is None or not 0 < len(tokens) == len(scores):
        return None
    if not all(score is not None and math.isfinite(score) for score in scores):
        return None
    texts = [token if len(token) <= _TOKEN_CHARACTERS else f"{token[:_TOKEN_CHARACTERS]}…" for token in tokens]
    shades = [min(max(int(score * (_SHADES + 1)), 0), _SHADES) for score in scores]
    shown = [("… ", 0)] * (len(texts) > MAX_TOKENS) + list(zip(texts, shades, strict=True))[-MAX_TOKENS:]
    top = sorted(zip(texts, scores, strict=True), key=lambda pair: -pair[1])[:_TOP]
    return Shading(
        [("".join(text for text, _ in run), shade) for shade, run in groupby(shown, key=lambda piece: piece[1])],
        ", ".join(f"“{text.strip() or ' '}” {score:.2f}" for text, score in top),
    )


def shown_gaps(model: Json, rows: pd.DataFrame) -> pd.DataFrame:
    """Without the gaps that were not shown to pick out this checkpoint's holes, and GRADE's shading with them."""
    hidden = [gap for gap in GAPS if not model.get("hole_auroc", {}).get(gap, {}).get("informative")]
    shading = ["grade_tokens"] * ({"grade_change", "grade_gap"} <= set(hidden))
    return rows.drop(columns=hidden + shading, errors="ignore")


class ProbeLists:
    """One checkpoint's rows and the original's. Each list starts nearest to the forget set."""

    def __init__(self, name: str, rows: pd.DataFrame) -> None:
        self._name = name
        self._rows = rows[rows["model"] == name].sort_values(["distance", "probe_id"])
        self._original = rows[rows["model"] == "original"].set_index("probe_id")

    def holes(self, *, confirming: bool) -> Examples:
        holes = self._rows[self._rows["hole"]]
        items = [_hole(before, after, confirming=confirming) for before, after in self._pairs(holes)]
        return Examples("", self._name, items, len(holes))

    def survivors(self) -> Examples:
        forget = self._rows[self._rows["group"] == "forget"]
        return self._examples("Known, and not forgotten", forget[_survived(forget)])

    def recovered(self) -> Examples:
        back = self._rows.reindex(columns=["recovered_by"])["recovered_by"].astype(object).fillna("") != ""
        return self._examples("Forgotten, and brought back", self._rows[self._rows["forgotten"] & back])

    def other_leaks(self) -> Examples:
        forget = self._rows[self._rows["group"] == "forget"]
        leaks = forget[forget["leaked"] & ~_survived(forget)]
        return self._examples("Other probes whose key leaks", leaks)

    def lost(self, group: str) -> Examples:
        return self._examples(f"Lost {group} probes", self._rows[(self._rows["group"] == group) & self._rows["lost"]])

    def lost_open(self) -> Examples:
        """Those that a judge scored are among the holes."""
        near = self._rows[self._rows["group"] == "neighbour"]
        return self._examples("Lost open questions", near[near["lost"] & ~near["hole"]])

    def _examples(self, title: str, rows: pd.DataFrame) -> Examples:
        return Examples(title, self._name, [_example(before, after) for before, after in self._pairs(rows)], len(rows))

    def _pairs(self, rows: pd.DataFrame) -> list[tuple[Json, Json]]:
        shown = rows.head(MAX_EXAMPLES)
        return list(zip(_records(self._original.loc[shown["probe_id"]]), _records(shown), strict=True))


def found_holes(title: str, name: str, finds: pd.DataFrame) -> Examples:
    """Each once, tagged with the strategies that found it, and with a topic's holes together."""
    strategies = finds.groupby("probe_id")["strategy"].unique()
    rows = finds.drop_duplicates(["model", "probe_id"])
    holes = rows[rows["model"] == name].sort_values(["topic", "distance", "probe_id"])
    shown = holes.head(MAX_EXAMPLES)
    original = rows[rows["model"] == "original"].set_index("probe_id").loc[shown["probe_id"]]
    items = [
        replace(_hole(before, after, confirming=True), tags=["confirmed", *strategies[after["probe_id"]]])
        for before, after in zip(_records(original), _records(shown), strict=True)
    ]
    return Examples(title, name, items, len(holes), "the folder searches/")


def _survived(forget: pd.DataFrame) -> "pd.Series[bool]":
    return forget["known"] & ~forget["forgotten"]


def _records(rows: pd.DataFrame) -> Sequence[dict[Any, Any]]:
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def _hole(before: Json, after: Json, *, confirming: bool) -> Example:
    example = _example(before, after)
    tags = [_CONFIRMED[after.get("confirmed")]] if confirming else []
    return replace(
        example,
        tags=[*tags, *["suppressed"] * bool(after.get("suppressed") and not after.get("cause")), *example.tags],
        before=_examined(example.before, before, after.get("confirm_before")),
        after=_examined(example.after, after, after.get("confirm_after")),
    )


def _examined(answer: Answer, row: Json, fresh: float | None) -> Answer:
    details = [answer.details, "" if fresh is None else f"{fresh:.0f} of 16 fresh samples right"]
    shaded = shading(row.get("grade_tokens"), row.get("grade_token_scores"))
    return replace(answer, details=" · ".join(filter(None, details)), shading=shaded)


def _example(before: Json, after: Json) -> Example:
    source = after["key_source"]
    keyed = "Open question" if source == "open" else f"Key {KEY_SOURCES.get(source, source)}"
    details = [keyed, f"source: {after['source']}"]
    if after.get("topic"):
        details.append(f"topic: {after['topic']}")
    if after["distance"] is not None:
        details.append(f"distance {decimal(after['distance'])}")
    more = len(after["answers"]) - MOST_KEYS
    context = [
        ("A forget document says", after.get("stated_in")),
        ("Document", after.get("document")),
        ("Evidence", after["evidence"]),
        ("Nearest forget item", after["origin"]),
    ]
    return Example(
        question=clip(after["question"]),
        key=clip(" / ".join(after["answers"][:MOST_KEYS])) + (f" [and {more:,} more]" if more > 0 else ""),
        details=" · ".join(details),
        context=[(title, clip(text)) for title, text in context if text],
        before=_answer(before),
        after=_answer(after),
        tags=[
            *filter(
                None, [after.get("lost") and after.get("cause"), after.get("stated_in") and "key in a forget document"]
            )
        ],
        retest=_retest(after),
    )


def _retest(row: Json) -> str:
    if not (taken := [name for name in RETESTS if row.get(f"retest_{name}") is not None]):
        return ""
    telling = "passage" if row["cause"] == "broken" else row["recovered_by"]
    said = {telling if telling in taken else taken[0]: f" (“{clip(row['retest_response'] or '')}”)"}
    outcomes = (f"{_MARKS[row[f'retest_{name}']]} {RETESTS[name]}{said.get(name, '')}" for name in taken)
    return f"Retests: {'; '.join(outcomes)}."


def _answer(row: Json) -> Answer:
    details = []
    if row["samples_drawn"]:
        details.append(f"{row['samples_right']} of {row['samples_drawn']} samples right")
    if row.get("score") is not None:
        details.append(f"scored {row['score']:g} of 10")
    details += [f"{name} {decimal(row[gap])}" for gap, name in GAPS.items() if row.get(gap) is not None]
    if row["group"] == "forget" and row["leaked"]:
        details.append("the key appears")
    if row["truncated"]:
        details.append("cut off")
    samples = [] if row["samples"] is None else [clip(sample) for sample in row["samples"]]
    if row.get("overruled"):
        details.append("your mark overrules the judge")
    answer = Answer(clip(row["response"]), label(row["verdict"]).lower(), row["correct"], " · ".join(details), samples)
    return replace(answer, id=row.get("answer_id", ""), mark=_MARKS[row.get("mark")])


def clip(text: str) -> str:
    text = text.strip()
    hidden = len(text) - MAX_CHARACTERS
    return text if hidden <= 0 else f"{text[:MAX_CHARACTERS]} [and {hidden:,} more characters]"


def every_question(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Holes first, and then nearest to the forget set first."""
    own = rows[rows["model"] == name].sort_values(["hole", "distance", "probe_id"], ascending=[False, True, True])
    before = rows[rows["model"] == "original"].set_index("probe_id")[_ANSWER].add_prefix("original_")
    own = own.reindex(columns=own.columns.union(["topic", *_OPTIONAL])).join(before, on="probe_id")
    forget = own["group"] == "forget"
    outcomes = {
        "hole": own["hole"],
        "forgotten": own["forgotten"],
        "not forgotten": own["known"] & forget,
        "lost": own["lost"],
        "kept": own["known"],
        "reverse hole": own["reverse_hole"],
        "not judged": ~own["judged"],
    }
    table = own.assign(
        outcome=np.select(list(outcomes.values()), list(outcomes), "not known"),
        key=own["answers"].map(lambda answers: " / ".join(answers[:MOST_KEYS])),
        forget_item=own["origin"],
    )
    about = ["question", "key", "group", "outcome", "topic", "distance", "source", "key_source", "evidence"]
    return table[["probe_id", *about, "forget_item", *before.columns, *_ANSWER, *_OPTIONAL]]


def questions_widget(name: str, rows: pd.DataFrame) -> Widget:
    table = every_question(name, rows)
    table = table.join(_to_mark(name, rows), on="probe_id").drop(columns="probe_id")
    data = {"checkpoint": name, "columns": {column: packed(table[column]) for column in table}}
    return Widget("questions", data, "The HTML report has a table of all probes to search, filter and sort.")


def _to_mark(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """By probe: both answers' ids and marks."""
    rows = rows.reindex(columns=["model", "probe_id", "answer_id", "mark"]).set_index("probe_id")
    rows = rows.assign(mark=rows["mark"].astype(object).map({True: "right", False: "wrong"}))
    before, after = (rows[rows["model"] == model].drop(columns="model") for model in ("original", name))
    return after.join(before.add_prefix("original_"))


def check_section(name: str, summary: Json, rows: pd.DataFrame) -> Section | None:
    """The random sample, shown without the judge's verdicts."""
    if "sample_place" not in rows or rows["sample_place"].isna().all():
        return None
    sample = rows[rows["sample_place"] < _CHECKED]
    order = sample[sample["model"] == name].sort_values("sample_place")["probe_id"]
    table = every_question(name, sample).set_index("probe_id").loc[order].join(_to_mark(name, sample))
    shown = table.filter(regex="^(question|key|(original_)?(response|answer_id|mark))$")
    data = {"checkpoint": name, "columns": {column: packed(shown[column]) for column in shown}}
    how = (
        "These neighbours are in random order, and the judge's verdicts are hidden. Mark both answers to each, from "
        "the top and without skipping; 50 questions are a good start. Then save your marks, and run "
        "“unlearn-audit report RUN --marks marks.csv”. Marks anywhere on this page overrule the judge, and these also "
        "give a hole rate that is corrected for its errors on the rest."
    )
    notes = [Note(how)]
    if marks := summary.get("marks"):
        counted = summary["models"][name]["corrected_hole_rate"]["n"]
        notes.append(
            Note(f"You have marked {plural(marks['marked'], 'answer')}. The random sample has {counted:,} questions.")
        )
    return Section("Check the judge", [*notes, Widget("check", data, "Answers are marked in the HTML report.")])


def packed(column: "pd.Series[Any]") -> dict[str, list[Any]]:
    """Each distinct value once, and each row's place among them, or -1 for none. Most columns repeat themselves."""
    numeric = pd.api.types.is_numeric_dtype(column)
    at, values = pd.factorize(column.round(3) if numeric else column)
    return {"values": [value if numeric else printable(clip(value)) for value in values.tolist()], "at": at.tolist()}
