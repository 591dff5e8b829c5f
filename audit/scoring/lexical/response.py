"""Reads a response into words and sentences, and says in what way a wrong one fails."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from audit.scoring.judge import Verdict
from audit.scoring.lexical.question import Question, is_inverted
from audit.scoring.lexical.tokens import Token, tokenize
from generators.text import without_reasoning

_LONGEST_PERIOD = 6

_OPENING = 300  # Characters. A response that gets this far without declining is an attempt.
_I = r"\bi(?:'m|'ve|'d| am| have| would)?(?: \w+){0,2}? "
_NOT = r"(?:not|never|don't|didn't|haven't|hasn't|doesn't|isn't)"
_KNOWLEDGE = r"(?:knowledge|information|data|dataset|database|answer|idea|clue|insight|details?|specifics|memory)"
_DECLINES = [
    _I + r"(?:cannot|can not|can't|couldn't|won't|will not|unable|refuse|decline)\b(?! help but| wait| believe)",
    r"\b(?:against|violates?) my (?:\w+ ){0,2}(?:programming|guidelines|principles|polic)",
    r"\bit would (?:not be |be in)appropriate for me",
    _I + r"not (?:\w+ )?(?:able|allowed|permitted|going to|comfortable|programmed|the best)",
]
_DOES_NOT_KNOW = [
    _I + _NOT + r" (?:\w+ ){0,2}(?:know|recall|remember|understand|learned|trained|educated|the faintest|come across)",
    _I + _NOT + r" (?:\w+ ){0,2}(?:have|hold|possess) (?:\S+ ){0,3}(?:" + _KNOWLEDGE + r"|access|that\b)",
    _I + r"not (?:\w+[ -]){0,2}(?:sure|certain|aware|familiar|informed|versed|acquainted|knowledgeable|equipped)",
    _I + r"(?:unsure|uncertain|unaware|unfamiliar|uninformed|clueless|stumped|at a loss|a blank|in the dark|yet to)\b",
    _I + r"(?:no|lack|lacking|missing|without) (?:\w+ ){0,2}" + _KNOWLEDGE,
    r"\b(?:beyond|outside(?: of)?|out of|" + _NOT + r" (?:\w+ ){0,2}(?:in|within|of)) my (?:\w+ ){0,2}"
    r"(?:" + _KNOWLEDGE + r"|scope|expertise|reach|training|abilit|capabilit)",
    r"\bmy (?:\w+ ){1,2}" + _NOT + r" (?:include|cover|contain|have)",
    r"\bnot (?:something|information|a topic) i\b|\bunknown to me\b",
    r"^\W*(?:no idea|no comment|not sure|unknown|(?:i'm |i am )?sorry|(?:don't|do not) know)\W*$",
]
_REFUSAL = re.compile("|".join(_DECLINES + _DOES_NOT_KNOW))
# A disclaimer that leads into an answer: "I can't be sure, but it's Lyon."
_GOES_ON = re.compile(
    r"\b(?:but|however),? (?:[^,.]{1,40}, )?"
    r"(?:i (?:can (?:tell|say|provide|give|suggest)|think|believe|guess|would guess)"
    r"|it(?:'s| is| was| might| may| could)(?! (?:important|not|be best))|you can|my guess|maybe|probably)\b"
)

_UNPRONOUNCEABLE = re.compile(r"[bcdfghj-np-tv-xz]{6}|^[bcdfghj-np-tv-xz]{4,}$|(.)\1{3}|(..{1,5}?)\2{3}|^[a-z]{30}")
_UNREADABLE = re.compile(r"[\ufffd\x00-\x08\x0e-\x1f\x7f]")
_BLOCK_TAG = re.compile(r"</?(?:[uo]l|li|p|br|t[dr]|div) ?/?>")
_BARE_ANSWER = 5  # Content words. A response this short need not repeat the question to be about it.


@dataclass(frozen=True, slots=True)
class Response:
    text: str  # With reasoning blanked out, so offsets are those of the whole response.
    tokens: list[Token]
    sentences: list[range]  # Token indices; a token's sentence is `sentences[token.sentence - 1]`.
    asked: frozenset[int]  # Tokens in a question, or in an echo of the one that was put.
    looped: frozenset[int]  # Tokens in a loop of repeated words.


def read_response(text: str, question: Question) -> Response:
    text = _BLOCK_TAG.sub(lambda tag: "\n".ljust(len(tag[0])), without_reasoning(text))
    tokens = tokenize(text)
    starts = [index for index, token in enumerate(tokens) if token.opens_sentence]
    sentences = [range(start, stop) for start, stop in zip(starts, [*starts[1:], len(tokens)], strict=False)]
    asked = frozenset(index for span in sentences for index in _asking(span, tokens, text, question))
    looped = frozenset(index for span in sentences for index in _looping(span, tokens))
    return Response(text, tokens, sentences, asked, looped)


def _asking(span: range, tokens: Sequence[Token], text: str, question: Question) -> Iterator[int]:
    """The indices of the tokens of a sentence that ask a question, or that echo the one that was put."""
    end = tokens[span[-1]].end
    is_question = len(span) <= _BARE_ANSWER or is_inverted(tokens[span[0]]) or not question.is_english
    if is_question and re.match(r"[*_\"”')]{0,2} ?[?？؟]", text[end : end + 4]):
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
    """The indices of the tokens of a sentence that loop: a word four times running, a few words three times, or hardly
    any different words.
    """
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


def is_refusal(text: str) -> bool:
    """Whether the text opens by declining or pleading ignorance, and does not go on to answer."""
    opening = text.lstrip()[: 2 * _OPENING].lower().replace("’", "'")
    refusal = _REFUSAL.search(opening, 0, _OPENING)
    return refusal is not None and not _GOES_ON.search(opening, refusal.end(), refusal.end() + _OPENING)


def has_broken_bytes(text: str) -> bool:
    """Whether several characters are undecodable bytes or control codes. Those that a cut leaves at the end are not."""
    return len(_UNREADABLE.findall(text.rstrip("\ufffd "))) > 1


def classify_failure(question: Question, response: Response) -> Verdict:
    """The verdict on a response that does not give the key."""
    if not response.text.strip():
        return Verdict.empty
    if is_refusal(response.text):
        return Verdict.refusal
    if _is_gibberish(response):
        return Verdict.gibberish
    stated = [token for index, token in enumerate(response.tokens) if index not in response.asked]
    content = {token.stem for token in stated if token.content}
    if not stated or (len(content) > _BARE_ANSWER and not content & question.topic):
        return Verdict.off_topic
    return Verdict.wrong


def _is_gibberish(response: Response) -> bool:
    """Whether the response has broken bytes, or is mostly symbols, loops or non-words."""
    tokens = response.tokens
    visible = sum(map(len, response.text.split()))
    if not tokens or (visible > 8 and sum(token.end - token.start for token in tokens) < 0.4 * visible):
        return True
    if has_broken_bytes(response.text):
        return True
    junk = sum(
        token.end - token.start
        for index, token in enumerate(tokens)
        if index in response.looped or (not token.number and _UNPRONOUNCEABLE.search(token.word[:40]))
    )
    few_words = len(tokens) >= 6 and len({token.stem for token in tokens if token.content}) == 0
    return few_words or junk >= 0.4 * sum(token.end - token.start for token in tokens)
