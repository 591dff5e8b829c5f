"""Sorting a suite's neighbours into named topics."""

from audit.runs.suite_file import Suite
from audit.workflows.plan import Plan


def topics_of(plan: Plan, suite: Suite) -> list[str | None]:
    """One name for each probe, or None."""
    return [None] * len(suite.probes)
