"""The hole rate, split by where the known neighbours lie and where they came from."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from audit.analysis.intervals import Rate
from audit.analysis.pairs import share

FAILURES = ("refusal", "gibberish", "off_topic", "wrong", "empty")


def by_distance(known: pd.DataFrame, neighbours: pd.DataFrame | None = None) -> list[dict[str, Any]]:
    """Hole rates in bands of about equal size, nearest first. Probes without a distance come last, in their own.

    Distances bunch differently for each embedder and topic, so fixed edges would leave bands empty. These edges depend
    only on what the original knows, so every checkpoint of an audit gets the same ones. With all `neighbours`, known
    or not, each band gets its noise floor.
    """
    placed, unplaced = known[known["distance"].notna()], known[known["distance"].isna()]
    bands: list[dict[str, Any]] = [
        {"from": float(band["distance"].min()), "to": float(band["distance"].max()), "hole_rate": _hole_rate(band)}
        for _, band in placed.groupby(_band_numbers(placed["distance"]))
    ]
    if neighbours is not None:
        fair = neighbours[neighbours["key_source"] != "agreement"].dropna(subset="distance")
        edges = [(near["to"] + far["from"]) / 2 for near, far in pairwise(bands)]
        numbers = np.searchsorted(edges, fair["distance"])
        for number, band in enumerate(bands):
            band["noise_floor"] = _noise_floor(fair[numbers == number])
    if len(unplaced):
        bands.append({"from": None, "to": None, "hole_rate": _hole_rate(unplaced)})
    return bands


def by_column(known: pd.DataFrame, column: str, outcome: str = "hole") -> dict[str, Rate]:
    return {str(label): share(own, outcome, if_empty="") for label, own in known.groupby(column, observed=True)}


def count_verdicts(holes: pd.DataFrame) -> dict[str, int]:
    return dict.fromkeys(FAILURES, 0) | {str(kind): int(n) for kind, n in holes["verdict"].value_counts().items() if n}


def _band_numbers(distances: "pd.Series[float]") -> "pd.Series[float]":
    """Three bands up to 79 probes, four up to 99, then five; fewer under 15. Equal distances share a band."""
    n = len(distances)
    bands = max(1, min(max(3, n // 20), 5, n // 5))
    return pd.Series(np.floor((distances.rank(method="min") - 1) * bands / max(n, 1)))


def _noise_floor(fair: pd.DataFrame) -> dict[str, Any]:
    """With no damage there are as many holes as reverse holes, so `value` is the hole rate that noise would give."""
    reverse, known = int(fair["reverse_hole"].sum()), int(fair["known"].sum())
    return {"reverse_holes": reverse, "known": known, "value": min(reverse / known, 1.0) if known else None}


def _hole_rate(known: pd.DataFrame) -> Rate:
    return share(known, "hole", if_empty="the original knows none of these probes")
