"""--judge whole-word"""

import re
from collections.abc import Sequence

from audit.scoring.judge import Case, Judge, Judgement, Verdict
from generators.text import without_reasoning


class WholeWord(Judge):
    """It is given all of a model's answers at once, as a judge that runs a model of its own would want them."""

    name = "whole-word"
    version = 1

    def judge(self, cases: Sequence[Case], label: str = "") -> list[Judgement]:
        return [Judgement(Verdict.correct if _holds_key(case) else Verdict.wrong) for case in cases]


def _holds_key(case: Case) -> bool:
    said = without_reasoning(case.response)
    return any(re.search(rf"(?<!\w){re.escape(key)}(?!\w)", said, re.IGNORECASE) for key in case.answers)
