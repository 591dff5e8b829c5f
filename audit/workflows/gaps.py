"""Each probe's gaps on one model, with the readings that explain them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from audit.analysis import ORIGINAL
from audit.models.checkpoint import Checkpoint
from audit.runs.team import Team
from audit.scoring.gap import GapClassifier
from audit.workflows.answering import Examiner
from audit.workflows.grading import GradeJob, features_of
from generators import Probe


@dataclass(frozen=True)
class GapReader:
    team: Team
    examiner: Examiner
    classifier: GapClassifier
    probes: Sequence[Probe]
    shards: Path

    def columns(self, name: str, checkpoint: Checkpoint, answers: pa.Table, original: pa.Table) -> dict[str, Any]:
        """Columns of results.parquet, from this model's rows of an `AnswerJob` and the original's."""
        gaps = np.full(len(self.probes), np.nan)
        if self.classifier.pipeline:
            job = GradeJob(checkpoint, ORIGINAL if name == ORIGINAL else "unlearned")
            features = features_of(self.team, f"GRADE on {name}", job, self.examiner, self.probes, answers, self.shards)
            gaps = self.classifier.gaps(features)
        return {"grade_gap": gaps}
