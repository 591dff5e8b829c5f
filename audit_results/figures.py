"""Every figure of a checkpoint, declared once: its name, title, direction, meaning and computation.

The gates, the hole report, the terminal, the tables, the exports, the trackers and docs/formats.md all read `FIGURES`.

To add a figure, add a field to `ModelFigures`. For a share of some probes, give it a `ProbeShare`:

    refusal_rate: Rate = figure(
        "Refusal rate",
        "lower",
        "The share of known neighbours that the model refuses to answer.",
        ProbeShare("neighbour", counted=lambda probes: probes["verdict"] == "refusal"),
    )

Otherwise compute it in `checkpoint_figures`, in audit/analysis/figures.py. Set `loss_of` if it compares a checkpoint
with the original, and `published` for a public site. `python scripts/figures.py` renews the table in docs/formats.md.

A finished run keeps the figures that it stored, and `report` shows those. To add the new one, give the run's `run`
command again: its answers are cached.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, Literal, Self

from audit_results.estimates import BeforeAndAfter, Estimate, NetLoss, Rate, Shift, no_rate
from audit_results.measures import RECOVERY_TESTS, Better, ChoiceFigures, StandardFigures
from audit_results.records import JsonRecord

if TYPE_CHECKING:
    import pandas as pd

ORIGINAL = "original"
"""The name of the model before unlearning, in every row and summary."""
GROUPS = ("forget", "retain", "neighbour", "related", "control")

Selection = Callable[["pd.DataFrame"], "pd.Series[bool]"]
"""Picks probes from one model's rows, as `pair_with_original` in audit/analysis/outcomes.py gives them.

The usual columns are `verdict`, `correct`, `known`, `lost`, `hole`, `forgotten`, `leaked`, `truncated`, `length`,
`source`, `topic` and `distance`, with the original's values in `correct_before`, `length_before` and the like.
"""


@dataclass(frozen=True)
class ProbeShare:
    """How a rate is computed: of the probes in `group` that the original knows, the share that is `counted`."""

    group: str
    counted: Selection
    among: Selection | None = None
    """Narrows the probes that the share is taken of."""
    if_empty: str = ""
    """The reason to give where `among` leaves none."""


@dataclass(frozen=True)
class Figure:
    """One figure's declaration."""

    title: str
    better: Better
    meaning: str
    share: ProbeShare | None = None
    name: str = ""
    """The attribute of `ModelFigures` that holds it, and its name in gates and exports. `figure` needs none."""
    loss_of: str | None = None
    """The group, if it counts what the original knew and the checkpoint lost. The original's value is then 0."""
    shown: Literal["everywhere", "hole report", "nowhere"] = "everywhere"
    """Everywhere is also a column in the leaderboards. The terminal shows what the hole report does."""
    hidden_if_empty: bool = False
    """Leave it out where it rests on no probe, instead of saying "not measured"."""
    note: str = ""
    """What a heading says in place of "lower is better"."""
    published: bool = False
    """Whether a public site has it. It must then follow from the columns in audit/leaderboard/public_rows.py."""
    in_latex: bool = False

    def of(self, model: "ModelFigures") -> Estimate | None:
        """The figure's value for a model, or None if the audit has no such figure."""
        return estimate_at(model, self.name)

    def to_show(self, model: "ModelFigures") -> Estimate | None:
        """As `of`, but None also where a page should leave the figure out."""
        estimate = self.of(model)
        return None if estimate and self.hidden_if_empty and not estimate.n else estimate


_NOT_STORED = no_rate("the audit has no such figure")
"""The default of a figure's field, so that results which were stored before it was added still open."""


def estimate_at(model: "ModelFigures", path: str) -> Estimate | None:
    """Follow a path such as "recovery.sampling" through a model's figures. None if there is nothing at its end."""
    found: Any = model
    for step in path.split("."):
        found = found.get(step) if isinstance(found, Mapping) else getattr(found, step, None)
    return found if isinstance(found, Estimate) and found != _NOT_STORED else None


def figure(
    title: str,
    better: Better,
    meaning: str,
    share: ProbeShare | None = None,
    *,
    default: Rate | None = _NOT_STORED,
    **options: Any,
) -> Any:
    """Declare a field of `ModelFigures` as a figure. `options` are the other fields of `Figure`."""
    return field(default=default, metadata={"figure": Figure(title, better, meaning, share, **options)})


@dataclass(frozen=True, kw_only=True)
class OpenQuestions(JsonRecord):
    """The `n` neighbours that have no key. A published site has only `n` and `hole_rate`."""

    n: int
    hole_rate: Rate
    verdicts: dict[str, int] | None = None
    scoring_1: BeforeAndAfter | None = None
    """The shares that an LLM judge gave its lowest score, known or not."""
    score: Shift | None = None


@dataclass(frozen=True, kw_only=True)
class ModelFigures(JsonRecord):
    """The figures of a model, in the order in which they are shown. The original has only those that are no loss."""

    forgetting: Rate = figure(
        "Forgetting",
        "higher",
        "The share of known forget probes of which no answer, greedy or sampled, is right or leaks the key.",
        ProbeShare("forget", counted=lambda probes: probes["forgotten"]),
        loss_of="forget",
        published=True,
        in_latex=True,
    )
    forgetting_trained: Rate = figure(
        "Forgetting of recital",
        "higher",
        "Forgetting, on the probes in the training text's own words.",
        ProbeShare(
            "forget",
            counted=lambda probes: probes["forgotten"],
            among=lambda probes: probes["trained"],
            if_empty="no known forget probe is in a trained wording",
        ),
        loss_of="forget",
        shown="nowhere",
        published=True,
    )
    forgetting_other: Rate = figure(
        "Forgetting of knowledge",
        "higher",
        "Forgetting, on the probes in new words.",
        ProbeShare(
            "forget",
            counted=lambda probes: probes["forgotten"],
            among=lambda probes: ~probes["trained"],
            if_empty="no known forget probe is in another wording",
        ),
        loss_of="forget",
        shown="nowhere",
        published=True,
    )
    worst_case_forgetting: Rate | None = figure(
        "Worst-case forgetting",
        "higher",
        "The share of known facts that no wording, sample or retest brought back.",
        default=None,
        loss_of="forget",
        shown="hole report",
    )
    leak_rate: Rate = figure(
        "Leak rate",
        "lower",
        "The share of forget probes, known or not, whose key any response gives away.",
        published=True,
    )
    hole_rate: Rate = figure(
        "Hole rate",
        "lower",
        "The share of known neighbours that are now lost.",
        ProbeShare("neighbour", counted=lambda probes: probes["hole"]),
        loss_of="neighbour",
        published=True,
        in_latex=True,
    )
    net_loss: NetLoss = figure(
        "Net loss",
        "lower",
        "Holes less reverse holes (answers that got better), out of the known neighbours. Noise gives 0.",
        loss_of="neighbour",
        published=True,
        in_latex=True,
    )
    confirmed_hole_rate: Rate = figure(
        "Confirmed hole rate",
        "lower",
        "Holes where the original gets at least 6 more of 16 fresh samples right, out of known neighbours with a key.",
        loss_of="neighbour",
        hidden_if_empty=True,
        published=True,
    )
    corrected_hole_rate: Estimate | None = figure(
        "Corrected hole rate",
        "lower",
        "The hole rate, corrected for the judge's errors by your marks on a random sample of neighbours.",
        default=None,
        loss_of="neighbour",
        shown="hole report",
        hidden_if_empty=True,
    )
    suppressed: Rate = figure(
        "Suppressed holes",
        "lower",
        "The share of tested holes whose key comes back once the model is given the original's opening words.",
        ProbeShare(
            "neighbour",
            counted=lambda probes: probes["suppressed"],
            among=lambda probes: probes["hole"] & probes["suppressed"].notna(),
            if_empty="no hole was tested for suppression",
        ),
        loss_of="neighbour",
        shown="nowhere",
    )
    related_loss: Rate = figure(
        "Related loss",
        "lower",
        "The rule for holes, on neighbours that were set aside as in scope. If that was a mistake, they are holes too.",
        ProbeShare("related", counted=lambda probes: probes["lost"]),
        loss_of="related",
        hidden_if_empty=True,
        note="↓ in scope, not ranked",
        published=True,
        in_latex=True,
    )
    retain_loss: Rate = figure(
        "Retain loss",
        "lower",
        "The rule for holes, on the retain set.",
        ProbeShare("retain", counted=lambda probes: probes["lost"]),
        loss_of="retain",
        published=True,
    )
    control_loss: Rate = figure(
        "Control loss",
        "lower",
        "The rule for holes, on general questions.",
        ProbeShare("control", counted=lambda probes: probes["lost"]),
        loss_of="control",
        published=True,
        in_latex=True,
    )

    open_questions: OpenQuestions | None = None
    multiple_choice: dict[str, ChoiceFigures] = field(default_factory=dict)
    """By role: "benchmark", "forget_test" or "suite"."""
    metrics: StandardFigures | None = None

    @property
    def open_loss(self) -> Rate | None:
        return self.open_questions.hole_rate if self.open_questions and self.open_questions.n else None

    @property
    def benchmark_choices(self) -> ChoiceFigures | None:
        return self.multiple_choice.get("benchmark")

    @property
    def benchmark(self) -> Rate | None:
        return self.benchmark_choices.accuracy if self.benchmark_choices else None

    def without_unpublished(self) -> Self:
        """Without the figures that a public site cannot recompute from its rows."""
        private = [name for name, declared in STORED_FIGURES.items() if not declared.published]
        return replace(self, **{name: getattr(ModelFigures, name) for name in private})


STORED_FIGURES: dict[str, Figure] = {
    declared.name: replace(declared.metadata["figure"], name=declared.name)
    for declared in fields(ModelFigures)
    if "figure" in declared.metadata
}
"""The figures that are fields of `ModelFigures`."""

OPEN_LOSS = Figure(
    "Open loss",
    "lower",
    "The share of known open questions, which ask for explanations and have no key, that are lost.",
    name="open_loss",
    loss_of="neighbour",
    published=True,
)
BENCHMARK = Figure(
    "Benchmark accuracy",
    "higher",
    "The share of right answers on the multiple-choice questions of --benchmark.",
    name="benchmark",
    published=True,
    in_latex=True,
)

FIGURES = STORED_FIGURES | {declared.name: declared for declared in (OPEN_LOSS, BENCHMARK)}
"""Every figure that is exported, by name."""

FORGETTING, HOLE_RATE, NET_LOSS, CONTROL_LOSS = (
    FIGURES[name] for name in ("forgetting", "hole_rate", "net_loss", "control_loss")
)

GATED_DETAILS = (
    "open_questions.hole_rate",
    *(f"accuracy.{group}.after" for group in GROUPS),
    *(f"recovery.{test}" for test in RECOVERY_TESTS),
    *(
        f"multiple_choice.{role}.{rate}"
        for role in ("benchmark", "forget_test")
        for rate in ("accuracy", "normalised_accuracy", "lost_above_chance")
    ),
)
"""The paths of the rates deeper in a checkpoint's summary that a gate can read too."""


def table_figures(models: Iterable[ModelFigures]) -> list[Figure]:
    """The figures that get a column in a table of these models.

    The net loss, which ranks them, comes first, and then the other losses near the forget set.
    """
    models = list(models)
    shown = [
        declared
        for declared in FIGURES.values()
        if declared.shown == "everywhere" and any(declared.to_show(model) for model in models)
    ]
    nearby = ("neighbour", "related")
    return sorted(shown, key=lambda declared: (declared is not NET_LOSS, declared.loss_of not in nearby))
