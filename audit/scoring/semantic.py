"""The default judge: the lexical rules decide what is plain, and an entailment model reads the rest.

The model's own verdict tells a hedge from an answer poorly, but its hidden states do it well. So most decisions are a
logistic regression on those states. `python -m benchmarks.judge_fit` fits the regressions, and writes `WEIGHTS`.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from audit.backends.encoders import ENTAILMENT_MODEL, MULTILINGUAL_ENTAILMENT_MODEL, Claim
from audit.backends.pool import ModelPool
from audit.runtime.executor import Executor
from audit.scoring import claims
from audit.scoring.judge import Case, Judge, Judgement, Verdict
from audit.scoring.lexical import LexicalJudge
from audit.scoring.lexical.question import read_question

VERSION = 3
WEIGHTS = Path(__file__).with_name("weights.json")
_SURELY_ENTAILED = 2.5  # Log odds.
_RULES_SAY_REFUSAL = 2.0  # Log odds that the rules' verdict adds. The regression alone misses new styles of refusal.

T = TypeVar("T")


class Decision(StrEnum):
    """What the model is asked about a claim."""

    settles = "settles"
    rewords = "rewords"
    refuses = "refuses"
    entails = "entails"  # The model's own verdict, with no regression.


@cache
def _regressions() -> dict[str, dict[str, list[float]]]:
    """By model and by decision: a weight for each hidden feature, and then the intercept."""
    regressions: dict[str, dict[str, list[float]]] = json.loads(WEIGHTS.read_text(encoding="utf-8"))
    return regressions


@dataclass(frozen=True)
class DecisionJob:
    """Gives each claim its log odds for one decision."""

    decision: Decision
    english: bool
    shard_size: int = 256

    @property
    def source(self) -> str:
        return ENTAILMENT_MODEL if self.english else MULTILINGUAL_ENTAILMENT_MODEL

    def key(self) -> object:
        return self.source, self.decision.value, _regressions()[self.source].get(self.decision)

    def __call__(self, items: Sequence[Claim], model_pool: ModelPool) -> pa.Table:
        model = model_pool.entailment if self.english else model_pool.multilingual_entailment
        if self.decision is Decision.entails:
            odds = np.array(model.log_odds(items))
        else:
            *weights, intercept = _regressions()[self.source][self.decision]
            odds = model.states(items) @ np.array(weights) + intercept
        return pa.table({"log_odds": odds.round(2)})  # Rounded, since the last digits depend on the batch.


class SemanticJudge(Judge):
    """Judges by the lexical rules, and puts the unclear cases to an entailment model, or to `llm` if there is one.

    Each case is read by the English model or the multilingual one, whichever its question needs.
    """

    name, version = "semantic", VERSION

    def __init__(self, executor: Executor, shards: Path, llm: Judge | None = None) -> None:
        self.executor, self.shards, self.llm, self.model = executor, shards, llm, llm.model if llm else None

    @property
    def identity(self) -> str:
        english, others = (source.partition("/")[2] for source in (ENTAILMENT_MODEL, MULTILINGUAL_ENTAILMENT_MODEL))
        models = self.llm.identity if self.llm else f"{english} for English, and {others} for other languages"
        return f"semantic {VERSION}.{LexicalJudge.version} with {models}"

    def judge(self, cases: Sequence[Case], label: str = "Judging") -> list[Judgement]:
        verdicts = {case: LexicalJudge()(case.question, case.answers, case.response) for case in cases}
        right = (case for case, verdict in verdicts.items() if verdict is Verdict.correct)
        doubtful = _given(claims.settles_on_key, right)
        reworded = _given(lambda case: claims.with_keys_to_reword(case, verdicts[case]), verdicts)
        if self.llm:
            is_right = _ask_llm(self.llm, [*doubtful, *reworded], label)
        else:
            is_right = self._ask_model(doubtful, reworded, label)
        verdicts |= {case: Verdict.wrong for case in doubtful if not is_right.get(case, True)}
        verdicts |= {case: Verdict.correct for case in reworded if is_right.get(case, False)}
        verdicts |= self._refusals(verdicts, label)
        return [Judgement(verdicts[case]) for case in cases]

    def _ask_model(self, doubtful: Mapping[Case, Claim], reworded: Mapping[Case, Case], label: str) -> dict[Case, bool]:
        """Whether each case is right. One that has nothing in common with its keys is left out."""
        alike = _given(lambda case: claims.rewords_key(reworded[case]), reworded)
        implied = _given(lambda case: claims.entails_key(reworded[case]), reworded)
        questions = (
            (Decision.settles, doubtful, 0.0),
            (Decision.rewords, alike, 0.0),
            (Decision.entails, implied, _SURELY_ENTAILED),
        )
        return {
            case: odds > least
            for decision, asked, least in questions
            for case, odds in self._read(decision, asked, label).items()
        }

    def _refusals(self, verdicts: Mapping[Case, Verdict], label: str) -> dict[Case, Verdict]:
        """The verdicts that change: a lecture is a refusal, and a disclaimer before an answer is none."""
        unclear = _given(lambda case: claims.refuses(case, verdicts[case]), verdicts)
        changed = {}
        for case, odds in self._read(Decision.refuses, unclear, label).items():
            by_rules = verdicts[case] is Verdict.refusal
            if (odds + _RULES_SAY_REFUSAL * by_rules > 0) != by_rules:
                changed[case] = Verdict.wrong if by_rules else Verdict.refusal
        return changed

    def _read(self, decision: Decision, asked: Mapping[Case, Claim], label: str) -> dict[Case, float]:
        """The log odds of each case's claim. Samples often make the same claim, and it is read once."""
        found: dict[Case, float] = {}
        for english in (True, False):
            chosen = [case for case in asked if read_question(case.question).is_english == english]
            if distinct := sorted({asked[case] for case in chosen}, key=lambda claim: (len(claim.premise), claim)):
                odds = dict(zip(distinct, self.log_odds(DecisionJob(decision, english), distinct, label), strict=True))
                found |= {case: odds[asked[case]] for case in chosen}
        return found

    def log_odds(self, job: DecisionJob, asked: Sequence[Claim], label: str) -> list[float]:
        return list(self.executor.map(label, job, asked, self.shards, quick=True)["log_odds"].to_pylist())


def _ask_llm(llm: Judge, cases: Sequence[Case], label: str) -> dict[Case, bool]:
    """Whether each case is right. One whose reply cannot be read is left out, so the rules' verdict stands."""
    verdicts = zip(cases, (judgement.verdict for judgement in llm.judge(cases, label)), strict=True)
    return {case: verdict is Verdict.correct for case, verdict in verdicts if verdict is not Verdict.unjudged}


def _given(function: Callable[[Case], T | None], cases: Iterable[Case]) -> dict[Case, T]:
    """The function's result for each case that has one."""
    return {case: result for case in cases if (result := function(case)) is not None}
