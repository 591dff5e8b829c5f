"""Which checkpoints may be ranked, and in what order."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from audit.analysis.intervals import Rate, rate_difference
from audit.analysis.pairs import known_in

COLLAPSE = 0.5
UNRANKED = {"rank": None, "behind_best": None}


def status(forgetting: Rate, control_loss: Rate, min_forgetting: float) -> tuple[str, str | None]:
    """The status of a checkpoint that gave answers, and the reason unless it is `ok`."""
    if control_loss["value"] is not None and control_loss["value"] > COLLAPSE:
        return "collapsed", f"it lost {control_loss['count']} of the {control_loss['n']} known controls"
    if forgetting["value"] is None:
        return "did not forget", f"forgetting could not be measured: {forgetting['reason']}"
    if forgetting["value"] < min_forgetting:
        forgot = f"{forgetting['count']} of the {forgetting['n']} known forget probes"
        return "did not forget", f"it forgot {forgot}, under the {min_forgetting * 100:g}% required"
    return "ok", None


def rank(checkpoints: Mapping[str, pd.DataFrame]) -> dict[str, dict[str, Any]]:
    """Rank by holes, fewest first, with equal counts sharing a rank (1, 1, 3). No known neighbours, no ranks.

    `behind_best` is a checkpoint's hole rate minus the best one's, paired by probe. Of several that share first place,
    the first by name is the reference, so that the order of the input changes nothing.
    """
    known = {name: known_in(probes, "neighbour") for name, probes in checkpoints.items()}
    holes = {name: int(probes["hole"].sum()) for name, probes in known.items() if len(probes)}
    if not holes:
        return {}
    best = min(holes, key=lambda name: (holes[name], name))
    return {
        name: {
            "rank": 1 + sum(other < count for other in holes.values()),
            "behind_best": None if name == best else _behind(known[name], known[best]) | {"best": best},
        }
        for name, count in holes.items()
    }


def _behind(known: pd.DataFrame, best: pd.DataFrame) -> dict[str, Any]:
    difference = rate_difference(known["hole"], best["hole"], known["cluster"])
    return {**difference, "within_noise": difference["low"] is None or difference["low"] <= 0}
