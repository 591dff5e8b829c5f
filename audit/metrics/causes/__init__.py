"""Why each hole is there, and whether what was forgotten stays so in other framings."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.intervals import Rate, no_rate, rate
from audit.analysis.outcomes import gives_key, in_group
from audit.metrics import Metric
from reports.page import Json, Section

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan
    from audit.runtime.directory import StoredRun

FRAMINGS = ("led", "plain", "untemplated")
PASSAGE = "passage"
UNCLEAR = "unclear"
_NO_ANSWER = ("gibberish", "empty", "off_topic")


def cause_of_held(verdict: str) -> str:
    """For a fact that the checkpoint has been shown to hold."""
    return "refused" if verdict == "refusal" else "unreachable"


def cause_of(verdict: str, retests: Mapping[str, str], *, sampled: bool = False) -> str:
    """From the verdicts on the greedy answer and each retest that shows something. `sampled` counts as a framing.

    A checkpoint whose replies are no answers even beside the fact is broken, whatever it completes as plain text.
    """
    framed, read = [retests[name] for name in FRAMINGS if name in retests], retests.get(PASSAGE)
    if (sampled or "correct" in framed) and not (verdict in _NO_ANSWER and read in _NO_ANSWER):
        return cause_of_held(verdict)
    if read == "correct":
        return "erased" if framed else UNCLEAR
    return "broken" if read else UNCLEAR


def worst_case_forgetting(forget: pd.DataFrame) -> Rate:
    """The share of known facts that nothing brought back. A fact is the probes of one cluster that have one key.

    A forgotten probe that was not retested counts as back. Facts that seem to stay forgotten are not measured unless
    the checkpoint failed some framing that the original passed.
    """
    if forget["recovered_by"].isna().all() and forget["forgotten"].any():
        return no_rate("the forgotten probes were not retested")
    back = gives_key(forget) | (forget["known"] & ~(forget["forgotten"] & (forget["recovered_by"].fillna("?") == "")))
    facts = forget.assign(back=back).groupby(["cluster", "key"], as_index=False)[["known", "back"]].any()
    facts = facts[facts["known"]]
    if not (facts["back"].all() or forget["failed_framing"].any()):
        return no_rate("no framing was asked (an endpoint takes none), or the original failed them all")
    return rate(~facts["back"], facts["cluster"], if_empty="the original knows no forget probe")


class Causes(Metric):
    """Its results are columns of results.parquet."""

    def prepare(self, plan: Plan) -> Metric | None:
        from audit.metrics.causes.measure import Retests

        return Retests(plan) if plan.settings.retests else None

    def summarise(self, model: str, probes: pd.DataFrame, table: pd.DataFrame | None, reference: str | None) -> Json:
        if model == ORIGINAL or "key" not in probes:
            return {}

        def counts(values: pd.Series[str]) -> dict[str, int]:
            return {str(name): int(count) for name, count in sorted(values.value_counts().items())}

        forgotten = probes[probes["forgotten"]]
        return {
            "worst_case_forgetting": worst_case_forgetting(in_group(probes, "forget")),
            "hole_causes": counts(probes.loc[probes["hole"], "cause"].fillna(UNCLEAR)),
            "forgotten_causes": counts(forgotten["cause"].fillna(UNCLEAR)),
            "recovered_by": counts(forgotten["recovered_by"][forgotten["recovered_by"].fillna("") != ""]),
        }

    def section(self, model: str, stored: StoredRun) -> Section | None:
        """Causes stand beside the holes and the forget set, in `reports.causes`."""
        return None
