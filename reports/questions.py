"""Every probe of a checkpoint beside the original's answer, for the table that a reader searches and for CSV."""

from typing import Any

import numpy as np
import pandas as pd

from reports.examples import MOST_KEYS, clip
from reports.page import Widget
from reports.render import printable

_OPTIONAL = ["topic", "likelihood_gap", "grade_gap"]
_OF_DOCUMENTS = ["document", "stated_in"]
_ANSWER = ["response", "verdict", "samples_right", "samples_drawn"]


def every_question(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Holes first, and then nearest to the forget set first."""
    own = rows[rows["model"] == name].sort_values(["hole", "distance", "probe_id"], ascending=[False, True, True])
    before = rows[rows["model"] == "original"].set_index("probe_id")[_ANSWER].add_prefix("original_")
    own = own.reindex(columns=own.columns.union(_OPTIONAL + _OF_DOCUMENTS)).join(before, on="probe_id")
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
    return table[["probe_id", *about, "forget_item", *before.columns, *_ANSWER, *_OPTIONAL[1:], *_OF_DOCUMENTS]]


def questions_widget(name: str, rows: pd.DataFrame) -> Widget:
    table = every_question(name, rows).drop(columns="probe_id")
    data = {"checkpoint": name, "columns": {column: packed(table[column]) for column in table}}
    return Widget("questions", data, "The HTML report has a table of all probes to search, filter and sort.")


def packed(column: "pd.Series[Any]") -> dict[str, list[Any]]:
    """Each distinct value once, and each row's place among them, or -1 for none. Most columns repeat themselves."""
    numeric = pd.api.types.is_numeric_dtype(column)
    at, values = pd.factorize(column.round(3) if numeric else column)
    return {"values": [value if numeric else printable(clip(value)) for value in values.tolist()], "at": at.tolist()}
