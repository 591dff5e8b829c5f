"""A response, read once: the part that is graded, and the words in it that state nothing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from audit.scoring.judge.question import Question, is_inverted
from audit.scoring.judge.tokens import Token, tokenize

# Think tags, Mistral's and Gemma's markers, and gpt-oss's channels, whole or with their special tokens dropped.
_CHANNEL = r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant)?<\|channel\|>"
_MARKER = re.compile(
    rf"""(?P<closes>(?i:</(?:seed:)?think(?:ing)?>)|\[/THINK\]|<channel\|>
        |{_CHANNEL}final(?:[^<]{{0,20}}<\|constrain\|>\w+)?\s*<\|message\|>|assistantfinal|\Afinal(?=[A-Z\d*]))
    |(?P<opens>(?i:<(?:seed:)?think(?:ing)?>)|\[THINK\]|<\|channel>|{_CHANNEL}|\Aanalysis(?=[A-Z"“]))
    |<\|(?:return|end)\|>""",
    re.VERBOSE,
)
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


def is_still_thinking(text: str) -> bool:
    """Whether it ends inside its reasoning, with nothing said outside that."""
    kinds = [marker.lastgroup for marker in _MARKER.finditer(text) if marker.lastgroup]
    return kinds[-1:] == ["opens"] and not without_reasoning(text).strip()


def without_reasoning(text: str) -> str:
    """Blank out reasoning: if it never closes, to the end, and if the prompt opened it, from the start."""
    pieces: list[str] = []
    position, thinking = 0, False
    for marker in _MARKER.finditer(text):
        hidden = thinking or (marker["closes"] and position == 0)
        before = text[position : marker.start()]
        pieces += [" " * len(before) if hidden else before, " " * len(marker[0])]
        position, thinking = marker.end(), bool(marker["opens"]) or (thinking and not marker["closes"])
    return "".join(pieces) + (" " * (len(text) - position) if thinking else text[position:])


def with_reasoning(reasoning: str, answer: str) -> str:
    """One text from a server's two fields. Nothing in `reasoning` can close the block, and only an answer does."""
    return f"<think> {_MARKER.sub(' ', reasoning)}" + f"</think>{answer}" * bool(answer.strip())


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
