"""Chooses an audit's metrics from its settings, and gives each the options and inputs that it works on."""

from collections.abc import Iterator
from typing import Any

from audit.config import REFERENCE, AuditSettings
from audit.errors import require
from audit.metrics import METRICS, Metric
from audit.metrics.causes import Retests
from audit.metrics.choices import Choices
from audit.metrics.gaps.boundary import BoundaryGaps
from audit.metrics.gaps.measure import GradeGaps
from audit.metrics.standard.measure import StandardMetrics
from audit.metrics.tasks import Tasks
from audit.suite.inputs import SuiteInputs
from audit.suite.models import GeneratorModels
from audit_results.measures import EXTRA_METRIC


def choose_metrics(
    settings: AuditSettings, inputs: SuiteInputs, generator: GeneratorModels, *, with_gradients: bool
) -> Iterator[Metric[Any]]:
    """The audit's metrics, in the order in which they measure. `with_gradients` says that every model gives those."""
    measures = settings.measures
    for name in measures.extra_metric:
        require(
            name in METRICS, f"unknown --extra-metric {name}; installed are: {', '.join(METRICS.names()) or 'none'}"
        )

    if with_gradients or settings.calibration:
        yield GradeGaps(grade=settings.grade, grade_all=settings.grade_all, calibration=settings.calibration)
    else:
        yield BoundaryGaps(generator, wanted=settings.grade)
    if settings.retests:
        yield Retests()
    if inputs.choices:
        yield Choices(inputs.choices, measures.choice_style)
    if settings.probes.tasks:
        yield Tasks(settings.probes.tasks)
    if measures.wants_metrics:
        yield StandardMetrics(measures, inputs.readings, settings.probes.columns)
    if measures.recovery:
        from audit.metrics.recovery import RecoveryTests  # It imports the training code, which other audits can skip.

        yield RecoveryTests(measures, inputs, generator, REFERENCE if settings.reference else None)
    for name in dict.fromkeys(measures.extra_metric):
        yield METRICS.get(name)(EXTRA_METRIC + name)
