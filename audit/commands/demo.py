"""`demo`: unlearn Harry Potter from a small model in two ways, and audit both."""

from pathlib import Path

from audit import data
from audit.commands.unlearn import run_unlearning
from audit.config import SMALL_MODEL, Asking, AuditSettings, Hardware, SuiteSettings, UnlearnSettings
from audit.pipeline.audit import audit_with
from audit.progress import note
from audit.runtime.directory import RunDirectory, claimed
from audit.runtime.executor import Executor, distributed

MODEL = SMALL_MODEL
TARGET = "Harry Potter"
_COMMAND = "unlearn-audit demo"
LEARNING_RATES = {"npo": 3e-5, "graddiff": 4e-5}
ASKING = Asking(max_new_tokens=16, system_prompt="Answer in one sentence.")  # Most of the time goes on answers.
PROBES = SuiteSettings(
    str(data.DEMO_FORGET),
    TARGET,
    retain=str(data.DEMO_RETAIN),
    corpus=(str(data.PASSAGES),),  # Wikipedia, the default, would take longer to fetch than all the rest.
    probes=40,
    controls=30,
)


def run_demo(out: Path, device: str = "auto") -> dict[str, object]:
    """Leaves the audit in `out` and the checkpoints in `out`/checkpoints, and returns the summary."""
    hardware = Hardware(device, "float32")  # Its training takes steps too small for bfloat16.
    forget, retain = PROBES.forget, PROBES.retain
    checkpoints = {method: out / "checkpoints" / method for method in LEARNING_RATES}

    def workflow(executor: Executor) -> dict[str, object]:
        RunDirectory(out).check_ours()
        with claimed(out):
            for method, rate in LEARNING_RATES.items():
                note(f"Unlearning {TARGET} from {MODEL} with {method}")
                settings = UnlearnSettings(
                    model=MODEL,
                    method=method,
                    forget=forget,
                    out=checkpoints[method],
                    retain=retain,
                    until_forgotten=0.9,
                    learning_rate=rate,
                    epochs=8,
                    batch_size=4,
                    check_every=3,
                    asking=ASKING,
                    hardware=hardware,
                )
                run_unlearning(executor, settings, RunDirectory(out).shards)
        unlearned = {method: str(folder) for method, folder in checkpoints.items()}
        earlier = (run := RunDirectory(out).finished()) is not None and run["command"] == _COMMAND
        audit = AuditSettings(MODEL, unlearned, PROBES, out, ASKING, hardware, overwrite=earlier, command=_COMMAND)
        return audit_with(executor, audit)

    return distributed(workflow, hardware)
