"""The loss beyond noise: holes less reverse holes, and whether that is damage, overall or in one topic.

Any training flips weakly known answers both ways, so with no damage the two are about equally many (McNemar).
"""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from audit.analysis.intervals import Z, net_share, rate, typical_size
from audit_results.estimates import NetLoss, no_net_loss

MIN_TESTED = 3
"""Topics with fewer known probes are not tested: they could hardly be significant, and would cost the others power."""
TOPIC_FALSE_ALARMS = 0.025
"""The chance that any topic is called damaged by noise. The overall interval's lower end spends as much again."""
MOST_CHURN = 0.2
"""A topic that lost more than this share, less its gains, is damaged whatever gains the sample may have missed."""
NEARLY_ALL = 0.8
_MISSED_POWER = 2 / 3  # Chosen by simulation: at 1/2 differences are covered too seldom, and at 1 damage is missed.


class TopicLoss(NamedTuple):
    net_loss: NetLoss
    damaged: bool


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
    return replace(_estimate(neighbours, missed_change(*_design(neighbours))), one_sided=_why_one_sided(neighbours))


def topic_losses(neighbours: pd.DataFrame) -> dict[str, TopicLoss]:
    """Each topic's `net_loss`, and whether it is `damaged`. That takes either of two tests, with Bonferroni's level.

    Its net loss is above 0; or its hole rate, less its gains, is above `MOST_CHURN`. The second finds a small wrecked
    topic, which has too few unknown questions to rule out gains by itself. Neither reads another topic's answers.
    """
    names = sorted(neighbours.loc[neighbours["known"], "topic"].dropna().unique())
    columns = neighbours[["known", "hole", "reverse_hole", "weight", "cluster"]]
    missed = missed_change(*_design(neighbours))
    topics = [columns[neighbours["topic"] == name] for name in names]
    losses = [_estimate(topic, missed) for topic in topics]
    z = NormalDist().inv_cdf(1 - TOPIC_FALSE_ALARMS / 2 / max(sum(loss.n >= MIN_TESTED for loss in losses), 1))

    def is_damaged(topic: pd.DataFrame, loss: NetLoss) -> bool:
        if loss.n < MIN_TESTED or (loss.value or 0) <= 0:
            return False
        known = topic[topic["known"]]
        holes = rate(known["hole"], known["cluster"], known["weight"], if_empty="", z=z)
        wrecked = (holes.low or 0) - loss.gains / known["weight"].sum() > MOST_CHURN
        return bool(wrecked) or (loss.is_above_zero and _estimate(topic, missed, z).is_above_zero)

    return {
        str(name): TopicLoss(loss, is_damaged(topic, loss))
        for name, topic, loss in zip(names, topics, losses, strict=True)
    }


def _design(neighbours: pd.DataFrame) -> tuple[NDArray[np.bool_], NDArray[np.float64], NDArray[np.intp]]:
    """The columns that no checkpoint's answer changes: known, weight and cluster."""
    return neighbours["known"].to_numpy(), neighbours["weight"].to_numpy(), neighbours["cluster"].to_numpy()


def _estimate(neighbours: pd.DataFrame, missed_gain: float, z: float = Z) -> NetLoss:
    """The net loss with its interval, which allows for one cluster that was lost whole and that the sample missed.

    The interval's top stays between the hole rate's top and that less the gains.
    """
    change, (known, weights, clusters) = changes(neighbours), _design(neighbours)
    found = net_share(change, clusters, weights, known, (missed_gain, typical_size(np.bincount(clusters[known]))), z)
    gains = float(weights[change < 0].sum())
    top = rate(change[known] > 0, clusters[known], weights[known], if_empty="").high or 0
    return NetLoss(
        value=found.value,
        low=found.low,
        high=float(np.clip(found.high or 0, top - gains / weights[known].sum(), top)),
        n=found.n,
        holes=int((change > 0).sum()),
        reverse_holes=int((change < 0).sum()),
        gains=gains,
    )


def _why_one_sided(neighbours: pd.DataFrame) -> str:
    """Why this suite can show too few gains, or nothing if it can show them.

    Such a suite's holes still count in full, since leaving them out or guessing at the gains could hide a loss.
    """
    known, weights = neighbours["known"], neighbours["weight"]
    if chosen := int((known & (neighbours["key_source"] == "agreement")).sum()):
        return f"the original's own answer chose {chosen} of the known neighbours"
    if weights[known].sum() > NEARLY_ALL * weights.sum():
        return f"the original knows {'all' if known.all() else 'nearly all'} of the neighbours"
    return ""
