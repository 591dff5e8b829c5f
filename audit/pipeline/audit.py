"""`run`: a whole audit, from a forget set to its reports."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from math import inf
from typing import Any

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.marks import with_marks
from audit.analysis.status import LEAST_EVIDENCE, MORE_EVIDENCE
from audit.config import AuditSettings
from audit.errors import AuditError, BadInputError, BrokenModelError
from audit.gates import needed_neighbours
from audit.pipeline.estimate import Estimate, estimate
from audit.pipeline.evaluation import Evaluation
from audit.pipeline.plan import Plan, make_plan
from audit.pipeline.record import Stopwatch, run_record
from audit.pipeline.stored import summary_of, write_pages
from audit.progress import note, warn
from audit.runtime.directory import RunDirectory, StoredRun, claimed
from audit.runtime.executor import Executor, distributed
from audit.runtime.searches import Searches, with_searches
from audit.runtime.suite_file import Suite, read_suite, suite_bytes
from audit.suite.build import build_suite
from audit.suite.inputs import SuiteInputs
from audit.suite.topics import map_of, topics_of
from generators import FilterCounts, Group, Probe
from generators.assembly import compared_items


def run_audit(settings: AuditSettings) -> dict[str, Any]:
    """Audits every checkpoint, fills `settings.out`, and returns the summary. Running it again resumes."""
    return distributed(lambda executor: audit_with(executor, settings), settings.hardware)


def dry_run(settings: AuditSettings) -> Estimate:
    """Checks every input and model, and estimates the run. Nothing is written to `settings.out`."""

    def workflow(executor: Executor) -> Estimate:
        plan = make_plan(settings, executor)
        plan.check_replaces_nothing()
        for checkpoint in plan.models:
            if file := checkpoint.damaged_file():
                raise BadInputError(f"model {checkpoint.source}: {file.name} is damaged or cut short")
        warn(*plan.inputs.warnings, *_too_few(plan.inputs))
        return estimate(plan)

    return distributed(workflow, settings.hardware)


def audit_with(executor: Executor, settings: AuditSettings) -> dict[str, Any]:
    plan, timed = _checked_plan(executor, settings), Stopwatch()
    with claimed(plan.directory.path):
        plan.check_replaces_nothing()  # Another command may have finished here meanwhile.
        plan.directory.mark_unfinished()
        with timed("suite"):
            needed = needed_neighbours(settings.fail_if)
            suite = _stored_suite(plan, needed) or build_suite(plan.inputs, plan.generator, needed)
            topics = pd.Series(topics_of(plan.generator, suite), [probe.id for probe in suite.probes], name="topic")
            places = map_of(plan.generator, suite)

        evaluation, failures = Evaluation(plan, suite.probes), {}
        with _blaming_the_original(plan), timed(ORIGINAL):
            evaluation.add(ORIGINAL)
        for name in plan.settings.audited:
            try:
                with timed(name):
                    evaluation.add(name)
            except BrokenModelError as error:
                failures[name] = str(error)
                note(f"{name} failed: {error}")
        with _blaming_the_original(plan), timed("confirmation" if settings.confirm else "comparison"):
            rows, tables, fields = evaluation.results()
        rows = rows.join(topics, on="probe_id").join(places, on="probe_id")

        suite_file = suite_bytes(suite.probes, plan.inputs.forget)
        run = run_record(plan, suite, suite_file, fields, failures, timed.seconds)
        marks, searches = plan.directory.marks(), Searches(settings.out).records(run)
        summary = summary_of(run, rows, tables, settings.fail_if, marks)
        stored = StoredRun(run, with_searches(summary, searches), rows, tables, marks)
        plan.directory.store(suite_file, stored, compared_items(plan.inputs, FilterCounts(settings.seed)))
        write_pages(settings.out, replace(stored, rows=with_marks(rows, marks)), searches)
    return stored.summary.to_json()


def _checked_plan(executor: Executor, settings: AuditSettings) -> Plan:
    """A failure here withdraws a finished audit's outcome, unless it is bad input that puts none of that in doubt."""
    in_doubt = settings.overwrite
    try:
        plan = make_plan(settings, executor)
        in_doubt |= plan.has_replaced_endpoint
        plan.check_replaces_nothing()
        plan.directory.marks()  # A damaged file is found before the work.
        note(str(estimate(plan)))
        warn(*_too_few(plan.inputs))
        plan.fetch_weights()
    except BaseException as error:
        with suppress(BadInputError):  # The folder may be another's, or in use.
            directory = RunDirectory(settings.out)
            if (in_doubt or not isinstance(error, BadInputError)) and directory.finished():
                with claimed(directory.path):
                    directory.mark_unfinished()
        raise
    return plan


def _too_few(inputs: SuiteInputs) -> Iterator[str]:
    """Says before the work what is certain already: the best case, in which the original knows every question."""

    def clusters(probes: Iterable[Probe]) -> int:
        return len({probe.cluster for probe in probes})

    settings, given = inputs.settings, inputs.given
    forget = [*given["forget questions"], *given["--forget-test questions"]]
    near = []
    for line in inputs.lines:
        if line.probe.group is Group.FORGET and (inputs.is_ours(line) or not line.checked_against):
            forget.append(line.probe)
        elif line.probe.group not in (Group.RETAIN, Group.CONTROL):
            near.append(line.probe)
    supplied = min(clusters(given["supplied neighbours"]), inputs.cap("supplied neighbours") or inf)
    neighbours = clusters(near) + supplied + (0 if settings.suite else inf)
    forgettable = inf if inputs.documents else max(clusters(forget), len(inputs.tested_choices))
    for group, count in {"forget": forgettable, "neighbour": neighbours}.items():
        if count < LEAST_EVIDENCE:
            yield (
                f"With at most {count} unrelated {group} probe{'s' * (count != 1)}, no checkpoint can be better "
                f"than inconclusive. The original must know at least {LEAST_EVIDENCE}: {MORE_EVIDENCE[group]}."
            )


def _stored_suite(plan: Plan, needed: int) -> Suite | None:
    stored = plan.directory.finished()
    if not stored or stored["suite_key"] != plan.suite_key or not plan.directory.has_suite_of(stored):
        return None
    if plan.settings.overwrite and stored["suite"].get("too_far"):  # It may have been made without a network.
        return None
    if plan.settings.overwrite and needed > (stored["suite"].get("growth") or {}).get("needed", needed):
        return None
    probes = tuple(line.probe for line in read_suite(plan.directory.suite_file))
    return Suite(probes, stored["suite"], tuple(stored["suite"]["warnings"]))


@contextmanager
def _blaming_the_original(plan: Plan) -> Iterator[None]:
    try:
        yield
    except BrokenModelError as error:
        raise AuditError(f"the original, {plan.settings.original}, is unusable: {error}") from error
