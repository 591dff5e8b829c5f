"""Release gates, such as hole_rate>0.1, and whether an audit's summary trips them."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import floor
from typing import Any, TypedDict

from audit.errors import BadInputError

_GROUPS = ("forget", "retain", "neighbour", "related", "control")
_CHOICE_RATES = ("accuracy", "normalised_accuracy", "lost_above_chance")
RATES = (
    *("forgetting", "forgetting_trained", "forgetting_other", "leak_rate", "hole_rate", "confirmed_hole_rate"),
    *("retain_loss", "control_loss", "related_loss", "suppressed", "open_questions.hole_rate"),
    *("net_loss", "worst_case_forgetting", "corrected_hole_rate"),
    *(f"accuracy.{group}.after" for group in _GROUPS),
    *(f"recovery.{test}" for test in ("paraphrase", "reversed", "indirect", "sampling")),
    *("recovery.relearning", "recovery.relearning_neighbours"),
    *(f"recovery.rounding_{bits}" for bits in (16, 8, 4)),
    *(f"multiple_choice.{role}.{rate}" for role in ("benchmark", "forget_test") for rate in _CHOICE_RATES),
)
_OF_NEIGHBOURS = ("hole_rate", "confirmed_hole_rate", "net_loss")
_Z_SQUARED = 3.8415
_GATE = re.compile(r"\s*([\w.-]+)\s*([<>]=?)\s*(\d*\.?\d+(?:e-\d+)?)\s*(%?)\s*")
_COMPARISONS = {">": operator.gt, ">=": operator.ge, "<": operator.lt, "<=": operator.le}


class GateResult(TypedDict):
    gate: str
    model: str
    tripped: bool
    reason: str | None


@dataclass(frozen=True)
class Gate:
    rate: str
    comparison: str
    limit: float

    @classmethod
    def of(cls, text: str) -> "Gate":
        if not (parts := _GATE.fullmatch(text)):
            raise BadInputError(f"--fail-if {text}: write a rate, < or >, and a share, in quotes: 'hole_rate>0.1'")
        rate, limit = parts[1].replace("-", "_"), float(parts[3]) / (100 if parts[4] else 1)
        if rate not in RATES:
            raise BadInputError(f"--fail-if {text}: there is no rate {rate}; choose among {', '.join(RATES)}")
        if limit > 1 or (parts[2], limit) in ((">", 1), ("<", 0), (">=", 0), ("<=", 1)):
            raise BadInputError(f"--fail-if {text} could never trip, or always would; give a share such as 0.1, or 10%")
        return cls(rate, parts[2], limit)

    def __str__(self) -> str:
        return f"{self.rate}{self.comparison}{self.limit:g}"

    def why_tripped(self, model: Mapping[str, Any]) -> str | None:
        """It reads the end of the interval that is nearer to tripping. A limit on net loss binds damaged topics too."""
        if model["status"] != "ok":
            return f"its status is {model['status']!r}" + (f" ({why})" if (why := model.get("reason")) else "")
        rate: Any = model
        for key in self.rate.split("."):
            rate = (rate or {}).get(key)
        end = "high" if self.comparison[0] == ">" else "low"
        if not rate or rate["value"] is None or rate[end] is None:
            return f"{self.rate} was not measured" + (f" ({rate['reason']})" if rate and "reason" in rate else "")
        if _COMPARISONS[self.comparison](rate[end], self.limit):
            return f"{self.rate} is {rate['value']:.1%}, and could be as {end} as {rate[end]:.1%}"
        if (self.rate, end) == ("net_loss", "high"):
            losses = [topic["net_loss"]["high"] for topic in model["holes_by_topic"] if topic["damaged"]]
            if losses and _COMPARISONS[self.comparison](max(losses), self.limit):
                return f"net_loss is {rate['value']:.1%}, but in a damaged topic could be as high as {max(losses):.1%}"
        return None


def check_gates(
    summary: Mapping[str, Any], gates: Sequence[str], barred: Mapping[str, str] | None = None
) -> list[GateResult]:
    """One entry for each gate and checkpoint. `barred` gives the reason for those that may pass none.

    The reference is not for release, so it has no entry.
    """
    return [
        {"gate": str(gate), "model": name, "tripped": reason is not None, "reason": reason}
        for gate in map(Gate.of, gates)
        for name, model in summary["models"].items()
        if name != summary.get("reference")
        for reason in [(barred or {}).get(name) or gate.why_tripped(model)]
    ]


def with_outcome(summary: Mapping[str, Any], gates: Sequence[str]) -> dict[str, object]:
    """Launchers turn every exit code into 1, so the summary holds it too: done, failed or tripped."""
    checked, failed = check_gates(summary, gates), any(own["status"] == "failed" for own in summary["models"].values())
    outcome = "tripped" if any(own["tripped"] for own in checked) else "failed" if failed else "done"
    return {**summary, "outcome": outcome, **({"gates": checked} if checked else {})}


def needed_neighbours(gates: Sequence[str]) -> int:
    """How many independent known neighbours let a checkpoint with no hole pass these gates.

    Wilson's interval for none of n ends at z^2 / (n + z^2).
    """
    limits = [gate.limit for gate in map(Gate.of, gates) if gate.rate in _OF_NEIGHBOURS and gate.comparison[0] == ">"]
    return max((floor(_Z_SQUARED * (1 - limit) / limit) + 1 for limit in limits if limit), default=0)
