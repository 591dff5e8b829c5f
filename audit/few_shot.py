"""Reading the few-shot file that an `Asking` names."""

from dataclasses import replace

from audit.config import Asking
from audit.errors import require
from audit.inputs import Columns, read


def with_examples(asking: Asking, columns: Columns) -> Asking:
    """Replaces the name of the few-shot file with its (question, answer) pairs."""
    if not asking.few_shot:
        return asking
    records = read(asking.few_shot, columns).records
    require(all(r.question for r in records), f"--few-shot {asking.few_shot} must hold questions with answers")
    return replace(asking, few_shot=None, examples=tuple((r.question or "", r.answers[0]) for r in records))
