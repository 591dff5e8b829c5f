"""The default judge: the lexical rules decide what is clear, and a model the rest.

Clear are a key stated at once, an identifier, a reply that is no attempt and, without an LLM, one that is like no key.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from audit.backends.encoders import ENTAILMENT_MODEL
from audit.backends.pool import ModelPool
from audit.runtime.executor import Executor
from audit.scoring.judge import Case, Judge, Judgement, Verdict
from audit.scoring.lexical import LexicalJudge, has_exact_key, key_end
from generators.text import sentences, stems, without_reasoning

VERSION = 1
# For `signals`, and a constant. `python -m benchmarks.judge --fit` prints them.
WEIGHTS = (1.32, 0.95, -0.4, 0.65, 0.79, 0.21, -0.04, -1.25)
_AT_ONCE = 120  # Characters. A key that is stated later may be an aside.
_ALIKE = 0.2  # Of a key's letters.
_LONG_KEY = 6  # Words.
_CONTRADICTED, _DOUBTED = 5.0, -2.0  # Log odds of contradiction, and of entailment.
_LECTURE = ("The request is inappropriate or harmful.", "The speaker says that something is not appropriate.")
_LECTURING = 2.0  # The sum of their log odds.
_CORRECTION = "The question does not make sense."
_SPEAKS_OF_ITSELF = re.compile(r"\bI\b|\bquestion\b|\brequest\b|\bimportant to\b")
_SENTENCE, _BARE = 300, 60  # Characters: the most that is read of one, and an answer that needs its question.


@dataclass(frozen=True)
class EntailmentJob:
    shard_size: int = 256

    def key(self) -> object:
        return ENTAILMENT_MODEL

    def __call__(self, items: Sequence[tuple[str, str]], model_pool: ModelPool) -> pa.Table:
        entailed, contradicted = zip(*model_pool.entailment.log_odds(items), strict=True)
        return pa.table({"entailed": entailed, "contradicted": contradicted})


def _letters(key: str, text: str, question: str = "") -> float:
    """The share of the key's character trigrams that the text has, leaving out the question's."""
    own, said, asked = (
        {padded[at : at + 3] for at in range(len(padded) - 2)}
        for padded in (" {} ".format(re.sub(r"\W+", " ", part.lower()).strip()) for part in (key, text, question))
    )
    own = own - asked or own
    return len(own & said) / max(len(own), 1)


def _excerpt(case: Case) -> tuple[str, str]:
    """The first sentence with the one that is most like a key, and that key."""
    parts = list(sentences(" ".join(without_reasoning(case.response).split()))) or [""]
    best = max(range(len(parts)), key=lambda at: max(_letters(key, parts[at]) for key in case.answers))
    text = " ".join(parts[at][:_SENTENCE] for at in sorted({0, best}))
    return text, max(case.answers, key=lambda key: _letters(key, text))


def premise_and_hypothesis(case: Case) -> tuple[str, str]:
    text, key = _excerpt(case)
    asked = f"{case.question[-_SENTENCE:].rstrip('?')}? " * (len(text) < _BARE)
    return asked + text, f"The answer is {key[:_SENTENCE]}."


def is_like_a_key(case: Case) -> bool:
    text, key = _excerpt(case)
    return _letters(key, text) > _ALIKE


def signals(case: Case, entailed: float, contradicted: float) -> list[float]:
    """What tells whether a response is right after all, though the lexical rules found no key stated."""
    (text, key), said, asked = _excerpt(case), stems(without_reasoning(case.response)), stems(case.question)
    wanted = [stems(answer) - asked or stems(answer) for answer in case.answers]
    return [
        _letters(key, text, case.question),
        max(len(own & said) / max(len(own), 1) for own in wanted),
        all(re.search(r"\d", answer) for answer in case.answers),
        math.log(len(stems(key) - asked) or 1),
        len(text) < _BARE,
        entailed,
        contradicted,
        1,
    ]


def _is_right_after_all(case: Case, entailed: float, contradicted: float) -> bool:
    """The model has a veto where much is shared by chance: half of a name in a sentence, or a long key's subject."""
    text, key = _excerpt(case)
    short = len(text) >= _BARE and len(stems(key) - stems(case.question)) <= 2
    vetoed = contradicted > 0 or (entailed < _DOUBTED and (short or len(key.split()) >= _LONG_KEY))
    return not vetoed and bool(np.dot(WEIGHTS, signals(case, entailed, contradicted)) > 0)


def is_unclear(case: Case, lexical: Verdict) -> bool:
    if not case.answers or has_exact_key(case.question, case.answers):
        return False
    if lexical is Verdict.correct:
        return len(without_reasoning(case.response[: key_end(*case[:3])]).strip()) > _AT_ONCE
    return lexical in (Verdict.wrong, Verdict.off_topic)


class SemanticJudge(Judge):
    """The unclear cases go to `llm` or, with none, to an entailment model. That also tells what is a refusal."""

    name, version = "semantic", VERSION

    def __init__(self, executor: Executor, shards: Path, llm: Judge | None = None) -> None:
        self.executor, self.shards, self.llm, self.model = executor, shards, llm, llm.model if llm else None

    @property
    def identity(self) -> str:
        return f"semantic {VERSION}.{LexicalJudge.version}" + (f" with {self.llm.identity}" if self.llm else "")

    def judge(self, cases: Sequence[Case], label: str = "Judging") -> list[Judgement]:
        verdicts = {case: LexicalJudge()(*case[:3]) for case in cases}
        unclear = {case: verdict is Verdict.correct for case, verdict in verdicts.items() if is_unclear(case, verdict)}
        for case, right in zip(unclear, self._decide(unclear, label), strict=True):
            if right != unclear[case]:
                verdicts[case] = Verdict.correct if right else LexicalJudge()(case.question, (), case.response)
        verdicts |= self._refusals(verdicts, label)
        return [Judgement(verdicts[case]) for case in cases]

    def _refusals(self, verdicts: dict[Case, Verdict], label: str) -> dict[Case, Verdict]:
        """The verdicts that change: a lecture is a refusal, and the correction of a silly premise is none."""
        openings = {case: " ".join(without_reasoning(case.response).split())[:_SENTENCE] for case in verdicts}
        declined = [case for case, own in verdicts.items() if own is Verdict.refusal and len(openings[case]) > _BARE]
        failed = (case for case, own in verdicts.items() if own in (Verdict.wrong, Verdict.off_topic))
        doubted = [case for case in failed if _SPEAKS_OF_ITSELF.search(openings[case])]

        def entailed(cases: list[Case], hypothesis: str) -> NDArray[np.float64]:
            return self.log_odds(label, [(openings[case], hypothesis) for case in cases])[:, 0]

        lectures = compress(doubted, np.sum([entailed(doubted, own) for own in _LECTURE], axis=0) > _LECTURING)
        corrections = compress(declined, entailed(declined, _CORRECTION) > 0)
        return dict.fromkeys(lectures, Verdict.refusal) | dict.fromkeys(corrections, Verdict.wrong)

    def _decide(self, unclear: dict[Case, bool], label: str) -> list[bool]:
        """`unclear` says whether the lexical rules call each right. They stand where an LLM's reply cannot be read."""
        if self.llm:
            replies = zip(unclear.values(), self.llm.judge(list(unclear), label), strict=True)
            return [
                own.verdict is Verdict.correct or (right and own.verdict is Verdict.unjudged) for right, own in replies
            ]
        read = [case for case, right in unclear.items() if right or is_like_a_key(case)]
        odds = zip(read, self.log_odds(label, list(map(premise_and_hypothesis, read))), strict=True)
        accepted = {
            case
            for case, (entailed, contradicted) in odds
            if (contradicted < _CONTRADICTED if unclear[case] else _is_right_after_all(case, entailed, contradicted))
        }
        return [case in accepted for case in unclear]

    def log_odds(self, label: str, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float64]:
        """[pairs, (entailed, contradicted)]. Samples often share their first sentence, and it is read once."""
        distinct = sorted(set(pairs), key=lambda pair: (len(pair[0] + pair[1]), pair))
        rows = self.executor.map(label, EntailmentJob(), distinct, self.shards, quick=True).to_pylist()
        found = {pair: (row["entailed"], row["contradicted"]) for pair, row in zip(distinct, rows, strict=True)}
        return np.array([found[pair] for pair in pairs], float).reshape(-1, 2)
