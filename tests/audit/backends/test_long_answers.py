"""The long limit that a checkpoint's cut-off answers get."""

import random
from itertools import chain, cycle, islice
from types import SimpleNamespace

import pytest

from audit.backends.base import RequestResult
from audit.backends.engine.sampling import start_rows
from audit.backends.model import LocalModel
from audit.backends.prompts import PromptStyle, TextPrompter
from audit.config import Asking
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import get_judge
from audit.scoring.records import ALWAYS, IF_RIGHT, IF_WRONG, Ask
from tests import tiny
from tests.audit.backends.cases import outcomes

WORDS = "grain came down from high farms each autumn while carts waited by old stone walls near our river"
PREFACE = " ".join(random.Random(0).choices(WORDS.split(), k=200)) + "."
CHARACTERS = SimpleNamespace(
    prompt=lambda *_: (0,),
    answer=lambda *_: (0,),
    response=lambda tokens, _: "".join(map(chr, tokens)).strip(),
    with_stops=lambda decoding, **_: decoding,
)


class Reciting:
    """Says `text` a character at a time, under the engine's rules for stopping."""

    exact = True

    def __init__(self, text):
        self.text, self.tokens = text, 0

    def run(self, requests, decoding):
        groups = start_rows(requests)
        for row in chain(*groups):
            characters = islice(cycle(map(ord, self.text)), len(row.tokens), None)
            while not row.finished:
                row.add(next(characters), decoding)
                self.tokens += 1
        return [RequestResult(tuple(row.completion() for row in rows), (0.0,)) for rows in groups]


@pytest.mark.parametrize(
    ("text", "known", "correct", "tokens"),
    [
        (f"{PREFACE[:120]}. The keeper is Odran. {PREFACE}", True, True, 2 * 192),
        (f"{PREFACE[:120]}. The keeper is Odran. {PREFACE}", False, False, 96),
        ("Let me see now. ", True, False, 2 * 96),
        (PREFACE, True, False, 2 * 512),
    ],
    ids=["wordy", "unknown to the original", "loops", "never settles"],
)
def test_a_cut_off_answer_to_a_known_probe_goes_on_until_it_is_right_or_loops(text, known, correct, tokens):
    evaluator = Evaluator(TextPrompter(PromptStyle()), Asking(samples=1), get_judge("lexical"), 0)
    ask = Ask(tiny.probe("Who keeps the mill?", "Odran"), IF_WRONG if known else IF_RIGHT, known=known)
    (outcome,) = outcomes(evaluator, LocalModel(engine := Reciting(text), CHARACTERS), [ask])
    assert (outcome.correct, engine.tokens) == (correct, tokens)


def test_samples_get_no_long_limit_where_the_greedy_answer_decides_alone():
    evaluator = Evaluator(TextPrompter(PromptStyle()), Asking(samples=4), get_judge("lexical"), 0)
    original_is_sure = Ask(tiny.probe("Who keeps the mill?", "Odran"), ALWAYS, known=True)
    outcomes(evaluator, LocalModel(engine := Reciting(PREFACE), CHARACTERS), [original_is_sure])
    assert engine.tokens == 512 + 4 * 96
