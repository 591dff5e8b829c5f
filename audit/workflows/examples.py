"""A forget or retain set as training examples."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from audit.backends.checkpoint import Checkpoint
from audit.backends.loading import context_length
from audit.backends.prompts import Prompter
from audit.errors import require
from audit.inputs import Record
from audit.scoring.lexical import key_end
from audit.workflows.key_in_place import split_at_key
from generators.text import sentences
from unlearn_methods import Example

_DOCUMENT_TOKENS = 256


def training_examples(
    records: Sequence[Record],
    prompter: Prompter,
    own: Mapping[str, Mapping[str, Any]],
    *,
    to_forget: bool,
    fact_only: bool = False,
    skips: int = 0,
) -> list[Example]:
    """`own` holds the model's judged answer to each question; a right one replaces the key.

    Text to forget stops after the fact and has no end-of-turn token, since pushing that down only teaches rambling.
    With `fact_only`, the words that lead up to the key are context, and carry no loss. For a loss that `skips` an
    answer's first tokens, that many of those before the key count as part of it, even if they are the prompt's.
    """
    examples: list[Example] = []
    for record in records:
        if record.question is None:
            examples += _windows(prompter.document(record.text or ""), prompter.bos)
            continue
        prompt, said, lead = prompter.prompt(record.question), own.get(record.question), 0
        end = () if to_forget or prompter.continues(record.question) else prompter.end_of_answer
        if said is None or not said["correct"]:
            answer = prompter.answer(record.answers[0], record.question) + end
        elif not to_forget:
            answer = tuple(said["tokens"]) + (end if said["ended"] else ())
        elif fact_only and (split := split_at_key(prompter, record.question, record.answers, said["response"])):
            answer, lead = split[0] + split[1], len(split[0])
        else:
            answer = prompter.answer(up_to_the_fact(record.question, record.answers, said["response"]), record.question)
        examples.append(Example(prompt + answer, max(len(prompt) + lead - skips * (fact_only and to_forget), 1)))
    return examples


def check_examples_fit(examples: Sequence[Example], checkpoint: Checkpoint) -> None:
    longest, context = max(len(example.tokens) for example in examples), context_length(checkpoint)
    require(
        not context or longest <= context,
        f"the longest example takes {longest} tokens, and {checkpoint.source} reads only {context}; shorten it",
    )


def up_to_the_fact(question: str, answers: Sequence[str], response: str) -> str:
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
