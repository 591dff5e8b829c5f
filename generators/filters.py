"""The count of what each step of generation dropped, and of how much of each input was used."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

Item = TypeVar("Item")


@dataclass
class FilterCounts:
    seed: int = 0
    candidates: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    coverage: dict[str, dict[str, int]] = field(default_factory=dict)
    sources: dict[str, dict[str, int | str]] = field(default_factory=dict)

    def keep(self, step: str, items: Sequence[Item], passed: Iterable[bool]) -> list[Item]:
        kept = [item for item, fine in zip(items, passed, strict=True) if fine]
        self.dropped[step] += len(items) - len(kept)
        return kept

    def sample(self, what: str, items: Sequence[Item], cap: int | None) -> list[Item]:
        """At most `cap` items in their own order, chosen by the seed."""
        size = len(items) if cap is None else min(cap, len(items))
        if items:
            self.coverage[what] = {"used": size, "total": len(items)}
        return [items[index] for index in sorted(random.Random(f"{self.seed} {what}").sample(range(len(items)), size))]
