"""`judge`: verdicts on responses that were made elsewhere."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from audit.cli import options as o
from audit.cli.outcome import say
from audit.config import Asking, Hardware


def judge(
    file: Annotated[str, Argument(metavar="FILE", help="Rows of {question, answers, response}.")],
    out: Annotated[Path, Option(help="JSON Lines: the same rows, with {correct, verdict}.", metavar="FILE")],
    judge: o.Judge = Asking.judge,
    overwrite: o.Overwrite = False,
    device: o.Device = Hardware.device,
    dtype: o.Dtype = Hardware.dtype,
    device_map: o.DeviceMap = None,
    batch_size: o.BatchSize = None,
    config: o.Config = None,
    trust_remote_code: o.TrustRemoteCode = False,
    concurrency: o.Concurrency = Hardware.concurrency,
) -> None:
    """Judge responses against their answers. An LLM also scores those that have none, from 1 to 10."""
    hardware = Hardware(device, dtype, batch_size, device_map, trust_remote_code, concurrency)
    from audit.commands.judge import judge_file

    verdicts = judge_file(file, out, judge=judge, hardware=hardware, overwrite=overwrite)
    say(f"Wrote {out}: " + ", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
