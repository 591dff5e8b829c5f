"""The loss beyond noise: holes less reverse holes, and whether that is damage, overall or in one topic.

Any training flips weakly known answers both ways, so with no damage the two are about equally many (McNemar).
"""

from statistics import NormalDist
from typing import NotRequired

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from audit.analysis.breakdowns import MIN_TESTED, excess_p_values
from audit.analysis.intervals import Estimate, Z, net_share, rate

TOPIC_FALSE_ALARMS = 0.025
"""The chance that any topic is called damaged by noise. The overall interval's lower end spends as much again."""
NEARLY_ALL = 0.8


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


def weight_of_a_gain(weights: ArrayLike, known: ArrayLike) -> float:
    """The mean weight of the candidates that the original does not know."""
    unknown = np.asarray(weights, dtype=float)[~np.asarray(known, dtype=bool)]
    return float(unknown @ unknown / unknown.sum()) if len(unknown) else 1.0


def net_loss(neighbours: pd.DataFrame, *, if_empty: str) -> NetLoss:
    """Holes less reverse holes, as a share of the known neighbours. Each of the three is a sum of weights."""
    if not neighbours["known"].any():
        return no_net_loss(if_empty)
    found = _estimate(neighbours, weight_of_a_gain(neighbours["weight"], neighbours["known"]))
    if reason := _why_one_sided(neighbours):
        found["one_sided"] = reason
    return found


def topic_losses(neighbours: pd.DataFrame) -> dict[str, dict[str, object]]:
    """Each topic's `net_loss`, and whether it is `damaged`. That takes either of two tests, with Bonferroni's level.

    Its net loss is above 0; or its holes, less its own gains, are a larger share than the other neighbours' holes are.
    The second finds a small wrecked topic, which has too few unknown questions to rule out gains by itself.
    """
    known = neighbours[neighbours["known"]]
    codes, names = pd.factorize(known["topic"], sort=True)
    if not len(names):
        return {}
    columns = neighbours[["known", "hole", "reverse_hole", "weight", "cluster"]]
    topics = [columns[neighbours["topic"] == name] for name in names]
    weight = weight_of_a_gain(neighbours["weight"], neighbours["known"])
    losses = [_estimate(topic, weight) for topic in topics]
    level = TOPIC_FALSE_ALARMS / 2 / max(sum(loss["n"] >= MIN_TESTED for loss in losses), 1)
    gains = [loss["gains"] for loss in losses] + [0.0] * bool((codes < 0).any())
    excess = excess_p_values(known["hole"], known["cluster"], np.where(codes < 0, len(names), codes), excused=gains)
    z = NormalDist().inv_cdf(1 - level)
    found: dict[str, dict[str, object]] = {}
    for name, topic, loss, p in zip(names, topics, losses, excess[: len(names)], strict=True):
        lost = p <= level or (is_beyond_noise(loss) and is_beyond_noise(_estimate(topic, weight, z)))
        found[str(name)] = {"net_loss": loss, "damaged": bool(lost) and loss["n"] >= MIN_TESTED}
    return found


def is_beyond_noise(loss: Estimate) -> bool:
    return (loss["low"] or 0) > 0


def _estimate(neighbours: pd.DataFrame, gain_weight: float, z: float = Z) -> NetLoss:
    """The interval is `net_share`'s. Its top stays between the hole rate's top and that less the gains."""
    change = changes(neighbours)
    known, weights, clusters = (neighbours[column].to_numpy() for column in ("known", "weight", "cluster"))
    found = net_share(change, clusters, weights, known, z, unseen=(gain_weight, 1.0))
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
