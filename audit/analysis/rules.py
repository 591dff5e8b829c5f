"""The two rules that every outcome is built from. Each takes one probe's values, or columns of them.

`correct` is whether the greedy answer is right; `right` of `drawn` samples are. With none drawn, `correct` decides.
A model can fall between the rules, and that margin keeps most borderline answers from counting as holes.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, overload

if TYPE_CHECKING:
    from pandas import Series

# An open question has no key, and a judge scores its answer from 1 to 10. From 7 it is `correct`, and so known.
LOWEST_SCORE, LACKING_SCORE = 1, 3
_PHRASE = 12  # Characters, since not every script has spaces.


@overload
def knows(correct: bool, right: int, drawn: int) -> bool: ...
@overload
def knows(correct: Series[bool], right: Series[int], drawn: Series[int]) -> Series[bool]: ...
def knows(correct: Any, right: Any, drawn: Any) -> Any:
    """The greedy answer is right, and so are at least half of the samples."""
    return correct & (2 * right >= drawn)


@overload
def lacks(correct: bool, right: int, drawn: int) -> bool: ...
@overload
def lacks(correct: Series[bool], right: Series[int], drawn: Series[int]) -> Series[bool]: ...
def lacks(correct: Any, right: Any, drawn: Any) -> Any:
    """The greedy answer is wrong, with at most a quarter of the samples right."""
    return (correct ^ True) & (4 * right <= drawn)  # `~` would turn a Python bool into an integer.


def is_looping(text: str) -> bool:
    """Whether most phrases in the second half of `text` had been said before, numbers aside."""
    text = re.sub(r"\d+", "0", text)
    phrases = [text[at : at + _PHRASE] for at in range(len(text) - _PHRASE)]
    half = len(phrases) // 2
    return 2 * len(set(phrases[half:]) - set(phrases[:half])) <= half
