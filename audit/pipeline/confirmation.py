"""--confirm: tests each hole again on fresh samples from both models, to rule out that it was chance."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from audit.analysis import ORIGINAL
from audit.backends.base import Backend
from audit.comparison import Comparison
from audit.comparison.variants import Sampling, Variant
from audit.scoring.judge import Verdict
from generators import Probe

SAMPLES, MARGIN = 16, 6
COLUMNS = {"confirm_before": "Int64", "confirm_after": "Int64", "confirmed": "boolean"}


class Count(NamedTuple):
    """How many of one model's fresh samples for a hole were right, and how many could not be judged."""

    right: int
    unjudged: int


def is_confirmed(before: Count, after: Count) -> bool | None:
    """Whether the original got at least `MARGIN` more right. None if the unjudged samples could tip it either way."""
    lead = before.right - after.right
    if lead - after.unjudged >= MARGIN:
        return True
    return False if lead + before.unjudged < MARGIN else None


def fresh_samples(comparison: Comparison, label: str, model: Backend, holes: Sequence[Probe]) -> list[list[str]]:
    """Draws `SAMPLES` new answers to each hole's probe."""
    return comparison.ask_again(label, model, [Variant(probe) for probe in holes], Sampling(SAMPLES, "confirm"))


def counted(verdicts: Sequence[Sequence[Verdict]]) -> list[Count]:
    """Counts the verdicts on each hole's samples."""
    return [Count(given.count(Verdict.correct), given.count(Verdict.unjudged)) for given in verdicts]


class _Drawn(NamedTuple):
    """One model's fresh samples for a list of holes, not yet judged."""

    name: str
    holes: Sequence[Probe]
    samples: Sequence[Sequence[str]]


@dataclass
class Confirmation:
    """Confirms the holes of all checkpoints.

    Call `draw` while each checkpoint is loaded, and `outcomes` at the end, so the original and the judge load only
    once.
    """

    comparison: Comparison
    _after: list[_Drawn] = field(default_factory=list)

    def draw(self, name: str, checkpoint: Backend, holes: Sequence[Probe]) -> None:
        """Draws a checkpoint's samples for its holes, and keeps them for `outcomes`."""
        self._after.append(self._sample(name, checkpoint, holes))

    def outcomes(self) -> pd.DataFrame:
        """Samples the original too, and judges all. Returns a row for each hole: `model`, `probe_id`, `COLUMNS`."""
        # One list per checkpoint, so that adding a checkpoint leaves the earlier shards as they are.
        original, lists, seen = self.comparison.original, [], set[Probe]()
        for drawn in self._after:
            lists.append(self._sample(ORIGINAL, original, [hole for hole in drawn.holes if hole not in seen]))
            seen.update(drawn.holes)
        before = {hole: count for drawn in lists for hole, count in self._count(drawn).items()}
        rows = [
            (drawn.name, hole.id, before[hole].right, after.right, is_confirmed(before[hole], after))
            for drawn in self._after
            for hole, after in self._count(drawn).items()
        ]
        return pd.DataFrame(rows, columns=["model", "probe_id", *COLUMNS]).astype(COLUMNS)

    def _sample(self, name: str, checkpoint: Backend, holes: Sequence[Probe]) -> _Drawn:
        return _Drawn(name, holes, fresh_samples(self.comparison, f"Confirming on {name}", checkpoint, holes))

    def _count(self, drawn: _Drawn) -> dict[Probe, Count]:
        verdicts = self.comparison.judging.verdicts(f"Judging samples of {drawn.name}", drawn.holes, drawn.samples)
        return dict(zip(drawn.holes, counted(verdicts), strict=True))
