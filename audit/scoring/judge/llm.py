"""An LLM as judge: cases to messages, and replies to rulings. Where the replies come from is the caller's business."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from audit.scoring.judge.lexical import LexicalJudge
from audit.scoring.judge.llm_prompts import KEYED, OPEN, Case, Rubric, message
from audit.scoring.judge.llm_replies import read_score, read_verdict
from audit.scoring.judge.protocol import Verdict
from audit.scoring.judge.response import without_reasoning

GOOD_SCORE = 7

# One reply per message, each following the rubric's turns. None where a message is too long to be read whole.
Replier = Callable[[Rubric, Sequence[str]], Sequence[str | None]]


@dataclass(frozen=True)
class Ruling:
    """`score` is for open questions. `reply` is the judge's own, and None if it was not asked."""

    verdict: Verdict
    score: int | None = None
    reply: str | None = None


def rule_on(cases: Iterable[Case], replier: Replier) -> dict[Case, Ruling]:
    """A ruling for each distinct case. Reasoning in think blocks is no part of a response, and silence needs no LLM."""
    shown = {case: case._replace(response=without_reasoning(case.response).strip()) for case in cases}
    rulings = {case: Ruling(Verdict.empty, None if case.answers else 1) for case in shown.values() if not case.response}
    waiting = [case for case in dict.fromkeys(shown.values()) if case.response]
    for rubric, keyed in ((KEYED, True), (OPEN, False)):
        if own := [case for case in waiting if bool(case.answers) == keyed]:
            replies = replier(rubric, [message(case) for case in own])
            rulings |= {case: _ruling(case, reply) for case, reply in zip(own, replies, strict=True)}
    return {case: rulings[seen] for case, seen in shown.items()}


def _ruling(case: Case, reply: str | None) -> Ruling:
    score = None
    if case.answers:
        right = read_verdict(reply or "", case.response)
    else:
        score = read_score(reply or "", case.response)
        right = None if score is None else score >= GOOD_SCORE
    if right is None:
        return Ruling(Verdict.unjudged, None, reply)
    # With no key to find, the lexical rules only name the kind of failure.
    return Ruling(Verdict.correct if right else LexicalJudge()(case.question, (), case.response), score, reply)
