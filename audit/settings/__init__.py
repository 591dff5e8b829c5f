"""What a user can choose. The command line's options have the same names and defaults."""

from audit.settings.auditing import (
    DEFAULT_MARKS,
    DEFAULT_PROBES,
    DEFAULT_STRATEGY,
    REFERENCE,
    AuditSettings,
    Measures,
    SearchSettings,
    SuiteSettings,
)
from audit.settings.checks import check_names
from audit.settings.labels import CheckpointLabel
from audit.settings.models import (
    DEFAULT_EMBEDDER,
    DEFAULT_READER,
    DEFAULT_WRITERS,
    NEEDS_AN_LLM,
    SMALL_MODEL,
    Asking,
    Hardware,
)
from audit.settings.study import StudySettings
from audit.settings.training import DEFAULT_LORA_RANK, FinetuneSettings, RepairSettings, Tuning, UnlearnSettings

__all__ = [
    "DEFAULT_EMBEDDER",
    "DEFAULT_LORA_RANK",
    "DEFAULT_MARKS",
    "DEFAULT_PROBES",
    "DEFAULT_READER",
    "DEFAULT_STRATEGY",
    "DEFAULT_WRITERS",
    "NEEDS_AN_LLM",
    "REFERENCE",
    "SMALL_MODEL",
    "Asking",
    "AuditSettings",
    "CheckpointLabel",
    "FinetuneSettings",
    "Hardware",
    "Measures",
    "RepairSettings",
    "SearchSettings",
    "StudySettings",
    "SuiteSettings",
    "Tuning",
    "UnlearnSettings",
    "check_names",
]
