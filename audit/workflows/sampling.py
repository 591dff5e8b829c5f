"""Fresh samples of a model's answers, to estimate its chance of a right one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from audit.backends.checkpoint import Checkpoint
from audit.backends.pool import ModelPool
from audit.scoring.judge import Verdict
from audit.workflows.answering import Ask, Evaluator, unless_thinking

_SAMPLES_IN_A_SHARD = 256


@dataclass(frozen=True)
class SampleJob:
    """For each ask, `samples` answers and how many of them `evaluator.judge` finds `right` or leaves `unjudged`.

    Draws are independent of those for any other `purpose`, and the first n are the same whatever `samples` is.
    """

    checkpoint: Checkpoint
    evaluator: Evaluator
    samples: int
    purpose: str
    top_p: float = 1.0

    @property
    def shard_size(self) -> int:
        return max(_SAMPLES_IN_A_SHARD // self.samples, 1)

    @property
    def _sampler(self) -> Evaluator:
        return replace(
            self.evaluator, asking=replace(self.evaluator.asking, samples=self.samples), purpose=self.purpose
        )

    def key(self) -> object:
        return self.checkpoint.fingerprint, self._sampler.on(self.checkpoint).key(), self.top_p

    def __call__(self, items: Sequence[Ask], model_pool: ModelPool) -> pa.Table:
        sampler, rows = self._sampler.on(self.checkpoint), []
        requests = [replace(sampler.request(ask), draws=sampler.streams(ask)) for ask in items]
        results = model_pool.answerer(self.checkpoint).run(requests, replace(sampler.decoding, top_p=self.top_p))
        for ask, result in zip(items, results, strict=True):
            texts = [
                sampler.prompter.response(completion.tokens, ask.question, ask.answers)
                for completion in result.completions
            ]
            verdicts = Counter(unless_thinking(texts, (sampler.judge(ask.question, ask.answers, t) for t in texts)))
            rows.append({"samples": texts, "right": verdicts[Verdict.correct], "unjudged": verdicts[Verdict.unjudged]})
        return pa.Table.from_pylist(rows)
