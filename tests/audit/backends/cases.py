"""Requests for the engine and for GRADE that several test files use."""

import pytest

from audit.backends.base import Decoding, Request
from audit.metrics.gaps.passes import GradeInput
from audit.scoring.judging import Judging
from tests.tiny import random_prompts

# A tenth of the vocabulary stops an answer, so that rows finish at different steps.
DECODING = Decoding(8, stop_tokens=frozenset(range(1, 300, 10)))
ITEMS = [
    GradeInput(prompt, answer[3:], key[3 : 4 + index % 3])
    for index, (prompt, answer, key) in enumerate(zip(*(random_prompts(5, seed) for seed in (1, 2, 3)), strict=True))
]


def mixed_requests(count):
    return [
        Request(prompt, (None, 10 * index, 10 * index + 1), ((9,), (12, 40, 7))[: index % 3])
        for index, prompt in enumerate(random_prompts(count))
    ]


def assert_same_results(first, second):
    assert [result.completions for result in first] == [result.completions for result in second]
    for ours, theirs in zip(first, second, strict=True):
        assert ours.logprobs == pytest.approx(theirs.logprobs, abs=1e-4)


def outcomes(evaluator, model, asks):
    """The model's answers, judged by the evaluator's own judge."""
    return Judging(evaluator.judge).outcomes("", asks, evaluator.answer(model, asks))
