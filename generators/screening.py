"""Puts candidates to the original cheaply, and chooses which of them a suite keeps."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

from generators.checks import FilterCounts
from generators.probe import Group, Probe
from generators.protocols import Original

CANDIDATES_PER_KNOWN = 10
"""The budget: how many candidates may be tried for each known question that is wanted."""


@dataclass
class Screening:
    """Keeps track of which candidates of one `group` the original knows. With no `original`, all count as known.

    A candidate first gets one short answer. Only if that is right is it scoped by `place`, sampled and judged in full.
    """

    original: Original | None
    place: Callable[[Sequence[Probe]], list[Probe]]
    group: Group
    rounds: int = 0
    asked: list[Probe] = field(default_factory=list)
    known: list[Probe] = field(default_factory=list)
    _passed: list[Probe] = field(default_factory=list)
    _wrong: list[Probe] = field(default_factory=list)

    def add(self, candidates: Sequence[Probe]) -> None:
        """Asks the original one round of candidates."""
        keyed = [probe for probe in candidates if probe.answers]
        right = self.original.answers_right(keyed) if self.original else [True] * len(keyed)
        wrong = [probe for probe, is_right in zip(keyed, right, strict=True) if not is_right]
        passed = self.place([probe for probe in candidates if probe not in wrong])
        ours = [probe for probe in passed if probe.group is self.group and probe.answers]
        self.known += compress(ours, self.original.knows(ours)) if self.original else ours
        self.rounds += 1
        self.asked += candidates
        self._passed += passed
        self._wrong += wrong

    def kept(self, most_wrong: int, filters: FilterCounts) -> list[Probe]:
        """The probes for the suite: all that were answered right, and a weighted sample of `most_wrong` of the rest.

        The wrong ones show what a checkpoint gains by chance, and teach the gap classifier what not knowing is like.
        """
        sample = random.Random(f"{filters.seed} wrong").sample(self._wrong, min(most_wrong, len(self._wrong)))
        filters.dropped["the original gets it wrong"] += len(self._wrong) - len(sample)
        weighted = [replace(probe, weight=round(len(self._wrong) / len(sample), 3)) for probe in sample]
        return [*self._passed, *self.place(weighted)]
