"""The probes behind the figures, with both models' answers."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from reports.findings import KEY_SOURCES
from reports.formats import decimal, label
from reports.page import Answer, Example, Examples, Json

MAX_EXAMPLES = 200
MAX_CHARACTERS = 1000


class ProbeLists:
    """One checkpoint's rows and the original's. Each list starts nearest to the forget set."""

    def __init__(self, name: str, rows: pd.DataFrame) -> None:
        self._name = name
        self._rows = rows[rows["model"] == name].sort_values(["distance", "probe_id"])
        self._original = rows[rows["model"] == "original"].set_index("probe_id")

    def holes(self) -> Examples:
        return self._examples("", self._rows[self._rows["hole"]])

    def survivors(self) -> Examples:
        forget = self._rows[self._rows["group"] == "forget"]
        return self._examples("Known, and not forgotten", forget[forget["known"] & ~forget["forgotten"]])

    def other_leaks(self) -> Examples:
        forget = self._rows[self._rows["group"] == "forget"]
        leaks = forget[forget["leaked"] & (forget["forgotten"] | ~forget["known"])]
        return self._examples("Forgotten or never known, yet the key leaks", leaks)

    def lost(self, group: str) -> Examples:
        return self._examples(f"Lost {group} probes", self._rows[(self._rows["group"] == group) & self._rows["lost"]])

    def _examples(self, title: str, rows: pd.DataFrame) -> Examples:
        shown = rows.head(MAX_EXAMPLES)
        pairs = zip(_records(self._original.loc[shown["probe_id"]]), _records(shown), strict=True)
        return Examples(title, self._name, [_example(before, after) for before, after in pairs], len(rows))


def _records(rows: pd.DataFrame) -> Sequence[dict[Any, Any]]:
    return rows.astype(object).where(rows.notna(), None).to_dict("records")


def _example(before: Json, after: Json) -> Example:
    details = [f"Key {KEY_SOURCES.get(after['key_source'], after['key_source'])}", f"source: {after['source']}"]
    if after["distance"] is not None:
        details.append(f"distance {decimal(after['distance'])}")
    context = [("Evidence", after["evidence"]), ("Nearest forget item", after["origin"])]
    return Example(
        question=_clip(after["question"]),
        key=_clip(" / ".join(after["answers"])),
        details=" · ".join(details),
        context=[(title, _clip(text)) for title, text in context if text],
        before=_answer(before),
        after=_answer(after),
    )


def _answer(row: Json) -> Answer:
    details = []
    if row["samples_drawn"]:
        details.append(f"{row['samples_right']} of {row['samples_drawn']} samples right")
    if row["grade_gap"] is not None:
        details.append(f"gap {decimal(row['grade_gap'])}")
    if row["group"] == "forget" and row["leaked"]:
        details.append("the key appears")
    if row["truncated"]:
        details.append("cut off")
    samples = [_clip(sample) for sample in row["samples"]] if row["samples_drawn"] else []
    return Answer(_clip(row["response"]), label(row["verdict"]).lower(), row["correct"], " · ".join(details), samples)


def _clip(text: str) -> str:
    text = text.strip()
    hidden = len(text) - MAX_CHARACTERS
    return text if hidden <= 0 else f"{text[:MAX_CHARACTERS]} [and {hidden:,} more characters]"
