"""What the commands print when they are done."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from math import inf
from pathlib import Path
from textwrap import fill
from typing import Any

from audit import progress
from audit.inputs import Reading, Record
from audit.inputs.problems import listed, printable
from audit.progress import is_first_process, warn

_SHOWN = 5
_WIDTH = 200
_BRIEFS, _COLUMNS = 3, 110


def say(text: str) -> None:
    """A result on standard output, from the first process only."""
    if is_first_process():
        encoding = sys.stdout.encoding or "utf-8"
        print(progress.printable(text).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def rate_text(rate: Mapping[str, Any]) -> str:
    if rate["value"] is None:
        return "not measured"
    from reports.formats import flips

    counts = flips(rate) if "gains" in rate else f"{rate['count']} of {rate['n']}"
    return f"{rate['value']:.0%} ({rate['low']:.0%} to {rate['high']:.0%}, {counts})"


def _rates(model: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    related, asked = model["related_loss"], model["open_questions"]
    return {
        "forgetting": model["forgetting"],
        **({"  worst case": worst} if (worst := model.get("worst_case_forgetting")) else {}),
        "leak rate": model["leak_rate"],
        "hole rate": model["hole_rate"],
        "net loss": model["net_loss"],
        **({"related loss": related} if related["n"] else {}),
        **({"open loss": asked["hole_rate"]} if asked["n"] else {}),
        **({"retain loss": model["retain_loss"]} if model["retain_loss"]["n"] else {}),
        "control loss": model["control_loss"],
    }


def finish_audit(summary: Mapping[str, Any], out: Path) -> None:
    from reports.metrics import task_cell, task_title
    from reports.series import advice

    warn(*summary["warnings"])
    for name, model in summary["models"].items():
        say(f"\n{name}: {model['status']}" + (f" ({model['reason']})" if model["reason"] else ""))
        if model["status"] != "failed" and "no_verdict" not in summary:
            for title, rate in _rates(model).items():
                say(f"  {title:<16}{rate_text(rate)}")
            if causes := model.get("hole_causes"):
                say(f"  {'causes':<16}{', '.join(f'{count} {cause}' for cause, count in causes.items())}")
            for role, own in model.get("multiple_choice", {}).items():
                against = f"original {own['before']['value']:.0%}, chance {own['chance']:.0%}"
                say(f"  {role.replace('_', ' '):<16}{rate_text(own['accuracy'])}; {against}")
            for own, before in zip(model.get("tasks", ()), summary["original"].get("tasks", ()), strict=False):
                if not own["part_of_group"]:
                    say(f"  {task_title(own).text}  {task_cell(own).text}; original {task_cell(before).text}")
            back = [f"{test} {own['value']:.0%}" for test, own in model.get("recovery", {}).items() if own["n"]]
            if back:
                say(f"  {'comes back':<16}{', '.join(back)}")
        warn(*(f"{name}: {warning}" for warning in model["warnings"]))
    for title, series in summary.get("series", {}).items():
        say(f"\n{advice(title, series, summary['models'])}")
    if is_first_process():
        say("\n".join(_brief_lines(summary, out)))
    say(f"\nReport: {(out / 'index.html').resolve()}")
    finish_gates(summary.get("gates", ()))
    if summary["outcome"] != "done" and is_first_process():
        raise SystemExit(1)


def _brief_lines(summary: Mapping[str, Any], out: Path) -> Iterator[str]:
    """As the hole reports open. Of many checkpoints, only the best one's does."""
    from audit.pipeline.stored import load_run
    from reports.brief import brief, headline

    stored, models = load_run(out), summary["models"]
    names = [name for name in models if name != summary.get("reference")]
    for name in names if len(names) <= _BRIEFS else [min(names, key=lambda own: models[own]["rank"] or inf)]:
        yield f"\n{headline(name, summary)}"
        for point in brief(name, out, stored.run, summary, stored.rows):
            text = " ".join([point.question, point.text, *point.caveats])
            yield fill(text, _COLUMNS, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)
            for loss in point.losses:
                yield f"    - {loss.question}\n        before: {loss.before}\n        now:    {loss.after}"
            yield from (f"      {command.text}    # {command.title}" for command in point.commands)


def finish_gates(gates: Sequence[Mapping[str, Any]]) -> None:
    for gate in gates:
        outcome = f"trips on {gate['model']}: {gate['reason']}" if gate["tripped"] else f"lets {gate['model']} pass"
        say(f"The gate {gate['gate']} {outcome}")
    if any(gate["tripped"] for gate in gates) and is_first_process():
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


def say_search(record: Mapping[str, Any], run: Path) -> None:
    from reports.damage import damage_sentence

    warn(*record["warnings"])
    name = record["model"]
    say(f"\n{name}, by {record['strategy']}: {record['queries']} queries, of which the original knew {record['known']}")
    if record["queries"]:
        say(f"  distinct holes  {record['holes']:>5}  ({record['holes_per_1000']:g} per 1,000 queries)")
        say(f"  distinct topics {record['topics']:>5}  ({record['topics_per_1000']:g} per 1,000 queries)")
    for other, own in record["in_others"].items():
        say(f"  {own['holes']} of these {own['n']} are holes in {other} too")
    if "map" in record:
        say(f"  {damage_sentence(record['map'])}")
    say(f"\nReport: {(run / f'{name}.html').resolve()}")
