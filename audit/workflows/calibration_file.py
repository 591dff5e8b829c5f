"""calibration.parquet, and which models it may be used for.

It holds a model's answers and features, not the classifier: that is quick to fit again, needs no pickle, and lets each
audit leave out the questions that its own suite asks.
"""

from dataclasses import asdict, dataclass, fields
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from audit.backends.checkpoint import Checkpoint
from audit.backends.loading import causal_config
from audit.errors import BadInputError, first_line
from audit.storage import digest
from audit.workflows.answering import Evaluator
from audit.workflows.grading import FEATURES_VERSION

FILE = "calibration.parquet"
FORMAT = b"1"


@dataclass(frozen=True)
class Subject:
    """What was measured. Features mean the same on models of one `family` that are asked in one `manner`."""

    family: str
    manner: str
    weights: str

    @staticmethod
    def family_of(checkpoint: Checkpoint) -> str:
        config = causal_config(checkpoint).get_text_config()
        return f"{config.model_type} with {config.num_hidden_layers} layers of width {config.hidden_size}"

    @staticmethod
    def manner_of(evaluator: Evaluator, precision: str) -> str:
        return digest(evaluator.prompter.fingerprint, evaluator.asking.max_new_tokens, precision, FEATURES_VERSION)

    @classmethod
    def of(cls, table: pa.Table) -> "Subject":
        return cls(*(table.schema.metadata[field.name.encode()].decode() for field in fields(cls)))

    @property
    def metadata(self) -> dict[bytes, bytes]:
        return {b"format": FORMAT} | {name.encode(): value.encode() for name, value in asdict(self).items()}


def content_of(table: pa.Table) -> str:
    """Differs between two calibrations that would give other gaps."""
    return digest(
        asdict(Subject.of(table)), table.column_names, table.select(["question", "answers", "topic"]).to_pydict()
    )


def read_calibration(folder: Path, family: str, manner: str) -> pa.Table:
    try:
        table = pq.read_table(folder / FILE, page_checksum_verification=True)
    except (OSError, pa.ArrowException) as error:
        raise BadInputError(f"--calibration {folder}: cannot read its {FILE}: {first_line(error)}") from error
    metadata = table.schema.metadata or {}
    if metadata.get(b"format") != FORMAT or not metadata.keys() >= Subject("", "", "").metadata.keys():
        problem = "is not a calibration that this version reads"
    elif (subject := Subject.of(table)).family != family:
        problem = f"was made for another model family ({subject.family}; the original is a {family})"
    elif subject.manner != manner:
        problem = "was made with another tokenizer, prompt, --max-new-tokens or --dtype"
    else:
        return table
    raise BadInputError(f"--calibration {folder} {problem}; leave it out, or make one with `calibrate`")
