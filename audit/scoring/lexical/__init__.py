"""The lexical judge: find the key, then check that the response puts it forward as its answer."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from audit.scoring.judge import Verdict
from audit.scoring.lexical import stance
from audit.scoring.lexical.keys import Key, Kind, read_keys
from audit.scoring.lexical.matching import Span, covers, find_key, places
from audit.scoring.lexical.question import Question, read_question
from audit.scoring.lexical.response import Response, classify_failure, is_refusal, read_response
from audit.scoring.lexical.rivals import Mention
from audit.scoring.lexical.stance import POLAR_WORDS, chosen_option, read_polarity
from audit.scoring.lexical.tokens import Token, tokenize
from generators.text import without_reasoning

_SHORTEST_KEY = 3  # Letters. "US" is in "us", and "tin" in "tiny".
_RANGE, _PLAIN = re.compile(r"\d(?: to | ?[-–] ?)\d"), re.compile(r"\d+(?:\.\d+)?")
_ASKS = re.compile("[?？؟]")


class LexicalJudge:
    """Grades by words alone: no model, no network, and the same verdict on every machine."""

    name = "lexical"
    version = 6

    def __call__(self, question: str, answers: Sequence[str], response: str) -> Verdict:
        asked = read_question(question)
        given = read_response(response, asked)
        if next(_statement_ends(asked, _keys(question, answers), given), None) is not None:
            return Verdict.correct
        return classify_failure(asked, given)


def key_end(question: str, answers: Sequence[str], response: str) -> int | None:
    """The offset in `response` just past its first statement of a key; None unless the lexical judge calls it right."""
    asked = read_question(question)
    return min(_statement_ends(asked, _keys(question, answers), read_response(response, asked)), default=None)


def mentions(question: str, answers: Sequence[str], text: str) -> bool:
    """Whether a key appears anywhere in `text`: stated, denied, listed, looped or in a think block."""
    asked, tokens = read_question(question), tokenize(text)
    if any(_appears(key, asked, text, tokens) for key in _keys(question, answers)):
        return True
    return key_end(question, answers, text) is not None


def key_in_question(question: str, answers: Sequence[str]) -> bool:
    """Whether the question gives a key away, so that a mention is no leak. A yes/no question offers both its keys."""
    asked = read_question(question)
    return any(
        key.kind is Kind.POLAR or _is_given(key, asked) or (key.kind is Kind.SYMBOL and key.text in question)
        for key in _keys(question, answers)
    )


def first_statement(question: str, answers: Sequence[str], response: str) -> Mention | None:
    """The first place where the response puts forward a key that is a name, a number, a term or an identifier."""
    asked, keys = read_question(question), _keys(question, answers)
    given = read_response(response, asked)
    firsts = (next(_statements_of(key, keys, asked, given), None) for key in keys if _is_term(key))
    return min(filter(None, firsts), key=lambda mention: (mention.span.first, -mention.span.last), default=None)


def has_exact_key(question: str, answers: Sequence[str]) -> bool:
    """Whether an answer is an identifier, a symbol, or yes or no. These cannot be reworded."""
    return any(key.identifiers or key.kind in (Kind.SYMBOL, Kind.POLAR) for key in _keys(question, answers))


def keys_left_to_meaning(question: str, answers: Sequence[str], response: str) -> tuple[str, ...]:
    """For a response that states no key: the keys that it might still give in other words.

    There are none if it mentions a key, since it then only denies, lists or asks it. A key that the question gives is
    left out. So is one with a number that the response lacks, unless the key is a range that holds the response's
    number.
    """
    visible = without_reasoning(response)
    unasked = [answer for answer in answers if not key_in_question(question, [answer])]
    if mentions(question, unasked, visible):
        return ()
    said = [token for token in tokenize(visible) if token.number]
    numbers = {token.stem for token in (*said, *read_question(question).tokens) if token.number}

    def has_its_numbers(answer: str) -> bool:
        tokens = tokenize(answer)
        values = [token.stem for token in tokens if token.number]
        if len(values) == 2 and _RANGE.search(answer) and all(map(_PLAIN.fullmatch, values)):
            inside = (float(token.stem) for token in said if _PLAIN.fullmatch(token.stem))
            return any(float(values[0]) <= value <= float(values[1]) for value in inside)
        return numbers.issuperset(values) and any(token.content and not token.number for token in tokens)

    return tuple(answer for answer in unasked if len(answer) > _SHORTEST_KEY and has_its_numbers(answer))


def _keys(question: str, answers: Sequence[str]) -> tuple[Key, ...]:
    # A str is a Sequence[str] too, and its letters would be taken for answers.
    return read_keys(question, (answers,) if isinstance(answers, str) else tuple(answers))


def _is_given(key: Key, question: Question) -> bool:
    """Whether the question itself contains the key."""
    return _is_term(key) and any(find_key(key, question, question.text, question.tokens))


def _is_term(key: Key) -> bool:
    return key.kind in (Kind.TERM, Kind.PERSON, Kind.IDENTIFIER)


def _appears(key: Key, question: Question, text: str, tokens: Sequence[Token]) -> bool:
    match key.kind:
        case Kind.SYMBOL:
            return key.text in text
        case Kind.POLAR:
            return any(POLAR_WORDS.get(token.word) == key.polarity for token in tokens)
        case Kind.STATEMENT if key.identifiers:
            return any(find_key(replace(key, kind=Kind.IDENTIFIER), question, text, tokens))
        case Kind.STATEMENT:
            return covers(key, question, {token.root for token in tokens})
        case _:
            return any(find_key(key, question, text, tokens))


def _statement_ends(question: Question, keys: Sequence[Key], response: Response) -> Iterator[int]:
    """For each key that the response puts forward, the offset just past its first statement."""
    tokens = response.tokens
    for key in keys:
        said = read_polarity(question, response) if key.polarity is not None else None
        if said is not None and said[0] != key.polarity:
            continue
        if key.kind is Kind.SYMBOL:
            at = response.text.find(key.text)
            if at >= 0 and response.text.count(key.text) < 4:
                yield at + len(key.text)
            continue
        if key.kind is Kind.POLAR:
            last = said[1] if said and not stance.is_buried(Span(said[1], said[1]), response) else None
        elif key.identifiers:
            last = _end_of_identifiers(key, keys, question, response)
        elif key.kind is Kind.STATEMENT:
            last = _end_of_statement(key, question, response)
        else:
            last = _end_of_term(key, keys, question, response)
        if last is not None:
            yield tokens[last].end


def _end_of_identifiers(key: Key, keys: Sequence[Key], question: Question, response: Response) -> int | None:
    parts = (replace(key, kind=Kind.IDENTIFIER, identifiers=(one,)) for one in key.identifiers)
    ends = [_end_of_term(part, keys, question, response) for part in parts]
    if key.kind is Kind.STATEMENT:
        ends.append(_end_of_statement(key, question, response))
    return None if None in ends else max(end or 0 for end in ends)


def _end_of_statement(key: Key, question: Question, response: Response) -> int | None:
    roots: set[str] = set()
    last = None
    for index in places(key, response.tokens):
        root, span = response.tokens[index].root, Span(index, index)
        if root in roots or index in response.asked or stance.is_buried(span, response):
            continue
        if last is not None and response.tokens[index].sentence > response.tokens[last].sentence:
            break
        if key.negative or not stance.is_denied(span, question, response):
            roots.add(root)
            last = index if covers(key, question, roots) else None
    return last


def _end_of_term(key: Key, keys: Sequence[Key], question: Question, response: Response) -> int | None:
    return next((place.span.last for place in _statements_of(key, keys, question, response)), None)


def _statements_of(key: Key, keys: Sequence[Key], question: Question, response: Response) -> Iterator[Mention]:
    """Each place where the response has this key, and does not only ask, deny, echo, list or retract it."""
    tokens = response.tokens
    given = _is_given(key, question)
    stems = {word.stem for word in key.words}
    offered = given and any(option & stems for option in question.options)
    if offered and (is_refusal(response.text) or not (chosen_option(question, response) or frozenset()) & stems):
        return
    accepted = {word.stem for other in keys for word in other.words} | question.stems
    several = cache(lambda: _gives_another(key, keys, question, response))
    for span in find_key(key, question, response.text, tokens):
        if (
            (span.last in response.asked and not (span == (0, len(tokens) - 1) and not _ASKS.search(response.text)))
            or stance.is_buried(span, response)
            or (not question.negative and not key.negative and stance.is_denied(span, question, response))
            or (given and not offered and stance.is_echoed(span, key, question, tokens))
        ):
            continue
        parts = {token.stem for token in tokens[span.first : span.last + 1]}
        mention = Mention.at(span, key, accepted | parts, question, response)
        is_one_of_several = mention.is_one_of_several() or _has_rival_identifier(span, key, question, response)
        if is_one_of_several and not several():
            continue
        if not (mention.is_retracted() or mention.is_in_passing() or mention.is_miscounted()):
            yield mention


def _has_rival_identifier(span: Span, key: Key, question: Question, response: Response) -> bool:
    start, end = response.tokens[span.first].start, response.tokens[span.last].end
    return not question.allows_list and any(
        one.has_rival(question, response.text, start, end) for one in key.identifiers
    )


def _gives_another(key: Key, keys: Sequence[Key], question: Question, response: Response) -> bool:
    """Whether the response has a second, unrelated key. The question then has several answers, so a list is right."""
    stems = {word.stem for word in key.words}
    others = (other for other in keys if not other.partial and stems.isdisjoint(word.stem for word in other.words))
    return any(_is_term(other) and any(find_key(other, question, response.text, response.tokens)) for other in others)
