"""Keys that are long phrases, lists or sentences: has a text enough of the fact?"""

from collections.abc import Sequence, Set

from audit.scoring.lexical.keys import Key
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.tokens import Token

ENOUGH_WORDS = 0.5
ENOUGH_NAMES = 0.5


def covers(key: Key, question: Question, roots: Set[str]) -> bool:
    """Whether `roots` hold half of the key's own words and most of its names, or all the names that it leads with."""
    words = [key.words[index] for index in key.needed]
    everything = {word.root for word in words}
    numbers = {word.root for word in words if word.number}
    names = numbers | {word.root for word in words if word.capital and not word.opens_sentence}
    if names and len(names & roots) <= ENOUGH_NAMES * len(names):
        return False
    if question.wants_number and not numbers <= roots:
        return False
    describes = len(names) == 1 and key.text[: words[0].start].endswith((" a ", " an "))  # "a Nordic blend"
    if words[0].root in names and names <= roots and not (question.wants_explanation or describes):
        return True
    return len(everything & roots) >= max(ENOUGH_WORDS * len(everything), min(2, len(everything)))


def places(key: Key, tokens: Sequence[Token]) -> list[int]:
    """The indices of the tokens that are among the key's own words."""
    wanted = {key.words[index].root for index in key.needed}
    return [index for index, token in enumerate(tokens) if token.root in wanted]
