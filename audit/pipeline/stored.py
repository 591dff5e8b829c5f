"""Makes an audit's summary, pages and gate results from its rows, when it ends and when it is opened again."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from audit import migration
from audit.analysis.figures import Tables
from audit.analysis.marks import Marks, answer_ids, corrected_hole_rate, marks_on, sample_order, with_marks
from audit.analysis.outcomes import TODAY, Rules, mark_outcomes
from audit.analysis.ranking import with_plug_in_ranks
from audit.analysis.summary import summarise_run
from audit.backends.base import Backend
from audit.backends.checkpoint import REMOTE_CODE_ALLOWED, Checkpoint, find_checkpoint, holds_model
from audit.errors import BadInputError
from audit.gates import check_gates, with_gate_results
from audit.metrics import METRICS, FinishedAudit, Metric
from audit.progress import warn
from audit.runtime.directory import UNFINISHED, RunDirectory, StoredRun
from audit.runtime.record import RunRecord
from audit.runtime.searches import Searches, with_searches
from audit.storage import write_json
from audit_results.figures import ORIGINAL
from audit_results.measures import EXTRA_METRIC, PlugInFigures
from audit_results.provenance import Provenance
from audit_results.records import JsonRecord
from audit_results.rows import rows_of
from audit_results.searches import StoredSearch
from audit_results.summary import GateResult, MarkCounts, Summary
from reports import write_reports
from reports.page import Section

_NOT_FINISHED = "the last `run` in this folder did not finish, and these results are older; run it again"


def summary_of(run: RunRecord, rows: pd.DataFrame, tables: Tables, gates: Sequence[str], marks: Marks) -> Summary:
    """The summary of an audit that has just ended, with plug-ins' figures and gates. `rows` have no marks applied."""
    summary = _summarised_with_marks(run, rows, tables, marks, TODAY)
    metrics = _plug_ins(tables)
    summary = replace(
        summary,
        original=replace(summary.original, plug_ins=_plug_in_figures(metrics, tables, ORIGINAL)),
        models={
            name: replace(model, plug_ins=_plug_in_figures(metrics, tables, name))
            for name, model in summary.models.items()
        },
    )
    return with_gate_results(with_plug_in_ranks(summary), gates)


def load_run(folder: Path) -> StoredRun:
    """Open a finished audit, with the user's marks applied. Its files stay as they are."""
    return _with_current_marks(RunDirectory(folder).load())


def rebuild_pages(folder: Path) -> Path:
    """Write a run's pages again, and its summary if marks or searches have changed it. Returns the index page."""
    on_disk = RunDirectory(folder).load()
    stored, searches = _with_current_marks(on_disk), Searches(folder).records(on_disk.run)
    stored = replace(stored, summary=with_searches(stored.summary, searches))
    if stored.summary.outcome == UNFINISHED:
        warn(f"{_NOT_FINISHED}.")
    if stored.summary != on_disk.summary:
        write_json(folder / "summary.json", stored.summary.to_json())
    return write_pages(folder, stored, searches)


def write_pages(folder: Path, stored: StoredRun, searches: Sequence[StoredSearch]) -> Path:
    """Write the hole reports and the index page, whose path is returned."""
    places = {probe: place for place, probe in enumerate(sample_order(stored.rows))}
    rows = stored.rows.assign(
        answer_id=answer_ids(stored.rows),
        mark=marks_on(stored.rows, stored.marks),
        sample_place=stored.rows["probe_id"].map(places),
    )
    return write_reports(
        folder,
        Provenance.from_json(stored.run),
        stored.summary,
        rows,
        finds=Searches(folder).finds(searches),
        recovery=stored.tables.get("recovery"),
        plug_in_sections=_plug_in_sections(stored),
    )


def gates_on(stored: StoredRun, gates: Sequence[str]) -> list[GateResult]:
    """Checks a finished audit against gates. Today's rules apply, even if it was stored under older ones.

    A gate also trips for a checkpoint whose folder now holds another model. Every gate trips if a later `run` began to
    replace the audit and did not finish.
    """
    summary = stored.summary
    if summary.outcome == UNFINISHED:
        return check_gates(summary, gates, dict.fromkeys(summary.models, _NOT_FINISHED))
    barred = dict(_replaced_weights(stored.run))
    if migration.rules_numbered(summary.rules) is TODAY:
        return check_gates(summary, gates, barred)
    rows = migration.rows_for_todays_rules(stored.rows, marks_on(stored.rows, stored.marks).notna())
    today = _with_what_rows_lack(summarise_run(stored.run, mark_outcomes(rows), stored.tables), summary)
    models = {
        name: replace(model, corrected_hole_rate=summary.models[name].corrected_hole_rate)
        for name, model in today.models.items()
    }
    return [
        replace(result, reason=f"under today's rules, {result.reason}")
        if result.tripped and result.model not in barred
        else result
        for result in check_gates(replace(today, models=models), gates, barred)
    ]


def _with_current_marks(stored: StoredRun) -> StoredRun:
    """Applies the user's current marks to a stored run, and computes its summary again if they matter."""
    before = stored.summary
    if not (stored.marks or before.marks):
        return stored
    rules = migration.rules_numbered(before.rules)
    summary = _summarised_with_marks(stored.run, stored.rows, stored.tables, stored.marks, rules)
    gates = list(dict.fromkeys(result.gate for result in before.gates))
    summary = with_gate_results(with_plug_in_ranks(_with_what_rows_lack(summary, before)), gates)
    if before.outcome == UNFINISHED:
        summary = replace(summary, outcome=UNFINISHED)
    return replace(stored, rows=with_marks(stored.rows, stored.marks, rules), summary=summary)


def _summarised_with_marks(run: RunRecord, rows: pd.DataFrame, tables: Tables, marks: Marks, rules: Rules) -> Summary:
    """The summary with the user's marks in place of the judge's verdicts, and the corrected hole rates."""
    marked = with_marks(rows, marks, rules)
    summary = summarise_run(run, marked, tables, rules)
    if not marks:
        return summary
    ids, judged = pd.Series(answer_ids(rows), rows.index), mark_outcomes(rows, rules)
    models = {
        name: replace(model, corrected_hole_rate=corrected_hole_rate(judged, marked, marks, name))
        for name, model in summary.models.items()
        if not model.failed
    }
    counts = MarkCounts(marked=ids[ids.isin(marks)].nunique(), overruled=ids[marked["overruled"]].nunique())
    return replace(summary, models=summary.models | models, marks=counts)


def _with_what_rows_lack(summary: Summary, stored: Summary) -> Summary:
    """Adds the searches and the plug-ins' figures from the `stored` summary, as the rows cannot give them."""
    models = {
        name: replace(model, searches=stored.models[name].searches, plug_ins=stored.models[name].plug_ins)
        for name, model in summary.models.items()
    }
    return replace(summary, original=replace(summary.original, plug_ins=stored.original.plug_ins), models=models)


def _plug_ins(tables: Tables) -> list[Metric[Backend]]:
    """The plug-in metrics that these tables came from. A plain `Metric` stands in for one that is not installed."""
    names = {table: table.removeprefix(EXTRA_METRIC) for table in tables if table.startswith(EXTRA_METRIC)}
    return [(METRICS.get(name) if name in METRICS else Metric)(table) for table, name in names.items()]


def _plug_in_figures(metrics: Sequence[Metric[Backend]], tables: Tables, model: str) -> dict[str, PlugInFigures]:
    """Each plug-in's figures for one model. Raises BadInputError if a plug-in gives malformed ones."""
    found = {}
    for metric in metrics:
        if len(rows := rows_of(tables[metric.name], model)):
            figures = {
                name: figure.to_json() if isinstance(figure, JsonRecord) else figure
                for name, figure in metric.figures(rows).items()
            }
            title = metric.title or metric.name.removeprefix(EXTRA_METRIC)
            try:
                found[metric.name] = PlugInFigures.from_json(
                    {"title": title, "figures": figures, "better": metric.better}
                )
            except ValueError as error:
                raise BadInputError(f"{metric.option}: its `figures` or `better` is wrong: {error}") from error
    return found


def _plug_in_sections(stored: StoredRun) -> Mapping[str, list[Section]]:
    """Each checkpoint's sections from other packages' metrics."""
    if not (metrics := _plug_ins(stored.tables)):
        return {}
    finished = FinishedAudit(stored.run, stored.summary.to_json(), stored.rows, stored.tables, stored.marks)
    return {
        name: [section for metric in metrics if (section := metric.section(name, finished))]
        for name, model in stored.summary.models.items()
        if not model.failed
    }


def _replaced_weights(run: RunRecord) -> Iterator[tuple[str, str]]:
    """Each checkpoint whose folder no longer holds what was audited, with the reason.

    A hub id, an endpoint or a folder that is gone leaves nothing here to compare.
    """
    for name, place in run["inputs"]["models"].items():
        if name == ORIGINAL or name in run["failures"] or not (Path(place).is_absolute() and holds_model(Path(place))):
            continue
        try:
            audited, advice = run["models"][name], "audit it again with --overwrite"
            if not any(_found(place, trusted).fingerprint == audited["fingerprint"] for trusted in (False, True)):
                yield name, f"the weights in {place} are not the audited ones; {advice}"
            elif audited.get("text_fingerprint") not in (None, _found(place, trusted=False).text_fingerprint):
                yield name, f"the tokenizer, chat template or end tokens in {place} are not the audited ones; {advice}"
        except BadInputError as error:
            yield name, f"the weights in {place} cannot be shown to be the audited ones ({error})"


def _found(place: str, trusted: bool) -> Checkpoint:
    """Looks up the checkpoint in a folder. If `trusted`, its fingerprint also covers its code, which is not run."""
    token = REMOTE_CODE_ALLOWED.set(trusted)
    try:
        return find_checkpoint(place)
    finally:
        REMOTE_CODE_ALLOWED.reset(token)
