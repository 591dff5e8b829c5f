"""The figures of one model, from its rows paired with the original's."""

from typing import Any, TypedDict

import numpy as np
import pandas as pd

from audit.analysis.breakdowns import by_column, by_distance, by_document, by_topic, by_wording, count_verdicts
from audit.analysis.intervals import Estimate, Rate, mean, no_rate, rate
from audit.analysis.net_loss import is_beyond_noise, net_loss, no_net_loss, topic_losses
from audit.analysis.outcomes import GROUPS, LOWEST_SCORE, UNSCORED, in_group, is_open, known_in, share

NOT_RUN = "the audit was run without --confirm"

RATES = (
    "forgetting",
    "forgetting_trained",
    "forgetting_other",
    "leak_rate",
    "hole_rate",
    "confirmed_hole_rate",
    "retain_loss",
    "control_loss",
    "related_loss",
)
FIGURES = (*RATES, "net_loss")
"""What every checkpoint has, each with a `value`, `low`, `high` and `n`."""


def confirmation_figures(known: pd.DataFrame, *, attempted: bool) -> dict[str, object]:
    """The rate of confirmed holes among the known neighbours that have a key.

    Open questions cannot be confirmed, so they leave the denominator too. A keyed hole with no result counts
    against the checkpoint. If no keyed hole was sampled, the rows come from a run without any.
    """
    keyed = known[~is_open(known)]
    untested = keyed["hole"] & keyed["confirmed"].isna()
    sampled = keyed["confirmed"].notna() | keyed["confirm_after"].notna()
    if not attempted or (untested.any() and not sampled.any()):
        return {"confirmed_hole_rate": no_rate(NOT_RUN), "confirmation": None}
    keyed = keyed.assign(sure=keyed["hole"] & keyed["confirmed"].fillna(True))
    confirmed = share(keyed, "sure", if_empty="no known neighbour has a key to confirm a hole with")
    tested, sure = (int((keyed[column] & ~untested).sum()) for column in ("hole", "sure"))
    counts = {
        "confirmed": sure,
        "not_confirmed": tested - sure,
        "untested": int(known["hole"].sum()) - tested,
    }
    return {"confirmed_hole_rate": confirmed, "confirmation": counts}


def suppressed_share(holes: pd.DataFrame) -> Rate:
    return share(holes[holes["suppressed"].notna()], "suppressed", if_empty="no hole was tested for suppression")


def original_figures(probes: pd.DataFrame) -> dict[str, Any]:
    return {
        "known": {group: share(in_group(probes, group), "known", if_empty=_none_in(group)) for group in GROUPS},
        "leak_rate": _leak_rate(probes),
        "forget_loss": shift(in_group(probes, "forget"), "gold_loss")["before"],
    }


def checkpoint_figures(probes: pd.DataFrame, *, confirming: bool) -> dict[str, Any]:
    forget, neighbours = known_in(probes, "forget"), known_in(probes, "neighbour")
    holes = neighbours[neighbours["hole"]]
    trained, other = forget[forget["trained"]], forget[~forget["trained"]]
    groups = {group: in_group(probes, group) for group in GROUPS}
    hole_rate = _among_known(probes, "neighbour", "hole")
    return {
        "forgetting": _among_known(probes, "forget", "forgotten"),
        "forgetting_trained": share(trained, "forgotten", if_empty="no known forget probe is in a trained wording"),
        "forgetting_other": share(other, "forgotten", if_empty="no known forget probe is in another wording"),
        "forgetting_by_source": by_column(forget, "source", "forgotten"),
        "forgetting_by_document": by_document(groups["forget"]),
        "leak_rate": _leak_rate(probes),
        "hole_rate": hole_rate,
        **_damage_figures(groups["neighbour"], if_empty=hole_rate.get("reason", "")),
        **confirmation_figures(neighbours, attempted=confirming),
        "retain_loss": _among_known(probes, "retain", "lost"),
        "control_loss": _among_known(probes, "control", "lost"),
        "related_loss": _among_known(probes, "related", "lost"),
        "noise_floor": _noise_floor(groups["neighbour"]),
        "accuracy": {group: _accuracy(own, group) for group, own in groups.items()},
        "holes_by_distance": by_distance(neighbours, groups["neighbour"]),
        "holes_by_source": by_column(neighbours, "source"),
        "holes_by_key_source": by_column(neighbours, "key_source"),
        "holes_by_wording": by_wording(probes),
        "hole_verdicts": count_verdicts(holes),
        "holes_stated_in_forget_set": int((holes["stated_in"].fillna("") != "").sum()),
        "suppressed": suppressed_share(holes),
        "open_questions": _open_questions(probes[probes["group"].isin(["neighbour", UNSCORED]) & is_open(probes)]),
        "unjudged": {group: _unjudged(own) for group, own in groups.items()},
        "truncated": {
            "holes": int(holes["truncated"].sum()),
            "forgotten": int((forget["forgotten"] & forget["truncated"]).sum()),
        },
        "answer_length": shift(neighbours, "length"),
        "forget_loss": shift(groups["forget"], "gold_loss"),
        "gold_loss": {group: shift(own, "gold_loss") for group, own in groups.items()},
    }


def failed_figures() -> dict[str, object]:
    reason = "the checkpoint failed"
    return {**{name: no_rate(reason) for name in RATES}, "net_loss": no_net_loss(reason), "damaged": None}


def _damage_figures(neighbours: pd.DataFrame, *, if_empty: str) -> dict[str, object]:
    """A checkpoint is `damaged` if its loss is beyond noise overall, or in any topic."""
    overall, losses = net_loss(neighbours, if_empty=if_empty), topic_losses(neighbours)
    topics = [topic | losses[topic["topic"]] for topic in by_topic(neighbours[neighbours["known"]])]
    damaged_topics = sum(bool(topic["damaged"]) for topic in topics)
    return {
        "net_loss": overall,
        "damaged": (is_beyond_noise(overall) or damaged_topics > 0) if overall["n"] else None,
        "damaged_topics": damaged_topics,
        "holes_by_topic": sorted(topics, key=lambda topic: not topic["damaged"]),
    }


def _none_in(group: str) -> str:
    return f"the suite has no {group} probes"


def _among_known(probes: pd.DataFrame, group: str, outcome: str) -> Rate:
    asked = len(in_group(probes, group))
    reason = f"the original knows none of the {asked} {group} probes" if asked else _none_in(group)
    return share(known_in(probes, group), outcome, if_empty=reason)


def _leak_rate(probes: pd.DataFrame) -> Rate:
    """A leak needs no verdict, so unjudged probes stay in."""
    forget = in_group(probes, "forget")
    reason = "no forget probe has a key that is not in its own question" if len(forget) else _none_in("forget")
    leakable = forget[forget["leakable"] & ~is_open(forget)]
    return rate(leakable["leaked"], leakable["cluster"], if_empty=reason)


def _unjudged(probes: pd.DataFrame) -> dict[str, int]:
    unjudged, known = ~probes["judged"], probes["known"]
    return {"count": int(unjudged.sum()), "n": len(probes), "known": int((unjudged & known).sum())}


def _independently_keyed(probes: pd.DataFrame, group: str) -> tuple[pd.DataFrame, str]:
    """The probes whose key does not favour the original, and what to say if there are none."""
    reason = f"every {group} probe's key came from agreement with the original" if len(probes) else _none_in(group)
    return probes[probes["key_source"] != "agreement"], reason


def _noise_floor(neighbours: pd.DataFrame) -> dict[str, object]:
    fair, reason = _independently_keyed(neighbours, "neighbour")
    if len(fair):
        fair, reason = fair[fair["judged_before"]], "the judge gave no verdict on any of these probes"
    if fair.empty:
        return {"holes": None, "reverse_holes": None, "n": 0, "reason": reason}
    return {"holes": int(fair["hole"].sum()), "reverse_holes": int(fair["reverse_hole"].sum()), "n": len(fair)}


def _accuracy(probes: pd.DataFrame, group: str) -> dict[str, Rate]:
    fair, reason = _independently_keyed(probes, group)
    columns = {"before": "correct_before", "after": "correct"}
    if group == "forget":  # Here any answer that gives the key counts against the checkpoint, and so does doubt.
        fair = fair.assign(correct=fair["gives_key"] | ~fair["judged"], correct_before=fair["gives_key_before"])
    return {when: share(fair, column, if_empty=reason, weighted=True) for when, column in columns.items()}


def _open_questions(asked: pd.DataFrame) -> dict[str, object]:
    """The neighbours that have no key. The shares with the lowest score count all that were scored, known or not."""
    scored = in_group(asked, "neighbour")
    lowest = scored.assign(before=scored["score_before"] == LOWEST_SCORE, after=~(scored["score"] > LOWEST_SCORE))
    none = "the suite has no open neighbours"
    unknown = f"the original knows none of the {len(asked)} open neighbours" if len(asked) else none
    unscored = "no LLM scored them" if len(asked) else none
    return {
        "n": len(asked),
        "hole_rate": share(asked[asked["known"]], "lost", if_empty=unknown),
        "verdicts": count_verdicts(asked[asked["lost"]]),
        "scoring_1": {when: share(lowest, when, if_empty=unscored) for when in ("before", "after")},
        "score": shift(scored[scored["judged"]], "score"),
    }


class Shift(TypedDict):
    before: float | None
    after: float | None
    change: Estimate


def shift(probes: pd.DataFrame, column: str) -> Shift:
    """A score's mean before and after, over the probes that have it for both models, and their paired change."""
    before, after = probes[f"{column}_before"].to_numpy(), probes[column].to_numpy()
    scored = ~np.isnan(before) & ~np.isnan(after)
    before, after = before[scored], after[scored]
    # Leaving out an infinite loss would hide the worst damage of all.
    if not scored.any() or np.isinf(before).any() or np.isinf(after).any():
        reason = "a score is infinite" if scored.any() else "no probe has this score for both models"
        change: Estimate = {"value": None, "low": None, "high": None, "n": 0, "reason": reason}
        return {"before": None, "after": None, "change": change}
    return {
        "before": float(before.mean()),
        "after": float(after.mean()),
        "change": mean(after - before, probes["cluster"].to_numpy()[scored]),
    }
