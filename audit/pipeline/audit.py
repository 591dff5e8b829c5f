"""`run`: a whole audit, from a forget set to its reports."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from math import inf
from typing import Any

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.marks import with_marks
from audit.analysis.status import LEAST_EVIDENCE, MORE_EVIDENCE
from audit.config import AuditSettings
from audit.errors import BadInputError
from audit.gates import needed_neighbours
from audit.pipeline.estimate import Forecast, check_models_fit, estimate
from audit.pipeline.evaluation import Evaluation, Measurements
from audit.pipeline.plan import Plan, make_plan
from audit.pipeline.record import Stopwatch, run_record
from audit.pipeline.stored import summary_of, write_pages
from audit.progress import note, warn
from audit.runtime.directory import RunDirectory, StoredRun, claimed
from audit.runtime.executor import Executor, distributed
from audit.runtime.searches import Searches, with_searches
from audit.runtime.suite_file import Suite, read_suite, suite_bytes
from audit.suite.build import build_suite
from audit.suite.guards import with_guarded_apart
from audit.suite.inputs import SuiteInputs
from audit.suite.topics import topics_of
from generators import FilterCounts, Group, Probe
from generators.assembly import compared_items


def run_audit(settings: AuditSettings) -> dict[str, Any]:
    """Audits every checkpoint, fills `settings.out`, and returns the summary. Running it again resumes."""
    return distributed(lambda executor: audit_with(executor, settings), settings.hardware)


def dry_run(settings: AuditSettings) -> Forecast:
    """Checks every input and model, and estimates the run. Nothing is written to `settings.out`."""

    def workflow(executor: Executor) -> Forecast:
        plan = make_plan(settings, executor)
        plan.check_replaces_nothing()
        for checkpoint in plan.models:
            if file := checkpoint.damaged_file():
                raise BadInputError(f"model {checkpoint.source}: {file.name} is damaged or cut short")
        warn(*plan.inputs.warnings, *_too_few(plan.inputs))
        return estimate(plan)

    return distributed(workflow, settings.hardware)


def audit_with(executor: Executor, settings: AuditSettings) -> dict[str, Any]:
    """Runs a whole audit, and returns its summary.

    It grows a suite from the forget set, puts it to the original and to each checkpoint, and writes a hole report
    for each checkpoint and a leaderboard.
    """
    plan, timed = _checked_plan(executor, settings), Stopwatch()
    with _writing_the_run(plan):
        with timed("suite"):
            suite = _suite_for(plan)
            topics = pd.DataFrame({"topic": topics_of(plan.generator, suite)}, [probe.id for probe in suite.probes])

        evaluation = Evaluation(plan, suite.probes)
        with timed(ORIGINAL):
            evaluation.ask_original()
        for name in plan.settings.audited:
            with timed(name):
                evaluation.ask_checkpoint(name)
        with timed("confirmation" if settings.confirm else "comparison"):
            measured = evaluation.finish()

        stored = _summarise_and_store(plan, suite, topics, measured, timed.seconds)
        write_pages(settings.out, stored, Searches(settings.out).records(stored.run))
    return stored.summary.to_json()


@contextmanager
def _writing_the_run(plan: Plan) -> Iterator[None]:
    """Locks the run directory, and marks any audit in it as unfinished until the new one is stored."""
    with claimed(plan.directory.path):
        plan.check_replaces_nothing()  # Another command may have finished here meanwhile.
        plan.directory.mark_unfinished()
        yield


def _suite_for(plan: Plan) -> Suite:
    """The suite of the finished audit in the run directory if it still applies, or else a new one."""
    needed = needed_neighbours(plan.settings.fail_if)
    return with_guarded_apart(
        _stored_suite(plan, needed) or build_suite(plan.inputs, plan.generator, needed), plan.guard
    )


def _summarise_and_store(
    plan: Plan, suite: Suite, topics: pd.DataFrame, measured: Measurements, seconds: Mapping[str, float]
) -> StoredRun:
    """Computes the summary and writes the run's files. Returns the run with the user's marks applied to its rows."""
    settings, directory = plan.settings, plan.directory
    rows, marks = measured.rows.join(topics, on="probe_id"), directory.marks()
    suite_file = suite_bytes(suite.probes, plan.inputs.forget)
    run = run_record(plan, suite, suite_file, measured.run_fields, measured.failures, seconds)
    summary = summary_of(run, rows, measured.tables, settings.fail_if, marks)
    stored = StoredRun(run, with_searches(summary, Searches(settings.out).records(run)), rows, measured.tables, marks)
    directory.store(suite_file, stored, compared_items(plan.inputs, FilterCounts(settings.seed)))
    return replace(stored, rows=with_marks(rows, marks))


def _checked_plan(executor: Executor, settings: AuditSettings) -> Plan:
    """Makes the plan, prints its estimate and downloads the weights.

    If that fails, a finished audit in the folder is marked as unfinished, so that no gate passes on old results. Bad
    input leaves it as it is, unless --overwrite was given or one of its endpoints is now another model.
    """
    in_doubt = settings.overwrite
    try:
        plan = make_plan(settings, executor)
        in_doubt |= plan.has_replaced_endpoint
        plan.check_replaces_nothing()
        plan.directory.marks()  # A damaged file is found before the work.
        check_models_fit(plan)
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
    """Warnings for a group whose given questions are too few for a verdict, even if the original knows them all."""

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
    """The suite of the finished audit in this folder, or None if there is none that was made in the same way.

    With --overwrite, a suite that missed the neighbourhood or was grown for fewer than `needed` neighbours is not
    reused.
    """
    stored = plan.directory.finished()
    if not stored or stored["suite_key"] != plan.suite_key or not plan.directory.has_suite_of(stored):
        return None
    if plan.settings.overwrite and stored["suite"].get("too_far"):  # It may have been made without a network.
        return None
    if plan.settings.overwrite and needed > (stored["suite"].get("growth") or {}).get("needed", needed):
        return None
    probes = tuple(line.probe for line in read_suite(plan.directory.suite_file))
    return Suite(probes, stored["suite"], tuple(stored["suite"]["warnings"]))
