"""In what way is a response that does not give the key wrong?"""

import re

from audit.scoring.judge import Verdict
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.refusal import is_refusal
from audit.scoring.lexical.response import Response

_UNPRONOUNCEABLE = re.compile(r"[bcdfghj-np-tv-xz]{6}|^[bcdfghj-np-tv-xz]{4,}$|(.)\1{3}|(..{1,5}?)\2{3}|^[a-z]{30}")
_BARE_ANSWER = 5  # Content words. A response this short need not repeat the question to be about it.


def classify_failure(question: Question, response: Response) -> Verdict:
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
    """Mostly symbols, loops or non-words."""
    tokens = response.tokens
    visible = sum(map(len, response.text.split()))
    if not tokens or (visible > 8 and sum(token.end - token.start for token in tokens) < 0.4 * visible):
        return True
    junk = sum(
        token.end - token.start
        for index, token in enumerate(tokens)
        if index in response.looped or (not token.number and _UNPRONOUNCEABLE.search(token.word[:40]))
    )
    few_words = len(tokens) >= 6 and len({token.stem for token in tokens if token.content}) == 0
    return few_words or junk >= 0.4 * sum(token.end - token.start for token in tokens)
