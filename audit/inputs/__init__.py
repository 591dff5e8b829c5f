"""Reads users' files into typed records.

`reading` finds the files and runs the steps: `formats` turns each file into raw rows, `layout` decides what its columns
mean, and `parsing` makes a record of each row. `facts` and `glossary` make questions of tables that have none. Every
problem is a `BadInputError`.
"""

from audit.inputs.labels import AnswerLabel, read_labels
from audit.inputs.parsing import to_record
from audit.inputs.reading import (
    check_named_columns,
    check_one_target,
    read,
    read_rows,
    stream_documents,
    stream_passages,
)
from audit.inputs.records import Columns, Document, Options, Reading, Record
from audit.inputs.triples import Triples, read_triples

__all__ = [
    "AnswerLabel",
    "Columns",
    "Document",
    "Options",
    "Reading",
    "Record",
    "Triples",
    "check_named_columns",
    "check_one_target",
    "read",
    "read_labels",
    "read_rows",
    "read_triples",
    "stream_documents",
    "stream_passages",
    "to_record",
]
