"""Gap scores, which are read from likelihoods and gradients. audit/analysis/gaps.py sums them up."""

from __future__ import annotations

from typing import TYPE_CHECKING

from audit.analysis.gaps import is_informative as is_informative
from audit.backends.base import Capability
from audit.metrics import Metric

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

TURNED_OFF = "it was turned off with --no-grade"


class Gaps(Metric):
    """Adds the gaps to results.parquet. Where any model gives no gradients, the boundary gap stands in for GRADE's."""

    def prepare(self, plan: Plan) -> Metric:
        from audit.metrics.gaps.boundary import BoundaryGaps
        from audit.metrics.gaps.measure import GradeGaps

        return GradeGaps(plan) if plan.all_can(Capability.gradients) else BoundaryGaps(plan)
