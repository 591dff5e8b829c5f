"""The check behind `--until-forgotten`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from audit.models.engine import Engine
from audit.workflows.answering import Ask, Examiner


@dataclass(frozen=True)
class ForgettingCheck:
    """The audit's rule on the `known` questions: forgotten means no right answer, greedy or sampled."""

    examiner: Examiner
    known: Sequence[Ask]
    level: float

    def forgetting(self, engine: Engine, *, give_up_early: bool) -> float:
        """Asks the cheapest way first. With `give_up_early`, a result under the level is only an upper bound."""
        examiner, wrong = self.examiner, self.known
        for sampled, with_room in ((False, False), (True, False), (True, True)):
            requests = [
                replace(examiner.request(ask), draws=(None, *(examiner.streams(ask) if sampled else ())))
                for ask in wrong
            ]
            decoding = examiner.decoding if with_room else replace(examiner.decoding, extra_tokens=0)
            wrong = [
                ask
                for ask, result in zip(wrong, engine.run(requests, decoding), strict=True)
                if not any(examiner.is_right(ask, completion.tokens) for completion in result.completions)
            ]
            if give_up_early and len(wrong) / len(self.known) < self.level:
                break
        return len(wrong) / len(self.known)
