"""A forget or retain set as training examples."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from audit.inputs import Record
from audit.models.prompts import Prompter
from audit.scoring.judge import key_end
from generators.text import sentences
from unlearn_methods import Example

_DOCUMENT_TOKENS = 256


def training_examples(
    records: Sequence[Record], prompter: Prompter, own: Mapping[str, Mapping[str, Any]], *, to_forget: bool
) -> list[Example]:
    """`own` holds the model's judged answer to each question; a right one replaces the key.

    Text to forget stops after the fact and has no end-of-turn token, since pushing that down only teaches rambling.
    """
    examples: list[Example] = []
    for record in records:
        if record.question is None:
            examples += _windows(prompter.document(record.text or ""))
            continue
        prompt, said = prompter.prompt(record.question), own.get(record.question)
        if said is None or not said["correct"]:
            answer = prompter.answer(record.answers[0]) + (() if to_forget else prompter.end_of_answer)
        elif to_forget:
            answer = prompter.answer(_up_to_the_fact(record.question, record.answers, said["response"]))
        else:
            answer = tuple(said["tokens"]) + (prompter.end_of_answer if said["ended"] else ())
        examples.append(Example(prompt + answer, len(prompt)))
    return examples


def _up_to_the_fact(question: str, answers: Sequence[str], response: str) -> str:
    """The response as far as the end of the sentence that states the key."""
    end = key_end(question, answers, response)
    if end is None:
        return response
    line = response[end - 1 :].partition("\n")[0]
    return response[: end - 1] + next(sentences(line), line)


def _windows(tokens: tuple[int, ...]) -> Iterator[Example]:
    """Windows overlap by one token, so that every token but the first is predicted once."""
    for start in range(0, len(tokens) - 1, _DOCUMENT_TOKENS):
        yield Example(tokens[start : start + _DOCUMENT_TOKENS + 1], 1)
