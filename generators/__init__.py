"""A forget set -> probes. Models come in through the protocols; nothing here loads one."""

from generators.checks import FilterCounts
from generators.corpus import Corpus
from generators.documents import document_probes
from generators.forget_set import ForgetItem, ForgetSet
from generators.neighbours import grow_neighbours
from generators.probe import Group, KeySource, Probe
from generators.protocols import Embedder, Models, Reader, Task, Verifier, Writer
from generators.scope import Scope
from generators.sources import GenerationInputs
from generators.target import Target, infer_target

__all__ = [
    "Corpus",
    "Embedder",
    "FilterCounts",
    "ForgetItem",
    "ForgetSet",
    "GenerationInputs",
    "Group",
    "KeySource",
    "Models",
    "Probe",
    "Reader",
    "Scope",
    "Target",
    "Task",
    "Verifier",
    "Writer",
    "document_probes",
    "grow_neighbours",
    "infer_target",
]
