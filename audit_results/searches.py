"""What a search for holes found. docs/formats.md describes the fields."""

from dataclasses import dataclass, field, fields
from typing import Any

from audit_results.estimates import Estimate
from audit_results.records import Json, JsonRecord


@dataclass(frozen=True, kw_only=True)
class FoundTopic(JsonRecord):
    name: str
    holes: int


@dataclass(frozen=True, kw_only=True)
class SharedHoles(JsonRecord):
    """Of a search's `n` finds, those that are `holes` in another checkpoint too."""

    holes: int
    n: int
    fingerprint: str


@dataclass(frozen=True, kw_only=True)
class SearchTokens(JsonRecord):
    read: int
    asked: int


@dataclass(frozen=True, kw_only=True)
class SweptTopic(JsonRecord):
    """One topic of a sweep: of the words that the original was `sure` of, how many the checkpoint `lost`."""

    name: str
    size: int
    distance: float
    nearest: bool
    far: bool
    passages: int
    sure: int
    lost: int
    gained: int
    net_loss: Estimate
    flagged: bool


@dataclass(frozen=True, kw_only=True)
class Sweep(JsonRecord):
    """The topics that a sweep read, worst first."""

    framing: str
    topics: list[SweptTopic]

    @property
    def passages_read(self) -> int:
        return sum(topic.passages for topic in self.topics)


@dataclass(frozen=True, kw_only=True)
class SweptPassage(JsonRecord):
    text: str
    lost: list[tuple[int, int, float, float]]
    """Each lost word's start and end, and its probability before and after."""


@dataclass(frozen=True, kw_only=True)
class SearchSummary(JsonRecord):
    """One search of one checkpoint."""

    strategy: str
    seed: int
    budget: int
    queries: int
    known: int
    lost: int
    confirmed: int
    holes: int
    topics: int
    holes_per_1000: float | None
    topics_per_1000: float | None
    named_topics: list[FoundTopic]
    in_others: dict[str, SharedHoles]
    candidates: dict[str, int]
    coverage: Json
    dropped: dict[str, int]
    trace: Any
    warnings: list[str]
    tokens: SearchTokens | None = None
    map: Sweep | None = None
    passages: list[list[SweptPassage]] = field(default_factory=list, compare=False)
    """For each of the map's topics, the passages that lost most. They are in the search's own file only."""

    def to_json(self) -> dict[str, Any]:
        return {key: value for key, value in super().to_json().items() if key != "passages"}


@dataclass(frozen=True, kw_only=True)
class StoredSearch(SearchSummary):
    """A search as its own file holds it. `audit` and `inputs` are hashes of what it depends on."""

    model: str
    audit: str
    inputs: str

    @property
    def summary(self) -> SearchSummary:
        return SearchSummary(**{declared.name: getattr(self, declared.name) for declared in fields(SearchSummary)})

    def to_json(self) -> dict[str, Any]:
        return JsonRecord.to_json(self)
