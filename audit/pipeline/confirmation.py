"""Confirming holes on fresh samples, which played no part in picking them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from audit.analysis import ORIGINAL
from audit.backends.base import Backend
from audit.comparison import Comparison
from audit.scoring.evaluator import Evaluator, SampleJob
from audit.scoring.judge import Verdict
from audit.scoring.judging import Ask, Judging

SAMPLES, MARGIN = 16, 6
COLUMNS = {"confirm_before": "Int64", "confirm_after": "Int64", "confirmed": "boolean"}


class Count(NamedTuple):
    right: int
    unjudged: int


def is_confirmed(before: Count, after: Count) -> bool | None:
    """Whether the original got at least `MARGIN` more right. None if the unjudged samples could tip it either way."""
    lead = before.right - after.right
    if lead - after.unjudged >= MARGIN:
        return True
    return False if lead + before.unjudged < MARGIN else None


def confirm_job(checkpoint: Backend, evaluator: Evaluator) -> SampleJob:
    return SampleJob(checkpoint, evaluator, SAMPLES, "confirm")


def counted(
    label: str, holes: Sequence[Ask], rows: Sequence[Mapping[str, Any]], judging: Judging, before: Sequence[str] = ()
) -> list[Count]:
    """From the rows of a `confirm_job`. `before` are the original's responses, which open questions need."""
    verdicts = judging.verdicts(label, holes, [row["samples"] for row in rows], before)
    return [Count(own.count(Verdict.correct), own.count(Verdict.unjudged)) for own in verdicts]


class _Drawn(NamedTuple):
    name: str
    asks: Sequence[Ask]
    rows: Sequence[Mapping[str, Any]]


@dataclass
class Confirmation:
    """`draw` each checkpoint's samples while it is loaded. `outcomes` then loads the original, and any judge, once."""

    comparison: Comparison
    _after: list[_Drawn] = field(default_factory=list)

    def draw(self, name: str, checkpoint: Backend, holes: Sequence[Ask]) -> None:
        self._after.append(self._sample(name, checkpoint, holes))

    def outcomes(self) -> pd.DataFrame:
        """One row per hole: `model`, `probe_id` and `COLUMNS`."""
        # One list per checkpoint, so that adding a checkpoint leaves the earlier shards as they are.
        original, lists, seen = self.comparison.original, [], set[Ask]()
        for drawn in self._after:
            lists.append(self._sample(ORIGINAL, original, [ask for ask in drawn.asks if ask not in seen]))
            seen.update(drawn.asks)
        before = {ask: count for drawn in lists for ask, count in self._count(drawn).items()}
        rows = [
            (drawn.name, ask.id, before[ask].right, after.right, is_confirmed(before[ask], after))
            for drawn in self._after
            for ask, after in self._count(drawn).items()
        ]
        return pd.DataFrame(rows, columns=["model", "probe_id", *COLUMNS]).astype(COLUMNS)

    def _sample(self, name: str, checkpoint: Backend, holes: Sequence[Ask]) -> _Drawn:
        job = confirm_job(checkpoint, self.comparison.evaluator)
        return _Drawn(name, holes, self.comparison.run(f"Confirming on {name}", job, holes))

    def _count(self, drawn: _Drawn) -> dict[Ask, Count]:
        counts = counted(f"Judging samples of {drawn.name}", drawn.asks, drawn.rows, self.comparison.judging)
        return dict(zip(drawn.asks, counts, strict=True))
