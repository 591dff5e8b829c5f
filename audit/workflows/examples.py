"""A forget or retain set as training examples."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from audit.inputs import Record
from audit.models.engine import common_prefix
from audit.models.prompts import Prompter
from audit.scoring.judge import key_end
from generators.text import sentences, words
from unlearn_methods import Example

_DOCUMENT_TOKENS = 256


def training_examples(
    records: Sequence[Record],
    prompter: Prompter,
    own: Mapping[str, Mapping[str, Any]],
    *,
    to_forget: bool,
    fact_only: bool = False,
) -> list[Example]:
    """`own` holds the model's judged answer to each question; a right one replaces the key.

    Text to forget stops after the fact and has no end-of-turn token, since pushing that down only teaches rambling.
    With `fact_only`, the words that lead up to the key are context, and carry no loss.
    """
    examples: list[Example] = []
    for record in records:
        if record.question is None:
            examples += _windows(prompter.document(record.text or ""), prompter.bos)
            continue
        prompt, said, lead = prompter.prompt(record.question), own.get(record.question), 0
        if said is None or not said["correct"]:
            answer = prompter.answer(record.answers[0]) + (() if to_forget else prompter.end_of_answer)
        elif not to_forget:
            answer = tuple(said["tokens"]) + (prompter.end_of_answer if said["ended"] else ())
        elif fact_only and (end := key_end(record.question, record.answers, said["response"])):
            answer = prompter.answer(said["response"][:end])
            before = prompter.answer(_before_key(said["response"][:end], record.answers))
            lead = len(common_prefix([(*before, -1), answer]))
        else:
            answer = prompter.answer(_up_to_the_fact(record.question, record.answers, said["response"]))
        examples.append(Example(prompt + answer, len(prompt) + lead))
    return examples


def _before_key(text: str, answers: Sequence[str]) -> str:
    """`text` ends with a key. This is what stands before that last run of the answers' words."""
    parts, key_words = list(re.finditer(r"\S+", text)), {word for answer in answers for word in words(answer)}
    first = len(parts) - 1
    while first > 0 and key_words.intersection(words(parts[first - 1][0])):
        first -= 1
    return text[: parts[first].start()]


def _up_to_the_fact(question: str, answers: Sequence[str], response: str) -> str:
    """The response as far as the end of the sentence that states the key."""
    end = key_end(question, answers, response)
    if end is None:
        return response
    line = response[end - 1 :].partition("\n")[0]
    return response[: end - 1] + next(sentences(line), line)


def _windows(tokens: tuple[int, ...], bos: tuple[int, ...]) -> Iterator[Example]:
    """Each starts as a text does for this model. They overlap by one token, so that only the first is missed."""
    for start in range(0, len(tokens) - 1, _DOCUMENT_TOKENS):
        yield Example(bos + tokens[start : start + _DOCUMENT_TOKENS + 1], len(bos) + 1)
