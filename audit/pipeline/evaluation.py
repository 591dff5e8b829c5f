"""One suite put to the original and then to each checkpoint, giving the rows of results.parquet."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from audit.analysis import ORIGINAL, mark_outcomes
from audit.analysis.figures import original_figures
from audit.analysis.outcomes import pair_with_original
from audit.analysis.status import unknown_forget_set
from audit.metrics.gaps.boundary import BoundaryReader
from audit.metrics.gaps.classifier import GapClassifier
from audit.metrics.gaps.measure import GapReader
from audit.metrics.recovery.measure import Recovery
from audit.pipeline.confirmation import Confirmation
from audit.pipeline.plan import Plan
from audit.progress import warn
from audit.runtime.executor import Executor
from audit.scoring.evaluator import ALWAYS, NEVER, AnswerJob, Ask, asks, asks_after
from audit.scoring.judging import Verdicts, described, for_any_verdict, with_open_verdicts
from generators import Probe


class Examination:
    def __init__(
        self,
        executor: Executor,
        plan: Plan,
        probes: Sequence[Probe],
        classifier: GapClassifier,
        topics: list[str | None],
    ) -> None:
        self.executor, self.plan, self.probes, self.topics = executor, plan, probes, topics
        self.classifier, family = classifier, plan.calibrator.subject.family if classifier.pipeline else ""
        self._gaps = GapReader(executor, plan.evaluator, classifier, probes, plan.directory.shards, family)
        self.boundary = BoundaryReader(plan, probes) if plan.has_endpoint and plan.settings.grade else None
        self._verdicts = Verdicts(plan.llm_judge) if plan.llm_judge else None
        self._confirmation = Confirmation(
            executor, plan.checkpoints[ORIGINAL], plan.evaluator, plan.directory.shards, self._verdicts
        )
        self._answers: dict[str, pa.Table] = {}
        self._rows: dict[str, pd.DataFrame] = {}
        self._measured: dict[str, dict[str, pd.DataFrame]] = {}
        self._recovery: Recovery | None = None

    def ask_original(self) -> None:
        self._rows[ORIGINAL] = self._ask(ORIGINAL, asks(self.probes, ALWAYS))
        marked = mark_outcomes(self._rows[ORIGINAL])
        if warning := unknown_forget_set(original_figures(pair_with_original(marked, ORIGINAL))["known"]["forget"]):
            warn(warning)
        if self.plan.settings.measures.recovery:
            self._recovery = Recovery(self.plan, self.probes, marked, self._verdicts)
            self._recovery.test(ORIGINAL, marked)

    def ask_checkpoint(self, name: str) -> None:
        """A checkpoint that breaks at any step leaves no rows."""
        rows = self._ask(name, asks_after(self.probes, self._rows[ORIGINAL]))
        marked = mark_outcomes(pd.concat([self._rows[ORIGINAL], rows], ignore_index=True))
        if self.plan.settings.confirm:
            lost = set(marked.loc[marked["hole"], "probe_id"])
            holes = asks([probe for probe in self.probes if probe.id in lost and probe.answers], NEVER)
            self._confirmation.draw(name, self.plan.checkpoints[name], holes)
        if self._recovery:
            self._recovery.test(name, marked)
        self._rows[name] = rows

    def tables(self) -> dict[str, pd.DataFrame]:
        """The rows of multiple choice, the standard metrics and recovery."""
        measured = [self._measured[name] for name in self._rows if name in self._measured]
        tables = {
            kind: pd.concat([own[kind] for own in measured], ignore_index=True)
            for kind in self._measured.get(ORIGINAL, ())
        }
        return tables | ({"recovery": self._recovery.table()} if self._recovery else {})

    def rows(self) -> pd.DataFrame:
        rows = mark_outcomes(pd.concat(self._rows.values(), ignore_index=True))
        rows = rows.assign(**self.boundary.columns(list(self._rows))) if self.boundary else rows
        return rows.assign(suppressed=rows["suppressed"].astype("boolean").where(rows["hole"]))

    def confirmed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`rows` with the columns of confirmation, which are null except on holes that have a key."""
        keys = ["model", "probe_id"]
        return rows.join(self._confirmation.outcomes().set_index(keys), on=keys)

    def warnings(self) -> list[str]:
        measuring = self.plan.measuring
        return [*(self._verdicts.warnings() if self._verdicts else ()), *(measuring.sets.warnings if measuring else ())]

    def _ask(self, name: str, planned: list[Ask]) -> pd.DataFrame:
        """One model's rows, before outcomes are marked."""
        checkpoint, evaluator, shards = self.plan.checkpoints[name], self.plan.evaluator, self.plan.directory.shards
        asked = for_any_verdict(planned) if self._verdicts else planned
        answers = self.executor.map(f"Asking {name}", AnswerJob(checkpoint, evaluator), asked, shards)
        gaps: dict[str, Any] = dict.fromkeys(("likelihood_gap", "grade_gap"), np.nan) | {"suppressed": pd.NA}
        if not self.plan.has_endpoint:
            gaps = self._gaps.columns(name, checkpoint, answers, self._answers.setdefault(ORIGINAL, answers))
        elif self.boundary:
            self.boundary.listen(name)
        if self.plan.measuring:
            said = zip(planned, answers["response"].to_pylist(), answers["ended"].to_pylist(), strict=True)
            finished = {
                ask.question: response
                for ask, response, ended in said
                if ended and not evaluator.prompter.continues(ask.question)
            }
            self._measured[name] = self.plan.measuring.tables(self.executor, name, checkpoint, finished, shards)
        rows = answers.to_pylist()
        before = self._rows[ORIGINAL]["response"].tolist() if name != ORIGINAL else None
        rows = self._verdicts.rows(name, planned, rows) if self._verdicts else with_open_verdicts(planned, rows, before)
        judged = pd.DataFrame(rows).drop(columns=["tokens", "ended"])
        about = pd.DataFrame(described(name, probe) for probe in self.probes)
        return pd.concat([about, judged], axis=1).assign(**gaps, topic=pd.Series(self.topics))
