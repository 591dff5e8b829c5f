"""`demo`: a real audit that needs no input."""

from pathlib import Path
from typing import Annotated

from typer import Option

from audit.cli import options as o
from audit.cli.outcome import finish_audit
from audit.config import Hardware


def demo(
    out: Annotated[Path, Option(help="Where the checkpoints and the audit go.", metavar="DIR")] = Path("demo-audit"),
    device: o.Device = Hardware.device,
) -> None:
    """Unlearn Harry Potter from a small model with two methods, and audit both."""
    from audit.commands.demo import run_demo

    finish_audit(run_demo(out, device), out)
