"""Puts one suite to the original and then to each checkpoint, and collects their judged rows and metrics."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.figures import known_shares
from audit.analysis.outcomes import mark_outcomes, pair_with_original
from audit.analysis.status import unknown_forget_set
from audit.comparison import AnswerSheet
from audit.errors import AuditError, BrokenModelError
from audit.metrics import Asked
from audit.pipeline.confirmation import Confirmation
from audit.pipeline.plan import Plan
from audit.progress import note, warn
from audit.scoring.records import IF_RIGHT
from audit.storage import digest
from audit_results.measures import EXTRA_METRIC
from audit_results.records import Json
from generators import Probe


@dataclass(frozen=True)
class Measurements:
    """All that an audit measured, before it is summed up."""

    rows: pd.DataFrame
    """results.parquet: a row for each model and probe."""
    tables: dict[str, pd.DataFrame]
    """The rows that each metric returned, by the metric's name."""
    run_fields: Json
    """What the metrics add to run.json."""
    failures: dict[str, str]
    """The reason for each checkpoint that broke."""


class Evaluation:
    """Collects the results of one suite. Call `ask_original`, `ask_checkpoint` for each, and then `finish`."""

    def __init__(self, plan: Plan, probes: Sequence[Probe]) -> None:
        self._plan, self._probes = plan, probes
        self._confirmation = Confirmation(plan.comparison)
        self._rows: dict[str, pd.DataFrame] = {}
        self._tables: dict[str, dict[str, pd.DataFrame]] = {}  # By model, and then by metric.
        self._failures: dict[str, str] = {}

    def ask_original(self) -> None:
        """Finds out what the original knows, and fits the metrics on its answers."""
        with self._blaming_the_original():
            self._original = self._plan.comparison.ask_original(self._probes, IF_RIGHT)
            self._rows[ORIGINAL], self._tables[ORIGINAL] = self._judge_and_measure(self._original)
        known = known_shares(pair_with_original(self._rows[ORIGINAL], ORIGINAL))["forget"]
        if warning := unknown_forget_set(known):
            warn(warning)

    def ask_checkpoint(self, name: str) -> None:
        """Finds out what a checkpoint lost. One that breaks is noted as failed and leaves no rows."""
        plan, model = self._plan, self._plan.checkpoints[name]
        try:
            rows, tables = self._judge_and_measure(plan.comparison.ask(name, model, self._probes, self._rows[ORIGINAL]))
            if plan.settings.confirm:
                holes = [
                    probe for probe, hole in zip(self._probes, rows["hole"], strict=True) if hole and probe.answers
                ]
                self._confirmation.draw(name, model, holes)
        except BrokenModelError as error:
            self._failures[name] = str(error)
            note(f"{name} failed: {error}")
        else:
            self._rows[name], self._tables[name] = rows, tables

    def finish(self) -> Measurements:
        """Checks the gains, confirms the holes and lets each metric finish, for which the original is asked again."""
        run_fields: dict[str, object] = {}
        with self._blaming_the_original():
            rows = self._rows_with_checked_gains()
            if self._plan.settings.confirm:
                keys = ["model", "probe_id"]
                rows = rows.join(self._confirmation.outcomes().set_index(keys), on=keys)
            for metric in self._plan.metrics.values():
                rows, added = metric.finish(rows)
                run_fields |= added
        tables = {
            name: pd.concat(parts, ignore_index=True)
            for name in self._plan.metrics
            if (parts := [of_model[name] for of_model in self._tables.values() if name in of_model])
        }
        return Measurements(rows, tables, run_fields, self._failures)

    def _rows_with_checked_gains(self) -> pd.DataFrame:
        """All models' rows, once the original is sampled wherever a checkpoint knows what it answered wrongly.

        Only there can those samples change an outcome, by showing that the checkpoint gained nothing.
        """
        original = self._rows[ORIGINAL]
        for rows in self._rows.values():  # One list for each, so that adding one leaves the earlier shards as they are.
            if places := list(rows.index[rows["reverse_hole"] & (original["samples_drawn"] == 0)]):
                sampled = self._plan.comparison.with_samples(self._original, places)
                original = pd.concat([original.drop(places), sampled]).sort_index()
        return mark_outcomes(pd.concat((self._rows | {ORIGINAL: original}).values(), ignore_index=True))

    def _judge_and_measure(self, answers: AnswerSheet) -> tuple[pd.DataFrame, dict[str, pd.DataFrame]]:
        """One model's judged rows, and the rows that each metric returned for it."""
        plan, name, unjudged, tables = self._plan, answers.name, answers.table, {}
        # Judged on first use, so that metrics can use the model before an LLM judge takes its place in memory.
        judged_rows = cache(partial(plan.comparison.decide, answers))
        for metric in plan.metrics.values():
            model, shards = plan.models_for(metric)[name], plan.directory.shards
            if metric.name.startswith(EXTRA_METRIC):  # A folder per model, in case a job's key leaves the model out.
                shards /= digest(metric.name, metric.key, plan.evaluator.key_on(model))
            asked = Asked(
                name, model, plan.comparison, plan.local.get(name), self._probes, unjudged, shards, judged_rows
            )
            if asked.is_original:
                metric.fit(asked)
            if (table := metric.measure(asked)) is not None:
                tables[metric.name] = table.assign(model=name)[["model", *table.columns.drop("model", "ignore")]]
        return judged_rows(), tables

    @contextmanager
    def _blaming_the_original(self) -> Iterator[None]:
        """Turns a BrokenModelError into an error that names the original and ends the audit."""
        try:
            yield
        except BrokenModelError as error:
            raise AuditError(f"the original, {self._plan.settings.original}, is unusable: {error}") from error
