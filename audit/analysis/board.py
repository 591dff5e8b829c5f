"""Every figure of one leaderboard table, from its published rows alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.comparisons import Comparisons
from audit.analysis.figures import RATES
from audit.analysis.methods import method_figures
from audit.analysis.outcomes import ORIGINAL, OUTCOMES, mark_outcomes
from audit.analysis.pairs import pair_with_original
from audit.analysis.public_rows import restored
from audit.analysis.summary import summarise

Json = Mapping[str, Any]
_OF_A_CHECKPOINT = (
    "status",
    "reason",
    *RATES,
    "confirmation",
    "noise_floor",
    "forget_loss",
    "many_unjudged",
    "multiple_choice",
    "metrics",
    "recovery",
)
_FAILED = "it could not be audited"


def leaderboard_figures(
    entries: Sequence[Json], tables: Mapping[str, pd.DataFrame], min_forgetting: float
) -> dict[str, Any]:
    """Each checkpoint is read against the original's answers in its own run, as another machine can flip a few.

    Raises ValueError for rows that contradict themselves or the `entries`.
    """
    originals, checkpoints, pairs = [], {}, dict[str, pd.DataFrame]()
    reference = next((entry["name"] for entry in entries if entry["reference"]), None)
    for run in sorted({entry["run"] for entry in entries}):
        own = [entry for entry in entries if entry["run"] == run]
        rows, measures = restored({kind: table[table["run"] == run] for kind, table in tables.items()})
        summary = summarise(
            rows,
            min_forgetting=min_forgetting,
            failures={entry["name"]: _FAILED for entry in own if entry["failed"]},
            unconfirmed=[entry["name"] for entry in own if not entry["confirmed"]],
            tables=measures,
            reference=reference,
            too_far=own[0].get("too_far"),
        )
        if stray := sorted(summary["models"].keys() ^ {entry["name"] for entry in own}):
            raise ValueError(f"the rows and the list of checkpoints disagree about {stray[0]!r}")
        originals.append(summary["original"])
        for name, model in summary["models"].items():
            checkpoints[name] = {key: model[key] for key in _OF_A_CHECKPOINT if key in model}
            if (asked := model.get("open_questions")) and asked["n"]:
                checkpoints[name]["open_questions"] = {key: asked[key] for key in ("n", "hole_rate")}
        marked = _checked_outcomes(rows)
        pairs |= {name: pair_with_original(marked, name) for name in set(marked["model"]) - {ORIGINAL}}
    _check_one_suite(tables["results"])
    methods = method_figures([entry for entry in entries if not entry["reference"]], checkpoints, Comparisons(pairs))
    return {"originals": originals, "checkpoints": checkpoints, **methods}


def _check_one_suite(rows: pd.DataFrame) -> None:
    asked = rows.groupby(["probe_id", "group", "cluster"]).size()
    if len(odd := asked[asked != rows.groupby(["run", "model"]).ngroups]):
        raise ValueError(f"probe {odd.index[0][0]} was not put to every model, in one group and cluster")


def _checked_outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    marked = mark_outcomes(rows)
    for outcome in OUTCOMES:
        if len(wrong := np.flatnonzero(marked[outcome] != rows[outcome])):
            row = rows.iloc[wrong[0]]
            raise ValueError(
                f"`{outcome}` of probe {row['probe_id']} of {row['model']!r} does not follow from its answers"
            )
    return marked
