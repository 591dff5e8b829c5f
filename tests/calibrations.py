"""A calibration of a tiny model, in the format that 0.1.0 and 0.2.0 stored."""

import pyarrow as pa

from audit.backends.checkpoint import find_checkpoint
from audit.config import Asking, Hardware
from audit.metrics.gaps.jobs import FEATURES_VERSION, GradeJob, family_of, grade_inputs
from audit.runtime.executor import single_process
from audit.runtime.shards import write_table
from audit.scoring.evaluator import AnswerJob, Evaluator
from audit.scoring.records import NEVER, asks
from audit.storage import digest
from generators import Group, Probe
from tests import tiny


def write_calibration(model, folder):
    checkpoint = find_checkpoint(model)
    evaluator = Evaluator.of(checkpoint, Asking(max_new_tokens=8), 0)
    probes = [Probe(question, (answer,), Group.CONTROL, "", topic) for question, answer, topic in tiny.CALIBRATION]
    with single_process(Hardware("cpu")) as executor:
        answers = AnswerJob(checkpoint, evaluator)(asks(probes, NEVER), executor.model_pool)
        graded = GradeJob(checkpoint, "original")(grade_inputs(evaluator, probes, answers), executor.model_pool)
    columns = {
        "question": [probe.question for probe in probes],
        "answers": [list(probe.answers) for probe in probes],
        "topic": [probe.cluster for probe in probes],
        **{name: answers[name] for name in ("response", "gold_logprob", "gold_tokens")},
        "features": graded["features"],
    }
    manner = digest(evaluator.prompter.fingerprint, 8, "float32", FEATURES_VERSION)
    metadata = {"format": "1", "family": family_of(checkpoint), "manner": manner, "weights": checkpoint.fingerprint}
    write_table(folder / "calibration.parquet", pa.table(columns, metadata=metadata))
    return folder
