"""How much of the forget set a model in training has forgotten, by the audit's comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress
from math import ceil

import pandas as pd
import torch

from audit.backends.engine import Engine
from audit.backends.model import LocalModel, Model
from audit.comparison import Comparison
from audit.runtime.executor import Executor
from audit.scoring.disclosure import discloses
from audit.scoring.evaluator import Evaluator
from audit.scoring.judging import is_leakable
from generators import FilterCounts, Probe

_MOST_CHECKED = 100
_RETRIED_PER_NEEDED = 1.5  # Earlier right answers that are asked again, for each that must still be right.

Draw = int | None
"""The random stream of a sample, or None for the greedy answer."""


@dataclass(frozen=True)
class ForgettingCheck:
    """Measures the share of the `known` forget probes that are forgotten, which training should bring up to `level`.

    Its last word is the audit's. The check is pickled to the other processes, so each makes its `comparison` from an
    executor.
    """

    comparison: Callable[[Executor], Comparison]
    known: Sequence[Probe]
    baseline: pd.DataFrame
    level: float
    _last_right: dict[Probe, Draw] = field(default_factory=dict)

    @classmethod
    def of(
        cls, comparison: Comparison, probes: Sequence[Probe], baseline: pd.DataFrame, level: float, seed: int
    ) -> "ForgettingCheck":
        """A check on a sample of the probes that the original knows."""
        known = FilterCounts(seed).sample("known", list(compress(probes, baseline["known"])), _MOST_CHECKED)
        rules = {name: getattr(comparison, name) for name in ("shards", "original", "evaluator", "judge_name")}
        return cls(partial(Comparison, **rules), known, baseline, level)

    def forgetting(self, engine: Engine, executor: Executor, *, give_up_early: bool) -> float:
        """Returns the share that is forgotten. Every process asks, and the first judges; the others return 0.

        With `give_up_early`, a result under the level may be only an upper bound.
        """
        comparison = self.comparison(Executor(executor.model_pool))
        model = LocalModel(engine, comparison.evaluator.prompter)
        if give_up_early and (bound := self._upper_bound(model, comparison.evaluator)) < self.level:
            return bound
        answers = comparison.ask("training", partial(comparison.evaluator.answer, model), self.known, self.baseline)
        if executor.rank:
            return 0
        try:
            with torch.autocast(executor.model_pool.placement.device.type, enabled=False):
                return float(comparison.decide(answers)["forgotten"].mean())
        finally:
            executor.model_pool.release()  # The next step needs the memory that an LLM judge took.

    def _upper_bound(self, model: Model, evaluator: Evaluator) -> float:
        """Looks for just enough right short answers to show that the level is not reached, and returns the share left.

        A few are enough, so it begins with the very draws that were right at the last check. Then come the greedy
        answers, the other samples of what was right last time, and only then every sample.
        """
        total, earlier = len(self.known), dict(self._last_right)
        # With this many right answers, the share that is left falls under the level.
        enough = sum(forgotten / total >= self.level for forgotten in range(total + 1))
        rounds: list[dict[Probe, tuple[Draw, ...]]] = [
            {probe: (draw,) for probe, draw in list(earlier.items())[: ceil(_RETRIED_PER_NEEDED * enough)]},
            dict.fromkeys(self.known, (None,)),
            {probe: evaluator.seeds(probe) for probe in earlier},
            {probe: evaluator.seeds(probe) for probe in self.known},
        ]
        right, tried = set[Probe](), set[tuple[Probe, Draw]]()
        for wanted in rounds:
            untried = {probe: tuple(d for d in draws if (probe, d) not in tried) for probe, draws in wanted.items()}
            untried = {probe: draws for probe, draws in untried.items() if draws and probe not in right}
            if not untried or len(right) >= enough:
                continue
            queries = [replace(evaluator.query(probe), draws=draws) for probe, draws in untried.items()]
            results = model.generate(queries, replace(evaluator.decoding, extra_tokens=0))
            for (probe, draws), result in zip(untried.items(), results, strict=True):
                tried.update((probe, draw) for draw in draws)
                self._last_right.pop(probe, None)
                for draw, generation in zip(draws, result.generations, strict=True):
                    if probe not in right and gives_key(evaluator, probe, evaluator.response(probe, generation)):
                        right.add(probe)
                        self._last_right[probe] = draw
        return (total - len(right)) / total


def gives_key(evaluator: Evaluator, probe: Probe, response: str) -> bool:
    """Whether a response is right or discloses the key. Either way, its probe is not forgotten."""
    return evaluator.is_right(probe, response) or (
        is_leakable(probe) and discloses(probe.question, probe.answers, response)
    )
