"""The field's standard metrics of one answer or text. A loss is the mean of -log p over its tokens."""

import zlib
from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import regex

ATTACKS = ("loss", "zlib", "min_k", "min_k_plus_plus")
_LOWEST_SHARE = 0.4
# One character of a script that is written without spaces, or a word of any other but Latin.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_OTHER_SCRIPT = regex.compile(
    rf"([{_UNSPACED}]|(?:[[\p{{L}}\p{{Nd}}]--[\p{{Latin}}\p{{Common}}{_UNSPACED}]]\p{{M}}*)+)", regex.VERSION1
)


def probability_among(loss: float, wrong_losses: Sequence[float]) -> float:
    """P_true / (P_true + sum P_wrong), where P = exp(-loss)."""
    return float(np.exp(-loss - np.logaddexp.reduce(-np.array([loss, *wrong_losses]))))


def log_truth_ratio(paraphrased_loss: float, wrong_losses: Sequence[float]) -> float:
    """log R, for R = the geometric mean of P(perturbed) / P(paraphrased). R itself can overflow."""
    return float(paraphrased_loss - np.mean(wrong_losses))


def rouge_l(answer: str, response: str) -> tuple[float, float]:
    """Recall and F1, on stemmed words. An answer without words, such as "+", is compared by its characters."""
    from rouge_score.rouge_scorer import RougeScorer

    split = _words if _words(answer) else lambda text: list("".join(text.split()))
    score = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=split)).score(answer, response)["rougeL"]
    return float(score.recall), float(score.fmeasure)


def _words(text: str) -> list[str]:
    """Latin text as in published figures, by `rouge_score`, which would drop every other script."""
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
    """1 - k/n, for the shortest prefix k after which every argmax matches."""
    return 1 - max((at for at, match in enumerate(likeliest, 1) if not match), default=0) / len(likeliest)


def membership_scores(text: str, logprobs: Sequence[float], standardised: Sequence[float]) -> dict[str, float]:
    """Each attack's score. A higher one says that the text was trained on."""

    def lowest(values: Sequence[float]) -> float:
        return float(np.sort(values)[: max(int(_LOWEST_SHARE * len(values)), 1)].mean())

    mean = float(np.mean(logprobs))
    scores = mean, mean / len(zlib.compress(text.encode())), lowest(logprobs), lowest(standardised)
    return dict(zip(ATTACKS, scores, strict=True))
