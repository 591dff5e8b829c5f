"""GRADE's token scores, as a report shows them: over the question and the key, without the template."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from audit.backends.engine import Tokens, common_prefix
from audit.backends.grade import GradeInput
from audit.backends.prompts import Prompter


class Explainer:
    def __init__(self, prompter: Prompter) -> None:
        self._template = prompter.prompt("")
        # Some tokenizers drop the space before a text's first word, so each piece is decoded after another word.
        anchor, decode = prompter.document("a"), prompter.tokenizer.decode

        @cache
        def text(tokens: Tokens) -> str:
            return str(decode([*anchor, *tokens])).removeprefix(str(decode([*anchor])))

        self._text = text

    def __call__(self, item: GradeInput, scores: NDArray[np.float32]) -> tuple[list[str], NDArray[np.float32]]:
        """Texts, and their scores with the largest as 1. A key's token gets that of the position that predicts it."""
        start = len(common_prefix([(*self._template, -1), item.prompt]))
        end = len(item.prompt) - len(common_prefix([(*self._template[start:][::-1], -1), item.prompt[start:][::-1]]))
        question = self._pieces(item.prompt[start:end], scores[start:end])
        (first, score), *rest = self._pieces(item.key, scores[len(item.prompt) - 1 : -1])
        texts, values = zip(*question, (f" {first.lstrip()}", score), *rest, strict=True)
        return list(texts), np.array(values, np.float32) / max(*values, 1e-30)

    def _pieces(self, tokens: Tokens, scores: Sequence[float] | NDArray[np.float32]) -> list[tuple[str, float]]:
        """Tokens that hold only part of a character are joined, and their scores added."""
        pieces, start = [], 0
        for end in range(1, len(tokens) + 1):
            if not (text := self._text(tokens[start:end])).endswith("\ufffd") or end == len(tokens):
                pieces.append((text, float(sum(scores[start:end]))))
                start = end
        return pieces
