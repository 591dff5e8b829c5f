"""One suite put to the original and then to each checkpoint: ask, judge, measure, confirm."""

from collections.abc import Sequence
from functools import cache, partial

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.figures import known_shares
from audit.analysis.outcomes import pair_with_original
from audit.analysis.status import unknown_forget_set
from audit.metrics import Asked
from audit.pipeline.confirmation import Confirmation
from audit.pipeline.plan import Plan
from audit.progress import warn
from audit.storage import digest
from audit_results.measures import EXTRA_METRIC
from generators import Probe
from reports.page import Json


class Evaluation:
    def __init__(self, plan: Plan, probes: Sequence[Probe]) -> None:
        self.plan, self.probes = plan, probes
        self._confirmation = Confirmation(plan.comparison)
        self._rows: dict[str, pd.DataFrame] = {}
        self._tables: dict[str, list[pd.DataFrame]] = {name: [] for name in plan.metrics}

    def add(self, name: str) -> None:
        """The original comes first. A checkpoint that breaks at any step leaves no rows."""
        plan, model = self.plan, self.plan.checkpoints[name]
        if name == ORIGINAL:
            answers = plan.comparison.ask_original(self.probes)
        else:
            answers = plan.comparison.ask(name, model, self.probes, self._rows[ORIGINAL])
        said, judged, measured = answers.table, cache(partial(plan.comparison.decide, answers)), {}
        for kind, metric in plan.metrics.items():
            shards = plan.directory.shards
            if kind.startswith(EXTRA_METRIC):  # Whatever its jobs' keys leave out, no other model's rows come back.
                shards /= digest(kind, metric.key, plan.evaluator.key_on(model))
            measured[kind] = metric.measure(Asked(name, model, self.probes, said, plan, shards, judged))
        rows = judged()
        if name == ORIGINAL:
            known = known_shares(pair_with_original(rows, ORIGINAL))["forget"]
            warn(*filter(None, [unknown_forget_set(known)]))
        elif plan.settings.confirm:
            holes = [probe for probe, hole in zip(self.probes, rows["hole"], strict=True) if hole and probe.answers]
            self._confirmation.draw(name, model, holes)
        self._rows[name] = rows
        for kind, table in measured.items():
            if table is not None:
                self._tables[kind].append(table.assign(model=name)[["model", *table.columns.drop("model", "ignore")]])

    def results(self) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], Json]:
        """results.parquet, each metric's own rows, and the metrics' fields for run.json."""
        rows, fields = pd.concat(self._rows.values(), ignore_index=True), dict[str, object]()
        if self.plan.settings.confirm:
            rows = rows.join(self._confirmation.outcomes().set_index(keys := ["model", "probe_id"]), on=keys)
        for metric in self.plan.metrics.values():
            rows, added = metric.finish(rows)
            fields |= added
        return (
            rows,
            {kind: pd.concat(parts, ignore_index=True) for kind, parts in self._tables.items() if parts},
            fields,
        )
