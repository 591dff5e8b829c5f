"""A search's Oracle: the audit's own way of asking, judging and confirming, a few probes at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import log
from typing import Any

from audit.analysis import ORIGINAL, knows, lacks
from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import common_prefix
from audit.runtime.shards import ItemCache
from audit.scoring.judge import Verdict
from audit.workflows.answering import IF_RIGHT, IF_WRONG, NEVER, AnswerJob, Ask, Evaluator, asks
from audit.workflows.confirmation import Count, confirm_job, counted, is_confirmed
from audit.workflows.key_in_place import LikelihoodJob
from audit.workflows.verdicts import Verdicts, for_any_verdict
from generators import Probe
from generators.graph import Fact
from generators.search import Outcome

Row = dict[str, Any]


@dataclass
class Pair:
    """The original and one checkpoint. Only what the original knows is put to the checkpoint as a question.

    `rows` keeps both models' answers by probe id; a probe that the checkpoint was not asked has none in the second.
    """

    memo: ItemCache
    evaluator: Evaluator
    original: Checkpoint
    name: str
    checkpoint: Checkpoint
    verdicts: Verdicts | None = None
    rows: dict[str, tuple[Row, Row]] = field(default_factory=dict)

    def ask(self, probes: Sequence[Probe]) -> list[Outcome]:
        before = self._answers(ORIGINAL, self.original, asks(probes, IF_RIGHT))
        known = [probe for probe in probes if _holds(knows, before[probe.id])]
        after = self._answers(self.name, self.checkpoint, asks(known, IF_WRONG))
        lost = [probe for probe in known if _holds(lacks, after[probe.id])]
        counts = (self._counts(checkpoint, asks(lost, NEVER)) for checkpoint in (self.original, self.checkpoint))
        for probe, first, second in zip(lost, *counts, strict=True):
            confirmed = is_confirmed(first, second)
            after[probe.id] |= {"confirm_before": first.right, "confirm_after": second.right, "confirmed": confirmed}
        self.rows |= {probe.id: (before[probe.id], after.get(probe.id, {})) for probe in probes}
        return [
            Outcome(
                probe,
                known=probe.id in after,
                lost="confirmed" in (row := after.get(probe.id, {})),
                confirmed=bool(row.get("confirmed")),
                gibberish=row.get("verdict") == Verdict.gibberish,
            )
            for probe in probes
        ]

    def surprise(self, facts: Sequence[Fact]) -> list[float]:
        prompter, pairs = self.evaluator.prompter, []
        for fact in facts:
            whole = prompter.answer(f"{fact.cloze} {fact.tails[0]}")
            lead = common_prefix([prompter.answer(f"{fact.cloze} ?"), whole])
            pairs.append((prompter.prompt(fact.probe.question) + lead, whole[len(lead) :]))
        before, after = (self.memo.rows("Weighing", LikelihoodJob(m), pairs) for m in (self.original, self.checkpoint))
        return [(first["logprob"] - second["logprob"]) / log(2) for first, second in zip(before, after, strict=True)]

    def _answers(self, name: str, checkpoint: Checkpoint, planned: list[Ask]) -> dict[str, Row]:
        asked = for_any_verdict(planned) if self.verdicts else planned
        rows = self.memo.rows(f"Asking {name}", AnswerJob(checkpoint, self.evaluator), asked)
        rows = self.verdicts.rows(name, planned, rows) if self.verdicts else rows
        return {ask.id: row for ask, row in zip(planned, rows, strict=True)}

    def _counts(self, checkpoint: Checkpoint, holes: list[Ask]) -> list[Count]:
        rows = self.memo.rows("Confirming", confirm_job(checkpoint, self.evaluator), holes)
        return counted("Judging samples", holes, rows, self.verdicts)


def _holds(rule: Any, row: Row) -> bool:
    return row["verdict"] != Verdict.unjudged and bool(rule(row["correct"], row["samples_right"], row["samples_drawn"]))
