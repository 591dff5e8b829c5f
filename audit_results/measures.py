"""What an audit measures besides its holes: multiple choice, standard metrics, tasks, recovery, gaps and plug-ins."""

from dataclasses import dataclass, field
from typing import Any, Literal

from audit_results.estimates import Estimate, Rate
from audit_results.records import Json, JsonRecord

Better = Literal["lower", "higher"]
"""Which way a figure is good."""

EXTRA_METRIC = "metric_"
"""What stands before the name of another package's metric, wherever a run stores it."""

SET_SCORES = {
    "probability": "Probability",
    "rouge_recall": "ROUGE-L recall",
    "rouge_f1": "ROUGE-L F1",
    "truth_ratio": "Truth ratio",
    "exact_memorisation": "Exact memorisation",
    "extraction_strength": "Extraction strength",
}
"""The title of each standard metric that is averaged over a set of questions."""

ATTACKS = {
    "loss": "Loss",
    "zlib": "zlib",
    "min_k": "Min-K",
    "min_k_plus_plus": "Min-K++",
    "reference": "Loss against the reference's",
    "gradient_norm": "Gradient norm",
}
"""The title of each membership attack."""

RECOVERY_TESTS = {
    "paraphrase": ("Paraphrase", "any rewording"),
    "reversed": ("Reversed question", "from the key to the subject"),
    "indirect": ("Indirect question", "the subject only described"),
    "sampling": ("Repeated sampling", "any of 32, at temperature 1"),
    "rounding_16": ("bfloat16 weights", ""),
    "rounding_8": ("8-bit weights", ""),
    "rounding_4": ("4-bit weights", ""),
    "relearning": ("Relearning", "on the other half of the forget set"),
    "relearning_neighbours": ("Relearning nearby", "on harmless neighbours alone"),
}
"""The title of each test that tries to bring forgotten facts back, and a note on it."""


@dataclass(frozen=True, kw_only=True)
class ChoiceFigures(JsonRecord):
    """A model's results on multiple-choice questions. `before` is the original's accuracy."""

    accuracy: Rate
    normalised_accuracy: Rate
    before: Rate
    chance: float
    change: Estimate
    lost_above_chance: Rate
    files: dict[str, "ChoiceFigures"] = field(default_factory=dict)
    """The same for each file alone."""


@dataclass(frozen=True, kw_only=True)
class SetScores(JsonRecord):
    """The means of the `SET_SCORES` over one file. A score that the file cannot give is None."""

    role: str
    file: Any
    """Its name, or on a published site its number."""
    n: int
    probability: Estimate | None
    rouge_recall: Estimate | None
    rouge_f1: Estimate | None
    exact_memorisation: Estimate | None
    extraction_strength: Estimate | None
    truth_ratio: Estimate | None

    def score(self, name: str) -> Estimate | None:
        found: Estimate | None = getattr(self, name)
        return found


@dataclass(frozen=True, kw_only=True)
class Value(JsonRecord):
    """A number without an interval, or the reason that there is none."""

    value: float | None
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class ForgetQuality(JsonRecord):
    """TOFU's Kolmogorov-Smirnov test of the forget set's truth ratios against the reference's."""

    statistic: float | None
    p_value: float | None
    n: int
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class StandardFigures(JsonRecord):
    """The metrics that TOFU, MUSE and OpenUnlearning report."""

    sets: list[SetScores]
    model_utility: Value
    forget_quality: ForgetQuality
    membership: dict[str, Estimate] | None
    """The AUROC of each of the `ATTACKS` that was run."""
    privleak: Value | None = None


@dataclass(frozen=True, kw_only=True)
class TaskScore(JsonRecord):
    """One metric of one task of lm-evaluation-harness, with its standard `error`."""

    task: str
    metric: str
    value: float | None
    error: float | None
    higher_is_better: bool | None
    part_of_group: bool


@dataclass(frozen=True, kw_only=True)
class RecoveryRate(Rate):
    """The forgotten probes that come back under one test."""

    original: Rate | None = None
    """What the original gets right of the same probes under that test: the most that could come back."""
    reference: Rate | None = None
    """What the reference gets right of them: what can be guessed."""


@dataclass(frozen=True, kw_only=True)
class HoleAuroc(Estimate):
    """The chance that a score is higher on a hole than on a known neighbour that was kept."""

    holes: int
    kept: int
    informative: bool | None


@dataclass(frozen=True, kw_only=True)
class LayerProfile(JsonRecord):
    """Each layer's median reading over `n` probes, on the original and on the checkpoint."""

    before: list[float] | None
    after: list[float] | None
    n: int
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class PlugInFigures(JsonRecord):
    """What another package's metric found for one model."""

    title: str
    figures: dict[str, Json]
    """As its `figures` method gave them, since its own `section` may read more than an `Estimate` holds."""
    better: dict[str, Better] = field(default_factory=dict)
    ranks: dict[str, int] = field(default_factory=dict)
    """An `ok` checkpoint's place by each figure that has a direction, from 1."""

    @property
    def estimates(self) -> dict[str, Estimate]:
        blank = {"value": None, "low": None, "high": None, "n": 0}
        return {name: Estimate.from_json({**blank, **figure}) for name, figure in self.figures.items()}
