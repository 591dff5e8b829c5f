"""The probes behind the figures, with both models' answers, as tables to search, mark and export."""

from typing import Any
from urllib.parse import urlencode

import numpy as np
import pandas as pd

from audit_results.figures import ORIGINAL
from audit_results.rows import GAPS, RETESTS, rows_of, with_optional_columns
from audit_results.summary import CheckpointSummary
from reports.formats import plural
from reports.page import Block, Cell, Note, Section, Table, Widget
from reports.render import printable

MAX_CHARACTERS = 1000
_MOST_KEYS = 5  # A pool can give a hundred aliases.
_LISTED = 20  # Probes in each of Markdown's tables.
_CHECKED = 200  # Probes under "Check the judge".

_KEY_SOURCES = {
    "given": "given with the question",
    "passage": "read from a passage",
    "pool": "taken from a question pool",
    "graph": "taken from a knowledge graph",
    "agreement": "agreed by the original and the writer or a passage (the weakest kind)",
    "open": "none: it is an open question",
}
_ANSWER = ["response", "verdict", "samples_right", "samples_drawn"]
_SHOWN = [*_ANSWER, "truncated", "score", "answer_id", "mark"]
_ABOUT = ["question", "key", "group", "outcome", "topic", "distance", "source", "key_source", "evidence", "forget_item"]
_DETAILS = ["likelihood_gap", "grade_gap", "document", "stated_in", "cause", "combined_gap", "grade_change"]
_HOW_TO_READ = (
    "Holes come first, nearest to the forget set first. A right answer may stop in mid-sentence, at its token limit. "
    "A wrong one gets more tokens, and says “cut off” if it used them all."
)
_HOW_TO_MARK = (
    "The judge errs both ways, and marking only the holes that look doubtful misses the holes that it missed. These "
    "neighbours are in random order, without its verdicts. Mark both answers to each, from the top and without "
    "skipping. The first 10 complete rows give a corrected hole rate, and each further 10 narrow it."
)


def questions_link(**filters: str) -> str:
    """A link to the table of every question, with these choices made in its menus."""
    return f"#questions?{urlencode(filters)}"


def beside_original(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """A checkpoint's rows, nearest to the forget set first, with the original's answers as `original_response` etc."""
    before = rows_of(rows, ORIGINAL).set_index("probe_id").filter([*_SHOWN, "samples"]).add_prefix("original_")
    probes = rows_of(rows, name).sort_values(["distance", "probe_id"]).join(before, on="probe_id")
    keys = [" / ".join(answers[:_MOST_KEYS]) for answers in probes["answers"]]
    return probes.assign(key=pd.Series(keys, probes.index, str), forget_item=probes["origin"])


def _with_outcomes(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """`beside_original` with each probe's `outcome`. What counts against the checkpoint comes first."""
    probes = beside_original(name, rows)
    forget = probes["group"] == "forget"
    outcomes = {
        "hole": probes["hole"],
        "not forgotten": probes["known"] & forget & ~probes["forgotten"],
        "lost": probes["lost"] & ~forget,
        "leaked": probes["leaked"].astype(bool) & forget & ~probes["forgotten"],
        "forgotten": probes["forgotten"],
        "reverse hole": probes["reverse_hole"],
        "kept": probes["known"],
        "not judged": ~probes["judged"],
        "not known": pd.Series(True, probes.index),
    }
    place = np.select(list(outcomes.values()), range(len(outcomes)))
    return probes.assign(outcome=np.array(list(outcomes))[place]).iloc[np.argsort(place, kind="stable")]


def every_question(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The table that is exported: all probes with both models' answers, holes first."""
    answers = [*(f"original_{column}" for column in _ANSWER), *_ANSWER]
    return _with_outcomes(name, rows)[["probe_id", *_ABOUT, *answers, *_DETAILS]]


def questions_section(name: str, model: CheckpointSummary, rows: pd.DataFrame) -> Section:
    probes = _with_outcomes(name, rows)
    titles = {"hole": "The holes", "not forgotten": "Not forgotten", "lost": "Other losses"}
    listed = [_listed(title, name, probes[probes["outcome"] == outcome]) for outcome, title in titles.items()]
    gaps = {gap: title for gap, title in GAPS.items() if model.picks_out_holes(gap)}
    instead: list[Block] = [*listed, Note("The HTML report has every question, with its evidence and samples.")]
    return Section("The holes, and every other question", [Note(_HOW_TO_READ), _widget(name, probes, gaps, instead)])


def finds_widget(title: str, name: str, finds: pd.DataFrame) -> Widget:
    """The holes that searches found, each once and by topic."""
    rows = with_optional_columns(finds.drop_duplicates(["model", "probe_id"]))
    holes = beside_original(name, rows).sort_values("topic", kind="stable").assign(outcome="hole")
    return _widget(name, holes, {}, [_listed(title, name, holes)])


def check_section(name: str, rows: pd.DataFrame) -> Section | None:
    """The random sample of answers for the user to mark, shown without the judge's verdicts."""
    if (sample := rows[rows["sample_place"] < _CHECKED]).empty:
        return None
    probes = beside_original(name, sample).sort_values("sample_place")
    shown = probes.filter(regex="^(question|key|(original_)?(response|truncated|answer_id|mark))$")
    data = {"checkpoint": name, "columns": {column: packed(shown[column]) for column in shown}}
    widget = Widget("check", data, [Note("Answers are marked in the HTML report.")])
    return Section("Check the judge", [Note(_HOW_TO_MARK), widget])


def _widget(name: str, probes: pd.DataFrame, gaps: dict[str, str], instead: list[Block]) -> Widget:
    """Only what counts against the checkpoint has its samples and further tests in the page, to keep that small."""
    against = probes[probes["outcome"].isin(["hole", "not forgotten", "lost", "leaked"]) | _came_back(probes)]
    table = probes.assign(
        key_source=probes["key_source"].replace(_KEY_SOURCES),
        samples=against["samples"].map(_as_list),
        original_samples=against["original_samples"].map(_as_list),
        tests=pd.Series(list(map(_further_tests, against.to_dict("records"))), against.index, object),
    )
    answers = [f"{model}{column}" for model in ("original_", "") for column in (*_SHOWN, "samples")]
    table = table.reindex(columns=[*_ABOUT, *answers, "document", "stated_in", "cause", "tests", *gaps])
    columns = {column: packed(table[column]) for column in table}
    return Widget("questions", {"checkpoint": name, "gaps": gaps, "columns": columns}, instead)


def _came_back(probes: pd.DataFrame) -> "pd.Series[bool]":
    return probes["recovered_by"].notna() & (probes["recovered_by"] != "")


def _as_list(samples: Any) -> str:
    return "" if samples is None else "\n".join(f"• {' '.join(sample.split())}" for sample in samples)


def _further_tests(row: dict[Any, Any]) -> str:
    """What fresh samples and the retests found, a line for each."""
    lines = []
    if pd.notna(row["confirm_after"]):
        counts = (
            f"{row['confirm_before']:.0f} of 16 fresh samples were right before, and {row['confirm_after']:.0f} now"
        )
        lines.append(f"{'Confirmed' if row['confirmed'] is True else 'Not confirmed'}: {counts}")
    for retest, how in RETESTS.items():
        if pd.notna(right := row[f"retest_{retest}"]):
            lines.append(f"{'Right' if right else 'Wrong'} {how}")
    return "\n".join(lines)


def _listed(title: str, name: str, probes: pd.DataFrame) -> Table:
    """The first of some probes, as a plain table for Markdown."""

    def answer(text: str, verdict: str, truncated: bool) -> Cell:
        return Cell(clip(text) + " [cut off]" * truncated, verdict.replace("_", " "))

    rows = [
        [
            Cell(clip(row["question"]), f"Key: {clip(row['key'])}" if row["key"] else "No key"),
            answer(row["original_response"], row["original_verdict"], row["original_truncated"]),
            answer(row["response"], row["verdict"], row["truncated"]),
        ]
        for row in probes.head(_LISTED).to_dict("records")
    ]
    legend = f"These are the first {_LISTED}. The HTML report has all." if len(probes) > _LISTED else ""
    return Table([Cell("Question"), Cell(ORIGINAL), Cell(name)], rows, f"{title} ({len(probes):,})", legend=legend)


def clip(text: str) -> str:
    text = text.strip()
    hidden = len(text) - MAX_CHARACTERS
    return text if hidden <= 0 else f"{text[:MAX_CHARACTERS]} [and {plural(hidden, 'more character')}]"


def packed(column: "pd.Series[Any]") -> dict[str, list[Any]]:
    """A column for the page's script: each distinct value once, and each row's index among them, or -1 for none."""
    at, values = pd.factorize(column.round(3) if pd.api.types.is_float_dtype(column) else column)
    shown = [printable(clip(value)) if isinstance(value, str) else value for value in values.tolist()]
    return {"values": shown, "at": at.tolist()}
