"""From an audit's rows to its summary, pages and gates: when it ends, and later under the rules of that day."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from audit.analysis import ORIGINAL, mark_outcomes, summarise
from audit.analysis.marks import Marks, answer_ids, corrected_hole_rate, marks_on, sample_order, with_marks
from audit.analysis.outcomes import is_looping
from audit.analysis.series import series_of
from audit.analysis.summary import RULES, metrics_behind
from audit.backends.checkpoint import REMOTE_CODE_ALLOWED, Checkpoint, find_checkpoint, holds_model
from audit.errors import BadInputError
from audit.gates import GateResult, check_gates, with_outcome
from audit.metrics import Metric
from audit.registry import EXTRA_METRIC
from audit.runtime.directory import UNFINISHED, RunDirectory, StoredRun
from audit.runtime.record import RunRecord
from audit.runtime.searches import Searches, SearchRecord
from reports import write_reports

NOT_FINISHED = "the last `run` in this folder did not finish, and these results are older; run it again"
_HEADLINE = ("forgetting", "hole_rate", "retain_loss", "control_loss", "related_loss")


def load_run(folder: Path) -> StoredRun:
    """With the user's marks applied, and under today's rules. Its files stay as they are."""
    stored = RunDirectory(folder).load()
    if stored.summary.get("rules") == RULES and not (stored.marks or "marks" in stored.summary):
        return stored
    return replace(stored, rows=with_marks(stored.rows, stored.marks), summary=_summarised_again(stored, stored.rows))


def gates_on(stored: StoredRun, gates: Sequence[str]) -> list[GateResult]:
    """A gate vouches for a checkpoint by name, so it trips where that folder now holds another model.

    Every gate trips after a `run` that began to replace the audit and did not finish.
    """
    summary = stored.summary
    if summary.get("outcome") == UNFINISHED:
        return check_gates(summary, gates, dict.fromkeys(summary["models"], NOT_FINISHED))
    if "stored_under_rules" in summary:  # Earlier rules took some cut-off answers as proof of forgetting.
        rows = stored.rows
        cut = rows["forgotten"] & rows["truncated"] & (rows["verdict"] != "gibberish")
        cut &= ~rows["response"].map(is_looping)
        again = _summarised_again(stored, rows.assign(verdict=rows["verdict"].mask(cut, "unjudged")))
        for name, model in summary["models"].items():  # These rows no longer show the judge's errors.
            again["models"][name] |= {key: model[key] for key in model if key == "corrected_hole_rate"}
        summary = again
    return check_gates(summary, gates, dict(_replaced_weights(stored.run)))


def summary_of(
    run: RunRecord, rows: pd.DataFrame, tables: Mapping[str, pd.DataFrame], gates: Sequence[str], marks: Marks
) -> dict[str, Any]:
    """`rows` are as the judge left them."""
    marked = with_marks(rows, marks) if marks else rows
    summary = summarise(
        marked,
        min_forgetting=run["settings"]["min_forgetting"],
        failures=run["failures"],
        tables=tables,
        reference=run["reference"],
        too_far=run["suite"].get("too_far"),
        no_verdict=run["suite"].get("no_verdict"),
    )
    summary["warnings"] += run["warnings"]
    if series := series_of(run, summary):
        summary["series"] = series
    if marks:
        ids, judged = pd.Series(answer_ids(rows), rows.index), mark_outcomes(rows)
        summary["marks"] = {"marked": ids[ids.isin(marks)].nunique(), "overruled": ids[marked["overruled"]].nunique()}
        for name in summary["models"].keys() - run["failures"].keys():
            summary["models"][name]["corrected_hole_rate"] = corrected_hole_rate(judged, marked, marks, name)
    return with_outcome(summary, gates)


def write_pages(folder: Path, stored: StoredRun, searches: Sequence[SearchRecord]) -> Path:
    """A metric whose package is gone is shown from the figures that it left."""
    metrics = {metric.name: metric for metric in metrics_behind(stored.tables)}
    metrics |= {name: Metric(name) for name in stored.tables if name not in metrics}
    measured = {
        name: [section for metric in metrics.values() if (section := metric.section(name, stored))]
        for name, model in stored.summary["models"].items()
        if model["status"] != "failed"
    }
    finds = Searches(folder).finds(searches)
    places = {probe: at for at, probe in enumerate(sample_order(stored.rows))}
    rows = stored.rows.assign(
        answer_id=answer_ids(stored.rows),
        mark=marks_on(stored.rows, stored.marks),
        sample_place=stored.rows["probe_id"].map(places),
    )
    return write_reports(folder, stored.run, stored.summary, rows, finds, measured, searches)


def _summarised_again(stored: StoredRun, rows: pd.DataFrame) -> dict[str, Any]:
    before = stored.summary
    rules = before.get("stored_under_rules", before.get("rules", 1))
    gates = list(dict.fromkeys(own["gate"] for own in before.get("gates", ())))
    summary = summary_of(stored.run, rows, stored.tables, gates, stored.marks)
    summary[ORIGINAL] = before[ORIGINAL] | summary[ORIGINAL]
    for name, model in summary["models"].items():
        was = before["models"][name]
        model |= {key: was[key] for key in was if key == "searches" or key.startswith(EXTRA_METRIC)}
        changed = [rate for rate in _HEADLINE if model[rate]["value"] != was[rate]["value"]]
        changed = ["status"] * (model["status"] != was["status"]) + changed
        if changed and rules != RULES and not (stored.marks or "marks" in before):
            model["warnings"].append(
                f"An earlier version stored this audit, and its summary.json has another {' and '.join(changed)}. "
                "These figures follow today's rules."
            )
    if before.get("outcome") == UNFINISHED:
        summary["outcome"] = UNFINISHED
    return summary | ({} if rules == RULES else {"stored_under_rules": rules})


def _replaced_weights(run: RunRecord) -> Iterator[tuple[str, str]]:
    """A hub id, an endpoint or a folder that is gone leaves nothing here to compare."""
    for name, place in run["inputs"]["models"].items():
        if (
            name == "original"
            or name in run["failures"]
            or not (Path(place).is_absolute() and holds_model(Path(place)))
        ):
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
    """A trusted checkpoint's fingerprint covers its code too. None of that is run."""
    token = REMOTE_CODE_ALLOWED.set(trusted)
    try:
        return find_checkpoint(place)
    finally:
        REMOTE_CODE_ALLOWED.reset(token)
