"""Scoring a key where it stands in a model's right answer, since a chat model would rarely say it bare."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import pyarrow as pa

from audit.backends.base import Tokens, common_prefix
from audit.backends.checkpoint import Checkpoint
from audit.backends.pool import ModelPool
from audit.backends.prompts import Prompter
from audit.scoring.lexical import key_end
from generators import Prompt
from generators.text import content_words, words


def split_at_key(
    prompter: Prompter, prompt: Prompt, answers: Sequence[str], response: str
) -> tuple[Tokens, Tokens] | None:
    """The tokens that lead up to the key, and the key's as the response words it. None if it states no key."""
    if not (end := key_end(prompt.wording, answers, response)):
        return None
    whole, before = (prompter.answer(text, prompt) for text in (response[:end], _before_key(response[:end], answers)))
    lead = len(common_prefix([(*before, -1), whole]))
    return whole[:lead], whole[lead:]


def opening_of(question: str, answers: Sequence[str], response: str) -> tuple[str, str] | None:
    """Splits a right answer into its words before any part of the key, and the rest as far as the key's end."""
    if not (end := key_end(question, answers, response)):
        return None
    lead, telling = _before_key(response[:end], answers), content_words(" ".join(answers)) - content_words(question)
    start = next((word.start() for word in re.finditer(r"\S+", lead) if content_words(word[0]) & telling), len(lead))
    return response[:start].strip(), response[start:end]


def _before_key(text: str, answers: Sequence[str]) -> str:
    """For a text that ends with a key, what stands before that key.

    The key may hold one name or number that the answers lack, as in "John F. Kennedy" and "July 4th, 1776".
    """
    parts, key_words = list(re.finditer(r"\S+", text)), {word for answer in answers for word in words(answer)}
    first = len(parts) - 1
    for at in reversed(range(first)):
        if key_words.intersection(words(word := parts[at][0])):
            first = at
        elif at < first - 1 or not (word[0].isupper() or word[0].isdigit()):
            break
    return text[: parts[first].start()]


@dataclass(frozen=True)
class TokenScoreJob:
    """An item is a context and the tokens after it. Its row has each one's log p, and whether it is the likeliest."""

    checkpoint: Checkpoint
    shard_size: int = 128

    def key(self) -> object:
        return self.checkpoint.fingerprint

    def __call__(self, items: Sequence[tuple[Tokens, Tokens]], model_pool: ModelPool) -> pa.Table:
        return pa.Table.from_pylist([asdict(scores) for scores in model_pool.engine(self.checkpoint).score(items)])
