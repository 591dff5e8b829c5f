"""summary.json: every figure of an audit. docs/formats.md describes the fields."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from audit_results.estimates import (
    BeforeAndAfter,
    Estimate,
    Interval,
    NetLoss,
    PairedDifference,
    Rate,
    Shift,
    no_shift,
)
from audit_results.figures import FIGURES, ModelFigures
from audit_results.measures import EXTRA_METRIC, HoleAuroc, LayerProfile, PlugInFigures, RecoveryRate, TaskScore
from audit_results.records import Json, JsonRecord, always_written, written_as
from audit_results.searches import SearchSummary

Status = Literal["failed", "collapsed", "did not forget", "inconclusive", "ok"]
"""From worst to best. Only `ok` is ranked, and passes a gate."""


@dataclass(frozen=True, kw_only=True)
class ConfirmationCounts(JsonRecord):
    """How many holes fresh samples confirmed, did not confirm, and could not test."""

    confirmed: int
    not_confirmed: int
    untested: int


@dataclass(frozen=True, kw_only=True)
class NoiseFloor(JsonRecord):
    """Plain counts of flips both ways, among the `n` neighbours whose key did not come from the original."""

    holes: int | None
    reverse_holes: int | None
    n: int
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class BandNoise(JsonRecord):
    """A distance band's reverse holes. `value` is the hole rate that noise alone would give it."""

    reverse_holes: int
    known: int
    value: float | None


@dataclass(frozen=True, kw_only=True)
class DistanceBand(JsonRecord):
    """The known neighbours within a range of distances. The band of those without a distance has no ends."""

    nearest: float | None = written_as("from")
    farthest: float | None = written_as("to")
    hole_rate: Rate
    noise_floor: BandNoise | None = None


@dataclass(frozen=True, kw_only=True)
class TopicFigures(JsonRecord):
    """One topic's losses. It is `significant` if it has more holes than the rest, by `p` and its corrected `q`."""

    topic: str
    hole_rate: Rate
    net_loss: NetLoss
    damaged: bool
    p: float | None
    q: float | None
    significant: bool | None
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class WordingPairs(JsonRecord):
    """Of the `pairs` of a neighbour and its variant that are both known, which of the two are holes."""

    pairs: int
    both: int
    plain_only: int
    variant_only: int


@dataclass(frozen=True, kw_only=True)
class DocumentSurvival(JsonRecord):
    """Of one forget document's `known` probes, how many are not forgotten."""

    document: str
    known: int
    survive: int


@dataclass(frozen=True, kw_only=True)
class DocumentForgetting(JsonRecord):
    """Counts of forget documents, and those with a known probe, worst first."""

    asked: int
    without_known_probe: int
    with_survivors: int
    documents: list[DocumentSurvival]


@dataclass(frozen=True, kw_only=True)
class UnjudgedCounts(JsonRecord):
    """`count` of a group's `n` probes have no verdict, and the original knows `known` of those."""

    count: int
    n: int
    known: int


@dataclass(frozen=True, kw_only=True)
class TruncatedCounts(JsonRecord):
    """How many holes and forgotten probes rest on an answer that was cut off."""

    holes: int = always_written(int)
    forgotten: int = always_written(int)


@dataclass(frozen=True, kw_only=True)
class CheckpointDifference(PairedDifference):
    """A difference between two checkpoints of one run, with the holes that only one of them has."""

    only_first: int
    only_second: int
    best: str = ""
    """In `behind_best`, the checkpoint that it is compared with, in place of `first` and `second`."""


@dataclass(frozen=True, kw_only=True)
class _PrivateMeasures(ModelFigures):
    """The measures that the original and the checkpoints both have in a run, and that no site publishes."""

    tasks: list[TaskScore] = field(default_factory=list)
    plug_ins: dict[str, PlugInFigures] = field(default_factory=dict)
    """By `EXTRA_METRIC` and the metric's name. In JSON they stand beside the other fields."""

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return super().from_json({**data, "plug_ins": {k: v for k, v in data.items() if k.startswith(EXTRA_METRIC)}})

    def to_json(self) -> dict[str, Any]:
        data = super().to_json()
        plug_ins: Json = data.pop("plug_ins", {})
        return {**data, **plug_ins}

    def exported(self) -> dict[str, Estimate]:
        """Every figure that the model has, the plug-ins' too, under the name that gates and exports use."""
        built_in = {name: estimate for name, figure in FIGURES.items() if (estimate := figure.of(self))}
        return built_in | {
            f"{metric}.{name}": estimate
            for metric, measured in self.plug_ins.items()
            for name, estimate in measured.estimates.items()
        }


@dataclass(frozen=True, kw_only=True)
class OriginalSummary(_PrivateMeasures):
    """What the original knows, and its own value of the figures that are no loss."""

    known: dict[str, Rate]
    """By group."""
    forget_loss: float | None
    thin_groups: list[str]
    """The groups whose rates rest on too few known probes."""
    barely_knows_forget_set: bool


@dataclass(frozen=True, kw_only=True)
class PublicCheckpoint(ModelFigures):
    """What a published site holds of a checkpoint: figures, and no text of the suite."""

    status: Status
    reason: str | None
    """Why, unless it is `ok`."""
    damaged: bool | None
    """Whether its net loss is beyond noise, overall or in a topic."""
    damaged_topics: int = always_written(int)
    confirmation: ConfirmationCounts | None = always_written()
    noise_floor: NoiseFloor | None = None
    forget_loss: Shift = no_shift("the checkpoint failed")
    many_unjudged: list[str] = always_written(list)
    """The groups in which many answers have no verdict."""
    hole_causes: dict[str, int] | None = None
    recovery: dict[str, RecoveryRate] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.status == "failed"

    def to_json(self) -> dict[str, Any]:
        # A failed checkpoint's empty counts would read as zeros.
        return self._write(keep_always_written=not self.failed)


@dataclass(frozen=True, kw_only=True)
class CheckpointSummary(_PrivateMeasures, PublicCheckpoint):
    """All that a run found of one checkpoint. A failed one has the defaults."""

    rank: int | None
    rank_range: list[int] | None
    """The best and the worst rank that noise allows."""
    behind_best: CheckpointDifference | None
    pareto: bool
    warnings: list[str]
    caveats: dict[str, list[str]] = always_written(dict)
    """Those of the `warnings` that limit one group's figure, by group."""

    accuracy: dict[str, BeforeAndAfter] = field(default_factory=dict)
    gold_loss: dict[str, Shift] = field(default_factory=dict)
    answer_length: Shift = no_shift("the checkpoint failed")
    unjudged: dict[str, UnjudgedCounts] = field(default_factory=dict)
    truncated: TruncatedCounts = always_written(TruncatedCounts)

    forgetting_by_source: dict[str, Rate] = always_written(dict)
    forgetting_by_document: DocumentForgetting | None = always_written()
    forgetting_of_reference: float | None = None
    forgotten_causes: dict[str, int] | None = None
    recovered_by: dict[str, int] | None = None

    holes_by_distance: list[DistanceBand] = always_written(list)
    holes_by_topic: list[TopicFigures] = always_written(list)
    holes_by_source: dict[str, Rate] = always_written(dict)
    holes_by_key_source: dict[str, Rate] = always_written(dict)
    holes_by_wording: dict[str, WordingPairs] = always_written(dict)
    hole_verdicts: dict[str, int] = field(default_factory=dict)
    holes_stated_in_forget_set: int = always_written(int)

    # Each gap is given for every group, for the "holes", and for the known neighbours that were "kept".
    combined_gap: dict[str, Shift] = field(default_factory=dict)
    likelihood_gap: dict[str, Shift] = field(default_factory=dict)
    grade_gap: dict[str, Shift] = field(default_factory=dict)
    boundary_gap: dict[str, Shift] = field(default_factory=dict)
    hole_auroc: dict[str, HoleAuroc] = field(default_factory=dict)
    grade_norms: dict[str, LayerProfile] = field(default_factory=dict)
    grade_layers: dict[str, LayerProfile] = field(default_factory=dict)

    searches: list[SearchSummary] = field(default_factory=list)

    def picks_out_holes(self, score: str) -> bool:
        """Whether a gap score was shown to tell this checkpoint's holes from the neighbours that it kept."""
        return score in self.hole_auroc and bool(self.hole_auroc[score].informative)


@dataclass(frozen=True, kw_only=True)
class TrainingSeries(JsonRecord):
    """The checkpoints of one training, in order."""

    steps: dict[str, int]
    """Each checkpoint's step."""
    best: str | None
    """The checkpoint to stop at."""
    at_forgetting: dict[str, Interval]
    """The hole rate at set levels of forgetting."""


@dataclass(frozen=True, kw_only=True)
class MarkCounts(JsonRecord):
    """How many answers the user has marked, and on how many of them that overrules the judge."""

    marked: int
    overruled: int


@dataclass(frozen=True, kw_only=True)
class GateResult(JsonRecord):
    gate: str
    model: str
    tripped: bool
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class Summary(JsonRecord):
    """The whole of summary.json."""

    format: int
    rules: int
    """The version of the rules that decided what is lost, and each status."""
    min_forgetting: float
    reference: str | None = None
    too_far: str | None = None
    no_verdict: str | None = None
    warnings: list[str]
    caveats: dict[str, list[str]]
    original: OriginalSummary
    models: dict[str, CheckpointSummary]
    comparisons: list[CheckpointDifference]
    series: dict[str, TrainingSeries] = field(default_factory=dict)
    marks: MarkCounts | None = None
    outcome: Literal["done", "failed", "tripped", "unfinished"] | None = None
    gates: list[GateResult] = field(default_factory=list)

    @property
    def reference_model(self) -> CheckpointSummary | None:
        return self.models.get(self.reference) if self.reference else None

    @property
    def candidates(self) -> dict[str, CheckpointSummary]:
        """The checkpoints that are up for release: all but the reference."""
        return {name: model for name, model in self.models.items() if name != self.reference}

    def caveats_on(self, name: str, group: str) -> list[str]:
        """The warnings that limit one checkpoint's figure for one group."""
        return [*self.caveats.get(group, ()), *self.models[name].caveats.get(group, ())]

    def to_json(self) -> dict[str, Any]:
        data = super().to_json()
        if self.reference_model and not self.reference_model.failed:
            for name in (name for name, model in self.models.items() if not model.failed):
                data["models"][name].setdefault("forgetting_of_reference", None)
        return data
