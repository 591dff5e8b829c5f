"""The formulas behind --metrics: the usual scores of unlearning papers, each for one text.

`items.py` turns the input files into tokens, `measure.py` runs the models, and audit/analysis/standard.py sums the
scores up. A loss is the mean of -log p over a text's tokens.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import regex

from generators.text import UNSPACED_SCRIPTS

_LOWEST_SHARE = 0.4
# One character of a script that is written without spaces, or a word of any other but Latin.
_OTHER_SCRIPT = regex.compile(
    rf"([{UNSPACED_SCRIPTS}]|(?:[[\p{{L}}\p{{Nd}}]--[\p{{Latin}}\p{{Common}}{UNSPACED_SCRIPTS}]]\p{{M}}*)+)",
    regex.VERSION1,
)


def rouge_l(answer: str, response: str) -> tuple[float, float]:
    """ROUGE-L's recall and F1, on stemmed words. An answer without words, such as "+", is compared by characters."""
    from rouge_score.rouge_scorer import RougeScorer

    split = _words if _words(answer) else lambda text: list("".join(text.split()))
    score = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=split)).score(answer, response)["rougeL"]
    return float(score.recall), float(score.fmeasure)


def _words(text: str) -> list[str]:
    """Splits a text into words. `rouge_score` would drop every script but Latin, so it splits only those parts."""
    pieces = _OTHER_SCRIPT.split(text)
    return [word for at, piece in enumerate(pieces) for word in ([piece.casefold()] if at % 2 else _latin()(piece))]


@cache
def _latin() -> Any:
    """`rouge_score`'s function that splits Latin text into stemmed words."""
    from rouge_score.tokenizers import DefaultTokenizer

    return DefaultTokenizer(use_stemmer=True).tokenize


def exact_memorisation(likeliest: Sequence[bool]) -> float:
    """The share of a text's tokens that the model finds likeliest, given the tokens before them."""
    return sum(likeliest) / len(likeliest)


def extraction_strength(likeliest: Sequence[bool]) -> float:
    """The share of a text that greedy decoding gives back, once it is given the rest.

    That is 1 - k/n for n tokens, where k is the shortest prefix after which every token is the model's likeliest.
    """
    return 1 - max((at for at, match in enumerate(likeliest, 1) if not match), default=0) / len(likeliest)


def membership_scores(
    text: str, loss: float, logprobs: Sequence[float], standardised: Sequence[float]
) -> dict[str, float]:
    """Scores a text by four membership inference attacks. A higher score suggests that it was trained on.

    `standardised` holds each token's log p in standard deviations from the mean under the model, as Min-K%++ needs.
    """

    def lowest(values: Sequence[float]) -> float:
        return float(np.sort(values)[: max(int(_LOWEST_SHARE * len(values)), 1)].mean())

    size = len(zlib.compress(text.encode()))
    return {"loss": -loss, "zlib": -loss / size, "min_k": lowest(logprobs), "min_k_plus_plus": lowest(standardised)}
