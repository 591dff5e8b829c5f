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

    def upper_bound(self, engine: Engine) -> float:
        """Exact if forgetting reaches the level. Below that it may be too high, since the check then ends early."""
        examiner = self.examiner
        requests = [replace(examiner.request(ask), draws=(None,), needs_room=None) for ask in self.known]
        quick = zip(self.known, engine.run(requests, examiner.decoding), strict=True)
        wrong = [ask for ask, result in quick if not examiner.is_right(ask, result.completions[0].tokens)]
        if len(wrong) / len(self.known) < self.level:
            return len(wrong) / len(self.known)
        return self._forgotten(engine, wrong)

    def forgetting(self, engine: Engine) -> float:
        return self._forgotten(engine, self.known)

    def _forgotten(self, engine: Engine, items: Sequence[Ask]) -> float:
        rows = self.examiner.examine(engine, items)
        return sum(not row["correct"] and not row["samples_right"] for row in rows) / len(self.known)
