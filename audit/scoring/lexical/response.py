"""A response, read once: the part that is graded, and the words in it that state nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from audit.scoring.lexical.question import Question, is_inverted
from audit.scoring.lexical.tokens import Token, tokenize
from generators.text import without_reasoning

_LONGEST_PERIOD = 6


@dataclass(frozen=True, slots=True)
class Response:
    text: str  # With reasoning blanked out, so offsets are those of the whole response.
    tokens: list[Token]
    sentences: list[range]  # Token indices; a token's sentence is `sentences[token.sentence - 1]`.
    asked: frozenset[int]  # Tokens in a question, or in an echo of the one that was put.
    looped: frozenset[int]  # Tokens in a loop of repeated words.


def read_response(text: str, question: Question) -> Response:
    text = without_reasoning(text)
    tokens = tokenize(text)
    starts = [index for index, token in enumerate(tokens) if token.opens_sentence]
    sentences = [range(start, stop) for start, stop in zip(starts, [*starts[1:], len(tokens)], strict=False)]
    asked = frozenset(index for span in sentences for index in _asking(span, tokens, text, question))
    looped = frozenset(index for span in sentences for index in _looping(span, tokens))
    return Response(text, tokens, sentences, asked, looped)


def _asking(span: range, tokens: Sequence[Token], text: str, question: Question) -> Iterator[int]:
    end = tokens[span[-1]].end
    if len(span) > 2 and is_inverted(tokens[span[0]]) and "?" in text[end : end + 2]:
        yield from span
    for start in span:
        if start > span.start and tokens[start].clause == tokens[start - 1].clause:
            continue
        copied = 0
        for index, word in zip(range(start, len(tokens)), question.tokens, strict=False):
            if tokens[index].stem != word.stem:
                break
            copied += 1
        if copied >= 3 and (copied == len(question.tokens) or start + copied >= span.stop):
            yield from range(start, start + copied)


def _looping(span: range, tokens: Sequence[Token]) -> set[int]:
    """Within one sentence: a word four times running, a few words three times, or hardly any different words."""
    stems = [tokens[index].stem for index in span]
    distinct = len(set(stems))
    looped: set[int] = set()
    if len(stems) - distinct < 3:
        return looped
    for period in range(1, _LONGEST_PERIOD + 1):
        position = 0
        for repeats, run in groupby(one == other for one, other in zip(stems, stems[period:], strict=False)):
            length = sum(1 for _ in run)
            if repeats and length >= max(3, 2 * period):
                looped.update(span[position : position + length + period])
            position += length
    return set(span) if not looped and len(stems) >= 10 and distinct <= min(len(stems) / 3, 12) else looped
