"""Sharing evenly: the topics of a forget set, and the order in which groups take turns."""

from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from generators.protocols import Vectors

_SAME_TOPIC = 0.3  # The mean cosine between two groups of items.
_LINKED = 2000

Item = TypeVar("Item")


def interleaved(lists: Iterable[Iterable[Item]]) -> list[Item]:
    """The first of each, then the second of each, and so on."""
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]


def topics_of_items(vectors: Vectors) -> NDArray[np.int64]:
    """A topic's number for each item: average linkage on an even sample, and then the nearest centre."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    if len(vectors) == 1:
        return np.zeros(1, np.int64)
    sample = vectors[:: -(-len(vectors) // _LINKED)]
    # Rounded, so that no processor's last digit moves an item.
    distances = squareform(np.round(1 - sample @ sample.T, 4).clip(0), checks=False)
    linked = fcluster(linkage(distances, "average"), 1 - _SAME_TOPIC, "distance")
    centres = np.array([sample[linked == topic].mean(0) for topic in np.unique(linked)])
    centres /= np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-9)
    return np.asarray(np.round(vectors @ centres.T, 4).argmax(1), np.int64)


def in_turns(groups: ArrayLike) -> NDArray[np.int64]:
    """The places of each group's first member, then of each one's second, and so on. Within a turn the order stays."""
    labels = np.unique(np.asarray(groups), return_inverse=True)[1]
    grouped = np.argsort(labels, kind="stable")
    turn = np.empty_like(grouped)
    turn[grouped] = np.arange(len(labels)) - np.searchsorted(labels[grouped], labels[grouped])
    return np.argsort(turn, kind="stable")
