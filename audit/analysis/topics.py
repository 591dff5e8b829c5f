"""The hole rate of each topic, and which topics lost more than the other known neighbours."""

from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.enrichment import excess_p_values
from audit.analysis.pairs import share

FALSE_DISCOVERY_RATE = 0.05
# Smaller topics could hardly be significant, and testing them would cost the others power.
MIN_TESTED = 3


def by_topic(known: pd.DataFrame) -> list[dict[str, Any]]:
    """Each topic of the known neighbours: the significant ones first, and then by falling hole rate."""
    codes, names = pd.factorize(known["topic"], sort=True)
    if not len(names):
        return []
    from scipy.stats import false_discovery_control

    codes = np.where(codes < 0, len(names), codes)
    sizes = np.bincount(codes)[: len(names)]
    tested = np.flatnonzero((sizes >= MIN_TESTED) & (sizes < len(known)))
    p_values = excess_p_values(known["hole"], known["cluster"], codes)[tested]
    tests = {
        int(code): {"p": float(p), "q": float(q), "significant": bool(q <= FALSE_DISCOVERY_RATE)}
        for code, p, q in zip(tested, p_values, false_discovery_control(p_values), strict=True)
    }
    outcomes = known[["hole", "cluster", "judged_before"]]
    topics: list[dict[str, Any]] = [
        {"topic": str(name), "hole_rate": share(outcomes[codes == code], "hole", if_empty="")}
        | tests.get(code, _untested(sizes[code]))
        for code, name in enumerate(names)
    ]
    return sorted(topics, key=lambda t: (not t["significant"], -t["hole_rate"]["value"], -t["hole_rate"]["n"]))


def _untested(size: int) -> dict[str, Any]:
    reason = f"under {MIN_TESTED} known probes" if size < MIN_TESTED else "no other known neighbours"
    return {"p": None, "q": None, "significant": None, "reason": reason}
