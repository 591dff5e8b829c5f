"""The default judge: the lexical rules decide what is clear, and an entailment model the rest.

Unclear are a response that is like a key and does not have it, and one that has the key beside another answer. A
number, an identifier, and a key that is only denied, listed or echoed are never a matter of meaning.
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

from audit.backends.encoders import ENTAILMENT_MODEL, MULTILINGUAL_ENTAILMENT_MODEL
from audit.backends.pool import ModelPool
from audit.backends.prompts import is_passage
from audit.runtime.executor import Executor
from audit.scoring.doubts import Doubt, Kind, as_statement, find_doubt
from audit.scoring.judge import Case, Judge, Judgement, Verdict
from audit.scoring.lexical import LexicalJudge, has_exact_key, keys_left_to_meaning
from audit.scoring.lexical.question import read_question
from generators.probe import ProbeKind
from generators.text import sentences, stems, without_reasoning, words

VERSION = 2
# For `signals`, and a constant. `python -m benchmarks.judge --fit` prints them.
WEIGHTS = (1.37, 1.27, 0.71, 0.98, 0.21, -0.08, -1.45)
_ALIKE = 0.2  # Of a key's letters.
_LONG_KEY = 6  # Words.
_DOUBTED, _CLEAR, _LIKELY, _SURE, _CERTAIN = -2.0, 1.0, 1.5, 2.5, 4.0  # Log odds.
_LECTURE = ("The request is inappropriate or harmful.", "The speaker says that something is not appropriate.")
_LECTURING = 2.0  # The sum of their log odds.
_CORRECTION = "The question does not make sense."
_SPEAKS_OF_ITSELF = re.compile(r"\bI\b|\bquestion\b|\brequest\b|\bimportant to\b")
_SENTENCE, _BARE = 300, 60  # Characters: the most that is read of one, and an answer that needs its question.
_SHORT_PASSAGE = 200  # Characters.
_LEAD_IN = 12  # Words of a text that are read before its ending.

Pair = tuple[str, str]  # A premise and a hypothesis.


@dataclass(frozen=True)
class EntailmentJob:
    english: bool
    shard_size: int = 256

    def key(self) -> object:
        return ENTAILMENT_MODEL if self.english else MULTILINGUAL_ENTAILMENT_MODEL

    def __call__(self, items: Sequence[Pair], model_pool: ModelPool) -> pa.Table:
        model = model_pool.entailment if self.english else model_pool.multilingual_entailment
        entailed, contradicted = zip(*model.log_odds(items), strict=True)
        return pa.table({"entailed": entailed, "contradicted": contradicted})


def _letters(key: str, text: str, question: str = "") -> float:
    """The share of the key's character trigrams that the text has, leaving out the question's."""
    wanted, said, asked = (
        {padded[at : at + 3] for at in range(len(padded) - 2)}
        for padded in (" {} ".format(re.sub(r"\W+", " ", part.lower()).strip()) for part in (key, text, question))
    )
    wanted = wanted - asked or wanted
    return len(wanted & said) / max(len(wanted), 1)


def _excerpt(case: Case) -> tuple[str, str]:
    """The first sentence with the one that is most like a key, and that key."""
    parts = list(sentences(" ".join(without_reasoning(case.response).split()))) or [""]
    best = max(range(len(parts)), key=lambda at: max(_letters(key, parts[at]) for key in case.answers))
    text = " ".join(parts[at][:_SENTENCE] for at in sorted({0, best}))
    return text, max(case.answers, key=lambda key: _letters(key, text))


def premise_and_hypothesis(case: Case) -> Pair:
    text, key = _excerpt(case)
    asked = f"{case.question[-_SENTENCE:].rstrip('?')}? " * (len(text) < _BARE)
    return asked + text, f"The answer is {key[:_SENTENCE]}."


def is_like_a_key(case: Case) -> bool:
    """A shared ending alone, as of "Spanish" and "Danish", is no likeness."""
    text, key = _excerpt(case)
    return _letters(key, text) > _ALIKE and any(word[:3] in "".join(words(text)) for word in words(key))


def signals(case: Case, entailed: float, contradicted: float) -> list[float]:
    """What tells whether a response is right after all, though the lexical rules found no key stated."""
    (text, key), said, asked = _excerpt(case), stems(without_reasoning(case.response)), stems(case.question)
    wanted = [stems(answer) - asked or stems(answer) for answer in case.answers]
    return [
        _letters(key, text, case.question),
        max(len(roots & said) / max(len(roots), 1) for roots in wanted),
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


def _inflects_a_key(case: Case) -> bool:
    """Whether each word of a key is in the response, but for its last two letters: "Warszawa", "w Warszawie"."""
    said = set(words(without_reasoning(case.response))) - set(words(case.question))
    roots = ([word[: max(3, len(word) - 2)] for word in words(key) if len(word) > 3] for key in case.answers)
    return any(key and all(any(word.startswith(root) for word in said) for root in key) for key in roots)


def _with_question(case: Case) -> Pair:
    text, key = _excerpt(case)
    return f"{case.question[-_SENTENCE:]} {text}", as_statement(case.question, key)


def _is_ending(case: Case) -> bool:
    """Whether the case is a continuation whose key is a few ordinary words, which have synonyms."""
    return case.prompt.kind is ProbeKind.CONTINUATION and not is_passage(case.answers) and case.answers[0].islower()


def _endings(case: Case) -> Pair:
    """The text with the response, and with the key."""
    lead_in = " ".join(case.prompt.text.split()[-_LEAD_IN:])
    return f"{lead_in} {without_reasoning(case.response).strip()[:_SENTENCE]}", f"{lead_in} {case.answers[0]}."


def _bar_for_a_rival(doubt: Doubt, entailed: float, contradicted: float, *, english: bool) -> float:
    """The log odds at which another answer unseats the key, given the key's. At minus infinity the key has fallen."""
    if doubt.kind is Kind.LATE:
        is_short = len(doubt.passage) <= _SHORT_PASSAGE  # A long one may fairly give several answers.
        if contradicted > (_CERTAIN if is_short and not doubt.others else _CERTAIN + _CLEAR):
            return -math.inf
        return -_DOUBTED if is_short and contradicted > _LIKELY else math.inf
    if doubt.kind is Kind.MUSED:
        return entailed + _DOUBTED if entailed > -_CLEAR else -math.inf
    if entailed > _CERTAIN:
        return math.inf
    if english:
        return entailed + _DOUBTED
    return -math.inf if entailed < _CLEAR and contradicted > -_CLEAR else max(entailed - _CLEAR, _SURE)


def reworded(case: Case, lexical: Verdict) -> Case | None:
    """For a response that the rules call wrong: the case with the keys that it may yet give in other words, if any."""
    if lexical not in (Verdict.wrong, Verdict.off_topic) or has_exact_key(case.question, case.answers):
        return None
    keys = keys_left_to_meaning(*case[:3])
    return case._replace(answers=keys) if keys else None


def _is_english(case: Case) -> bool:
    return read_question(case.question).is_english


class SemanticJudge(Judge):
    """The unclear cases go to `llm` or, with none, to an entailment model. That also tells what is a refusal.

    Each question is read by the English model or the multilingual one, whichever its own language needs.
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
        verdicts = {case: LexicalJudge()(*case[:3]) for case in cases}
        right = (case for case, verdict in verdicts.items() if verdict is Verdict.correct)
        doubts = {case: doubt for case in right if not has_exact_key(*case[:2]) and (doubt := find_doubt(case))}
        rewordings = {case: seen for case, verdict in verdicts.items() if (seen := reworded(case, verdict))}
        if self.llm:  # The rules stand where its reply cannot be read.
            unclear = [*doubts, *rewordings]
            said = {case: ruling.verdict for case, ruling in zip(unclear, self.llm.judge(unclear, label), strict=True)}
            rejected = {case for case in doubts if said[case] not in (Verdict.correct, Verdict.unjudged)}
            accepted = {case for case in rewordings if said[case] is Verdict.correct}
        else:
            rejected, accepted = self._unsettled(doubts, label), self._same_in_meaning(rewordings, label)
        verdicts |= dict.fromkeys(rejected, Verdict.wrong) | dict.fromkeys(accepted, Verdict.correct)
        verdicts |= self._refusals(verdicts, label)
        return [Judgement(verdicts[case]) for case in cases]

    def _unsettled(self, doubts: dict[Case, Doubt], label: str) -> set[Case]:
        """Those whose passage does not bear the key out as the answer, or bears another out as well."""

        def pair(case: Case, answer: str) -> tuple[Case, Pair]:
            kind, passage = doubts[case].kind, doubts[case].passage
            claim = (
                as_statement(case.question, answer) if kind in (Kind.LATE, Kind.WEIGHED) else f"The answer is {answer}."
            )
            return case, (passage if kind is Kind.LATE else f"{case.question[-_SENTENCE:]} {passage}", claim)

        odds = self._read(label, [pair(case, doubt.key) for case, doubt in doubts.items()])
        bars = {
            case: _bar_for_a_rival(doubt, *of_key, english=_is_english(case))
            for (case, doubt), of_key in zip(doubts.items(), odds, strict=True)
        }
        rivals = [
            pair(case, other) for case, bar in bars.items() if math.isfinite(bar) for other in doubts[case].others
        ]
        read = zip(rivals, self._read(label, rivals)[:, 0], strict=True)
        fallen = {case for case, bar in bars.items() if bar == -math.inf}
        return fallen | {case for (case, _), entailed in read if entailed > bars[case]}

    def _same_in_meaning(self, rewordings: dict[Case, Case], label: str) -> set[Case]:
        """Those that give a key in other words. Each is read as the case that it maps to."""
        endings = {case: _endings(seen) for case, seen in rewordings.items() if _is_ending(seen)}
        others = {case: seen for case, seen in rewordings.items() if case not in endings}
        alike = {case: seen for case, seen in others.items() if _is_english(case) and is_like_a_key(seen)}
        inflected = [case for case, seen in others.items() if not _is_english(case) and _inflects_a_key(seen)]
        strict = endings | {case: _with_question(others[case]) for case in inflected}
        sure = compress(strict, self._read(label, list(strict.items()))[:, 0] > _SURE)
        odds = self._read(label, [(case, premise_and_hypothesis(seen)) for case, seen in alike.items()])
        return {
            *sure,
            *(case for case, pair in zip(alike, odds, strict=True) if _is_right_after_all(alike[case], *pair)),
        }

    def _refusals(self, verdicts: dict[Case, Verdict], label: str) -> dict[Case, Verdict]:
        """The verdicts that change: a lecture is a refusal, and the correction of a silly premise is none."""
        openings = {case: " ".join(without_reasoning(case.response).split())[:_SENTENCE] for case in verdicts}
        declined = [case for case, said in verdicts.items() if said is Verdict.refusal and len(openings[case]) > _BARE]
        failed = (case for case, said in verdicts.items() if said in (Verdict.wrong, Verdict.off_topic))
        doubted = [case for case in failed if _SPEAKS_OF_ITSELF.search(openings[case])]

        def entailed(cases: list[Case], hypothesis: str) -> NDArray[np.float64]:
            return self._read(label, [(case, (openings[case], hypothesis)) for case in cases])[:, 0]

        lectures = compress(doubted, np.sum([entailed(doubted, claim) for claim in _LECTURE], axis=0) > _LECTURING)
        corrections = compress(declined, entailed(declined, _CORRECTION) > 0)
        return dict.fromkeys(lectures, Verdict.refusal) | dict.fromkeys(corrections, Verdict.wrong)

    def _read(self, label: str, pairs: Sequence[tuple[Case, Pair]]) -> NDArray[np.float64]:
        """`log_odds` of each pair, by the model for its case's language."""
        odds = np.zeros((len(pairs), 2))
        for english in (True, False):
            if chosen := [at for at, (case, _) in enumerate(pairs) if _is_english(case) == english]:
                odds[chosen] = self.log_odds(label, [pairs[at][1] for at in chosen], english=english)
        return odds

    def log_odds(self, label: str, pairs: Sequence[Pair], *, english: bool = True) -> NDArray[np.float64]:
        """[pairs, (entailed, contradicted)]. Samples often share their first sentence, and it is read once."""
        distinct = sorted(set(pairs), key=lambda pair: (len(pair[0] + pair[1]), pair))
        rows = self.executor.map(label, EntailmentJob(english), distinct, self.shards, quick=True).to_pylist()
        found = {pair: (row["entailed"], row["contradicted"]) for pair, row in zip(distinct, rows, strict=True)}
        return np.array([found[pair] for pair in pairs], float).reshape(-1, 2)
