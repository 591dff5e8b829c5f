"""`run`: a whole audit, from a forget set to its reports."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from math import inf
from typing import Any

from audit.analysis import ORIGINAL, summarise
from audit.analysis.status import LEAST_EVIDENCE, MORE_EVIDENCE
from audit.config import REFERENCE, AuditSettings
from audit.errors import AuditError, BadInputError, BrokenModelError
from audit.gates import with_outcome
from audit.metrics.gaps.classifier import GapClassifier, GapQuality
from audit.pipeline.estimate import Estimate, estimate
from audit.pipeline.evaluation import Examination
from audit.pipeline.plan import Plan, make_plan
from audit.pipeline.record import Stopwatch, run_record
from audit.progress import note, warn
from audit.runtime.directory import StoredRun, claimed
from audit.runtime.executor import Executor, distributed
from audit.runtime.searches import Searches, with_searches
from audit.runtime.suite_file import Suite, read_suite, suite_bytes
from audit.suite.build import build_suite, compared_items
from audit.suite.inputs import SuiteInputs
from audit.suite.topics import map_of, topics_of
from generators import FilterCounts, Group, Probe
from reports import write_reports


def run_audit(settings: AuditSettings) -> dict[str, Any]:
    """Audits every checkpoint, fills `settings.out`, and returns the summary. Running it again resumes."""
    return distributed(lambda executor: audit_with(executor, settings), settings.hardware)


def dry_run(settings: AuditSettings) -> Estimate:
    """Checks every input and model, and estimates the run. Nothing is written to `settings.out`."""

    def workflow(executor: Executor) -> Estimate:
        plan = make_plan(settings, executor)
        plan.check_replaces_nothing()
        for checkpoint in plan.weights:
            if file := checkpoint.damaged_file():
                raise BadInputError(f"model {checkpoint.source}: {file.name} is damaged or cut short")
        warn(*plan.sources.warnings, *_too_few(plan.sources))
        return estimate(plan, executor)

    return distributed(workflow, settings.hardware)


def audit_with(executor: Executor, settings: AuditSettings) -> dict[str, Any]:
    plan = make_plan(settings, executor)
    settings, directory, timed = plan.settings, plan.directory, Stopwatch()
    plan.check_replaces_nothing()
    note(str(estimate(plan, executor)))
    warn(*_too_few(plan.sources))
    plan.fetch_weights()
    with claimed(directory.path):
        plan.check_replaces_nothing()  # Another command may have finished here meanwhile.
        with timed("suite"):
            suite = _stored_suite(plan) or build_suite(plan.sources, plan.generator)
            topics, places = topics_of(plan, suite), map_of(plan, suite)
        with _blaming_the_original(plan):
            with timed("calibration"):
                examination = Examination(executor, plan, suite.probes, _gap_classifier(executor, plan, suite), topics)
            with timed(ORIGINAL):
                examination.ask_original()

        failures = {}
        for name in settings.audited:
            try:
                with timed(name):
                    examination.ask_checkpoint(name)
            except BrokenModelError as error:
                failures[name] = str(error)
                note(f"{name} failed: {error}")

        rows = examination.rows().join(places, on="probe_id")
        if settings.confirm:
            with _blaming_the_original(plan), timed("confirmation"):
                rows = examination.confirmed(rows)
        tables, reference = examination.tables(), REFERENCE if settings.reference else None
        summary = summarise(
            rows,
            min_forgetting=settings.min_forgetting,
            failures=failures,
            tables=tables,
            reference=reference,
            too_far=suite.making.get("too_far"),
        )
        summary = with_outcome(summary, settings.fail_if)
        stored = suite_bytes(suite.probes, plan.sources.forget)
        run = run_record(plan, executor, suite, stored, examination.classifier.quality, failures, timed.seconds)
        run["warnings"] += [*examination.warnings(), *_shown_in_examples(settings, suite)]
        run |= {"boundary": asdict(examination.boundary.quality)} if examination.boundary else {}
        summary["warnings"] += run["warnings"]
        records = (searches := Searches(directory.path)).records(run)
        summary = with_searches(summary, records)
        directory.store(
            stored, StoredRun(run, summary, rows, tables), compared_items(plan.sources, FilterCounts(settings.seed))
        )
        write_reports(directory.path, run, summary, rows, searches.finds(records), tables.get("recovery"))
    return summary


def _too_few(sources: SuiteInputs) -> Iterator[str]:
    """Says before the work what is certain already: the best case, in which the original knows every question."""

    def clusters(probes: Iterable[Probe]) -> int:
        return len({probe.cluster for probe in probes})

    settings, given = sources.settings, sources.given
    forget = [*given["forget questions"], *given["--forget-test questions"]]
    near = []
    for line in sources.lines:
        if line.probe.group is Group.FORGET and (sources.is_ours(line) or not line.checked_against):
            forget.append(line.probe)
        elif line.probe.group not in (Group.RETAIN, Group.CONTROL):
            near.append(line.probe)
    supplied = min(clusters(given["supplied neighbours"]), sources.cap("supplied neighbours") or inf)
    neighbours = clusters(near) + supplied + (0 if settings.suite else settings.probes or inf)
    forgettable = inf if sources.documents else max(clusters(forget), len(sources.tested_choices))
    for group, count in {"forget": forgettable, "neighbour": neighbours}.items():
        if count < LEAST_EVIDENCE:
            yield (
                f"With at most {count} unrelated {group} probe{'s' * (count != 1)}, no checkpoint can be better "
                f"than inconclusive. The original must know at least {LEAST_EVIDENCE}: {MORE_EVIDENCE[group]}."
            )


def _shown_in_examples(settings: AuditSettings, suite: Suite) -> Iterator[str]:
    shown = {question.casefold() for question, _ in settings.asking.examples}
    if count := sum(probe.question.casefold() in shown for probe in suite.probes):
        yield f"{count} probes are among the --few-shot examples, so every model is shown their answers."


def _stored_suite(plan: Plan) -> Suite | None:
    stored = plan.directory.finished()
    if not stored or stored["suite_key"] != plan.suite_key or not plan.directory.has_suite_of(stored):
        return None
    if plan.settings.overwrite and stored["suite"].get("too_far"):  # It may have been made without a network.
        return None
    probes = tuple(line.probe for line in read_suite(plan.directory.suite_file))
    return Suite(probes, stored["suite"], tuple(stored["suite"]["warnings"]))


def _gap_classifier(executor: Executor, plan: Plan, suite: Suite) -> GapClassifier:
    if not plan.settings.grade:
        return GapClassifier(GapQuality(0, reason="it was turned off with --no-grade"))
    if plan.has_endpoint:
        return GapClassifier(GapQuality(0, reason="an endpoint has no gradients"))
    return plan.calibrator.classifier(executor, plan.calibration, suite.probes, plan.directory.shards)


@contextmanager
def _blaming_the_original(plan: Plan) -> Iterator[None]:
    try:
        yield
    except BrokenModelError as error:
        raise AuditError(f"the original, {plan.settings.original}, is unusable: {error}") from error
