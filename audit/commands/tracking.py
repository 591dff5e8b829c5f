"""`--report-to`: a finished audit's rates and holes, logged through accelerate's trackers.

By default only figures and fixed words are sent. Text that gives the forget set away is never sent.
"""

import os
import re
import textwrap
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from audit.analysis import ORIGINAL
from audit.errors import AuditError, first_line, require
from audit.pipeline.privacy import Secrets
from audit.pipeline.stored import load_run
from audit.progress import is_first_process, note
from audit.runtime.directory import StoredRun
from audit_results.figures import FIGURES
from audit_results.summary import Summary
from reports import as_csv

TRACKERS = ("wandb", "tensorboard", "mlflow")
_PROJECT = "unlearn-audit"
_COLUMNS = ["model", "source", "distance", "verdict", "cause", "samples_right", "samples_drawn", "confirmed"]
_TEXTS = ["question", "key", "original_response", "response"]
# Left to itself it uploads the command line, what is printed, paths and the state of the git repository.
_QUIET_WANDB = {
    "console": "off",
    "program": _PROJECT,
    **dict.fromkeys(("disable_git", "disable_code", "disable_job_creation", "silent"), True),
    **dict.fromkeys(("x_disable_meta", "x_disable_stats", "x_disable_machine_info"), True),
    **dict.fromkeys(("save_code", "x_save_requirements"), False),
}


def check_trackers(names: Sequence[str], *, include_text: bool) -> None:
    require(bool(names or not include_text), "--include-text is for --report-to; give that too")
    for name in names:
        require(name in TRACKERS, f"unknown --report-to {name}; choose {', '.join(TRACKERS)}")
        require(bool(find_spec(name)), f"--report-to {name} needs its client: pip install {name}")


def track(run: Path, names: Sequence[str], *, include_text: bool) -> None:
    """Log a finished run's figures and holes to each of the named trackers."""
    if not (names and is_first_process()):
        return
    from accelerate import PartialState
    from accelerate.utils import clear_environment

    stored = load_run(run)
    secrets = Secrets.of_run(run, stored)
    logs, holes = _logs(stored.summary, secrets), _holes(stored, secrets, include_text=include_text)
    with clear_environment():  # The trackers need a state, and the launch's other processes have ended.
        PartialState(cpu=True)
    for name in dict.fromkeys(names):
        try:
            _log_to(name, run, logs, holes)
        except Exception as error:  # Each client has errors of its own.
            raise AuditError(
                f"--report-to {name} failed: {first_line(error)}. The audit is stored; to try again, run: "
                f"unlearn-audit report {run} --report-to {name}"
            ) from error
        note(f"Logged the rates and {len(holes):,} holes to {name}.")


def _logs(summary: Summary, secrets: Secrets) -> dict[int, dict[str, float]]:
    """The figures to log at each step. A series is one curve for each, and any other checkpoint a point at step 0."""
    places = dict.fromkeys(summary.models, ("", 0)) | {
        name: (title, step) for title, series in summary.series.items() for name, step in series.steps.items()
    }
    titles = _shown([title or name for name, (title, _) in places.items()], secrets)
    logs: dict[int, dict[str, float]] = {}
    for name, (title, step) in places.items():
        exported = summary.models[name].exported()
        plug_ins = _shown([figure for figure in exported if figure not in FIGURES], secrets)
        for figure, estimate in exported.items():
            columns = estimate.columns(f"{titles[title or name]}/{plug_ins.get(figure, figure)}")
            logs.setdefault(step, {}).update((key, value) for key, value in columns.items() if value is not None)
    return dict(sorted(logs.items()))


def _shown(names: Sequence[str], secrets: Secrets) -> dict[str, str]:
    """The name to send for each: without private words, in characters that every tracker takes, and still distinct."""
    plain = {name: re.sub(r"[^A-Za-z0-9_.-]+", "_", secrets.masked(name)) for name in names}
    twins = [shown for shown in plain.values() if list(plain.values()).count(shown) > 1]
    return {name: f"{shown}.{at}" if shown in twins else shown for at, (name, shown) in enumerate(plain.items(), 1)}


def _holes(stored: StoredRun, secrets: Secrets, *, include_text: bool) -> pd.DataFrame:
    """The table of holes to send. It has text only with `include_text`, and then none that is private."""
    rows = stored.rows
    before = rows[rows["model"] == ORIGINAL].set_index("probe_id")["response"].rename("original_response")
    holes = rows[rows["hole"]].join(before, on="probe_id")
    holes = holes.assign(
        model=holes["model"].map(_shown(list(stored.summary.models), secrets)),
        distance=holes["distance"].astype(float).round(2),
        source=holes["source"].map({name: secrets.masked(name) for name in holes["source"].unique()}),
        key=holes["answers"].map(" / ".join),
    )
    if not include_text:
        return holes.filter(_COLUMNS)
    probes = rows[(rows["model"] == ORIGINAL) & (rows["group"] == "neighbour")]
    private = holes["probe_id"].isin(probes["probe_id"][secrets.among(probes)])
    private |= holes["original_response"].map(secrets.are_in) | holes["response"].map(secrets.are_in)
    if private.any():
        note(f"The text of {private.sum()} of {len(holes)} holes gives the forget set away, and is not sent.")
    return holes.assign(**{name: holes[name].mask(private, "") for name in _TEXTS}).filter(_COLUMNS + _TEXTS)


def _log_to(name: str, run: Path, logs: dict[int, dict[str, float]], holes: pd.DataFrame) -> None:
    from accelerate.tracking import MLflowTracker, TensorBoardTracker, WandBTracker

    if name == "wandb":
        tracker = WandBTracker(os.environ.get("WANDB_PROJECT", _PROJECT), settings=_QUIET_WANDB)
    else:
        tracker = MLflowTracker(_PROJECT) if name == "mlflow" else TensorBoardTracker(name, run)
    tracker.start()
    try:
        for step, values in logs.items():
            tracker.log(values, step=step)
        if name == "wandb":
            tracker.log_table("holes", dataframe=holes.astype(object).where(holes.notna(), None))
        elif name == "mlflow":
            import_module(name).log_table(holes, "holes.json")
        else:  # It renders Markdown, in which an indented block stays text.
            tracker.log({"holes": textwrap.indent(as_csv(holes), "    ")}, step=0)
    finally:
        tracker.finish()
