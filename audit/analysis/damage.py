"""A topic's net loss in a sweep: the words lost less those gained, which are the noise floor."""

from statistics import NormalDist
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from audit.analysis.intervals import Estimate, rate_difference

FALSE_ALARMS = 0.05
"""At most this share of maps flags a topic that has lost nothing."""
LEAST_LOSS = 0.02


class Damage(TypedDict):
    passages: int
    sure: int
    lost: int
    gained: int
    net_loss: Estimate
    flagged: bool


def damage(counts: ArrayLike, topics: int) -> Damage:
    """From a row for each passage: its document, and its sure, lost and gained words. A map has `topics` topics.

    net loss = (lost - gained) / (sure + gained), with documents as clusters. A topic is flagged if that exceeds
    `LEAST_LOSS` in a one-sided test at `FALSE_ALARMS / topics`.
    """
    documents, sure, lost, gained = np.asarray(counts, np.int64).reshape(-1, 4).T
    runs = np.column_stack([lost, gained, sure - lost]).ravel()
    changes, clusters = np.repeat(np.tile([1, -1, 0], len(sure)), runs), np.repeat(documents, sure + gained)
    net: Estimate = {"value": None, "low": None, "high": None, "n": 0, "reason": "the original was sure of no word"}
    flagged = False
    if len(changes):
        net = rate_difference(changes > 0, changes < 0, clusters)
        strict = rate_difference(changes > 0, changes < 0, clusters, NormalDist().inv_cdf(1 - FALSE_ALARMS / topics))
        flagged = (strict["low"] or 0) > LEAST_LOSS
    return {
        "passages": len(sure),
        "sure": int(sure.sum()),
        "lost": int(lost.sum()),
        "gained": int(gained.sum()),
        "net_loss": net,
        "flagged": flagged,
    }
