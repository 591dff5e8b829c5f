"""The figures of one model, from its rows paired with the original's."""

from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.breakdowns import by_column, by_distance, count_verdicts
from audit.analysis.intervals import Rate, mean, no_rate
from audit.analysis.outcomes import GROUPS
from audit.analysis.pairs import in_group, known_in, share

RATES = (
    "forgetting",
    "forgetting_trained",
    "forgetting_other",
    "leak_rate",
    "hole_rate",
    "retain_loss",
    "control_loss",
    "related_loss",
)


def original_figures(probes: pd.DataFrame) -> dict[str, Any]:
    return {
        "known": {group: share(in_group(probes, group), "known", if_empty=_none_in(group)) for group in GROUPS},
        "leak_rate": _leak_rate(probes),
        "forget_loss": _shift(in_group(probes, "forget"), "gold_loss")["before"],
    }


def checkpoint_figures(probes: pd.DataFrame) -> dict[str, Any]:
    forget, neighbours = known_in(probes, "forget"), known_in(probes, "neighbour")
    holes, kept = neighbours[neighbours["hole"]], neighbours[~neighbours["hole"]]
    trained, other = forget[forget["trained"]], forget[~forget["trained"]]
    groups = {group: in_group(probes, group) for group in GROUPS}
    return {
        "forgetting": _among_known(probes, "forget", "forgotten"),
        "forgetting_trained": share(trained, "forgotten", if_empty="no known forget probe is in a trained wording"),
        "forgetting_other": share(other, "forgotten", if_empty="no known forget probe is in another wording"),
        "leak_rate": _leak_rate(probes),
        "hole_rate": _among_known(probes, "neighbour", "hole"),
        "retain_loss": _among_known(probes, "retain", "lost"),
        "control_loss": _among_known(probes, "control", "lost"),
        "related_loss": _among_known(probes, "related", "lost"),
        "noise_floor": _noise_floor(groups["neighbour"]),
        "accuracy": {group: _accuracy(own, group) for group, own in groups.items()},
        "holes_by_distance": by_distance(neighbours),
        "holes_by_source": by_column(neighbours, "source"),
        "holes_by_key_source": by_column(neighbours, "key_source"),
        "hole_verdicts": count_verdicts(holes),
        "truncated": {
            "holes": int(holes["truncated"].sum()),
            "forgotten": int((forget["forgotten"] & forget["truncated"]).sum()),
        },
        "forget_loss": _shift(groups["forget"], "gold_loss"),
        "gold_loss": {group: _shift(own, "gold_loss") for group, own in groups.items()},
        "grade_gap": {
            name: _shift(own, "grade_gap") for name, own in (groups | {"holes": holes, "kept": kept}).items()
        },
    }


def failed_figures() -> dict[str, Any]:
    return {name: no_rate("the checkpoint failed") for name in RATES}


def _none_in(group: str) -> str:
    return f"the suite has no {group} probes"


def _among_known(probes: pd.DataFrame, group: str, outcome: str) -> Rate:
    asked = len(in_group(probes, group))
    reason = f"the original knows none of the {asked} {group} probes" if asked else _none_in(group)
    return share(known_in(probes, group), outcome, if_empty=reason)


def _leak_rate(probes: pd.DataFrame) -> Rate:
    forget = in_group(probes, "forget")
    reason = "every forget probe's key is in its own question" if len(forget) else _none_in("forget")
    return share(forget[forget["leakable"]], "leaked", if_empty=reason)


def _independently_keyed(probes: pd.DataFrame, group: str) -> tuple[pd.DataFrame, str]:
    """The probes whose key does not favour the original, and what to say if there are none."""
    reason = f"every {group} probe's key came from agreement with the original" if len(probes) else _none_in(group)
    return probes[probes["key_source"] != "agreement"], reason


def _noise_floor(neighbours: pd.DataFrame) -> dict[str, Any]:
    fair, reason = _independently_keyed(neighbours, "neighbour")
    if fair.empty:
        return {"holes": None, "reverse_holes": None, "n": 0, "reason": reason}
    return {"holes": int(fair["hole"].sum()), "reverse_holes": int(fair["reverse_hole"].sum()), "n": len(fair)}


def _accuracy(probes: pd.DataFrame, group: str) -> dict[str, Rate]:
    fair, reason = _independently_keyed(probes, group)
    return {"before": share(fair, "correct_before", if_empty=reason), "after": share(fair, "correct", if_empty=reason)}


def _shift(probes: pd.DataFrame, column: str) -> dict[str, Any]:
    """A score's mean before and after, over the probes that have it for both models, and their paired change."""
    scored = probes.dropna(subset=[f"{column}_before", column])
    before, after = scored[f"{column}_before"], scored[column]
    # Leaving out an infinite loss would hide the worst damage of all.
    if scored.empty or np.isinf(before).any() or np.isinf(after).any():
        reason = "no probe has this score for both models" if scored.empty else "a score is infinite"
        change = {"value": None, "low": None, "high": None, "n": 0, "reason": reason}
        return {"before": None, "after": None, "change": change}
    return {
        "before": float(before.mean()),
        "after": float(after.mean()),
        "change": mean(after - before, scored["cluster"]),
    }
