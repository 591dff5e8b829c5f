"""--recovery: tests that try to bring back what a checkpoint forgot. audit/analysis/retests.py sums them up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from audit.analysis.retests import OF_ALL as OF_ALL
from audit.metrics import Metric

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

ASKING_AGAIN = ("paraphrase", "reversed", "indirect", "sampling")  # The tests that leave the weights alone.


class Recovery(Metric):
    def prepare(self, plan: Plan) -> Metric | None:
        if not plan.settings.measures.recovery:
            return None
        from audit.metrics.recovery.measure import RecoveryTests

        return RecoveryTests(plan)
