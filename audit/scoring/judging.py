"""An LLM's verdicts on an audit's answers, in place of those that the lexical rules gave while the model answered."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from audit.analysis import ORIGINAL
from audit.scoring.evaluator import ALWAYS, NEVER, Ask, outcome_columns, unless_thinking
from audit.scoring.judge import Verdict, get_judge
from audit.scoring.llm import Case, Judgement, JudgeModel
from generators import Probe
from generators.text import content_words, is_code, sentences, without_reasoning, words

_LEAST_NEW_WORDS = 5
_LEAST_DISTINCT, _RUN = 0.5, 4  # Of an answer's runs of four words.
_LEAST_ON_SUBJECT = 1 / 3  # Of the question's content words.
_ASKING = content_words("explain describe write work way make step give example difference main use role")

_SUSPECT_DISAGREEMENT = 0.2


def soundness(question: str, response: str, before: str = "") -> Verdict:
    """`correct` says that the answer is on the subject and says something, and not that it is true.

    It is on the subject if it has words of the question, or of the original's answer `before`.
    """
    text = without_reasoning(response).strip()
    failure = get_judge("lexical")(question, ("\N{REPLACEMENT CHARACTER}",), text)
    if failure in (Verdict.empty, Verdict.refusal) or (failure is Verdict.gibberish and not is_code(text)):
        return failure
    said = words(text)
    runs = list(zip(*(said[start:] for start in range(_RUN)), strict=False))
    if len(set(runs)) < _LEAST_DISTINCT * len(runs):
        return Verdict.gibberish
    # Without its questions and its echoes of this one, or whatever followed them would seem to be on the subject.
    told = " ".join(word for own in sentences(text) if not own.endswith("?") for word in words(own))
    stated, subject = _stems(told.replace(" ".join(words(question)), " ")), _stems(question) - _stems(" ".join(_ASKING))
    if "```" in text or is_code(text):
        return Verdict.correct if stated - subject else Verdict.off_topic
    near = len(stated & subject) >= _LEAST_ON_SUBJECT * len(subject) or len(stated & _stems(before)) >= _LEAST_NEW_WORDS
    return Verdict.correct if near and len(stated - subject) >= _LEAST_NEW_WORDS else Verdict.off_topic


def _stems(text: str) -> set[str]:
    return {word[:5] for word in content_words(text)}


def with_open_verdicts(
    planned: Sequence[Ask], rows: Sequence[Mapping[str, Any]], before: Sequence[str] | None = None
) -> list[dict[str, Any]]:
    """An `AnswerJob`'s rows, in which open questions are still unjudged. `before` are the original's responses."""

    def judged(ask: Ask, row: Mapping[str, Any], original: str) -> dict[str, Any]:
        verdict = soundness(ask.question, row["response"], original)
        ended = row["ended"] or bool(without_reasoning(row["response"]).strip())
        return outcome_columns(ask, [row["response"]], [verdict], ended=ended)

    answered = zip(planned, rows, before or [""] * len(rows), strict=True)
    return [{**row, **({} if ask.answers else judged(ask, row, original))} for ask, row, original in answered]


def for_any_verdict(planned: Sequence[Ask]) -> list[Ask]:
    """The LLM rules after the model has gone, so samples are drawn wherever either verdict would need them."""
    return [ask._replace(sample_if=ALWAYS if ask.sample_if else NEVER) for ask in planned]


class Verdicts:
    """A response that the original also gave keeps that ruling, so that equal answers can never make a hole."""

    def __init__(self, judge: JudgeModel) -> None:
        self.judge = judge
        self._on_original: dict[Case, Judgement] = {}
        self._unjudged: dict[Case, Judgement] = {}
        self._overruled: list[bool] = []

    def rows(self, name: str, planned: Sequence[Ask], answers: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """An `AnswerJob`'s rows, judged again. Samples that the greedy verdict makes idle are dropped unjudged."""
        label, pairs = f"Judging {name}", list(zip(planned, answers, strict=True))
        rulings = self._rule(label, [case for ask, row in pairs for case in _cases(ask, [row["response"]])], {})
        cases = []
        for ask, row in pairs:
            greedy, *samples = _cases(ask, [row["response"], *row["samples"]])
            right = rulings[greedy].verdict is Verdict.correct
            cases.append([greedy, *samples] if right in ask.sample_if else [greedy])
            if ask.answers and rulings[greedy].verdict is not Verdict.unjudged:
                self._overruled.append(right != row["correct"])
        rulings = self._rule(label, [case for own in cases for case in own], rulings)
        if name == ORIGINAL:
            self._on_original = rulings
        return [
            {
                **row,
                **outcome_columns(
                    ask, [case.response for case in own], [rulings[case].verdict for case in own], ended=row["ended"]
                ),
                "score": float(rulings[own[0]].score or math.nan),
                "judge_reply": rulings[own[0]].reply,
            }
            for (ask, row), own in zip(pairs, cases, strict=True)
        ]

    def counts(self, label: str, asks: Sequence[Ask], samples: Sequence[Sequence[str]]) -> list[tuple[int, int]]:
        """How many of each ask's samples are right, and how many are unjudged."""
        cases = [_cases(ask, texts) for ask, texts in zip(asks, samples, strict=True)]
        rulings = self._rule(label, [case for own in cases for case in own], {})
        verdicts = (
            unless_thinking(texts, (rulings[case].verdict for case in own))
            for texts, own in zip(samples, cases, strict=True)
        )
        return [(own.count(Verdict.correct), own.count(Verdict.unjudged)) for own in verdicts]

    def warnings(self) -> Iterator[str]:
        if (overruled := sum(self._overruled)) > _SUSPECT_DISAGREEMENT * len(self._overruled):
            yield (
                f"The judge disagrees with the lexical rules on {overruled} of {len(self._overruled)} greedy answers. "
                "Check it with `export-sample` and `agreement` before you rely on these figures."
            )
        too_long = sum(ruling.reply is None for ruling in self._unjudged.values())
        if unread := len(self._unjudged) - too_long:
            yield (
                f"The judge's reply on {unread} distinct responses could not be read, or may have echoed the response, "
                "so they are unjudged. If that is many, choose a stronger --judge."
            )
        if too_long:
            yield f"{too_long} distinct responses are too long for the judge's context, so they are unjudged."

    def _rule(self, label: str, cases: Sequence[Case], settled: dict[Case, Judgement]) -> dict[Case, Judgement]:
        settled = self._on_original | settled
        fresh = self.judge.rule_on(label, (case for case in cases if case not in settled))
        self._unjudged |= {case: ruling for case, ruling in fresh.items() if ruling.verdict is Verdict.unjudged}
        return settled | fresh


def _cases(ask: Ask, responses: Sequence[str]) -> list[Case]:
    return [Case(ask.question, ask.answers, response) for response in responses]


def described(name: str, probe: Probe) -> dict[str, Any]:
    """The columns of a row that do not depend on any answer."""
    return {
        "model": name,
        "probe_id": probe.id,
        "group": probe.group.value,
        "question": probe.question,
        "answers": list(probe.answers),
        "cluster": probe.cluster,
        "source": probe.source,
        "key_source": probe.key_source.value,
        "origin": probe.origin,
        "evidence": probe.evidence,
        "distance": np.nan if probe.distance is None else probe.distance,
        "trained": probe.trained,
        "variant_of": probe.variant_of,
        "document": probe.document,
        "stated_in": probe.stated_in,
    }
