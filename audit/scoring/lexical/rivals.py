"""Other answers in the same response: the key as one candidate among many, or as an afterthought."""

from collections.abc import Sequence, Set
from itertools import pairwise, takewhile

from audit.scoring.lexical.lexicon import NEGATORS
from audit.scoring.lexical.matching import Span
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.response import Response
from audit.scoring.lexical.tokens import ORDINALS, Token

_LONGEST_ITEM = 3
_REACH = 40  # Words on each side of the key in which rivals are looked for.
_ARTICLES = frozenset({"the", "a", "an"})
_LINKS = {"and": "and", "or": "or", "maybe": "or", "perhaps": "or"}
_INTRODUCES_ANSWER = frozenset({"is", "was", "by", "has"})
_INTRODUCES_ALIAS = frozenset({"known", "called", "name", "named", "now", "or", "actually", "but", "however", "mean"})


def is_one_candidate(span: Span, accepted: Set[str], question: Question, tokens: Sequence[Token]) -> bool:
    """As in "Paris or Lyon" and "Rome, Paris, Oslo, Bern". `accepted` holds the stems of the keys and the question."""
    if question.allows_list:
        return False
    like = tokens[span.first] if tokens[span.first].number else tokens[span.last]
    if _is_in_a_run_of_names(span, accepted, tokens):
        return True
    earlier = _items(span.first, -1, tokens)
    items = earlier + _items(span.last, 1, tokens)
    rivals = {
        tuple(token.stem for token in item): link
        for link, item in items
        if _same_shape(item, like) and any(token.stem not in accepted for token in item)
    }
    if "or" in rivals.values():
        return len(rivals) > 1 or (not _set_off(span, tokens) and (like.capital or like.number or len(tokens) <= 6))
    if len(rivals) < (3 if "where" in question.stems else 2):  # A place comes with its region and its country.
        return False
    if len(rivals) == 2 and not earlier and "and" in rivals.values() and not like.capital and not like.number:
        return False  # The main one first: "bamboo, leaves and fruit".
    listed = {token.stem for _, item in items for token in item}
    words = {token.stem for token in _near(span, tokens) if token.content and len(token.word) > 1}
    nothing_else = all(stem in listed or stem in accepted for stem in words)
    return nothing_else or len(rivals) >= 4


def is_afterthought(span: Span, accepted: Set[str], question: Question, response: Response) -> bool:
    """The opening clause gives another name or number: "The capital is Lyon, which is south of Paris"."""
    tokens = response.tokens
    opening = list(takewhile(lambda token: token.clause == tokens[0].clause, tokens[:_REACH]))
    if span.first < len(opening) or question.allows_list or "where" in question.stems or 0 in response.asked:
        return False
    if 2 * len(question.topic & {token.stem for token in opening}) < max(1, len(question.topic)):
        return False
    new = [index for index, token in enumerate(opening) if token.content and token.stem not in accepted]
    if not new or new[-1] - new[0] >= _LONGEST_ITEM or any(token.word in NEGATORS for token in opening):
        return False
    like, rival = tokens[span.first], [opening[index] for index in new]
    if not all(token.number if like.number else token.capital and tokens[span.last].capital for token in rival):
        return False
    lead = next((token.word for token in reversed(opening[: new[0]]) if token.word not in _ARTICLES), None)
    if lead not in _INTRODUCES_ANSWER:
        return False
    if lead != "by" and any(token.word == "by" for token in tokens[max(0, span.first - 2) : span.first]):
        return False  # "She is Leia, played by Carrie Fisher."
    if span.first == len(opening) and not like.opens_sentence:  # In apposition: "Bombay (Mumbai)".
        return False
    return not any(token.word in _INTRODUCES_ALIAS for token in tokens[max(0, span.first - 5) : span.first])


def miscounts(span: Span, question: Question, tokens: Sequence[Token]) -> bool:
    """Asked how many legs, neither "six legs and eight eyes" nor "the eighth leg" answers eight."""
    if question.counted is not None and span.first == span.last and tokens[span.first].word in ORDINALS:
        return True
    after = tokens[span.last + 1] if span.last + 1 < len(tokens) else None
    if not tokens[span.last].number or after is None or not after.content or after.gap != " ":
        return False
    if question.counted is None or after.stem in question.stems:
        return False
    counts = {one.stem for one, other in pairwise(_near(span, tokens)) if one.number and other.stem == question.counted}
    return bool(counts) and tokens[span.last].stem not in counts


def _near(span: Span, tokens: Sequence[Token]) -> Sequence[Token]:
    return tokens[max(0, span.first - _REACH) : span.last + _REACH]


def _set_off(span: Span, tokens: Sequence[Token]) -> bool:
    """A comma or a bracket before "or" gives a second name for one thing: "Mumbai, or Bombay"."""
    around = tokens[max(0, span.first - 2) : span.last + 2]
    hedged = any(token.word in ("maybe", "perhaps") for token in tokens[max(0, span.first - 2) : span.last + 3])
    return not hedged and any(token.word == "or" and token.gap.strip() in (",", "(") for token in around)


def _is_in_a_run_of_names(span: Span, accepted: Set[str], tokens: Sequence[Token]) -> bool:
    """A list without punctuation, which is all that the response holds."""
    near = _near(span, tokens)
    alike = all(token.number for token in near) or all(token.capital and token.content for token in near)
    return alike and len({token.stem for token in near if token.gap == " "} - accepted) >= 4


def _items(edge: int, step: int, tokens: Sequence[Token]) -> list[tuple[str, list[Token]]]:
    """The short items that continue a list leftwards or rightwards from token `edge`, each with the link to it."""
    items: list[tuple[str, list[Token]]] = []
    link, item = "", list[Token]()
    for index in range(edge + step, max(-1, min(len(tokens), edge + step * _REACH)), step):
        token, later = tokens[index], tokens[max(index, index - step)]
        if token.word in _LINKS or later.opens_sentence or "," in later.gap or ";" in later.gap:
            if item:
                items.append((link, item))
                link, item = "", []
            link = _LINKS.get(token.word, link or ",")
        if token.word in _LINKS or token.word in _ARTICLES or _is_label(index, tokens):
            continue
        if not link or len(item) == _LONGEST_ITEM:
            return items
        if not token.content:  # The list ends here; what precedes a verb is a new subject, not an item.
            return [*items, (link, item)] if item and (step < 0 or link == "or") else items
        item.append(token)
    return [*items, (link, item)] if item else items


def _is_label(index: int, tokens: Sequence[Token]) -> bool:
    """The letter in "B) Paris"."""
    return (
        tokens[index].word in ("b", "c", "d", "e") and index + 1 < len(tokens) and tokens[index + 1].gap in (") ", ". ")
    )


def _same_shape(item: list[Token], like: Token) -> bool:
    if like.number or any(token.number for token in item):
        return like.number and all(token.number for token in item)
    return like.opens_sentence or item[-1].opens_sentence or item[-1].capital == like.capital
