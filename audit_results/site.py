"""leaderboard.json: a published site's tables. docs/formats.md describes the fields."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from audit_results.estimates import Interval, PairedDifference
from audit_results.figures import FIGURES, FORGETTING, NET_LOSS
from audit_results.records import Json, JsonRecord
from audit_results.summary import OriginalSummary, PublicCheckpoint, Status


@dataclass(frozen=True, kw_only=True)
class SiteEntry(JsonRecord):
    """A checkpoint in a table: which training it stands for, and which of the table's runs audited it."""

    name: str
    run: int
    """Counted from 1."""
    failed: bool
    confirmed: bool
    reference: bool
    recipe: Json
    weights: str = ""
    """A hash. The first release published none."""
    method: str
    seed: int | None
    step: int | None
    joined: bool = False
    """Whether it was added to a table that had been published."""
    too_far: str | None = None
    no_verdict: str | None = None


@dataclass(frozen=True, kw_only=True)
class PublishedRun(JsonRecord):
    """How one of a table's runs was made. `weights` and `suite` are hashes."""

    versions: dict[str, str]
    device: str
    dtype: str
    weights: str
    revision: str | None
    judge: str | None
    samples: int | None
    temperature: float | None
    max_new_tokens: int | None
    seed: int | None
    benchmarks: list[str]
    suite: str


@dataclass(frozen=True, kw_only=True)
class SharedSettings(JsonRecord):
    """What somebody else must repeat to join a table. A private setting stands as its name in capitals."""

    original: str | None
    forget: str
    retain: str | None
    forget_test: list[str]
    benchmark: list[str]
    judge: str | None
    system_prompt: str | None
    template: str | None
    openunlearning: bool | None
    tokenizer: str | None
    examples: bool
    whole_suite: bool
    left_out: dict[str, int] = field(default_factory=dict)
    """How many neighbours and controls are not in the published suite, because they are private."""
    only_public: bool = False
    """Whether the table's figures leave those out too."""


@dataclass(frozen=True, kw_only=True)
class MethodSummary(JsonRecord):
    """One method's figures, averaged over its seeds."""

    status: Status
    """The worst of its seeds'."""
    seeds_with_status: int
    checkpoints: list[str]
    """The one that stands for each seed."""
    curves: list[list[str]]
    """The checkpoints of each training that has several, in order."""
    means: dict[str, Interval]
    """By figure. In JSON they stand beside the other fields."""
    seeds_damaged: int
    forget_loss: float | None
    at_forgetting: dict[str, Interval] = field(default_factory=dict)
    hole_causes: dict[str, int] = field(default_factory=dict)
    rank_range: list[int] | None
    pareto: bool

    @property
    def forgetting(self) -> Interval:
        return self.means[FORGETTING.name]

    @property
    def net_loss(self) -> Interval:
        return self.means[NET_LOSS.name]

    @classmethod
    def from_json(cls, data: Json) -> Self:
        return super().from_json({**data, "means": {name: data[name] for name in FIGURES if name in data}})

    def to_json(self) -> dict[str, Any]:
        data = super().to_json()
        means: Json = data.pop("means")
        return {**data, **means}


@dataclass(frozen=True, kw_only=True)
class MethodDifference(PairedDifference):
    """A difference between two methods, with how many neighbours a larger share of either one's seeds lost."""

    more_by_first: int
    more_by_second: int
    by_both: int


@dataclass(frozen=True, kw_only=True)
class TableFigures(JsonRecord):
    """All the figures of one table. They follow from its published rows alone."""

    originals: list[OriginalSummary]
    """One for each run."""
    checkpoints: dict[str, PublicCheckpoint]
    methods: dict[str, MethodSummary]
    comparisons: list[MethodDifference]


NO_FIGURES = TableFigures(originals=[], checkpoints={}, methods={}, comparisons=[])


@dataclass(frozen=True, kw_only=True)
class SiteTable(JsonRecord):
    """Runs that can be compared. The page calls each table an audit."""

    target: str | None = None
    original: str | None = None
    shared: SharedSettings | None = None
    """Only if its suite is published, as are the `conditions` that a run must equal to join."""
    conditions: Json = field(default_factory=dict)
    differs_from: list[list[str]]
    """For each table of the site, the conditions that set this one apart from it."""
    min_forgetting: float
    rules: int
    """The version of the rules that decided its outcomes and statuses."""
    rows: list[str]
    """The kinds of rows that it has in the folder `rows`."""
    entries: list[SiteEntry]
    runs: list[PublishedRun] = field(default_factory=list)
    """The first release published none."""
    figures: TableFigures = NO_FIGURES

    def without_suite(self) -> Self:
        return replace(self, shared=None, conditions={})


@dataclass(frozen=True, kw_only=True)
class SiteRecord(JsonRecord):
    """The whole of leaderboard.json."""

    format: int
    includes_text: bool
    link: str | None = None
    has_sources: bool = False
    """Whether its folder has a sources.txt, in which the owner credits the texts that it quotes."""
    rules: int
    """The version of the rules that gave its intervals and ranks."""
    pages: int
    """The version of its pages' wording."""
    audits: list[SiteTable]
