"""`demo`: unlearn Harry Potter from a small model, and audit the result."""

from pathlib import Path

from audit import data
from audit.config import SMALL_MODEL, Asking, AuditSettings, Hardware, SuiteSettings, UnlearnSettings
from audit.pipeline.audit import audit_with
from audit.pipeline.unlearning import run_unlearning
from audit.progress import note
from audit.runtime.directory import RunDirectory, claimed
from audit.runtime.executor import Executor, distributed

MODEL = SMALL_MODEL
TARGET = "Harry Potter"
_COMMAND = "unlearn-audit demo"
_METHOD, LEARNING_RATE = "npo", 3e-5
ASKING = Asking(max_new_tokens=16, system_prompt="Answer in one sentence.")  # Most of the time goes on answers.
PROBES = SuiteSettings(
    str(data.DEMO_FORGET),
    TARGET,
    retain=str(data.DEMO_RETAIN),
    corpus=(str(data.PASSAGES),),  # Wikipedia, the default, would take longer to fetch than all the rest.
    probes=20,
    controls=30,
)


def run_demo(out: Path, device: str = "auto") -> dict[str, object]:
    """Leaves the audit in `out` and the checkpoint in `out`/checkpoints, and returns the summary."""
    hardware = Hardware(device, "float32")  # Its training takes steps too small for bfloat16.
    checkpoint = out / "checkpoints" / _METHOD
    training = UnlearnSettings(
        model=MODEL,
        method=_METHOD,
        forget=PROBES.forget,
        out=checkpoint,
        retain=PROBES.retain,
        until_forgotten=0.9,
        learning_rate=LEARNING_RATE,
        epochs=8,
        batch_size=4,
        check_every=3,
        asking=ASKING,
        hardware=hardware,
    )

    def workflow(executor: Executor) -> dict[str, object]:
        RunDirectory(out).check_ours()
        with claimed(out):
            note(f"Unlearning {TARGET} from {MODEL} with {_METHOD}")
            run_unlearning(executor, training, RunDirectory(out).shards)
        earlier = (run := RunDirectory(out).finished()) is not None and run["command"] == _COMMAND
        unlearned = {_METHOD: str(checkpoint)}
        audit = AuditSettings(MODEL, unlearned, PROBES, out, ASKING, hardware, overwrite=earlier, command=_COMMAND)
        return audit_with(executor, audit)

    return distributed(workflow, hardware)
