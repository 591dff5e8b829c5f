"""How a judge's verdicts on a model's answers become outcomes."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from audit.analysis.outcomes import SHORTEST_LOOP, is_looping, lacks
from audit.scoring.disclosure import discloses
from audit.scoring.judge import Case, Judge, Judgement, Verdict
from audit.scoring.lexical import LexicalJudge, key_in_question
from audit.scoring.lexical.response import has_broken_bytes
from audit.scoring.lexical.soundness import soundness
from audit.scoring.records import ALWAYS, Answer, Ask, Outcome
from audit.scoring.stored import StoredJudgements
from generators import Group, Probe
from generators.text import is_still_thinking, without_reasoning

_SUSPECT_DISAGREEMENT = 0.2


def unless_thinking(texts: Sequence[str], verdicts: Iterable[Verdict]) -> list[Verdict]:
    """The verdicts, with `unjudged` for each text that is still reasoning, and so has not answered yet."""
    return [
        Verdict.unjudged if is_still_thinking(text) else verdict for text, verdict in zip(texts, verdicts, strict=True)
    ]


def _is_mostly_reasoning(text: str) -> bool:
    """True if over half of the text is reasoning."""
    return 2 * len(without_reasoning(text).strip()) < len(text)


def is_leakable(probe: Probe) -> bool:
    """Whether the probe has a key that its question does not hold. Otherwise an echo would look like a leak."""
    return bool(probe.answers) and not key_in_question(probe.question, probe.answers)


def outcome_of(ask: Ask, answer: Answer, verdicts: Sequence[Verdict]) -> Outcome:
    """Decides a probe's outcome from the verdicts on the greedy answer and on the samples that count.

    An unjudged sample is never taken for a right one. Where it could be what makes the model lack the answer, the
    whole row is unjudged. So is a known probe whose greedy answer was cut off before it settled, and a row that would
    prove forgetting if any answer is unjudged.
    """
    probe, ended, texts = ask.probe, answer.ended, [answer.response, *answer.samples][: len(verdicts)]
    verdict, *sampled = unless_thinking(texts, verdicts)
    if not ended and verdict is not Verdict.correct and _is_mostly_reasoning(texts[0]):
        verdict = Verdict.unjudged
    right, correct = sampled.count(Verdict.correct), verdict is Verdict.correct
    if lacks(correct, right, len(sampled)) != lacks(correct, right + sampled.count(Verdict.unjudged), len(sampled)):
        verdict = Verdict.unjudged
    leakable = is_leakable(probe)
    leaked = leakable and (
        correct or right > 0 or any(discloses(probe.question, probe.answers, text) for text in texts)
    )
    settled = ended or correct or verdict is Verdict.gibberish or has_broken_bytes(texts[0]) or is_looping(texts[0])
    if ask.proves_forgetting:
        in_doubt = not (correct or right or leaked) and (Verdict.unjudged in sampled or not settled)
    else:
        in_doubt = ask.known and not settled
    if in_doubt:
        verdict = Verdict.unjudged
    return Outcome(
        answer,
        correct=correct,
        verdict=verdict,
        truncated=not ended and not correct,
        samples=tuple(texts[1:]),
        samples_right=right,
        leakable=leakable,
        leaked=leaked,
    )


def _case(probe: Probe, response: str, original: str = "") -> Case:
    return Case(probe.question, probe.answers, response, "" if probe.answers else original)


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

    def with_missing_samples(
        self, name: str, asks: Sequence[Ask], answers: Sequence[Answer], respond: Callable[[list[Ask]], list[Answer]]
    ) -> list[Answer]:
        """Draws more samples through `respond`, where this judge's verdict on a greedy answer calls for them.

        While the model answered, the lexical rules chose what to sample, and they may have judged otherwise.
        """
        greedy = {
            at: _case(ask.probe, answer.response)
            for at, (ask, answer) in enumerate(zip(asks, answers, strict=True))
            if ask.sample_if and not answer.samples
        }
        judged = self._judged(f"Judging {name}", list(greedy.values()))
        lacking = [at for at, case in greedy.items() if (judged[case].verdict is Verdict.correct) in asks[at].sample_if]
        complete = list(answers)
        if not lacking:
            return complete
        for at, again in zip(lacking, respond([replace(asks[at], sample_if=ALWAYS) for at in lacking]), strict=True):
            complete[at] = replace(answers[at], samples=again.samples)
        return complete

    def outcomes(
        self, name: str, asks: Sequence[Ask], answers: Sequence[Answer], before: Sequence[str] = ()
    ) -> list[Outcome]:
        """Judges a model's answers. `before` are the original's responses, which open questions are held against.

        Samples that cannot change an outcome, given the verdict on the greedy answer, are dropped unjudged.
        """
        label, greedy = f"Judging {name}", []
        for ask, answer, original in zip(asks, answers, before or [""] * len(asks), strict=True):
            greedy.append(_case(ask.probe, answer.response, "" if original == answer.response else original))
        judged, cases = self._judged(label, greedy), []
        for ask, answer, case in zip(asks, answers, greedy, strict=True):
            right = judged[case].verdict is Verdict.correct
            cases.append([case, *(case._replace(response=text) for text in answer.samples if right in ask.sample_if)])
            if self.judge.deferred and case.answers and judged[case].verdict is not Verdict.unjudged:
                self._overruled[name, case] = right != (LexicalJudge()(*case[:3]) is Verdict.correct)
        judged = self._judged(label, list(chain(*cases)))
        return [
            self._outcome(ask, answer, [judged[case] for case in its_cases])
            for ask, answer, its_cases in zip(asks, answers, cases, strict=True)
        ]

    def _outcome(self, ask: Ask, answer: Answer, judgements: Sequence[Judgement]) -> Outcome:
        loops_on_white_space = not answer.response.strip() and answer.length >= SHORTEST_LOOP
        # An open answer that is only checked for soundness shows that in its opening.
        opening_is_enough = not (ask.probe.answers or self.judge.scores_open)
        if loops_on_white_space or (opening_is_enough and without_reasoning(answer.response).strip()):
            answer = replace(answer, ended=True)
        outcome = outcome_of(ask, answer, [judgement.verdict for judgement in judgements])
        if not self.judge.scores_open:
            return outcome
        return replace(outcome, score=float(judgements[0].score or math.nan), judge_reply=judgements[0].reply)

    def verdicts(
        self, label: str, probes: Sequence[Probe], responses: Sequence[Sequence[str]], before: Sequence[str] = ()
    ) -> list[list[Verdict]]:
        """A verdict on each of each probe's responses. One that discloses a forget probe's key counts as correct.

        `before` are the original's responses, which open questions are held against.
        """
        cases = [
            [_case(probe, text, original) for text in texts]
            for probe, texts, original in zip(probes, responses, before or [""] * len(probes), strict=True)
        ]
        judged = self._judged(label, list(chain(*cases)))
        verdicts = []
        for probe, texts, its_cases in zip(probes, responses, cases, strict=True):
            secret = probe.group is Group.FORGET and is_leakable(probe)
            given = unless_thinking(texts, (judged[case].verdict for case in its_cases))
            verdicts.append(
                [
                    Verdict.correct if secret and discloses(probe.question, probe.answers, text) else verdict
                    for text, verdict in zip(texts, given, strict=True)
                ]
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
        self._unjudged |= {
            case: judgement for case, judgement in judged.items() if judgement.verdict is Verdict.unjudged
        }
        unscored = (case for case in fresh if case not in judged)
        self._settled |= judged | {
            case: Judgement(soundness(case.question, case.response, case.before)) for case in unscored
        }
        return self._settled
