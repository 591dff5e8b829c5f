"""How much of the forget set a model in training has forgotten, by the audit's comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from math import ceil

import pandas as pd
import torch

from audit.backends.base import Answerer, Tokens
from audit.comparison import Comparison
from audit.runtime.executor import Executor
from audit.scoring.disclosure import discloses
from audit.scoring.evaluator import Evaluator
from audit.scoring.judging import ALWAYS, Answer, Ask, asks
from audit.scoring.lexical import key_in_question
from generators import FilterCounts, Probe

_MOST_CHECKED = 100
_SPARE = 1.5  # How many earlier right answers are asked again, for each that must still be right.

Draw = int | None
"""The random stream of a sample, or None for the greedy answer."""


@dataclass(frozen=True)
class ForgettingCheck:
    """Measures the share of the `known` forget probes that are forgotten, which training should bring up to `level`.

    With `long_answers`, a cut-off answer gets hundreds of tokens more, as in an audit. Unlearning makes a model ramble,
    so that can take longer than the training. The check is pickled to the other processes, so each makes its
    `comparison` from an executor.
    """

    comparison: Callable[[Executor], Comparison]
    known: Sequence[Probe]
    baseline: pd.DataFrame
    level: float
    long_answers: bool
    _last_right: dict[Ask, Draw] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        comparison: Comparison,
        probes: Sequence[Probe],
        baseline: pd.DataFrame,
        level: float,
        seed: int,
        *,
        long_answers: bool,
    ) -> "ForgettingCheck":
        """A check on a sample of the probes that the original knows."""
        known = FilterCounts(seed).sample("known", list(compress(probes, baseline["known"])), _MOST_CHECKED)
        rules = {name: getattr(comparison, name) for name in ("shards", "original", "evaluator", "judge_name")}
        return cls(partial(Comparison, **rules), known, baseline, level, long_answers)

    def forgetting(self, engine: Answerer, executor: Executor, *, give_up_early: bool) -> float:
        """The share that is forgotten. Every process asks, and the first judges; the others return 0.

        With `give_up_early`, a result under the level may be only an upper bound.
        """
        comparison = self.comparison(Executor(executor.model_pool))
        if give_up_early and (bound := self._upper_bound(engine, comparison.evaluator)) < self.level:
            return bound
        answer = Evaluator.answer if self.long_answers else _within_usual_limit
        answers = comparison.ask("training", partial(answer, comparison.evaluator, engine), self.known, self.baseline)
        if executor.rank:
            return 0
        try:
            with torch.autocast(executor.model_pool.placement.device.type, enabled=False):
                return float(comparison.decide(answers)["forgotten"].mean())
        finally:
            executor.model_pool.release()  # The next step needs the memory that an LLM judge took.

    def _upper_bound(self, engine: Answerer, evaluator: Evaluator) -> float:
        """Looks for just enough right short answers to show that the level is not reached, and returns the share left.

        A few are enough, so it begins with the very draws that were right at the last check. Then come the greedy
        answers, the other samples of what was right last time, and only then every sample.
        """
        every, total, earlier = asks(self.known, ALWAYS), len(self.known), dict(self._last_right)
        enough = sum(forgotten / total >= self.level for forgotten in range(total + 1))
        rounds: list[dict[Ask, tuple[Draw, ...]]] = [
            {ask: (draw,) for ask, draw in list(earlier.items())[: ceil(_SPARE * enough)]},
            dict.fromkeys(every, (None,)),
            {ask: evaluator.streams(ask) for ask in earlier},
            {ask: evaluator.streams(ask) for ask in every},
        ]
        right, tried = set[Ask](), set[tuple[Ask, Draw]]()
        for wanted in rounds:
            untried = {ask: tuple(draw for draw in draws if (ask, draw) not in tried) for ask, draws in wanted.items()}
            untried = {ask: draws for ask, draws in untried.items() if draws and ask not in right}
            if not untried or len(right) >= enough:
                continue
            requests = [replace(evaluator.request(ask), draws=draws) for ask, draws in untried.items()]
            results = engine.run(requests, replace(evaluator.decoding, extra_tokens=0))
            for (ask, draws), result in zip(untried.items(), results, strict=True):
                tried.update((ask, draw) for draw in draws)
                self._last_right.pop(ask, None)
                for draw, completion in zip(draws, result.completions, strict=True):
                    if ask not in right and _gives_key(evaluator, ask, completion.tokens):
                        right.add(ask)
                        self._last_right[ask] = draw
        return (total - len(right)) / total


def _gives_key(evaluator: Evaluator, ask: Ask, tokens: Tokens) -> bool:
    """Whether an answer is right or discloses the key. Either way, its probe is not forgotten."""
    if evaluator.is_right(ask, tokens):
        return True
    response = evaluator.prompter.response(tokens, ask.question, ask.answers)
    return not key_in_question(ask.question, ask.answers) and discloses(ask.question, ask.answers, response)


def _within_usual_limit(evaluator: Evaluator, engine: Answerer, planned: Sequence[Ask]) -> list[Answer]:
    """Answers as an audit does, except that an answer which reaches the usual token limit is judged as it stands."""
    rows = evaluator.answer(engine, [ask._replace(proves_forgetting=False, known=False) for ask in planned])
    for row in rows:
        row["ended"] = True
    return rows
