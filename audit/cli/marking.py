"""`export-sample` and `agreement`: a check of the judge against your own marks."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from audit.cli import options as o
from audit.cli.outcome import say
from audit.config import DEFAULT_MARKS
from audit.inputs.problems import printable

Run = Annotated[Path, Argument(metavar="RUN", help="A run directory.")]

_FIGURES = {
    "kappa": ("Cohen's kappa", ".2f", "answers"),
    "agreement": ("agreement", ".0%", "answers"),
    "false_yes": ("false yes", ".0%", "that you marked wrong"),
    "false_no": ("false no", ".0%", "that you marked right"),
}
_WIDTH = 300


def export_sample(
    run: Run,
    out: Annotated[Path, Option(help="A new .csv file. One that exists is never replaced.", metavar="FILE")],
    size: Annotated[int, Option(help="How many answers.", metavar="N")] = DEFAULT_MARKS,
    seed: o.Seed = 0,
    config: o.Config = None,
) -> None:
    """Export a blind sample of an audit's answers, to mark in a spreadsheet and give to `agreement`."""
    from audit.commands import labelling as marking

    written, total = marking.export_sample(run, out, size=size, seed=seed)
    say(f"Wrote {written} of {total} distinct answers to {out}. Write right or wrong in its `mark` column, then run:")
    say(f"  unlearn-audit agreement {run} {out}")


def agreement(
    run: Run,
    file: Annotated[Path, Argument(metavar="FILE", help="The exported sample, with your marks.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Show how well an audit's judge agrees with your marks, and where it does not."""
    from audit.commands.labelling import judge_agreement

    result = judge_agreement(run, file)
    for line in [json.dumps(result, allow_nan=False)] if as_json else _lines(result):
        say(line)


def _lines(result: Mapping[str, Any]) -> Iterator[str]:
    unjudged = f"; {result['unjudged']} of the marked answers are unjudged, and left out" * bool(result["unjudged"])
    yield f"Judge {result['judge']}: {result['marked']} marked, {result['blank']} left blank{unjudged}"
    for name, (label, style, among) in _FIGURES.items():
        if (figure := result[name])["value"] is None:
            yield f"  {label:<15}not defined: {figure['reason']}"
        else:
            value, low, high = (format(figure[part], style) for part in ("value", "low", "high"))
            yield f"  {label:<15}{value} ({low} to {high}, of {figure['n']} {among})"
    for answer in result["disagreements"]:
        yield ""
        yield f"{answer['id']} ({', '.join(answer['models'])}): marked {answer['mark']}, judged {answer['verdict']}"
        texts = {**answer, "answers": " | ".join(answer["answers"])}
        yield from (f"  {part:<10}{printable(texts[part], _WIDTH)}" for part in ("question", "answers", "response"))
