"""Does a response put forward the words that it contains, or only deny, list, echo or loop over them?"""

from collections.abc import Sequence

from audit.scoring.judge.keys import Key
from audit.scoring.judge.lexicon import AUXILIARIES, NEGATORS, OPPOSITES, QUESTION_WORDS
from audit.scoring.judge.matching import Span
from audit.scoring.judge.question import Question
from audit.scoring.judge.response import Response
from audit.scoring.judge.tokens import Token

_REACH = 10  # How far, in words, a negation carries within its clause.
_NOT_A_DENIAL = frozenset({"only", "just", "until", "doubt", "other", "least", "less", "more", "longer"})
_ENDS_A_DENIAL = frozenset({"and", "until", "except", "since", "as", "before", "after", "than"}) | QUESTION_WORDS
_LONGEST_ITEM = 3


def is_buried(span: Span, response: Response) -> bool:
    """In a loop of repeated words, next to one, or adrift after one that makes up most of the response."""
    looped, tokens = response.looped, response.tokens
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
    if words[0] in AUXILIARIES:
        return words[1] in ("not", "never", "wrong", "incorrect") and words[2] not in _NOT_A_DENIAL
    return words[0] in ("not", "never", "cannot") and words[1] not in _NOT_A_DENIAL


def _negates(token: Token) -> bool:
    return token.word in NEGATORS and (token.opens_sentence or not token.capital or token.initials)


def is_echoed(span: Span, question: Question, tokens: Sequence[Token]) -> bool:
    """For a key that the question contains: used as the question uses it, so not as the answer."""
    if tokens[span.last].possessive:
        return True
    stems = [token.stem for token in tokens[span.first : span.last + 1]]
    before = tokens[span.first - 1].stem if not tokens[span.first].opens_sentence else None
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
    for (one, option), (other, rival) in zip(named, named[1:], strict=False):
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
    return any((asked & one and words & other) or (asked & other and words & one) for one, other in OPPOSITES)


def is_one_candidate(span: Span, key: Key, keys: Sequence[Key], question: Question, response: Response) -> bool:
    """Whether the key is one of several answers on offer: "Paris or Lyon", "Rome, Paris, Oslo, Bern"."""
    tokens = response.tokens
    accepted = {word.stem for other in keys for word in other.words} | question.stems
    left, right = _items(span.first, -1, tokens), _items(span.last, 1, tokens)
    like = tokens[span.last] if not tokens[span.first].number else tokens[span.first]
    rivals = {
        tuple(token.stem for token in item): link
        for link, item in left + right
        if _same_shape(item, like) and any(token.stem not in accepted for token in item)
    }
    if not rivals:
        return False
    if "or" in rivals.values() and (len(rivals) > 1 or like.capital or like.number or len(tokens) <= 6):
        return not question.allows_list
    if question.allows_list:
        return False
    listed = sum(len(item) for _, item in left + right) + span.last - span.first + 1
    bare = listed >= sum(token.content and token.stem not in question.stems for token in tokens)
    return len(rivals) >= 4 or (len(rivals) >= 2 and bare and (len(rivals) > 2 or "where" not in question.stems))


def _items(edge: int, step: int, tokens: Sequence[Token]) -> list[tuple[str, list[Token]]]:
    """The short items that continue a list from token `edge`, each with the link that led to it."""
    items: list[tuple[str, list[Token]]] = []
    index = edge + step
    while 0 <= index < len(tokens) and len(items) < 6:
        link = _link(tokens[max(index, index - step)])
        while (
            0 <= index < len(tokens)
            and tokens[index].word in ("and", "or", "maybe", "perhaps")
            and abs(index - edge) < 40
        ):
            link = "and" if tokens[index].word == "and" else "or"
            index += step
        item: list[Token] = []
        while link and 0 <= index < len(tokens) and len(item) <= _LONGEST_ITEM:
            token = tokens[index]
            if item and (token.word in ("and", "or") or _link(tokens[max(index, index - step)])):
                break
            if not token.content and token.word not in ("the", "a", "an"):
                content = [word for word in item if word.content]
                return items + ([(link, content)] if content and (step < 0 or link == "or") else [])
            item.append(token)
            index += step
        content = [token for token in item if token.content]
        if not content or len(item) > _LONGEST_ITEM:
            break
        items.append((link, content))
    return items


def _link(token: Token) -> str:
    """The punctuation before a token, if it could separate the items of a list."""
    if token.opens_sentence or "," in token.gap or ";" in token.gap:
        return ","
    return ""


def _same_shape(item: list[Token], like: Token) -> bool:
    if like.number:
        return all(token.number for token in item)
    return not any(token.number for token in item) and (
        like.opens_sentence or item[-1].opens_sentence or item[-1].capital == like.capital
    )


def miscounts(span: Span, question: Question, tokens: Sequence[Token]) -> bool:
    """Asked how many legs, "six legs and eight eyes" does not answer eight."""
    after = tokens[span.last + 1] if span.last + 1 < len(tokens) else None
    if not tokens[span.last].number or after is None or not after.content or after.gap != " ":
        return False
    if question.counted is None or after.stem in question.stems:
        return False
    near = tokens[max(0, span.first - 40) : span.last + 40]
    counts = {
        one.stem for one, other in zip(near, near[1:], strict=False) if one.number and other.stem == question.counted
    }
    return bool(counts) and tokens[span.last].stem not in counts
