"""Compare each model's row with the original's row for the same probe."""

import pandas as pd

from audit.analysis.rules import LACKING_SCORE, knows, lacks

ORIGINAL = "original"
GROUPS = ("forget", "retain", "neighbour", "related", "control")
OUTCOMES = ("judged", "known", "lost", "hole", "forgotten", "reverse_hole")

_ANSWER = ["correct", "samples_right", "samples_drawn"]


def mark_outcomes(rows: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `rows` (one per model and probe) with six boolean columns.

    judged        there is a verdict for this model and for the original
    known         the original knows the probe; the same on every model's row
    lost          known, and this model lacks it. Outside the forget set, an answer with no verdict counts as lost
    hole          a lost neighbour, unless it is an open question that no judge scored
    forgotten     a known forget probe with no right answer now, greedy or sampled
    reverse_hole  a neighbour that the original lacks and this model knows

    Raises ValueError for rows that would give a wrong figure: missing, repeated, or without samples that matter.
    """
    _check_values(rows)
    _check_pairing(rows)
    now = rows.astype({"correct": bool, "samples_right": int, "samples_drawn": int})
    own = _standing(now)
    original = (now["model"] == ORIGINAL).to_numpy()
    before = own[original].set_axis(now["probe_id"][original]).loc[now["probe_id"]].set_axis(now.index)

    known, lacked, judged = before["knows"], before["lacks"], before["judged"] & own["judged"]
    neighbour, forget = (now["group"] == "neighbour") & ~before["unscored"], now["group"] == "forget"

    flipped = (known & ~now["correct"]) | (lacked & now["correct"] & neighbour)
    unsampled = (now["samples_drawn"] == 0) & before["sampled"]
    _refuse(now, flipped & unsampled & judged, "has no samples, though they decide its outcome")

    lost = known & (own["lacks"] | ~(judged | forget))
    return now.assign(
        judged=judged,
        known=known,
        lost=lost,
        hole=lost & neighbour,
        forgotten=lost & forget & (now["samples_right"] == 0),
        reverse_hole=lacked & neighbour & own["knows"],
    )


def is_open(rows: pd.DataFrame) -> "pd.Series[bool]":
    return rows["key_source"] == "open"


def is_unscored(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Open questions that no LLM scored. Their verdict says only whether the answer is sound and on the subject."""
    return is_open(rows) & rows.reindex(columns=["score"])["score"].isna()


def _standing(rows: pd.DataFrame) -> pd.DataFrame:
    """What each row shows by itself. Without a verdict, a model neither knows nor lacks a probe."""
    answer = rows["correct"], rows["samples_right"], rows["samples_drawn"]
    judged = rows["verdict"] != "unjudged"
    score = rows.reindex(columns=["score"])["score"].astype(float)
    return pd.DataFrame(
        {
            "judged": judged,
            "sampled": rows["samples_drawn"] > 0,
            "knows": judged & knows(*answer),
            "lacks": judged & lacks(*answer) & ~(is_open(rows) & (score > LACKING_SCORE)),
            "unscored": is_unscored(rows),
        }
    )


def _check_values(rows: pd.DataFrame) -> None:
    for column in ["model", "probe_id", "group", *_ANSWER]:
        _refuse(rows, rows[column].isna(), f"has no value for {column}")
    _refuse(rows, ~rows["group"].isin(GROUPS), f"has a group that is not one of {', '.join(GROUPS)}")
    impossible = (rows["samples_right"] < 0) | (rows["samples_right"] > rows["samples_drawn"])
    _refuse(rows, impossible, "has samples_right outside 0 to samples_drawn")


def _check_pairing(rows: pd.DataFrame) -> None:
    _refuse(rows, rows.duplicated(["model", "probe_id"]), "appears more than once")
    probes = {model: set(own["probe_id"]) for model, own in rows.groupby("model", observed=True)}
    if ORIGINAL not in probes:
        raise ValueError(f"there are no rows for the model {ORIGINAL!r}, so there is nothing to compare with")
    for model, own in probes.items():
        if own != probes[ORIGINAL]:
            missing, extra = len(probes[ORIGINAL] - own), len(own - probes[ORIGINAL])
            raise ValueError(f"{model!r} was not asked the original's probes: {missing} missing, {extra} extra")
    regrouped = rows.duplicated("probe_id") & ~rows.duplicated(["probe_id", "group"])
    _refuse(rows, regrouped, "is in a different group for another model")


def _refuse(rows: pd.DataFrame, bad: "pd.Series[bool]", problem: str) -> None:
    if bad.any():
        first = rows[bad].iloc[0]
        raise ValueError(f"probe {first['probe_id']} of {first['model']!r} {problem} ({bad.sum()} such rows)")
