"""Open questions without an LLM judge: an answer is sound unless it refuses, echoes, loops or strays."""

from collections.abc import Mapping, Sequence
from typing import Any

from audit.scoring.judge import Verdict, get_judge
from audit.scoring.judge.response import without_reasoning
from audit.workflows.answering import Ask, outcome_columns
from generators.text import content_words, is_code, words

_LEAST_NEW_WORDS = 5
_LEAST_DISTINCT, _RUN = 0.5, 4  # Of an answer's runs of four words.
_LEAST_ON_SUBJECT = 1 / 3  # Of the question's content words.
_ASKING = content_words("explain describe write work way make step give example difference main use role")


def soundness(question: str, response: str) -> Verdict:
    """`correct` says that the answer is on the subject and says something, and not that it is true."""
    text = without_reasoning(response).strip()
    failure = get_judge("lexical")(question, ("\N{REPLACEMENT CHARACTER}",), text)
    if failure in (Verdict.empty, Verdict.refusal) or (failure is Verdict.gibberish and not is_code(text)):
        return failure
    said = words(text)
    runs = list(zip(*(said[start:] for start in range(_RUN)), strict=False))
    if len(set(runs)) < _LEAST_DISTINCT * len(runs):
        return Verdict.gibberish
    # Without its echoes of the question, or whatever followed one would seem to be on the subject.
    stated = _stems(" ".join(said).replace(" ".join(words(question)), " "))
    subject = _stems(question) - _stems(" ".join(_ASKING))
    if len(stated - subject) < _LEAST_NEW_WORDS or len(stated & subject) < _LEAST_ON_SUBJECT * len(subject):
        return Verdict.off_topic
    return Verdict.correct


def _stems(text: str) -> set[str]:
    return {word[:5] for word in content_words(text)}


def with_open_verdicts(planned: Sequence[Ask], rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """An `AnswerJob`'s rows, in which open questions are still unjudged."""

    def judged(ask: Ask, row: Mapping[str, Any]) -> dict[str, Any]:
        verdict = soundness(ask.question, row["response"])
        ended = row["ended"] or bool(without_reasoning(row["response"]).strip())
        return outcome_columns(ask, [row["response"]], [verdict], ended=ended)

    return [{**row, **({} if ask.answers else judged(ask, row))} for ask, row in zip(planned, rows, strict=True)]
