"""Keys that are long phrases, lists or sentences: has a text enough of the fact?"""

from collections.abc import Iterable, Sequence

from audit.scoring.judge.keys import Key
from audit.scoring.judge.tokens import Token

ENOUGH_WORDS = 0.5
ENOUGH_NAMES = 0.5
_ROOT = 6  # Words that agree this far count as one: "influence", "influential".


def root(token: Token) -> str:
    return token.stem if token.number else token.stem[:_ROOT]


def covers(key: Key, roots: Iterable[str]) -> bool:
    """Whether `roots` hold enough of the key's own words, and of the names and numbers among them."""
    present = set(roots)
    words = [key.words[index] for index in key.needed]
    names = {root(word) for word in words if word.number or (word.capital and not word.opens_sentence)}
    everything = {root(word) for word in words}
    if len(names & present) < ENOUGH_NAMES * len(names):
        return False
    return len(everything & present) >= ENOUGH_WORDS * len(everything)


def places(key: Key, tokens: Sequence[Token]) -> list[int]:
    """The indices of the tokens that are among the key's own words."""
    wanted = {root(key.words[index]) for index in key.needed}
    return [index for index, token in enumerate(tokens) if root(token) in wanted]
