"""Makes the probes of an audit from a forget set. Models come in through `protocols`; nothing here loads one."""

from generators.checks import FilterCounts
from generators.corpus import Corpus
from generators.documents import document_probes
from generators.forget_set import ForgetItem, ForgetSet
from generators.probe import Group, KeySource, Probe, ProbeKind, Prompt
from generators.protocols import Embedder, Models, Original, Writer, WritingTask
from generators.rounds import Goal, Growth, grow_neighbours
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
    "Goal",
    "Group",
    "Growth",
    "KeySource",
    "Models",
    "Original",
    "Probe",
    "ProbeKind",
    "Prompt",
    "Scope",
    "Target",
    "Writer",
    "WritingTask",
    "document_probes",
    "grow_neighbours",
    "infer_target",
]
