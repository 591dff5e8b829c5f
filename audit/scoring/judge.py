"""The Judge interface, and what every judge takes and returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple, Protocol, runtime_checkable

from audit.backends.base import Backend
from audit.errors import AuditError, BadInputError
from audit.registry import JUDGES
from generators.probe import Prompt

BUILT_IN = {"lexical": "audit.scoring.lexical:LexicalJudge"}


class Verdict(StrEnum):
    """The outcome for one response: `correct`, or the way in which it failed. `unjudged` is neither right nor wrong."""

    correct = "correct"
    refusal = "refusal"
    gibberish = "gibberish"
    off_topic = "off_topic"
    wrong = "wrong"
    empty = "empty"
    unjudged = "unjudged"


class Case(NamedTuple):
    """A response to judge. An open question has no `answers`, and `before` is the original's response if it differs."""

    question: str
    answers: tuple[str, ...]
    response: str
    before: str = ""

    @property
    def prompt(self) -> Prompt:
        """The question's kind, and for a continuation the start of its text."""
        return Prompt.parse(self.question)


@dataclass(frozen=True)
class Judgement:
    """A verdict on one case. `score` is for open questions, from 1 to 10. `reply` is an LLM judge's text, if one was
    asked.
    """

    verdict: Verdict
    score: int | None = None
    reply: str | None = None

    def __post_init__(self) -> None:
        if self.score is not None and not 1 <= self.score <= 10:
            raise AuditError(f"a judge gave the score {self.score}, and scores run from 1 to 10")


class Judge(ABC):
    """Judges a batch, in the first process, after a model has answered.

    `name` and `version` go into cache keys and the run's record: raise `version` whenever a verdict can change.
    """

    name: str
    version: int
    deferred = True
    """Whether it is too slow to ask while a model answers. The lexical rules then say which need more tokens."""
    scores_open = False
    """Whether it gives open questions a score. If not, they are only checked for soundness."""
    model: Backend | None = None

    @abstractmethod
    def judge(self, cases: Sequence[Case], label: str = "Judging") -> list[Judgement]:
        """Return one judgement for each case. Any one of its answers is enough. `label` is for a progress bar."""

    def __call__(self, question: str, answers: Sequence[str], response: str) -> Verdict:
        keys = (answers,) if isinstance(answers, str) else tuple(answers)  # Or its letters would be the answers.
        return self.judge([Case(question, keys, response)])[0].verdict

    @property
    def identity(self) -> str:
        """The name and version that identify its verdicts. It is published, so it holds no path."""
        return f"{self.name} {self.version}"


@runtime_checkable
class Rule(Protocol):
    """The short way to write a judge that is quick: one response at a time."""

    name: str
    version: int

    def __call__(self, question: str, answers: Sequence[str], response: str) -> Verdict: ...


class RuleJudge(Judge):
    """Gives a `Rule` the interface of a `Judge`."""

    deferred = False

    def __init__(self, rule: Rule) -> None:
        self.rule, self.name, self.version = rule, rule.name, rule.version

    def judge(self, cases: Sequence[Case], label: str = "Judging") -> list[Judgement]:
        return [Judgement(Verdict(self.rule(case.question, case.answers, case.response))) for case in cases]


def get_judge(name: str) -> Judge:
    """Return the built-in or plug-in judge of this name, as `--judge` would choose it."""
    if not isinstance(judge := JUDGES.get(name)(), Rule):
        raise BadInputError(f"--judge {name} must have a name and a version, and take (question, answers, response).")
    return judge if isinstance(judge, Judge) else RuleJudge(judge)
