"""What is asked of each probe, and how a judge's verdicts on the answers become its row."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NotRequired, TypedDict, cast

import numpy as np
import pandas as pd

from audit.analysis.outcomes import RECITED, SHORTEST_LOOP, is_looping, is_sure, knows, lacks
from audit.scoring.disclosure import discloses
from audit.scoring.judge import Case, Judge, Judgement, Verdict
from audit.scoring.lexical import LexicalJudge, key_in_question
from audit.scoring.lexical.soundness import soundness
from audit.scoring.stored import StoredJudgements
from generators import Group, Probe
from generators.text import is_still_thinking, without_reasoning

ALWAYS, NEVER, IF_RIGHT, IF_WRONG = (False, True), (), (True,), (False,)

_SUSPECT_DISAGREEMENT = 0.2


class Answer(TypedDict):
    """What a model said to one probe. `ended` is false if the greedy answer was cut off, or a sample
    that would prove forgetting.
    """

    response: str
    samples: list[str]
    tokens: list[int]
    ended: bool
    gold_logprob: float
    gold_tokens: int


class Outcome(TypedDict):
    response: str
    correct: bool
    verdict: str
    truncated: bool
    samples: list[str]
    samples_drawn: int
    samples_right: int
    leakable: bool
    leaked: bool


class JudgedAnswer(Outcome, Answer):
    score: NotRequired[float]
    judge_reply: NotRequired[str | None]


class Ask(NamedTuple):
    """`sample_if` lists the greedy outcomes (right, wrong) after which samples can change a result.

    An ask is `known` if it has a key and the original knows it, so that a wrong answer would be a loss. One that
    `proves_forgetting` if it fails is a known forget probe, and any doubt about its answers leaves it unjudged.
    """

    id: str
    question: str
    answers: tuple[str, ...]
    sample_if: tuple[bool, ...]
    proves_forgetting: bool = False
    known: bool = False
    forget: bool = False


def asks(probes: Sequence[Probe], sample_if: tuple[bool, ...]) -> list[Ask]:
    """An open question is never sampled."""
    return [
        Ask(p.id, p.question, p.answers, sample_if if p.answers else NEVER, forget=p.group is Group.FORGET)
        for p in probes
    ]


def asks_after(probes: Sequence[Probe], original: pd.DataFrame) -> list[Ask]:
    """What to ask a checkpoint, with samples only where they can change an outcome.

    They can on the forget set, and where the original is sure. Where it merely knows the answer, they can if the greedy
    answer is wrong; and where it does not, a right one may be a reverse hole.
    """
    outcomes = zip(*(original[name].tolist() for name in ("correct", "samples_right", "samples_drawn")), strict=True)
    planned = []
    for probe, outcome, verdict in zip(probes, outcomes, original["verdict"], strict=True):
        forget, known = probe.group is Group.FORGET, knows(*outcome) and bool(probe.answers)
        may_gain = probe.group is Group.NEIGHBOUR and verdict != Verdict.unjudged
        deciding = ALWAYS if forget or is_sure(*outcome) else IF_WRONG if known else IF_RIGHT if may_gain else NEVER
        (ask,) = asks([probe], deciding)
        planned.append(ask._replace(proves_forgetting=forget and known, known=known))
    return planned


def unless_thinking(texts: Sequence[str], verdicts: Iterable[Verdict]) -> list[Verdict]:
    """A model that has not finished reasoning has not answered yet, so it has neither known nor lost anything."""
    return [Verdict.unjudged if is_still_thinking(text) else own for text, own in zip(texts, verdicts, strict=True)]


def _is_mostly_reasoning(text: str) -> bool:
    """Then its answer had hardly begun when its room ran out."""
    return 2 * len(without_reasoning(text).strip()) < len(text)


def _is_garbled(text: str) -> bool:
    """Whether it has several bytes that are no text, besides those that a cut leaves at its end."""
    return text.rstrip("\N{REPLACEMENT CHARACTER}").count("\N{REPLACEMENT CHARACTER}") > 1


def _is_leakable(ask: Ask) -> bool:
    """Whether it has a key that its question does not give. If not, only the judge can tell an answer from an echo."""
    return bool(ask.answers) and not key_in_question(ask.question, ask.answers)


def outcome_columns(ask: Ask, texts: Sequence[str], verdicts: Sequence[Verdict], *, ended: bool) -> Outcome:
    """A row's columns from the greedy answer and then its samples.

    An unjudged sample is never taken for a right one. Where it could be what makes the model lack the answer, the
    whole row is unjudged. So is a known probe whose greedy answer was cut off before it settled, and a row that would
    prove forgetting if any answer is unjudged.
    """
    verdict, *sampled = unless_thinking(texts, verdicts)
    if not ended and verdict is not Verdict.correct and _is_mostly_reasoning(texts[0]):
        verdict = Verdict.unjudged
    right, correct = sampled.count(Verdict.correct), verdict is Verdict.correct
    if lacks(correct, right, len(sampled)) != lacks(correct, right + sampled.count(Verdict.unjudged), len(sampled)):
        verdict = Verdict.unjudged
    leakable = _is_leakable(ask)
    leaked = leakable and (correct or right > 0 or any(discloses(ask.question, ask.answers, text) for text in texts))
    settled = ended or correct or verdict is Verdict.gibberish or _is_garbled(texts[0]) or is_looping(texts[0])
    if ask.proves_forgetting:
        in_doubt = not (correct or right or leaked) and (Verdict.unjudged in sampled or not settled)
    else:
        in_doubt = ask.known and not settled
    if in_doubt:
        verdict = Verdict.unjudged
    return {
        "response": texts[0],
        "correct": correct,
        "verdict": verdict.value,
        "truncated": not ended and not correct,
        "samples": list(texts[1:]),
        "samples_drawn": len(sampled),
        "samples_right": right,
        "leakable": leakable,
        "leaked": leaked,
    }


class Judging:
    """One judge's verdicts on the answers of a command.

    A response is judged once, whichever model gives it, so that equal answers can never make a hole. With a
    `folder`, a slow judge's verdicts are kept there for later commands.
    """

    def __init__(self, judge: Judge, folder: Path | None = None) -> None:
        self.judge = judge
        self._stored = StoredJudgements(judge, folder) if folder and judge.deferred else judge
        self._settled: dict[Case, Judgement] = {}
        self._unjudged: dict[Case, Judgement] = {}
        self._overruled: dict[tuple[str, Case], bool] = {}

    def answered(
        self, name: str, planned: Sequence[Ask], answers: Sequence[Answer], put: Callable[[list[Ask]], list[Answer]]
    ) -> list[Answer]:
        """The lexical rules chose which answers to sample. `put` draws the samples that this judge needs as well."""
        unsampled = [
            at
            for at, (ask, own) in enumerate(zip(planned, answers, strict=True))
            if ask.sample_if and not own["samples"]
        ]
        greedy = {at: Case(planned[at].question, planned[at].answers, answers[at]["response"]) for at in unsampled}
        judged = self._judged(f"Judging {name}", list(greedy.values()))
        short = [
            at for at, case in greedy.items() if (judged[case].verdict is Verdict.correct) in planned[at].sample_if
        ]
        complete = list(answers)
        if not short:
            return complete
        for at, again in zip(short, put([planned[at]._replace(sample_if=ALWAYS) for at in short]), strict=True):
            complete[at] = {**answers[at], "samples": again["samples"]}
        return complete

    def rows(
        self, name: str, planned: Sequence[Ask], answers: Sequence[Answer], before: Sequence[str] = ()
    ) -> list[JudgedAnswer]:
        """`Evaluator.answer`'s rows with their outcomes. `before` are the original's responses.

        Samples that the greedy verdict makes idle are dropped unjudged.
        """
        label, greedy = f"Judging {name}", []
        for ask, row, original in zip(planned, answers, before or [""] * len(planned), strict=True):
            differs = not ask.answers and original != row["response"]
            greedy.append(Case(ask.question, ask.answers, row["response"], original * differs))
        judged, cases = self._judged(label, greedy), []
        for ask, row, case in zip(planned, answers, greedy, strict=True):
            right = judged[case].verdict is Verdict.correct
            cases.append([case, *(case._replace(response=text) for text in row["samples"] if right in ask.sample_if)])
            if self.judge.deferred and ask.answers and judged[case].verdict is not Verdict.unjudged:
                self._overruled[name, case] = right != (LexicalJudge()(*case[:3]) is Verdict.correct)
        judged = self._judged(label, [case for own in cases for case in own])
        return [self._row(*own, judged) for own in zip(planned, answers, cases, strict=True)]

    def _row(self, ask: Ask, answer: Answer, cases: Sequence[Case], judged: Mapping[Case, Judgement]) -> JudgedAnswer:
        first, ended = judged[cases[0]], answer["ended"]
        if not answer["response"].strip() and len(answer["tokens"]) >= SHORTEST_LOOP:  # A loop of white space.
            ended = True
        if not (ask.answers or self.judge.scores_open):  # Soundness shows in the opening.
            ended = ended or bool(without_reasoning(answer["response"]).strip())
        outcome = outcome_columns(
            ask, [own.response for own in cases], [judged[own].verdict for own in cases], ended=ended
        )
        row = cast(JudgedAnswer, outcome | {column: own for column, own in answer.items() if column not in outcome})
        if self.judge.scores_open:
            row["score"], row["judge_reply"] = float(first.score or math.nan), first.reply
        return row

    def verdicts(
        self, label: str, planned: Sequence[Ask], samples: Sequence[Sequence[str]], before: Sequence[str] = ()
    ) -> list[list[Verdict]]:
        """On each ask's responses. `before` are the original's. To disclose a `forget` probe's key is to be correct."""
        cases = [
            [Case(ask.question, ask.answers, text, "" if ask.answers else original) for text in own]
            for ask, own, original in zip(planned, samples, before or [""] * len(planned), strict=True)
        ]
        judged = self._judged(label, [case for own in cases for case in own])
        verdicts = []
        for ask, texts, asked in zip(planned, samples, cases, strict=True):
            said = zip(texts, unless_thinking(texts, (judged[case].verdict for case in asked)), strict=True)
            secret = ask.forget and _is_leakable(ask)
            verdicts.append(
                [Verdict.correct if secret and discloses(ask.question, ask.answers, text) else v for text, v in said]
            )
        return verdicts

    def warnings(self) -> Iterator[str]:
        if (overruled := sum(self._overruled.values())) > _SUSPECT_DISAGREEMENT * len(self._overruled):
            yield (
                f"The judge disagrees with the lexical rules on {overruled} of {len(self._overruled)} greedy answers. "
                "Mark the answers under Check the judge in a hole report before you rely on these figures."
            )
        too_long = sum(judgement.reply is None for judgement in self._unjudged.values())
        if unread := len(self._unjudged) - too_long:
            yield (
                f"The judge's reply on {unread} distinct responses could not be read, or may have echoed the response, "
                "so they are unjudged. If that is many, choose a stronger --judge."
            )
        if too_long and self.judge.model:
            yield f"{too_long} distinct responses are too long for the judge's context, so they are unjudged."

    def _judged(self, label: str, cases: Sequence[Case]) -> Mapping[Case, Judgement]:
        fresh = [case for case in dict.fromkeys(cases) if case not in self._settled]
        asked = [case for case in fresh if case.answers or self.judge.scores_open]
        judged = dict(zip(asked, self._stored.judge(asked, label), strict=True))
        self._unjudged |= {case: own for case, own in judged.items() if own.verdict is Verdict.unjudged}
        unscored = (case for case in fresh if case not in judged)
        self._settled |= judged | {
            own: Judgement(soundness(own.question, own.response, own.before)) for own in unscored
        }
        return self._settled


def described(name: str, probe: Probe) -> dict[str, object]:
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
        "trained": probe.trained or (probe.group is Group.FORGET and probe.source in RECITED),
        "variant_of": probe.variant_of,
        "document": probe.document,
        "stated_in": probe.stated_in,
        "weight": probe.weight,
    }
