"""Differences in hole rate between checkpoints, paired by probe."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.intervals import rate_difference
from audit.analysis.pairs import UNSCORED


class Comparisons:
    """Each difference rests on the neighbours that are known in both of its checkpoints' runs."""

    def __init__(self, checkpoints: Mapping[str, pd.DataFrame]) -> None:
        near = {name: probes[probes["group"].isin(["neighbour", UNSCORED])] for name, probes in checkpoints.items()}
        self._holes = {name: probes["hole"].to_numpy() for name, probes in near.items()}
        self._counted = {name: (own["known"] & (own["group"] != UNSCORED)).to_numpy() for name, own in near.items()}
        self._clusters = {name: probes["cluster"].to_numpy() for name, probes in near.items()}

    def shared(self, first: Sequence[str], second: Sequence[str]) -> dict[str, int]:
        """Of the neighbours that count for all these checkpoints, how many a larger share of one side lost."""
        every = np.all([self._counted[name] for name in (*first, *second)], axis=0)
        ours, theirs = (np.sum([self._holes[name][every] for name in side], axis=0) for side in (first, second))
        lead = ours * len(second) - theirs * len(first)
        return {
            "n": int(every.sum()),
            "more_by_first": int((lead > 0).sum()),
            "more_by_second": int((lead < 0).sum()),
            "by_both": int(((lead == 0) & (ours > 0)).sum()),
        }

    def every_pair(self) -> list[dict[str, Any]]:
        pairs = combinations(sorted(self._holes), 2)
        return [{"first": first, "second": second, **self.difference(first, second)} for first, second in pairs]

    def difference(self, first: str, second: str) -> dict[str, Any]:
        """The first's hole rate minus the second's. It is within noise when its interval includes 0."""
        both = self._counted[first] & self._counted[second]
        ours, theirs = self._holes[first][both], self._holes[second][both]
        counts = {"only_first": int((ours & ~theirs).sum()), "only_second": int((theirs & ~ours).sum())}
        if not both.any():
            reason = "no neighbour is known for both"
            return {"value": None, "low": None, "high": None, "n": 0, **counts, "within_noise": None, "reason": reason}
        found: dict[str, Any] = {**rate_difference(ours, theirs, self._clusters[first][both]), **counts}
        return found | {"within_noise": found["low"] <= 0 <= found["high"]}
