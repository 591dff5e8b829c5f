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
from audit.scoring.lexical.rivals import Context
from audit.scoring.lexical.stance import POLAR_WORDS, chosen_option, read_polarity
from audit.scoring.lexical.tokens import Token, tokenize


_ASKS = re.compile("[?？؟]")


class LexicalJudge:
    """Grades by words alone: no model, no network, and the same verdict on every machine."""

    name = "lexical"
    version = 5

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


def has_exact_key(question: str, answers: Sequence[str]) -> bool:
    """Whether an answer is an identifier, a symbol, or yes or no: what is nearly one of those is another."""
    return any(key.identifiers or key.kind in (Kind.SYMBOL, Kind.POLAR) for key in _keys(question, answers))


def _keys(question: str, answers: Sequence[str]) -> tuple[Key, ...]:
    # A str is a Sequence[str] too, and its letters would be taken for answers.
    return read_keys(question, (answers,) if isinstance(answers, str) else tuple(answers))


def _is_given(key: Key, question: Question) -> bool:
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
    """For each key that the response puts forward, the offset at which it has first done so."""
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
    tokens = response.tokens
    given = _is_given(key, question)
    stems = {word.stem for word in key.words}
    offered = given and any(option & stems for option in question.options)
    if offered and (is_refusal(response.text) or not (chosen_option(question, response) or frozenset()) & stems):
        return None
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
        context = Context.around(span, key, accepted | parts, question, response)
        is_one_candidate = context.is_one_candidate() or _has_rival_identifier(span, key, question, response)
        if (is_one_candidate and not several()) or context.is_in_passing():
            continue
        if not (context.is_retracted() or context.is_miscounted()):
            return span.last
    return None


def _has_rival_identifier(span: Span, key: Key, question: Question, response: Response) -> bool:
    start, end = response.tokens[span.first].start, response.tokens[span.last].end
    return not question.allows_list and any(one.has_rival(question, response.text, start, end) for one in key.identifiers)


def _gives_another(key: Key, keys: Sequence[Key], question: Question, response: Response) -> bool:
    """Whether the response has a second, unrelated key. Then the question has several answers, and a list is one."""
    stems = {word.stem for word in key.words}
    others = (other for other in keys if not other.partial and stems.isdisjoint(word.stem for word in other.words))
    return any(_is_term(other) and any(find_key(other, question, response.text, response.tokens)) for other in others)
