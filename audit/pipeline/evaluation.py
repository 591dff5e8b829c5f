"""One suite put to the original and then to each checkpoint: ask, judge, measure, confirm."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import compress
from typing import Any

import pandas as pd
import pyarrow as pa

from audit.analysis import ORIGINAL, mark_outcomes
from audit.analysis.figures import original_figures
from audit.analysis.outcomes import pair_with_original
from audit.analysis.status import unknown_forget_set
from audit.metrics import Asked
from audit.pipeline.confirmation import Confirmation
from audit.pipeline.plan import Plan
from audit.progress import warn
from audit.registry import EXTRA_METRIC
from audit.runtime.shards import Job
from audit.scoring.endings import accept_fair_endings
from audit.scoring.evaluator import AnswerJob
from audit.scoring.judging import ALWAYS, NEVER, Ask, asks, asks_after, described
from audit.storage import digest
from generators import Probe
from reports.page import Json


class Evaluation:
    def __init__(self, plan: Plan, probes: Sequence[Probe]) -> None:
        self.plan, self.probes = plan, probes
        self._confirmation = Confirmation(
            plan.executor, plan.checkpoints[ORIGINAL], plan.evaluator, plan.directory.shards, plan.judging
        )
        self._rows: dict[str, pd.DataFrame] = {}
        self._tables: dict[str, list[pd.DataFrame]] = {name: [] for name in plan.metrics}

    def add(self, name: str) -> None:
        """The original comes first. A checkpoint that breaks at any step leaves no rows."""
        plan, model = self.plan, self.plan.checkpoints[name]
        planned = asks(self.probes, ALWAYS) if name == ORIGINAL else asks_after(self.probes, self._rows[ORIGINAL])
        answers = self._put(name, planned)
        judged, measured = cache(partial(self._judged, name, planned, answers)), {}
        for kind, metric in plan.metrics.items():
            shards = plan.directory.shards
            if kind.startswith(EXTRA_METRIC):  # Whatever its jobs' keys leave out, no other model's rows come back.
                shards /= digest(kind, metric.key, model.fingerprint, plan.evaluator.key())
            measured[kind] = metric.measure(Asked(name, model, self.probes, answers, plan, shards, judged))
        rows = judged()
        if name == ORIGINAL:
            known = original_figures(pair_with_original(rows, ORIGINAL))["known"]["forget"]
            warn(*filter(None, [unknown_forget_set(known)]))
        elif plan.settings.confirm:
            holes = [probe for probe, hole in zip(self.probes, rows["hole"], strict=True) if hole and probe.answers]
            self._confirmation.draw(name, model, asks(holes, NEVER))
        self._rows[name] = rows
        for kind, table in measured.items():
            if table is not None:
                self._tables[kind].append(table.assign(model=name)[["model", *table.columns.drop("model", "ignore")]])

    def _put(self, name: str, planned: Sequence[Ask]) -> pa.Table:
        job = AnswerJob(self.plan.checkpoints[name], self.plan.evaluator, judged=False)
        return self.plan.executor.map(f"Asking {name}", job, planned, self.plan.directory.shards)

    def _scored(self, job: Job, items: list[Any]) -> list[Any]:
        table = self.plan.executor.map("Reading endings", job, items, self.plan.directory.shards, quick=True)
        return list(table.to_pylist())

    def _judged(self, name: str, planned: Sequence[Ask], answers: pa.Table) -> pd.DataFrame:
        before = [] if name == ORIGINAL else [self._rows[ORIGINAL]]
        responses = before[0]["response"].tolist() if before else ()
        judging, given = self.plan.judging, answers.to_pylist()
        if judging.judge.deferred and self.plan.settings.asking.samples:
            given = judging.answered(name, planned, given, lambda more: self._put(name, more).to_pylist())
        judged = judging.rows(name, planned, given, responses)
        if before:
            known = compress(zip(self.probes, judged, strict=True), before[0]["known"])
            accept_fair_endings(known, self.plan.checkpoints[ORIGINAL], self.plan.evaluator.prompter, self._scored)
        rows = pd.DataFrame(described(name, probe) for probe in self.probes).join(
            pd.DataFrame(judged).drop(columns=["tokens", "ended"])
        )
        marked = mark_outcomes(pd.concat([*(own[rows.columns] for own in before), rows], ignore_index=True))
        return marked.tail(len(rows)).reset_index(drop=True)

    def results(self) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], Json]:
        """results.parquet, each metric's own rows, and the metrics' fields for run.json."""
        rows, fields = pd.concat(self._rows.values(), ignore_index=True), dict[str, object]()
        if self.plan.settings.confirm:
            rows = rows.join(self._confirmation.outcomes().set_index(keys := ["model", "probe_id"]), on=keys)
        for metric in self.plan.metrics.values():
            rows, own = metric.finish(rows)
            fields |= own
        return rows, {kind: pd.concat(own, ignore_index=True) for kind, own in self._tables.items() if own}, fields
