"""A topic's net loss in a sweep: the words lost less those gained, which are the noise floor."""

from statistics import NormalDist
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from audit.analysis.intervals import rate_difference
from audit_results.estimates import no_estimate
from audit_results.records import Json

FALSE_ALARMS = 0.05
"""At most this share of maps flags a topic that has lost nothing."""
LEAST_LOSS = 0.02


class Damage(TypedDict):
    """A topic's figures, as the search's record stores them. `SweptTopic` reads them back."""

    passages: int
    sure: int
    lost: int
    gained: int
    net_loss: Json
    flagged: bool


def damage(counts: ArrayLike, topics: int) -> Damage:
    """One topic's net loss, on a map of `topics` topics.

    `counts` has a row for each passage: its document, and its numbers of sure, lost and gained words.

    net loss = (lost - gained) / (sure + gained), with documents as clusters. A topic is flagged if that exceeds
    `LEAST_LOSS` in a one-sided test at `FALSE_ALARMS / topics`.
    """
    documents, sure, lost, gained = np.asarray(counts, np.int64).reshape(-1, 4).T
    runs = np.column_stack([lost, gained, sure - lost]).ravel()
    changes, clusters = np.repeat(np.tile([1, -1, 0], len(sure)), runs), np.repeat(documents, sure + gained)
    net = no_estimate("the original was sure of no word")
    flagged = False
    if len(changes):
        net = rate_difference(changes > 0, changes < 0, clusters)
        strict = rate_difference(changes > 0, changes < 0, clusters, NormalDist().inv_cdf(1 - FALSE_ALARMS / topics))
        flagged = (strict.low or 0) > LEAST_LOSS
    return {
        "passages": len(sure),
        "sure": int(sure.sum()),
        "lost": int(lost.sum()),
        "gained": int(gained.sum()),
        "net_loss": net.to_json(),
        "flagged": flagged,
    }
