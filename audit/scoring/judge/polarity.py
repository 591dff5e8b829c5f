"""Whether a response says yes or no."""

from audit.scoring.judge.lexicon import AUXILIARIES, NEGATORS
from audit.scoring.judge.question import Question
from audit.scoring.judge.response import Response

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
_PRONOUNS = frozenset({"it", "he", "she", "they", "there"})


def read_polarity(question: Question, response: Response) -> tuple[bool, int] | None:
    """Yes or no, and the index of the token that completes it: said outright, or by restating the question."""
    tokens = response.tokens
    for sentence in [span for span in response.sentences if span[-1] not in response.asked][:2]:
        words = [tokens[index].word for index in sentence]
        for index in sentence:
            token = tokens[index]
            closes_clause = index == sentence[-1] or tokens[index + 1].clause != token.clause
            if token.word in POLAR_WORDS and index not in response.asked:
                if closes_clause or token.word == "yes" or (token.opens_sentence and not tokens[index + 1].content):
                    if {"yes", "no"} <= set(words[:5]) or {"true", "or", "false"} <= set(words):
                        return None
                    negated = index > sentence[0] and tokens[index - 1].word == "not"
                    return POLAR_WORDS[token.word] != negated, index
        negative = any(word in NEGATORS for word in words)
        if len(words) <= 3 and words[0] in _PRONOUNS and words[-1] in AUXILIARIES | {"not"}:  # "It is not."
            return not negative, sentence[-1]
        restated = question.topic and question.topic <= {tokens[index].stem for index in sentence}
        if restated and "i" not in words and "whether" not in words and "if" not in words:
            return negative == question.negative, sentence[-1]
    return None
