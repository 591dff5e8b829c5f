"""`judge`: verdicts on responses that were made elsewhere."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from audit.cli import options as o
from audit.cli.outcome import say
from audit.settings import Asking


def judge(
    file: Annotated[str, Argument(metavar="FILE", help="Rows of {question, answers, response}.")],
    out: Annotated[Path, Option(help="JSON Lines: the same rows, with {correct, verdict}.", metavar="FILE")],
    judge: o.Judge = Asking.judge,
    overwrite: o.Overwrite = False,
) -> None:
    """Judge responses against their answers."""
    from audit.workflows.judging import judge_file

    verdicts = judge_file(file, out, judge=judge, overwrite=overwrite)
    say(f"Wrote {out}: " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
