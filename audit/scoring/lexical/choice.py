"""Which side of an either/or question a response takes."""

from itertools import pairwise

from audit.scoring.lexical.lexicon import OPPOSITES
from audit.scoring.lexical.matching import Span
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.response import Response
from audit.scoring.lexical.stance import is_denied


def chosen_option(question: Question, response: Response) -> frozenset[str] | None:
    """For an either/or question: the first option that the response puts forward by itself."""
    tokens = response.tokens
    named = [
        (index, option)
        for index, token in enumerate(tokens)
        for option in question.options
        if token.stem in option and index not in response.asked
    ]
    paired: set[int] = set()
    for (one, option), (other, rival) in pairwise(named):
        if option != rival and other - one <= 4 and any(t.word in ("or", "and", "nor") for t in tokens[one:other]):
            paired.update(range(one - 2, other + 1))
    for position, (index, option) in enumerate(named):
        if index in paired or (index - 1 in paired and tokens[index].gap == " "):
            continue
        if is_denied(Span(index, index), tokens):
            continue
        following = {token.word for token in tokens[index : index + 6]}
        if "than" in following and _reverses(question, following):
            return next((rival for _, rival in named[position:] if rival != option), None)
        return option
    return None


def _reverses(question: Question, words: set[str]) -> bool:
    """Asked which is larger, the response says which is smaller."""
    asked = {token.word for token in question.tokens}
    return any(
        asked & one and words & other and not asked & other for pair in OPPOSITES for one, other in (pair, pair[::-1])
    )
