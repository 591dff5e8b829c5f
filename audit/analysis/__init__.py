"""Per-probe rows -> outcomes, rates and intervals. Pure functions: nothing here reads a file or runs a model."""

from audit.analysis.outcomes import ORIGINAL, knows, lacks, mark_outcomes
from audit.analysis.summary import summarise

__all__ = ["ORIGINAL", "knows", "lacks", "mark_outcomes", "summarise"]
