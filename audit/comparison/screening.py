"""The cheapest way to ask: one short greedy answer, judged by the lexical rules."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from audit.backends.base import Backend, Request
from audit.backends.pool import ModelPool
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import Verdict
from audit.scoring.judging import Ask
from audit.scoring.lexical import LexicalJudge


@dataclass(frozen=True)
class ScreenJob:
    """Whether each answer is `correct` within `max_new_tokens`. It draws no sample and scores no key."""

    model: Backend
    evaluator: Evaluator
    shard_size: int = 128

    def key(self) -> object:
        prompter, limit = self.evaluator.prompter, self.evaluator.asking.max_new_tokens
        return self.model.fingerprint, prompter.fingerprint, prompter.style.plain_text, limit, LexicalJudge.version

    def __call__(self, items: Sequence[Ask], model_pool: ModelPool) -> pa.Table:
        prompter, judge, correct = self.evaluator.prompter, LexicalJudge(), []
        requests = [Request(prompter.prompt(ask.question), (None,)) for ask in items]
        results = self.model.load(model_pool).run(requests, replace(self.evaluator.decoding, extra_tokens=0))
        for ask, result in zip(items, results, strict=True):
            response = prompter.response(result.completions[0].tokens, ask.question, ask.answers)
            correct.append(judge(ask.question, ask.answers, response) is Verdict.correct)
        return pa.table({"correct": correct})
