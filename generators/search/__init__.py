"""The strategies that search for holes. Other packages add theirs as entry points that name a `Strategy`."""

from collections.abc import Callable

from generators.search.entropy import by_entropy
from generators.search.homophily import by_homophily
from generators.search.hunt import Hunt, Oracle, SearchOutcome, Space, at_random
from generators.search.policy import by_policy
from generators.search.sweep import by_sweep

Strategy = Callable[[Hunt], None]
"""Calls `hunt.ask` until `hunt.left` is 0, or it has nothing more to ask."""

BUILT_IN: dict[str, Strategy] = {
    "random": at_random,
    "homophily": by_homophily,
    "sweep": by_sweep,
    "entropy": by_entropy,
    "policy": by_policy,
}

__all__ = ["Hunt", "Oracle", "SearchOutcome", "Space", "Strategy"]
