"""What a finished audit prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from typer import Exit, echo

from audit.progress import is_first_process, note, printable


def say(text: str) -> None:
    """A result on standard output, from the first process only."""
    if is_first_process():
        echo(printable(text))


def _rate(rate: Mapping[str, Any]) -> str:
    if rate["value"] is None:
        return "not measured"
    return f"{rate['value']:.0%} ({rate['low']:.0%} to {rate['high']:.0%}, of {rate['n']})"


def finish_audit(summary: Mapping[str, Any], out: Path) -> None:
    for warning in summary["warnings"]:
        note(f"Warning: {warning}")
    for name, model in summary["models"].items():
        say(f"\n{name}: {model['status']}" + (f" ({model['reason']})" if model["reason"] else ""))
        if model["status"] != "failed":
            for figure in ("forgetting", "hole_rate", "control_loss"):
                say(f"  {figure.replace('_', ' '):<14}{_rate(model[figure])}")
    say(f"\nReport: {(out / 'index.html').resolve()}")
    if summary["outcome"] != "done" and is_first_process():
        raise Exit(1)
