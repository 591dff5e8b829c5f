"""repair.json: a checkpoint before and after its repair, on questions that the repair never trained on."""

from dataclasses import dataclass, field

from audit_results.estimates import Estimate
from audit_results.figures import ModelFigures
from audit_results.records import Json, JsonRecord
from audit_results.searches import SearchSummary
from audit_results.summary import Status


@dataclass(frozen=True, kw_only=True)
class RepairSide(ModelFigures):
    """The checkpoint before the repair, or the one after it."""

    name: str
    status: Status
    reason: str | None
    searches: list[SearchSummary] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class RepairChange(Estimate):
    """A rate after minus before, paired by probe, with the probes that count on only one side."""

    only_before: int
    only_after: int


@dataclass(frozen=True, kw_only=True)
class RepairFigures(JsonRecord):
    before: RepairSide
    after: RepairSide
    change: dict[str, RepairChange]
    """By figure."""
    audit_warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class RepairRecord(RepairFigures):
    """The figures, and how the repair of the checkpoint `model` was made."""

    command: str
    model: str
    holes: int
    questions: int
    dropped: dict[str, int]
    warnings: list[str]
    recipe: Json
