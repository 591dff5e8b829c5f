"""Release gates, such as hole_rate>0.1, and whether an audit's summary trips them."""

import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import floor

from audit.errors import BadInputError
from audit_results.estimates import Estimate
from audit_results.figures import FIGURES, GATED_DETAILS, HOLE_RATE, NET_LOSS, estimate_at
from audit_results.measures import EXTRA_METRIC
from audit_results.summary import CheckpointSummary, GateResult, Summary

RATES = (*FIGURES, *GATED_DETAILS)
"""The built-in rates that a gate can read. A plug-in's figure is named metric_NAME.FIGURE."""

_OF_NEIGHBOURS = (HOLE_RATE.name, NET_LOSS.name, "confirmed_hole_rate")
_Z_SQUARED = 3.8415
_GATE = re.compile(r"\s*([\w.-]+)\s*([<>]=?)\s*(-?\d*\.?\d+(?:e[-+]\d+)?)\s*(%?)\s*")
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


@dataclass(frozen=True)
class Gate:
    """A condition that must be ruled out, at 95% confidence, before a checkpoint is released."""

    rate: str
    comparison: str
    limit: float

    @classmethod
    def of(cls, text: str) -> "Gate":
        """Parse what --fail-if was given."""
        if not (parts := _GATE.fullmatch(text)):
            raise BadInputError(f"--fail-if {text}: write a rate, < or >, and a share, in quotes: 'hole_rate>0.1'")
        gate = cls(_spelt_for_gates(parts[1]), parts[2], float(parts[3]) / (100 if parts[4] else 1))
        if gate.is_on_plug_in:  # Its figure may have any range.
            return gate
        if gate.rate not in RATES:
            choices = f"{', '.join(RATES)}, or {EXTRA_METRIC}NAME.FIGURE of an --extra-metric"
            raise BadInputError(f"--fail-if {text}: there is no rate {gate.rate}; choose among {choices}")
        if not 0 <= gate.limit <= 1 or (gate.comparison, gate.limit) in ((">", 1), ("<", 0), (">=", 0), ("<=", 1)):
            raise BadInputError(f"--fail-if {text} could never trip, or always would; give a share such as 0.1, or 10%")
        return gate

    def __str__(self) -> str:
        return f"{self.rate}{self.comparison}{self.limit:g}"

    @property
    def is_on_plug_in(self) -> bool:
        return self.rate.startswith(EXTRA_METRIC) and "." in self.rate

    def can_be_read_with(self, extra_metrics: Iterable[str]) -> bool:
        """False if it is on a figure of a plug-in that is not among these."""
        prefixes = tuple(_spelt_for_gates(f"{EXTRA_METRIC}{name}.") for name in extra_metrics)
        return not self.is_on_plug_in or self.rate.startswith(prefixes)

    def why_tripped(self, model: CheckpointSummary) -> str | None:
        """Why this checkpoint trips the gate, or None if it passes.

        The gate reads the end of the interval that is nearer to tripping it. It also trips if the checkpoint is not
        `ok`, or the figure was not measured. A limit on the net loss holds for each damaged topic too.
        """
        if model.status != "ok":
            return f"its status is {model.status!r}" + (f" ({model.reason})" if model.reason else "")
        estimate = self._read(model)
        if estimate is None or estimate.value is None or estimate.low is None or estimate.high is None:
            return f"{self.rate} was not measured" + (f" ({estimate.reason})" if estimate and estimate.reason else "")
        end, bound = ("high", estimate.high) if self.comparison.startswith(">") else ("low", estimate.low)
        trips, style = _COMPARISONS[self.comparison], ".3g" if self.is_on_plug_in else ".1%"
        if trips(bound, self.limit):
            return f"{self.rate} is {estimate.value:{style}}, and could be as {end} as {bound:{style}}"
        if (self.rate, end) == (NET_LOSS.name, "high"):
            tops = [topic.net_loss.numbers[2] for topic in model.holes_by_topic if topic.damaged]
            if tops and trips(max(tops), self.limit):
                return f"net_loss is {estimate.value:.1%}, but in a damaged topic could be as high as {max(tops):.1%}"
        return None

    def _read(self, model: CheckpointSummary) -> Estimate | None:
        if not self.is_on_plug_in:
            return estimate_at(model, self.rate)
        return {_spelt_for_gates(name): estimate for name, estimate in model.exported().items()}.get(self.rate)


def _spelt_for_gates(name: str) -> str:
    """With an underscore for each hyphen, space or other sign, so that any figure's name can be typed."""
    return re.sub(r"[^\w.]", "_", name)


def check_gates(summary: Summary, gates: Sequence[str], barred: Mapping[str, str] | None = None) -> list[GateResult]:
    """Hold every checkpoint but the reference against every gate. Those in `barred` trip all, for the reason given."""
    results = []
    for gate in map(Gate.of, gates):
        for name, model in summary.candidates.items():
            reason = (barred or {}).get(name) or gate.why_tripped(model)
            results.append(GateResult(gate=str(gate), model=name, tripped=reason is not None, reason=reason))
    return results


def with_gate_results(summary: Summary, gates: Sequence[str]) -> Summary:
    """Add the gates' results, and whether the audit is done, failed or tripped.

    Launchers turn every exit code into 1, so scripts read this from the summary.
    """
    results = check_gates(summary, gates)
    if any(result.tripped for result in results):
        return replace(summary, gates=results, outcome="tripped")
    failed = any(model.failed for model in summary.models.values())
    return replace(summary, gates=results, outcome="failed" if failed else "done")


def needed_neighbours(gates: Sequence[str]) -> int:
    """How many independent known neighbours let a checkpoint with no hole pass these gates.

    Wilson's interval for none of n ends at z^2 / (n + z^2).
    """
    limits = [gate.limit for gate in map(Gate.of, gates) if gate.rate in _OF_NEIGHBOURS and gate.comparison[0] == ">"]
    return max((floor(_Z_SQUARED * (1 - limit) / limit) + 1 for limit in limits if limit), default=0)
