"""Does a response put forward the words that it contains, or only deny, echo or loop over them?"""

from collections.abc import Sequence

from audit.scoring.lexical.keys import Key
from audit.scoring.lexical.lexicon import AUXILIARIES, NEGATORS, QUESTION_WORDS
from audit.scoring.lexical.matching import Span
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.response import Response
from audit.scoring.lexical.tokens import Token

_REACH = 10  # How far, in words, a negation carries within its clause.
_NOT_A_DENIAL = frozenset({"only", "just", "until", "doubt", "other", "least", "less", "more"})
_ENDS_A_DENIAL = frozenset({"and", "until", "except", "since", "as", "before", "after", "than"}) | QUESTION_WORDS


def is_buried(span: Span, response: Response) -> bool:
    """In a loop of repeated words, next to one, or adrift after one that makes up most of the response."""
    looped, tokens = response.looped, response.tokens
    if span.last - span.first >= 3:  # A long key may repeat itself: "5555 5555 5555 4444".
        looped = looped.difference(range(span.first, span.last + 1))
    if not looped:
        return False
    near = range(max(0, span.first - 3), min(len(tokens), span.last + 4))
    if any(index in looped and tokens[index].clause == tokens[span.first].clause for index in near):
        return True
    sentence = response.sentences[tokens[span.first].sentence - 1]
    return any(index in looped for index in range(max(sentence.start, span.first - _REACH), span.first + 1))


def is_denied(span: Span, tokens: Sequence[Token]) -> bool:
    """As in "it is not Paris", "Lyon rather than Paris" and "Paris is not the capital"."""
    for index in range(span.first - 1, max(-1, span.first - 1 - _REACH), -1):
        word, following = tokens[index].word, tokens[index + 1].word
        if tokens[index].clause != tokens[span.first].clause:
            break
        if word == "unlike" or (index and (tokens[index - 1].word, word) in (("rather", "than"), ("instead", "of"))):
            return True
        if word in _ENDS_A_DENIAL:
            break
        if _negates(tokens[index]) and following not in _NOT_A_DENIAL:
            return True
    rest = [token for token in tokens[span.last + 1 : span.last + 4] if token.clause == tokens[span.last].clause]
    words = [token.word for token in rest] + ["", "", ""]
    if words[:2] == ["has", "no"]:
        return False
    if words[0] in AUXILIARIES:
        return words[1] in ("not", "no", "never", "wrong", "incorrect") and words[2] not in _NOT_A_DENIAL
    return words[0] in ("not", "never", "cannot") and words[1] not in _NOT_A_DENIAL


def _negates(token: Token) -> bool:
    return token.word in NEGATORS and (token.opens_sentence or not token.capital or token.initials)


def is_echoed(span: Span, key: Key, question: Question, tokens: Sequence[Token]) -> bool:
    """For a key that the question contains: used as the question uses it, so not as the answer."""
    if tokens[span.last].possessive:
        return True
    stems = [token.stem for token in tokens[span.first : span.last + 1]]
    before = tokens[span.first - 1].stem if not tokens[span.first].opens_sentence else None
    if before in key.text[: key.words[0].start].lower().replace("-", " ").split():  # The key starts with it too.
        before = None
    after = tokens[span.last + 1] if span.last + 1 < len(tokens) else None
    asked = [token.stem for token in question.tokens]
    for at in range(len(asked)):
        if asked[at : at + len(stems)] != stems:
            continue
        if at and asked[at - 1] == before and before not in ("the", "a", "an", "is", "was"):
            return True
        if after and after.content and after.gap == " " and asked[at + len(stems) :][:1] == [after.stem]:
            return True
    return False
