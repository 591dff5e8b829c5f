"""Confirming holes on fresh samples, which played no part in picking them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from audit.analysis import ORIGINAL
from audit.models.checkpoint import Checkpoint
from audit.runs.team import Team
from audit.workflows.answering import Ask, Examiner
from audit.workflows.sampling import SampleJob

SAMPLES, MARGIN = 16, 6
COLUMNS = {"confirm_before": "Int64", "confirm_after": "Int64", "confirmed": "boolean"}


@dataclass
class Confirmation:
    """`draw` each checkpoint's samples while it is loaded. `outcomes` then loads the original once for them all."""

    team: Team
    original: Checkpoint
    examiner: Examiner
    shards: Path
    _drawn: dict[str, dict[Ask, dict[str, Any]]] = field(default_factory=dict)

    def draw(self, name: str, checkpoint: Checkpoint, holes: Sequence[Ask]) -> None:
        self._drawn[name] = self._sample(name, checkpoint, holes)

    def outcomes(self) -> pd.DataFrame:
        """One row per hole: `model`, `probe_id` and `COLUMNS`."""
        before: dict[Ask, dict[str, Any]] = {}
        for holes in self._drawn.values():
            # One list per checkpoint, so that adding a checkpoint leaves the earlier shards as they are.
            before |= self._sample(ORIGINAL, self.original, [ask for ask in holes if ask not in before])
        rows = [
            (name, ask.id, before[ask]["right"], after["right"], before[ask]["right"] - after["right"] >= MARGIN)
            for name, holes in self._drawn.items()
            for ask, after in holes.items()
        ]
        return pd.DataFrame(rows, columns=["model", "probe_id", *COLUMNS]).astype(COLUMNS)

    def _sample(self, name: str, checkpoint: Checkpoint, holes: Sequence[Ask]) -> dict[Ask, dict[str, Any]]:
        job = SampleJob(checkpoint, self.examiner, SAMPLES, "confirm")
        return dict(
            zip(holes, self.team.map(f"Confirming on {name}", job, holes, self.shards).to_pylist(), strict=True)
        )
