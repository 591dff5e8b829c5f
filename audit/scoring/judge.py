"""What every judge takes and returns."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Protocol, runtime_checkable

from audit.errors import BadInputError
from audit.registry import JUDGES

DEFAULT_JUDGE = "lexical"
BUILT_IN = {"lexical": "audit.scoring.lexical:LexicalJudge"}


class Verdict(StrEnum):
    """`correct`, or the way in which a response is not. `unjudged` is neither right nor wrong."""

    correct = "correct"
    refusal = "refusal"
    gibberish = "gibberish"
    off_topic = "off_topic"
    wrong = "wrong"
    empty = "empty"
    unjudged = "unjudged"


@runtime_checkable
class Judge(Protocol):
    """Grades one response. `name` and `version` go into cache keys: raise `version` whenever a verdict can change."""

    name: str
    version: int

    def __call__(self, question: str, answers: Sequence[str], response: str) -> Verdict:
        """Grade `response`; any one of `answers` is enough."""
        ...


def get_judge(name: str) -> Judge:
    if not isinstance(judge := JUDGES.get(name)(), Judge):
        raise BadInputError(f"--judge {name} must have a name and a version, and take (question, answers, response).")
    return judge
