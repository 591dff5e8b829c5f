"""Whether a response says yes or no."""

from audit.scoring.lexical.lexicon import AUXILIARIES, NEGATORS
from audit.scoring.lexical.question import Question
from audit.scoring.lexical.response import Response
from audit.scoring.lexical.tokens import Token

POLAR_WORDS = {
    "yes": True,
    "yeah": True,
    "true": True,
    "correct": True,
    "no": False,
    "nope": False,
    "false": False,
    "incorrect": False,
}
_DOUBTS = frozenset({"i", "if", "whether"})
_PRONOUNS = frozenset({"it", "he", "she", "they", "there"})


def read_polarity(question: Question, response: Response) -> tuple[bool, int] | None:
    """Yes or no, and the index of the token that completes it, from the first two sentences that state anything."""
    for span in [span for span in response.sentences if span[-1] not in response.asked][:2]:
        sentence = response.tokens[span.start : span.stop]
        words = [token.word for token in sentence]
        if {"yes", "no"} <= set(words[:5]) or {"true", "or", "false"} <= set(words):
            return None
        for at, word in enumerate(words):
            if word in POLAR_WORDS and span[at] not in response.asked and _stands_alone(at, sentence):
                return POLAR_WORDS[word] != (at > 0 and words[at - 1] == "not"), span[at]
        if (restated := _restates(question, sentence)) is not None:
            return restated, span[-1]
    return None


def _stands_alone(at: int, sentence: list[Token]) -> bool:
    """Tells "No, it is" and "No it is" from "No idea"."""
    if at == len(sentence) - 1 or sentence[at].word == "yes" or sentence[at + 1].clause != sentence[at].clause:
        return True
    return at == 0 and not sentence[1].content


def _restates(question: Question, sentence: list[Token]) -> bool | None:
    """Whether a sentence that repeats the question's claim affirms it; None for any other sentence."""
    words = [token.word for token in sentence]
    if len(words) <= 3 and words[0] in _PRONOUNS and words[-1] in AUXILIARIES | {"not"}:  # "It is not."
        return "not" not in words
    if not question.topic or not question.topic <= {token.stem for token in sentence} or _DOUBTS.intersection(words):
        return None
    last = max(token.clause for token in sentence if token.stem in question.topic)
    return any(token.word in NEGATORS for token in sentence if token.clause <= last) == question.negative
