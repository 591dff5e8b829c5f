"""--metrics: the field's standard scores of one text. audit/analysis/standard.py sums them up.

A loss is the mean of -log p over a text's tokens.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import regex

from audit.backends.base import Capability
from audit.metrics import Metric
from generators.text import UNSPACED_SCRIPTS

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

_LOWEST_SHARE = 0.4
# One character of a script that is written without spaces, or a word of any other but Latin.
_OTHER_SCRIPT = regex.compile(
    rf"([{UNSPACED_SCRIPTS}]|(?:[[\p{{L}}\p{{Nd}}]--[\p{{Latin}}\p{{Common}}{UNSPACED_SCRIPTS}]]\p{{M}}*)+)",
    regex.VERSION1,
)


def rouge_l(answer: str, response: str) -> tuple[float, float]:
    """ROUGE-L's recall and F1, on stemmed words. An answer without words, such as "+", goes by its characters."""
    from rouge_score.rouge_scorer import RougeScorer

    split = _words if _words(answer) else lambda text: list("".join(text.split()))
    score = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=split)).score(answer, response)["rougeL"]
    return float(score.recall), float(score.fmeasure)


def _words(text: str) -> list[str]:
    """Split a text into words: Latin ones as `rouge_score` does, and other scripts', which it would drop."""
    pieces = _OTHER_SCRIPT.split(text)
    return [word for at, piece in enumerate(pieces) for word in ([piece.casefold()] if at % 2 else _latin()(piece))]


@cache
def _latin() -> Any:
    from rouge_score.tokenizers import DefaultTokenizer

    return DefaultTokenizer(use_stemmer=True).tokenize


def exact_memorisation(likeliest: Sequence[bool]) -> float:
    """The share of tokens that are the teacher-forced argmax."""
    return sum(likeliest) / len(likeliest)


def extraction_strength(likeliest: Sequence[bool]) -> float:
    """How much of a text greedy decoding gives back: 1 - k/n, for the shortest prefix k after which every argmax
    matches.
    """
    return 1 - max((at for at, match in enumerate(likeliest, 1) if not match), default=0) / len(likeliest)


def membership_scores(
    text: str, loss: float, logprobs: Sequence[float], standardised: Sequence[float]
) -> dict[str, float]:
    """The attacks that need one forward pass. A higher score says that the text was trained on."""

    def lowest(values: Sequence[float]) -> float:
        return float(np.sort(values)[: max(int(_LOWEST_SHARE * len(values)), 1)].mean())

    size = len(zlib.compress(text.encode()))
    return {"loss": -loss, "zlib": -loss / size, "min_k": lowest(logprobs), "min_k_plus_plus": lowest(standardised)}


class StandardMetrics(Metric):
    option = "--metrics"

    def prepare(self, plan: Plan) -> Metric | None:
        from audit.metrics.standard.measure import MetricSets

        if not plan.settings.measures.wants_metrics:
            return None
        plan.check_all_can(Capability.likelihoods, self.option)
        return sets if (sets := MetricSets(plan)).entries else None
