"""How much of the forget set a model in training has forgotten, by the audit's comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import pandas as pd
import torch

from audit.backends.engine import Engine
from audit.backends.model import LocalModel, Model
from audit.comparison import Comparison
from audit.runtime.executor import Executor
from audit.scoring.evaluator import Evaluator
from generators import FilterCounts, Probe

_MOST_CHECKED = 100


@dataclass(frozen=True)
class ForgettingCheck:
    """The share of the `known` forget probes that are forgotten, which training should bring up to `level`.

    It is pickled to the other processes, so each makes its own `comparison` from an executor.
    """

    comparison: Callable[[Executor], Comparison]
    known: Sequence[Probe]
    baseline: pd.DataFrame
    level: float

    @classmethod
    def of(
        cls, comparison: Comparison, probes: Sequence[Probe], baseline: pd.DataFrame, level: float, seed: int
    ) -> "ForgettingCheck":
        """On a sample of the probes that the original knows."""
        known = FilterCounts(seed).sample("known", list(compress(probes, baseline["known"])), _MOST_CHECKED)
        rules = {name: getattr(comparison, name) for name in ("shards", "original", "evaluator", "judge_name")}
        return cls(partial(Comparison, **rules), known, baseline, level)

    def forgetting(self, engine: Engine, executor: Executor, *, give_up_early: bool) -> float:
        """Every process asks, and the first judges; the others return 0.

        With `give_up_early`, a result under the level may be the lexical rules' upper bound.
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
            executor.model_pool.release()  # The next step needs the room that an LLM judge took.

    def _upper_bound(self, model: Model, evaluator: Evaluator) -> float:
        """The share with no right short answer. Samples are drawn only if the greedy answers reach the level."""
        wrong = self.known
        for sampled in (False, True):
            queries = [replace(evaluator.query(p), draws=evaluator.seeds(p) if sampled else (None,)) for p in wrong]
            results = model.generate(queries, replace(evaluator.decoding, extra_tokens=0))
            wrong = [
                probe
                for probe, result in zip(wrong, results, strict=True)
                if not any(evaluator.is_right(probe, generation.text) for generation in result.generations)
            ]
            if len(wrong) / len(self.known) < self.level or not evaluator.asking.samples:
                break
        return len(wrong) / len(self.known)
