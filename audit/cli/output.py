"""What the commands print when they are done."""

import sys
from collections.abc import Iterator, Sequence
from math import inf
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING

from audit import progress
from audit.inputs import Reading, Record
from audit.inputs.problems import listed, printable
from audit.progress import is_first_process, warn
from audit_results.estimates import Estimate, Rate
from audit_results.figures import BENCHMARK, FIGURES
from audit_results.provenance import Provenance
from audit_results.records import Json
from audit_results.searches import SearchSummary
from audit_results.summary import CheckpointSummary, GateResult, OriginalSummary, Summary

if TYPE_CHECKING:
    from reports.page import Cell

_SHOWN = 5
_WIDTH = 200
_BRIEFS, _COLUMNS = 3, 110
_TITLE_WIDTH = 21


def say(text: str) -> None:
    """Print a result on standard output, from the first process only."""
    if is_first_process():
        encoding = sys.stdout.encoding or "utf-8"
        print(progress.printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def rate_text(rate: Json) -> str:
    """A rate from a stored record, with its interval and its count."""
    return _estimate_text(Rate.from_json(rate))


def _estimate_text(estimate: Estimate) -> str:
    from reports.formats import counts

    if not estimate.is_measured:
        return "not measured"
    value, low, high = estimate.numbers
    return f"{value:.0%} ({low:.0%} to {high:.0%}, {counts(estimate)})"


def finish_audit(stated: Json, out: Path) -> None:
    """Print an audit's results from the contents of its summary.json, and exit unless its outcome is `done`."""
    from reports.series import advice
    from reports.verdict import standing

    summary = Summary.from_json(stated)
    warn(*summary.warnings)
    for name, model in summary.models.items():
        say(f"\n{name}: {standing(model)}" + (f" ({model.reason})" if model.reason else ""))
        if not (model.failed or summary.no_verdict):
            for title, text in _figure_lines(model, summary.original):
                say(f"  {title:<{_TITLE_WIDTH}}  {text}")
        warn(*(f"{name}: {warning}" for warning in model.warnings))
    for title, series in summary.series.items():
        say(f"\n{advice(title, series, summary.models)}")
    if is_first_process():
        say("\n".join(_brief_lines(summary, out)))
    say(f"\nReport: {(out / 'index.html').resolve()}")
    finish_gates(summary.gates)
    if summary.outcome != "done" and is_first_process():
        raise SystemExit(1)


def _figure_lines(model: CheckpointSummary, original: OriginalSummary) -> Iterator[tuple[str, str]]:
    """The title and the text of each line under a checkpoint's status."""
    from reports.measures import decimal_cell, task_cell, task_title

    for figure in FIGURES.values():
        if figure.shown != "nowhere" and figure is not BENCHMARK and (estimate := figure.to_show(model)):
            yield figure.title.lower(), _estimate_text(estimate)
    if model.hole_causes:
        yield "causes", ", ".join(f"{count} {cause}" for cause, count in model.hole_causes.items())
    for role, choices in model.multiple_choice.items():
        against = f"original {choices.before.value:.0%}, chance {choices.chance:.0%}"
        yield role.replace("_", " "), f"{_estimate_text(choices.accuracy)}; {against}"
    for task, before in zip(model.tasks, original.tasks, strict=False):
        if not task.part_of_group:
            yield task_title(task).text, f"{task_cell(task).text}; original {task_cell(before).text}"
    if back := [f"{test} {rate.value:.0%}" for test, rate in model.recovery.items() if rate.n]:
        yield "comes back", ", ".join(back)
    for name, estimate in model.exported().items():
        if name not in FIGURES:
            yield name, decimal_cell(estimate).text


def _brief_lines(summary: Summary, out: Path) -> Iterator[str]:
    """The words that each hole report opens with. Of many checkpoints, only the best one's are printed."""
    from audit.pipeline.stored import load_run
    from reports.brief import brief
    from reports.verdict import headline

    stored, names = load_run(out), list(summary.candidates)
    for name in names if len(names) <= _BRIEFS else [min(names, key=lambda name: summary.models[name].rank or inf)]:
        yield f"\n{headline(name, summary)}"
        items = brief(name, out, Provenance.from_json(stored.run), summary, stored.rows)
        for item in sorted(items, key=lambda item: bool(item.commands)):  # A terminal is read from its end.
            text = " ".join([item.question, item.text, *item.caveats])
            yield fill(text, _COLUMNS, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
            for loss in item.losses:
                yield f"    - {loss.question}"
                parts = {"key:": loss.key, "before:": "".join(loss.before), "now:": loss.after}
                yield from (f"        {part:<8}{text}" for part, text in parts.items() if text)
            if table := item.table:
                rows = [list(map(_cell_text, row)) for row in (table.columns, *table.rows)]
                widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
                yield from (f"      {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows)
            yield from (f"      {command.text}    # {command.title}" for command in item.commands)


def _cell_text(cell: "Cell") -> str:
    notes = ", ".join(filter(None, [*cell.note.splitlines(), cell.tag]))
    return f"{cell.text} ({notes})" if notes else cell.text


def finish_gates(gates: Sequence[GateResult]) -> None:
    """Print each gate's result, and exit with 4 if any tripped."""
    for result in gates:
        outcome = f"trips on {result.model}: {result.reason}" if result.tripped else f"lets {result.model} pass"
        say(f"The gate {result.gate} {outcome}")
    if any(result.tripped for result in gates) and is_first_process():
        raise SystemExit(4)


def reading_lines(reading: Reading) -> Iterator[str]:
    questions = [record.question for record in reading.records if record.question]
    continued = sum(record.continued for record in reading.records)
    yield f"Source      {reading.source}"
    yield f"Format      {reading.format}"
    yield from (f"Read as     {form}" for form in reading.forms)
    yield f"Questions   {len(questions) - continued:,}"
    if continued:
        yield f"To continue {continued:,}"
    yield f"Documents   {len(reading.records) - len(questions):,}"
    yield f"Duplicates  {reading.duplicates:,}" + (" (kept)" if reading.duplicates else "")
    yield f"Skipped     {skipped_text(reading) or 0}"
    yield "Columns"
    for role, column in reading.columns.items():
        yield f"  {role:<13}{column}"
    if reading.ignored:
        yield f"Not read    {listed(reading.ignored)}"
    yield from (f"Warning     {warning}" for warning in reading.warnings)
    for record in reading.records[:_SHOWN]:
        yield ""
        yield from _record(record)
    if len(reading.records) > _SHOWN:
        yield ""
        yield f"... and {len(reading.records) - _SHOWN:,} more. --json prints them all."


def skipped_text(reading: Reading) -> str:
    return ", ".join(f"{reason}: {count:,}" for reason, count in reading.skipped.items())


def _record(record: Record) -> Iterator[str]:
    parts = {
        "question": record.question,
        "answers": " | ".join(record.answers),
        "options": " | ".join(record.options.texts if record.options else ()),
        "text": record.text,
        "paraphrases": " | ".join(record.paraphrases),
        "subject": record.subject,
        "cluster": record.cluster,
    }
    yield record.where
    yield from (f"  {label:<13}{printable(value, _WIDTH)}" for label, value in parts.items() if value)


def say_search(record: Json, run: Path) -> None:
    """Print what one search found, from its stored record."""
    from reports.damage import damage_sentence

    name, search = record["model"], SearchSummary.from_json(record)
    warn(*search.warnings)
    say(f"\n{name}, by {search.strategy}: {search.queries} queries, of which the original knew {search.known}")
    if search.queries:
        say(f"  distinct holes  {search.holes:>5}  ({search.holes_per_1000:g} per 1,000 queries)")
        say(f"  distinct topics {search.topics:>5}  ({search.topics_per_1000:g} per 1,000 queries)")
    for other, shared in search.in_others.items():
        say(f"  {shared.holes} of these {shared.n} are holes in {other} too")
    if search.map:
        say(f"  {damage_sentence(search.map)}")
    say(f"\nReport: {(run / f'{name}.html').resolve()}")
