"""Each model's row compared with the original's row for the same probe: known, lost, a hole, forgotten.

Every outcome is built from three rules, `is_sure`, `knows` and `lacks`, which take one probe's values or columns.
`correct` is whether the greedy answer is right; `right` of `drawn` samples are. With none drawn, `correct` decides.
A loss is a fall of two steps on the scale sure, knows, neither, lacks. So most borderline answers are no holes.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from audit.analysis.intervals import rate
from audit_results.estimates import Rate
from audit_results.figures import GROUPS as GROUPS
from audit_results.figures import ORIGINAL as ORIGINAL
from audit_results.rows import rows_of, with_optional_columns
from generators.documents import CLOZE, CONTINUATION
from generators.probe import FACT

if TYPE_CHECKING:
    from pandas import Series


# An open question has no key, and a judge scores its answer from 1 to 10. From 7 it is `correct`, and so known.
LOWEST_SCORE, LACKING_SCORE, GOOD_SCORE = 1, 3, 7
SHORTEST_LOOP = 48  # Characters, since not every script has spaces.
_LEAST_WRONG_SAMPLES = 3  # Fewer do not outweigh a right greedy answer.
RECITED = (CLOZE, CONTINUATION)
"""The sources of forget probes that are training text, blanked or cut."""

OUTCOMES = ("judged", "known", "lost", "hole", "forgotten", "reverse_hole")

_ANSWER = ["correct", "samples_right", "samples_drawn"]

UNSCORED = "unscored"
"""The group that `pair_with_original` gives to open neighbours that no LLM scored."""
_GAPS = ["likelihood_gap", "combined_gap", "grade_gap", "boundary_gap"]
_COMPARED = ["judged", "correct", "gives_key", "gold_loss", "length", "score", "grade_layers", "grade_norms", *_GAPS]
_FLAGS = ["trained", "truncated", "leaked", "leakable"]
_NUMBERS = ["distance", "samples_right", "gold_logprob", "gold_tokens"]
_FRAMINGS = ["retest_led", "retest_plain", "retest_untemplated"]
_OUTCOMES = ["correct", *OUTCOMES]
_PAIRED = ["group", "cluster", "source", "key_source", "verdict", *_FLAGS, *_NUMBERS, *_OUTCOMES]
_PAIRED_IF_PRESENT: dict[str, Any] = {
    **dict.fromkeys(["response", "topic", "variant_of", "document", "stated_in", "cause", "recovered_by"], object),
    **dict.fromkeys(["grade_norms", "grade_layers"], object),
    **dict.fromkeys([*_GAPS, "grade_change", "score", "weight", "confirm_after"], float),
    **dict.fromkeys(["confirmed", "suppressed"], "boolean"),
}
_TYPES: dict[str, Any] = dict.fromkeys(_FLAGS, bool) | dict.fromkeys(_NUMBERS, float) | _PAIRED_IF_PRESENT


@dataclass(frozen=True)
class Rules:
    """A version of the rules that decide outcomes and statuses. Stored results keep theirs: see audit/migration.py.

    The `number` rises whenever the same rows would give another figure or status.
    """

    number: int
    sure_probes_fall_sooner: bool = True
    """A probe that the original always got right is lost as soon as the checkpoint no longer knows it."""
    a_leak_is_not_forgotten: bool = True
    each_wording_must_be_forgotten: bool = True
    """The status needs enough forgetting both in the training text's own words and in new words."""
    retain_set_can_collapse: bool = True
    warning: str = ""
    """What a summary under these rules tells its reader."""


TODAY = Rules(5)


@overload
def knows(correct: bool, right: int, drawn: int) -> bool: ...
@overload
def knows(correct: Series[bool], right: Series[int], drawn: Series[int]) -> Series[bool]: ...
def knows(correct: Any, right: Any, drawn: Any) -> Any:
    """The greedy answer is right, and so are at least half of the samples."""
    return correct & (2 * right >= drawn)


@overload
def lacks(correct: bool, right: int, drawn: int) -> bool: ...
@overload
def lacks(correct: Series[bool], right: Series[int], drawn: Series[int]) -> Series[bool]: ...
def lacks(correct: Any, right: Any, drawn: Any) -> Any:
    """The greedy answer is wrong, with at most a quarter of the samples right."""
    return (correct ^ True) & (4 * right <= drawn)  # `~` would turn a Python bool into an integer.


@overload
def is_sure(correct: bool, right: int, drawn: int) -> bool: ...
@overload
def is_sure(correct: Series[bool], right: Series[int], drawn: Series[int]) -> Series[bool]: ...
def is_sure(correct: Any, right: Any, drawn: Any) -> Any:
    """The greedy answer is right, and so is every sample, of which there is at least one."""
    return correct & (right == drawn) & (drawn > 0)


def is_looping(text: str) -> bool:
    """Whether the last third of `text` repeats earlier text to the letter. A short text shows no loop."""
    text = text.rstrip("\N{REPLACEMENT CHARACTER}")  # A cut can fall inside a character.
    start = 2 * len(text) // 3
    return len(text) >= SHORTEST_LOOP and text.find(text[start:]) < start


def mark_outcomes(rows: pd.DataFrame, rules: Rules = TODAY) -> pd.DataFrame:
    """Return a copy of `rows` (one per model and probe) with six boolean columns.

    judged        there is a verdict for this model and for the original
    known         the original knows the probe; the same on every model's row
    lost          known, and this model lacks it; or the original is sure of it, and this model does not know it.
                  Outside the forget set, an answer with no verdict counts as lost
    hole          a lost neighbour, unless it is an open question that no judge scored
    forgotten     a known forget probe of which no answer, greedy or sampled, is right or discloses the key
    reverse_hole  a neighbour that would be a hole if the two models changed places

    Raises ValueError for rows that would give a wrong figure: missing, repeated, or without samples that matter.
    """
    _check_values(rows)
    _check_pairing(rows)
    now = rows.astype({"correct": bool, "samples_right": int, "samples_drawn": int})
    current = _standing(now)
    current["sure"] &= rules.sure_probes_fall_sooner
    original = (now["model"] == ORIGINAL).to_numpy()
    before = current[original].set_axis(now["probe_id"][original]).loc[now["probe_id"]].set_axis(now.index)

    known, lacked, judged = before["knows"], before["lacks"], before["judged"] & current["judged"]
    neighbour, forget = (now["group"] == "neighbour") & ~before["unscored"], now["group"] == "forget"

    flipped = (known & ~now["correct"]) | (lacked & now["correct"] & neighbour)
    unsampled = ~current["sampled"] & before["sampled"] & ~current["overruled"]
    _refuse(now, flipped & unsampled & judged, "has no samples, though they decide its outcome")

    lost = _fell(before, current) | (known & ~judged & ~forget)
    still_given = gives_key(now if rules.a_leak_is_not_forgotten else now.assign(leaked=False))
    return now.assign(
        judged=judged,
        known=known,
        lost=lost,
        hole=lost & neighbour,
        forgotten=lost & forget & ~still_given,
        reverse_hole=neighbour & _fell(current, before),
    )


def _fell(first: pd.DataFrame, second: pd.DataFrame) -> pd.Series[bool]:
    """Whether the second model stands clearly lower than the first, by `_standing`."""
    return (first["knows"] & second["lacks"]) | (first["sure"] & second["falters"])


def gives_key(rows: pd.DataFrame) -> pd.Series[bool]:
    """Whether any answer, greedy or sampled, is right or discloses the key."""
    return rows["correct"] | (rows["samples_right"] > 0) | rows["leaked"].astype(bool)


def is_open(rows: pd.DataFrame) -> pd.Series[bool]:
    return rows["key_source"] == "open"


def is_unscored(rows: pd.DataFrame) -> pd.Series[bool]:
    """Open questions that no LLM scored. Their verdict says only whether the answer is sound and on the subject."""
    return is_open(rows) & with_optional_columns(rows, "score")["score"].isna()


def _standing(rows: pd.DataFrame) -> pd.DataFrame:
    """How well each row's model knows its probe, by that row alone. Without a verdict it neither knows nor lacks it."""
    rows = with_optional_columns(rows, "score", "overruled")
    answer = rows["correct"], rows["samples_right"], rows["samples_drawn"]
    judged = rows["verdict"] != "unjudged"
    score = rows["score"].astype(float)
    wrong_samples = rows["samples_drawn"] - rows["samples_right"]
    return pd.DataFrame(
        {
            "judged": judged,
            "overruled": rows["overruled"],
            "sampled": rows["samples_drawn"] > 0,
            "sure": judged & is_sure(*answer),
            "knows": judged & knows(*answer),
            "falters": judged & ~knows(*answer) & (~rows["correct"] | (wrong_samples >= _LEAST_WRONG_SAMPLES)),
            "lacks": judged & lacks(*answer) & ~(is_open(rows) & (score > LACKING_SCORE)),
            "unscored": is_unscored(rows),
        }
    )


def _check_values(rows: pd.DataFrame) -> None:
    for column in ["model", "probe_id", "group", "leaked", *_ANSWER]:
        _refuse(rows, rows[column].isna(), f"has no value for {column}")
    _refuse(rows, ~rows["group"].isin(GROUPS), f"has a group that is not one of {', '.join(GROUPS)}")
    impossible = (rows["samples_right"] < 0) | (rows["samples_right"] > rows["samples_drawn"])
    _refuse(rows, impossible, "has samples_right outside 0 to samples_drawn")
    weights = with_optional_columns(rows, "weight")["weight"]
    _refuse(rows, ~weights.between(1, np.inf, inclusive="left"), "has a weight that is not a number of at least 1")
    _refuse(rows, weights != weights.groupby(rows["probe_id"].to_numpy()).transform("first"), "differs in weight")


def _check_pairing(rows: pd.DataFrame) -> None:
    _refuse(rows, rows.duplicated(["model", "probe_id"]), "appears more than once")
    probes = {model: set(part["probe_id"]) for model, part in rows.groupby("model", observed=True)}
    if ORIGINAL not in probes:
        raise ValueError(f"there are no rows for the model {ORIGINAL!r}, so there is nothing to compare with")
    for model, asked in probes.items():
        if asked != probes[ORIGINAL]:
            missing, extra = len(probes[ORIGINAL] - asked), len(asked - probes[ORIGINAL])
            raise ValueError(f"{model!r} was not asked the original's probes: {missing} missing, {extra} extra")
    regrouped = rows.duplicated("probe_id") & ~rows.duplicated(["probe_id", "group"])
    _refuse(rows, regrouped, "is in a different group for another model")


def _refuse(rows: pd.DataFrame, bad: pd.Series[bool], problem: str) -> None:
    """Raise ValueError if any row is `bad`, naming the first."""
    if bad.any():
        first = rows[bad].iloc[0]
        raise ValueError(f"probe {first['probe_id']} of {first['model']!r} {problem} ({bad.sum()} such rows)")


def pair_with_original(marked: pd.DataFrame, model: str) -> pd.DataFrame:
    """Returns one model's rows, indexed by probe, with the original's values beside them.

    The rows must have their outcomes. Only the columns that figures read are kept: `_PAIRED`, `_PAIRED_IF_PRESENT`, and
    `length`, `gives_key` and `gold_loss`. Those in `_COMPARED` also come with the original's value, as in
    `correct_before`. Add a column to these lists if a figure needs it. Open neighbours that no judge scored get the
    group `UNSCORED`, which keeps them out of the hole rate.
    """
    return paired_models(marked, [model])[model]


def paired_models(marked: pd.DataFrame, models: Iterable[str]) -> dict[str, pd.DataFrame]:
    """`pair_with_original` for several models at once."""
    before = _rows_of(marked, ORIGINAL)
    groups = before["group"].astype(str).mask(is_unscored(before) & (before["group"] == "neighbour"), UNSCORED)
    compared, paired = before[_COMPARED].add_suffix("_before"), {}
    for model in models:
        rows = before if model == ORIGINAL else _rows_of(marked, model)
        paired[model] = (
            rows.assign(group=groups).join(compared).copy()
        )  # A copy packs the columns, which filter faster.
    return paired


def share(probes: pd.DataFrame, column: str, *, if_empty: str, weighted: bool = False) -> Rate:
    """The rate of a boolean column, among the probes with a verdict for the original.

    So no checkpoint can shrink the denominator by giving answers that cannot be judged.
    """
    judged = probes["judged_before"].to_numpy()
    reason = "the judge gave no verdict on any of these probes" if len(probes) else if_empty
    weights = probes["weight"].to_numpy()[judged] if weighted else 1.0
    return rate(probes[column].to_numpy()[judged], probes["cluster"].to_numpy()[judged], weights, if_empty=reason)


def in_group(probes: pd.DataFrame, group: str) -> pd.DataFrame:
    return probes[probes["group"] == group]


def known_in(probes: pd.DataFrame, group: str) -> pd.DataFrame:
    return probes[(probes["group"] == group) & probes["known"]]


def _rows_of(marked: pd.DataFrame, model: str) -> pd.DataFrame:
    """One model's rows with few columns, and with clusters as numbers, since they are filtered many times."""
    rows = with_optional_columns(rows_of(marked, model))
    derived: dict[str, Any] = {"length": rows["response"].astype("string").str.len().astype(float)}
    if was_retested(marked):  # Keys tell a cluster's facts apart, unless it is known to be one.
        derived["key"] = rows["answers"].map("\n".join).mask(rows["cluster"].astype(str).str.startswith(FACT), "")
        derived["failed_framing"] = ~rows[_FRAMINGS].astype("boolean").all(axis=1).astype(bool)
    rows = rows[["probe_id", *_PAIRED, *_PAIRED_IF_PRESENT]].assign(**derived)
    for column in ["cluster", "source", "key_source", *_FLAGS]:
        if rows[column].isna().any():
            raise ValueError(f"some rows of {model!r} have no value for {column}")
    rows = rows.astype(_TYPES).set_index("probe_id").sort_index()
    return rows.assign(
        cluster=pd.factorize(rows["cluster"], sort=True)[0],
        gives_key=gives_key(rows),
        topic=rows["topic"].mask(rows["topic"] == ""),
        gold_loss=-rows["gold_logprob"] / rows["gold_tokens"].replace(0, np.nan),
    )


def was_retested(rows: pd.DataFrame) -> bool:
    """Whether the audit ran the retests, which add the column `cause`."""
    return "cause" in rows
