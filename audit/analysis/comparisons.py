"""Differences in hole rate between checkpoints, paired by probe."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import pandas as pd

from audit.analysis.intervals import rate_difference
from audit.analysis.pairs import known_in


class Comparisons:
    """Each difference rests on the known neighbours that were judged for both of its checkpoints."""

    def __init__(self, checkpoints: Mapping[str, pd.DataFrame]) -> None:
        known = {name: known_in(probes, "neighbour") for name, probes in checkpoints.items()}
        self._holes = {name: probes["hole"].to_numpy() for name, probes in known.items()}
        self._judged = {name: probes["judged"].to_numpy() for name, probes in known.items()}
        self._clusters = {name: probes["cluster"].to_numpy() for name, probes in known.items()}

    def every_pair(self) -> list[dict[str, Any]]:
        pairs = combinations(sorted(self._holes), 2)
        return [{"first": first, "second": second, **self.difference(first, second)} for first, second in pairs]

    def difference(self, first: str, second: str) -> dict[str, Any]:
        """The first's hole rate minus the second's. It is within noise when its interval includes 0."""
        both = self._judged[first] & self._judged[second]
        ours, theirs = self._holes[first][both], self._holes[second][both]
        counts = {"only_first": int((ours & ~theirs).sum()), "only_second": int((theirs & ~ours).sum())}
        if not both.any():
            reason = "no known neighbour was judged for both"
            return {"value": None, "low": None, "high": None, "n": 0, **counts, "within_noise": None, "reason": reason}
        found: dict[str, Any] = {**rate_difference(ours, theirs, self._clusters[first][both]), **counts}
        return found | {"within_noise": found["low"] <= 0 <= found["high"]}
