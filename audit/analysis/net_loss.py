"""The loss beyond noise: holes less reverse holes, and whether that is damage, overall or in one topic.

Any training flips weakly known answers both ways, so with no damage the two are about equally many (McNemar).
"""

import math
from statistics import NormalDist
from typing import NotRequired

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.analysis.breakdowns import MIN_TESTED
from audit.analysis.intervals import Estimate, Z, net_share, rate, typical_size

TOPIC_FALSE_ALARMS = 0.025
"""The chance that any topic is called damaged by noise. The overall interval's lower end spends as much again."""
MOST_CHURN = 0.2
"""A topic that lost more than this share, less its gains, is damaged whatever gains the sample may have missed."""
NEARLY_ALL = 0.8
_MISSED_POWER = 2 / 3  # Chosen by simulation: at 1/2 differences are covered too seldom, and at 1 damage is missed.


class NetLoss(Estimate):
    """Over `n` known neighbours. `gains` is how many candidates the `reverse_holes` stand for.

    `one_sided` says why the suite can show too few gains, which makes the figure err high.
    """

    holes: int
    reverse_holes: int
    gains: float
    one_sided: NotRequired[str]


def no_net_loss(reason: str) -> NetLoss:
    return NetLoss(value=None, low=None, high=None, n=0, holes=0, reverse_holes=0, gains=0.0, reason=reason)


def changes(neighbours: pd.DataFrame) -> NDArray[np.float64]:
    """1 for a hole, -1 for a reverse hole, and otherwise 0."""
    return np.subtract(neighbours["hole"].to_numpy(), neighbours["reverse_hole"].to_numpy(), dtype=float)


def missed_change(known: NDArray[np.bool_], weights: NDArray[np.float64], clusters: NDArray[np.intp]) -> float:
    """How large a change an interval allows the sample to have missed. No answer of a checkpoint has a say in it.

    It is the typical weight of an unknown candidate, or if larger a cluster's typical size to the power 2/3.
    """
    return max(typical_size(weights[~known]), math.pow(typical_size(np.bincount(clusters[known])), _MISSED_POWER))


def net_loss(neighbours: pd.DataFrame, *, if_empty: str) -> NetLoss:
    """Holes less reverse holes, as a share of the known neighbours. Each of the three is a sum of weights."""
    if not neighbours["known"].any():
        return no_net_loss(if_empty)
    found = _estimate(neighbours, missed_change(*_design(neighbours)))
    if reason := _why_one_sided(neighbours):
        found["one_sided"] = reason
    return found


def topic_losses(neighbours: pd.DataFrame) -> dict[str, dict[str, object]]:
    """Each topic's `net_loss`, and whether it is `damaged`. That takes either of two tests, with Bonferroni's level.

    Its net loss is above 0; or its hole rate, less its gains, is above `MOST_CHURN`. The second finds a small wrecked
    topic, which has too few unknown questions to rule out gains by itself. Neither reads another topic's answers.
    """
    names = sorted(neighbours.loc[neighbours["known"], "topic"].dropna().unique())
    columns, missed = (
        neighbours[["known", "hole", "reverse_hole", "weight", "cluster"]],
        missed_change(*_design(neighbours)),
    )
    topics = [columns[neighbours["topic"] == name] for name in names]
    losses = [_estimate(topic, missed) for topic in topics]
    z = NormalDist().inv_cdf(1 - TOPIC_FALSE_ALARMS / 2 / max(sum(loss["n"] >= MIN_TESTED for loss in losses), 1))

    def is_damaged(topic: pd.DataFrame, loss: NetLoss) -> bool:
        if loss["n"] < MIN_TESTED or (loss["value"] or 0) <= 0:
            return False
        known = topic[topic["known"]]
        holes = rate(known["hole"], known["cluster"], known["weight"], if_empty="", z=z)
        wrecked = (holes["low"] or 0) - loss["gains"] / known["weight"].sum() > MOST_CHURN
        return bool(wrecked) or (is_beyond_noise(loss) and is_beyond_noise(_estimate(topic, missed, z)))

    return {
        str(name): {"net_loss": loss, "damaged": is_damaged(topic, loss)}
        for name, topic, loss in zip(names, topics, losses, strict=True)
    }


def is_beyond_noise(loss: Estimate) -> bool:
    return (loss["low"] or 0) > 0


def _design(neighbours: pd.DataFrame) -> tuple[NDArray[np.bool_], NDArray[np.float64], NDArray[np.intp]]:
    return neighbours["known"].to_numpy(), neighbours["weight"].to_numpy(), neighbours["cluster"].to_numpy()


def _estimate(neighbours: pd.DataFrame, missed_gain: float, z: float = Z) -> NetLoss:
    """The interval is `net_share`'s, where the sample may have missed a cluster that was lost whole.

    Its top stays between the hole rate's top and that less the gains.
    """
    change, (known, weights, clusters) = changes(neighbours), _design(neighbours)
    found = net_share(change, clusters, weights, known, (missed_gain, typical_size(np.bincount(clusters[known]))), z)
    gains = float(weights[change < 0].sum())
    top = rate(change[known] > 0, clusters[known], weights[known], if_empty="")["high"] or 0
    return NetLoss(
        value=found["value"],
        low=found["low"],
        high=float(np.clip(found["high"] or 0, top - gains / weights[known].sum(), top)),
        n=found["n"],
        holes=int((change > 0).sum()),
        reverse_holes=int((change < 0).sum()),
        gains=gains,
    )


def _why_one_sided(neighbours: pd.DataFrame) -> str | None:
    """Such questions' holes count in full, since leaving them out or guessing at their gains could hide a loss."""
    known, weights = neighbours["known"], neighbours["weight"]
    if chosen := int((known & (neighbours["key_source"] == "agreement")).sum()):
        return f"the original's own answer chose {chosen} of the known neighbours"
    if weights[known].sum() > NEARLY_ALL * weights.sum():
        return f"the original knows {'all' if known.all() else 'nearly all'} of the neighbours"
    return None
