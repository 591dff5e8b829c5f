"""GRADE's features for answered probes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from audit.models.checkpoint import Checkpoint
from audit.models.grade import GradeInput, grade_features
from audit.models.host import Host
from audit.runs.shards import column_of, matrix_of
from audit.runs.team import Team
from audit.scoring.gap import Floats
from audit.workflows.answering import Examiner
from generators import Probe

# Goes into cache keys. Raise it when the features' definition changes.
FEATURES_VERSION = 1


@dataclass(frozen=True)
class GradeJob:
    """`role` keeps a copy of the original from being served the original's features: it is there to test them."""

    checkpoint: Checkpoint
    role: str
    shard_size: int = 32

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.role, FEATURES_VERSION

    def __call__(self, items: Sequence[GradeInput], host: Host) -> pa.Table:
        features = grade_features(host.engine(self.checkpoint), items)
        return pa.table({"features": column_of(features.flatten(1).float().numpy())})


def features_of(
    team: Team, label: str, job: GradeJob, examiner: Examiner, probes: Sequence[Probe], answers: pa.Table, folder: Path
) -> Floats:
    """[probes, losses x powers x layers].

    The key is always bare, and the own answer never includes the room that only wrong answers get. Otherwise the form
    of the text would tell the gap classifier whether the answer was right.
    """
    prompter, limit = examiner.prompter, examiner.asking.max_new_tokens
    items = [
        GradeInput(
            prompter.prompt(probe.question),
            tuple(tokens[:limit]) or prompter.end_of_answer,
            prompter.answer(probe.answers[0]),
        )
        for probe, tokens in zip(probes, answers["tokens"].to_pylist(), strict=True)
    ]
    return matrix_of(team.map(label, job, items, folder)["features"]).astype(np.float64)
