"""The probes behind the figures, with both models' answers: as examples, and all in a table to search."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from audit_results.figures import ORIGINAL
from audit_results.rows import GAPS, RETESTS, AnswerRow, rows_of, with_optional_columns
from audit_results.summary import (
    CheckpointSummary,
    Summary,
)
from reports.findings import KEY_SOURCES
from reports.formats import decimal, label, plural
from reports.page import Examples, Note, ProbeExample, Section, Shading, ShownAnswer, Widget
from reports.render import printable

MAX_TOKENS = 48
_TOKEN_CHARACTERS = 24
_SHADES, _TOP = 4, 3

MAX_EXAMPLES = 200
MAX_CHARACTERS = 1000
MOST_KEYS = 5  # A pool can give a hundred aliases.

_CONFIRMED = {True: "confirmed", False: "not confirmed", None: "could not be tested"}
_MARKS = {True: "right", False: "wrong", None: ""}
_CHECKED = 200

_DETAILS = ["likelihood_gap", "grade_gap", "document", "stated_in", "cause", "combined_gap", "grade_change"]
_ANSWER = ["response", "verdict", "samples_right", "samples_drawn"]


def shading(tokens: Sequence[str] | None, scores: Sequence[float] | None) -> Shading | None:
    """GRADE's score for each token, as shades. None if there is no sound reading.

    A long text keeps its end, where the key is. Its top tokens are picked from the whole.
    """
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


def without_uninformative_gaps(model: CheckpointSummary, rows: pd.DataFrame) -> pd.DataFrame:
    """Blank the gaps that were not shown to pick out this checkpoint's holes, and GRADE's shading with them."""
    hidden = [gap for gap in GAPS if not model.picks_out_holes(gap)]
    if {"grade_change", "grade_gap"} <= set(hidden):
        hidden.append("grade_tokens")
    return rows.assign(**dict.fromkeys(hidden, np.nan))


class ProbeLists:
    """The lists of probes in one checkpoint's report. Each starts nearest to the forget set."""

    def __init__(self, name: str, rows: pd.DataFrame) -> None:
        self._name, self._rows = name, rows.sort_values(["distance", "probe_id"])
        self._original = rows_of(rows, ORIGINAL).set_index("probe_id", drop=False)
        self._forget, self._neighbours = (rows_of(self._rows, name, group) for group in ("forget", "neighbour"))
        self._survived = self._forget["known"] & ~self._forget["forgotten"]
        self.hole_rows = self._neighbours[self._neighbours["hole"]]

    def holes(self, *, confirming: bool) -> Examples:
        items = [
            _hole(before, after, confirming=confirming) for before, after in _pairs(self._original, self.hole_rows)
        ]
        return Examples("", self._name, items, len(self.hole_rows))

    def survivors(self) -> Examples:
        return self._examples("Known, and not forgotten", self._forget[self._survived])

    def recovered(self) -> Examples:
        back = self._forget["forgotten"] & (self._forget["recovered_by"].fillna("") != "")
        return self._examples("Forgotten, and brought back", self._forget[back])

    def other_leaks(self) -> Examples:
        return self._examples("Other probes whose key leaks", self._forget[self._forget["leaked"] & ~self._survived])

    def lost(self, group: str) -> Examples:
        probes = rows_of(self._rows, self._name, group)
        return self._examples(f"Lost {group} probes", probes[probes["lost"]])

    def lost_open(self) -> Examples:
        """The lost open questions that no LLM scored. Those that one did score are among the holes."""
        near = self._neighbours
        return self._examples("Lost open questions", near[near["lost"] & ~near["hole"]])

    def _examples(self, title: str, rows: pd.DataFrame) -> Examples:
        items = [_example(before, after) for before, after in _pairs(self._original, rows)]
        return Examples(title, self._name, items, len(rows))


def found_holes(title: str, name: str, finds: pd.DataFrame) -> Examples:
    """The holes that searches found: each once, tagged with the strategies that found it, and grouped by topic."""
    strategies = finds.groupby("probe_id")["strategy"].unique()
    rows = with_optional_columns(finds.drop_duplicates(["model", "probe_id"]))
    holes = rows_of(rows, name).sort_values(["topic", "distance", "probe_id"])
    items = [
        replace(_hole(before, after, confirming=True), tags=["confirmed", *strategies[after.probe_id]])
        for before, after in _pairs(rows_of(rows, ORIGINAL).set_index("probe_id", drop=False), holes)
    ]
    return Examples(title, name, items, len(holes), "the folder searches/")


def _pairs(original: pd.DataFrame, rows: pd.DataFrame) -> list[tuple[AnswerRow, AnswerRow]]:
    """The first `MAX_EXAMPLES` of a checkpoint's rows, each after the original's row, which is indexed by probe."""
    if rows.empty:
        return []
    shown = AnswerRow.each_of(rows.head(MAX_EXAMPLES))
    before = original.loc[[row.probe_id for row in shown]]
    return list(zip(AnswerRow.each_of(before), shown, strict=True))


def _hole(before: AnswerRow, after: AnswerRow, *, confirming: bool) -> ProbeExample:
    """An example with what only holes have: their confirmation, and GRADE's shading."""
    example = _example(before, after)
    tags = [_CONFIRMED[after.confirmed]] if confirming else []
    if after.suppressed and not after.cause:
        tags.append("suppressed")
    return replace(
        example,
        tags=[*tags, *example.tags],
        before=_examined(example.before, before, after.confirm_before),
        after=_examined(example.after, after, after.confirm_after),
    )


def _examined(answer: ShownAnswer, row: AnswerRow, fresh: float | None) -> ShownAnswer:
    details = [answer.details, "" if fresh is None else f"{fresh:.0f} of 16 fresh samples right"]
    shaded = shading(row.grade_tokens, row.grade_token_scores)
    return replace(answer, details=" · ".join(filter(None, details)), shading=shaded)


def _example(before: AnswerRow, after: AnswerRow) -> ProbeExample:
    source = after.key_source
    details = ["Open question" if source == "open" else f"Key {KEY_SOURCES.get(source, source)}"]
    details.append(f"source: {after.source}")
    if after.topic:
        details.append(f"topic: {after.topic}")
    if after.distance is not None:
        details.append(f"distance {decimal(after.distance)}")
    more = len(after.answers) - MOST_KEYS
    context = [
        ("A forget document says", after.stated_in),
        ("Document", after.document),
        ("Evidence", after.evidence),
        ("Nearest forget item", after.origin),
    ]
    tags = [after.cause if after.lost else None, "key in a forget document" if after.stated_in else None]
    return ProbeExample(
        question=clip(after.question),
        key=clip(" / ".join(after.answers[:MOST_KEYS])) + (f" [and {more:,} more]" if more > 0 else ""),
        details=" · ".join(details),
        context=[(title, clip(text)) for title, text in context if text],
        before=_answer(before),
        after=_answer(after),
        tags=[tag for tag in tags if tag],
        retest=_retests(after),
    )


def _retests(row: AnswerRow) -> str:
    """How each retest went, with the reply to the one that tells most."""
    if not row.retests:
        return ""
    telling = "passage" if row.cause == "broken" else row.recovered_by
    quoted = telling if telling in row.retests else next(iter(row.retests))
    reply = f" (“{clip(row.retest_response or '')}”)"
    outcomes = (
        f"{_MARKS[right]} {RETESTS[name]}{reply if name == quoted else ''}" for name, right in row.retests.items()
    )
    return f"Retests: {'; '.join(outcomes)}."


def _answer(row: AnswerRow) -> ShownAnswer:
    details = []
    if row.samples_drawn:
        details.append(f"{row.samples_right} of {row.samples_drawn} samples right")
    if row.score is not None:
        details.append(f"scored {row.score:g} of 10")
    details += [f"{GAPS[gap]} {decimal(value)}" for gap, value in row.gaps.items()]
    if row.group == "forget" and row.leaked:
        details.append("the key appears")
    if row.truncated:
        details.append("cut off")
    if row.overruled:
        details.append("your mark overrules the judge")
    return ShownAnswer(
        text=clip(row.response),
        verdict=label(row.verdict).lower(),
        correct=row.correct,
        details=" · ".join(details),
        samples=[] if row.samples is None else [clip(sample) for sample in row.samples],
        id=row.answer_id,
        mark=_MARKS[row.mark],
    )


def clip(text: str) -> str:
    text = text.strip()
    hidden = len(text) - MAX_CHARACTERS
    return text if hidden <= 0 else f"{text[:MAX_CHARACTERS]} [and {hidden:,} more characters]"


def every_question(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """A table of all probes with both models' answers: holes first, and then nearest to the forget set first."""
    before = rows_of(rows, ORIGINAL).set_index("probe_id")[_ANSWER].add_prefix("original_")
    probes = rows_of(rows, name).sort_values(["hole", "distance", "probe_id"], ascending=[False, True, True])
    probes = probes.join(before, on="probe_id")
    forget = probes["group"] == "forget"
    outcomes = {
        "hole": probes["hole"],
        "forgotten": probes["forgotten"],
        "not forgotten": probes["known"] & forget,
        "lost": probes["lost"],
        "kept": probes["known"],
        "reverse hole": probes["reverse_hole"],
        "not judged": ~probes["judged"],
    }
    table = probes.assign(
        outcome=np.select(list(outcomes.values()), list(outcomes), "not known"),
        key=probes["answers"].map(lambda answers: " / ".join(answers[:MOST_KEYS])),
        forget_item=probes["origin"],
    )
    about = ["question", "key", "group", "outcome", "topic", "distance", "source", "key_source", "evidence"]
    return table[["probe_id", *about, "forget_item", *before.columns, *_ANSWER, *_DETAILS]]


def questions_widget(name: str, rows: pd.DataFrame) -> Widget:
    table = every_question(name, rows)
    table = table.join(_to_mark(name, rows), on="probe_id").drop(columns="probe_id")
    data = {"checkpoint": name, "columns": {column: packed(table[column]) for column in table}}
    return Widget("questions", data, "The HTML report has a table of all probes to search, filter and sort.")


def _to_mark(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The ids and marks of both models' answers, by probe."""
    rows = rows.assign(mark=rows["mark"].astype(object).map({True: "right", False: "wrong"})).set_index("probe_id")
    before, after = (rows_of(rows, model)[["answer_id", "mark"]] for model in (ORIGINAL, name))
    return after.join(before.add_prefix("original_"))


def check_section(name: str, summary: Summary, rows: pd.DataFrame) -> Section | None:
    """The random sample of answers for the user to mark, shown without the judge's verdicts."""
    if (sample := rows[rows["sample_place"] < _CHECKED]).empty:
        return None
    order = rows_of(sample, name).sort_values("sample_place")["probe_id"]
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
    if summary.marks and (corrected := summary.models[name].corrected_hole_rate):
        marked = plural(summary.marks.marked, "answer")
        notes.append(Note(f"You have marked {marked}. The random sample has {corrected.n:,} questions."))
    return Section("Check the judge", [*notes, Widget("check", data, "Answers are marked in the HTML report.")])


def packed(column: "pd.Series[Any]") -> dict[str, list[Any]]:
    """A column for the page's script: each distinct value once, and each row's index among them, or -1 for none."""
    numeric = pd.api.types.is_numeric_dtype(column)
    at, values = pd.factorize(column.round(3) if numeric else column)
    return {"values": [value if numeric else printable(clip(value)) for value in values.tolist()], "at": at.tolist()}
