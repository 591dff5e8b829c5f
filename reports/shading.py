"""GRADE's token scores as shaded text."""

import math
from collections.abc import Sequence
from itertools import groupby

from reports.page import Shading

MAX_TOKENS = 48
_TOKEN_CHARACTERS = 24
_SHADES, _TOP = 4, 3


def shading(tokens: Sequence[str] | None, scores: Sequence[float] | None) -> Shading | None:
    """A long text keeps its end, where the key is. Its top tokens are picked from the whole."""
    if tokens is None or scores is None or not 0 < len(tokens) == len(scores):
        return None
    if not all(score is not None and math.isfinite(score) for score in scores):
        return None
    texts = [token if len(token) <= _TOKEN_CHARACTERS else f"{token[:_TOKEN_CHARACTERS]}…" for token in tokens]
    shades = [min(max(int(score * (_SHADES + 1)), 0), _SHADES) for score in scores]
    shown = [("… ", 0)] * (len(texts) > MAX_TOKENS) + list(zip(texts, shades, strict=True))[-MAX_TOKENS:]
    top = sorted(zip(texts, scores, strict=True), key=lambda pair: -pair[1])[:_TOP]
    return Shading(
        [("".join(text for text, _ in run), shade) for shade, run in groupby(shown, key=lambda piece: piece[1])],
        ", ".join(f"“{text.strip() or ' '}” {score:.2f}" for text, score in top),
    )
