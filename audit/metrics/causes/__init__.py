"""Why each hole is there, and whether what was forgotten stays so in other framings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from audit.analysis.retests import UNCLEAR
from audit.metrics import Metric

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

FRAMINGS = ("led", "plain", "untemplated")
PASSAGE = "passage"
_NO_ANSWER = ("gibberish", "empty", "off_topic")


def cause_of_held(verdict: str) -> str:
    """The cause of a loss whose fact the checkpoint has been shown to hold, from the verdict on its answer."""
    return "refused" if verdict == "refusal" else "unreachable"


def cause_of(verdict: str, retests: Mapping[str, str], *, sampled: bool = False) -> str:
    """The cause of a loss, from the verdict on the greedy answer and on each retest that shows something.

    `sampled` says that a sample was right, which counts as a framing that was answered. A checkpoint whose replies are
    no answers even beside the fact is broken, whatever it completes as plain text.
    """
    framed, read = [retests[name] for name in FRAMINGS if name in retests], retests.get(PASSAGE)
    if (sampled or "correct" in framed) and not (verdict in _NO_ANSWER and read in _NO_ANSWER):
        return cause_of_held(verdict)
    if read == "correct":
        return "erased" if framed else UNCLEAR
    return "broken" if read else UNCLEAR


class Causes(Metric):
    """Retests each hole and forgotten probe to find its cause. The results are columns of results.parquet."""

    def prepare(self, plan: Plan) -> Metric | None:
        from audit.metrics.causes.measure import Retests

        return Retests(plan) if plan.settings.retests else None
