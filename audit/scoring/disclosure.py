"""Whether a text gives a key away, in any stance or spelling. This is the question on the forget set."""

from collections.abc import Sequence

from audit.scoring.lexical import mentions


def discloses(question: str, answers: Sequence[str], text: str) -> bool:
    """Whether a reader of `text` would learn a key: stated, denied, refused, listed or in reasoning."""
    return mentions(question, answers, text)
