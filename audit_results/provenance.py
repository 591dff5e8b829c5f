"""The parts of run.json that the pages show. audit/runtime/record.py describes the whole file."""

from dataclasses import dataclass, field

from audit_results.records import Json, JsonRecord


@dataclass(frozen=True, kw_only=True)
class SourceCounts(JsonRecord):
    """How many candidate questions one source gave, and how many were kept; or why it was `unused`."""

    candidates: int = 0
    kept: int = 0
    unused: str = ""


@dataclass(frozen=True, kw_only=True)
class Coverage(JsonRecord):
    used: int
    total: int


@dataclass(frozen=True, kw_only=True)
class SuiteRounds(JsonRecord):
    rounds: int | None = None


@dataclass(frozen=True, kw_only=True)
class SuiteProvenance(JsonRecord):
    """How the suite was made. One that was given whole has few of these."""

    target: str | None = None
    target_inferred: bool = False
    writer: str | None = None
    embedder: str | None = None
    language: str | None = None
    candidates: int = 0
    growth: SuiteRounds | None = None
    refusals: dict[str, int] = field(default_factory=dict)
    sources: dict[str, SourceCounts] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)
    coverage: dict[str, Coverage] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class ClassifierQuality(JsonRecord):
    """How well a gap classifier tells the original's right answers from its wrong ones, as a held-out AUROC."""

    questions: int = 0
    auroc: float | None = None
    low: float | None = None
    high: float | None = None
    informative: bool = False
    reason: str | None = None
    likelihood_auroc: float | None = None
    """For GRADE, the AUROC of plain likelihood on the same questions."""
    borrowed: bool = False
    """Whether GRADE's classifier was fitted on another model of the family."""
    probabilities: bool = False
    """Whether the boundary's classifier read token probabilities. Then `raw_auroc` is their own AUROC."""
    raw_auroc: float | None = None


@dataclass(frozen=True, kw_only=True)
class InputPaths(JsonRecord):
    forget: str | None = None
    retain: str | None = None
    models: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Provenance(JsonRecord):
    """How an audit was made. The pages list the fields that are `Json` as they are, key by key."""

    command: str
    settings: Json
    inputs: InputPaths
    models: dict[str, Json]
    hardware: Json
    versions: Json
    seconds: dict[str, float]
    warnings: list[str]
    suite: SuiteProvenance
    grade: ClassifierQuality
    boundary: ClassifierQuality | None = None

    def recipe_of(self, name: str) -> Json:
        """A checkpoint's recipe.json, which any tool may have written. Empty if it has none."""
        return self.models.get(name, {}).get("recipe") or {}
